import { spawnSync } from "node:child_process";
import { chmodSync, copyFileSync } from "node:fs";
import { join } from "node:path";
import { TOOLS_DIRECTORY } from "../../src/lab/tools.js";
import { scratch } from "./files.js";
import { judge } from "./judges.js";

const judges = [
  "qemu-system-x86_64",
  "dnsmasq",
  "busybox",
  "cpio",
  join(TOOLS_DIRECTORY, "kernel/vmlinuz"),
  "/usr/share/ovmf/OVMF.fd",
  "/usr/lib/ipxe/snponly.efi",
  "/usr/lib/ipxe/undionly.kpxe",
  "/dev/net/tun",
  "ip",
].map((name) => judge(name));
export const [qemu, dnsmasq, busybox, cpio, kernel, ovmf] = judges;

const hasNamespaces = spawnSync("unshare", ["--net", "true"]).status === 0;
if (!hasNamespaces && process.env.CI) throw new Error("these tests need the right to make a network namespace");
export const canRunVms = hasNamespaces && judges.every(Boolean);

/** An initrd that says on the console that it runs, with the kernel argument `node`. */
export function initrd() {
  const root = scratch({ init: '#!/busybox sh\n/busybox echo "init runs for $node"\n/busybox sleep 600\n' });
  copyFileSync(busybox, join(root, "busybox"));
  chmodSync(join(root, "init"), 0o755);
  return spawnSync(cpio, ["-o", "-H", "newc"], { cwd: root, input: "init\nbusybox\n", maxBuffer: 2 ** 26 }).stdout;
}

/** QEMU drops what its console cannot write at once. A pipe holds a whole boot's output, and Node's socket does not. */
export const qemuThroughPipe = ["bash", "-c", 'exec "$@" > >(cat)', "bash", qemu];
