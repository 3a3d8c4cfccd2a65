// Which kernel arguments a real iPXE hands on as they are written.
import { expect, test } from "vitest";
import { installerScript } from "../../../src/server/boot/scripts.js";
import { onWorker, render } from "../../render/talos/support.js";
import { scratch } from "../../support/files.js";
import { canRunVms, qemuThroughPipe } from "../../support/qemu.js";
import { start } from "./support.js";

const ARGUMENTS = [
  ...["a=b", "a||b", "a#b", "a;b", "a&&b", "a=$b", "a=${b", "a=b\\c", 'a="b"', "a='b", "a=`b`"],
  ...["||", "&&", ";", "#", "#a", "a=${b}", "a=${mac}", "a=$${}{b}"],
];

/** Each machine's script, without the line that would end the test. */
const scriptOf = (argument) =>
  installerScript({ kernel: "kernel", initrd: [], args: ["first", argument, "last"] }).replace(/^boot\n/m, "");

/** By argument, what `imgstat` lists after its script. */
async function runInIpxe() {
  const steps = ARGUMENTS.map(
    (_, index) => `imgfetch leftover\nchain --autofree ${index}.ipxe ||\necho begin ${index}\nimgstat\necho end\n`,
  );
  const folder = scratch({
    "main.ipxe": `#!ipxe\n${steps.join("")}echo all done\nsleep 600\n`,
    kernel: "#!ipxe\n",
    leftover: "of an earlier attempt",
    ...Object.fromEntries(ARGUMENTS.map((argument, index) => [`${index}.ipxe`, scriptOf(argument)])),
  });
  const machine = start("unshare", [
    ...["--net", ...qemuThroughPipe, "-accel", "tcg", "-m", "64", "-nographic", "-no-reboot", "-vga", "none"],
    ...["-netdev", `user,id=lan,restrict=on,ipv6=off,tftp=${folder},bootfile=main.ipxe`],
    ...["-device", "virtio-net-pci,netdev=lan,bootindex=1"],
  ]);
  await machine.until(/all done/, 400_000);
  await machine.stop();
  const listings = machine.output.matchAll(/begin (\d+)\s([\s\S]*?)^end/gm);
  return new Map([...listings].map(([, index, text]) => [ARGUMENTS[index], text]));
}

test.skipIf(!canRunVms)(
  "firesteel refuses exactly the arguments that iPXE changes, and leaves no other image for the kernel",
  { timeout: 600_000 },
  async () => {
    const images = await runInIpxe();
    const changed = ARGUMENTS.filter((argument) => !images.get(argument).includes(`"first ${argument} last"`));
    const refused = ARGUMENTS.filter((argument) => render(onWorker({ kernelArgs: [argument] })).errors.length > 0);
    expect(refused).toEqual(changed);
    expect(changed).toHaveLength(8);
    expect(images.get("a=b").match(/^\S+(?= : )/gm)).toEqual(["kernel"]);
  },
);
