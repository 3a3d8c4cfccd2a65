// A network that exists only inside a test, with a boot host at 10.1.0.2 and a port for one machine in QEMU.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { scratch } from "../../support/files.js";
import { dnsmasq, initrd, kernel, ovmf, qemuThroughPipe } from "../../support/qemu.js";
import { FIRESTEEL, firesteel } from "../../support/run.js";
import { open, start } from "./support.js";

export const MAC = "52:54:00:00:00:01";
/** Without its last digit, which the BIOS holds back until a timer tick that the halted disk may never let come. */
export const FROM_DISK = "Booting from SAN device 0x8";
const WITHOUT_PXE = ["IPv4", "IPv6"].flatMap((ip) => ["-fw_cfg", `name=opt/org.tianocore/${ip}PXESupport,string=n`]);

/** A boot sector that writes to the serial port: `mov dx, 0x3f8`, a `mov al` and an `out` a letter, then a halt. */
function disk(hasSystem) {
  const image = Buffer.alloc(2 ** 20);
  image.set([0xba, 0xf8, 0x03, ...[...Buffer.from("DISK RUNS\n")].flatMap((byte) => [0xb0, byte, 0xee]), 0xfa, 0xf4]);
  if (hasSystem) image.set([0x55, 0xaa], 510);
  return ["-drive", `if=none,id=disk,format=raw,file=${join(scratch({ image }), "image")}`];
}

export async function network() {
  const setup = `ip link set lo up && ip link add lan type bridge && ip tuntap add port mode tap &&
    ip link set port master lan up && ip address add 10.1.0.2/16 dev lan && ip link set lan up && echo ready && exec cat`;
  const holder = start("unshare", ["--net", "sh", "-c", setup]);
  await holder.until(/ready/);
  const inside = (...command) => start("nsenter", [`--net=/proc/${holder.child.pid}/ns/net`, ...command]);
  const data = scratch({ "assets/kernel": readFileSync(kernel), "assets/initrd": initrd() });

  async function startDnsmasq(enter, config) {
    const folder = scratch({ config });
    const files = [`--conf-file=${folder}/config`, `--dhcp-leasefile=${folder}/leases`];
    const running = enter(dnsmasq, "--no-daemon", "--no-ping", ...files);
    await running.until(/DHCP, (proxy|static|IP range)/);
    return running;
  }
  return {
    data,
    inside,
    startDnsmasq,
    profiles: await open({ directory: data }),
    async serve() {
      const server = inside(process.execPath, FIRESTEEL, "serve", "--data-path", data, "--address", "10.1.0.2:8080");
      await server.until(/listening/);
      return server;
    },
    async printedDnsmasq(...args) {
      const printed = await firesteel(["dnsmasq", ...args, "--interface=lan", `--tftp-root=${data}/assets/tftp`]);
      expect(printed.status, printed.stderr).toBe(0);
      return startDnsmasq(inside, printed.stdout);
    },
    /** The network's own DHCP server, on another host, which knows nothing of booting. */
    async router() {
      const router = start("unshare", ["--net", "sh", "-c", "echo ready && exec cat"]);
      await router.until(/ready/);
      const enter = (...command) => start("nsenter", [`--net=/proc/${router.child.pid}/ns/net`, ...command]);
      const cable = `ip link add cable type veth peer name eth0 netns ${router.child.pid} && ip link set cable master lan up`;
      expect(await inside("sh", "-c", cable).ended).toEqual([0, null]);
      await enter("sh", "-c", "ip address add 10.1.0.1/16 dev eth0 && ip link set eth0 up").ended;
      return startDnsmasq(enter, "port=0\ninterface=eth0\ndhcp-range=10.1.9.1,10.1.9.9\n");
    },
    /** @param firmware `bios`, `uefi`, or `http` for a UEFI that boots by HTTP */
    async boot(firmware, goal, { mac = MAC, hasSystem = true, more = [] } = {}) {
      const isUefi = firmware !== "bios";
      const machine = inside(
        ...[...qemuThroughPipe, "-accel", "tcg", "-m", "256", "-nographic", "-no-reboot", "-vga", "none"],
        ...["-netdev", "tap,id=lan,ifname=port,script=no,downscript=no"],
        // QEMU's network ROM is iPXE already. Without it, UEFI has to get iPXE by TFTP.
        ...["-device", `virtio-net-pci,netdev=lan,mac=${mac},bootindex=1${isUefi ? ",romfile=" : ""}`],
        ...(isUefi ? ["-bios", ovmf] : []),
        ...(firmware === "http" ? WITHOUT_PXE : []),
        ...disk(hasSystem),
        ...["-device", "virtio-blk-pci,drive=disk,bootindex=2"],
        ...more,
      );
      await machine.until(goal, 400_000);
      await machine.stop();
      return machine.output;
    },
  };
}
