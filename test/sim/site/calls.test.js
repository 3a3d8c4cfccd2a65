import { describe, expect, test } from "vitest";
import { sshTransport } from "../../../sim/site/full/ssh.js";
import { talosTransport } from "../../../sim/site/full/talos.js";
import { sshKeyOf } from "../../../src/base/pki/ssh.js";
import { TalosClient } from "../../../src/drivers/talos/api/client.js";
import { cluster } from "../../support/cluster.js";
import { flatcarCluster } from "../../support/flatcar.js";
import { openRig } from "./rig.js";

const reporter = { progress() {}, warn() {} };
const CP1 = "10.1.0.11";

test.each([
  ["before", false, "failed", false],
  ["after", false, "failed", true],
  [undefined, true, "nothing", false],
  ["after", true, "nothing", true],
])("a call with the verdict %s (kill: %s) tells its caller %s (acted: %s)", async (verdict, kills, told, acted) => {
  const { site } = await openRig(cluster());
  const process = site.open(reporter);
  site.intercept = () => {
    if (kills) process.kill();
    return verdict;
  };
  const seen = { told: "nothing", acted: false };
  process
    .call({ target: "store", name: "commit" }, () => Object.assign(seen, { acted: true }))
    .then(
      () => Object.assign(seen, { told: "done" }),
      () => Object.assign(seen, { told: "failed" }),
    );
  await site.clock.advance(1000);
  expect(seen).toEqual({ told, acted });
});

test("a missing boot image fails the run, and no machine boots until it is there", async () => {
  const { site, stack, file, up, events } = await openRig(cluster({ workers: 0 }));
  site.boot.setMissingAssets((path) => path.includes("initramfs"));
  expect((await stack.up(file())).errors.join()).toContain("the boot server lacks");
  await site.clock.advance(600_000);
  expect(events("pxe")).toEqual([]);
  site.boot.setMissingAssets(() => false);
  await up();
  expect(site.boot.stateOf(site.machine("cp1").macs[0])).toBe("installed");
});

describe("trust", () => {
  test("Talos and Kubernetes answer only a client of their own CA that trusts them", async () => {
    const { site, up } = await openRig(cluster({ workers: 0 }));
    await up();
    const process = site.open(reporter);
    const [own, other] = await Promise.all(site.bundles.map(process.env.issueClients));
    const talos = (credential) =>
      site.clock.run(new TalosClient(CP1, credential, 1000, undefined, talosTransport(process)).version());
    const kubernetes = (credential) =>
      site.clock.run(process.env.kubernetes({ servers: [CP1], credential }).checkReady());

    expect((await talos(own.talos)).tag).toBe("v1.12.6");
    await expect(talos(undefined)).rejects.toThrow("certificate required");
    await expect(talos({ ...other.talos, ca: own.talos.ca })).rejects.toThrow("certificate required");
    await expect(talos({ ...own.talos, ca: other.talos.ca })).rejects.toThrow("unable to verify");
    await kubernetes(own.kubernetes);
    await expect(kubernetes({ ...other.kubernetes, ca: own.kubernetes.ca })).rejects.toThrow("401");
    await expect(kubernetes({ ...own.kubernetes, ca: other.kubernetes.ca })).rejects.toThrow("unable to verify");
  });

  test("SSH needs the stack's key, and the pinned host key", async () => {
    const { site, up } = await openRig(flatcarCluster());
    await up();
    const open = sshTransport(site.open(reporter), new Map());
    const [own, other] = site.bundles.map((bundle) => sshKeyOf(bundle).privateKey);
    const { hostKey } = await site.clock.run(open(CP1, own, undefined));
    expect((await site.clock.run(open(CP1, own, hostKey))).isOpen).toBe(true);
    await expect(site.clock.run(open(CP1, other, hostKey))).rejects.toThrow("refuses the stack's SSH key");
    await expect(site.clock.run(open("10.1.60.11", own, hostKey))).rejects.toThrow("another SSH host key");
  });
});
