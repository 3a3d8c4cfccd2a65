import { describe, expect, onTestFinished, test } from "vitest";
import { deleteNode, getNode } from "../../../src/drivers/kubernetes/nodes.js";
import { Gate } from "../../../src/rollout/gate.js";
import { destroyNode } from "../../../src/rollout/operations/destroy.js";
import { scratch } from "../../support/files.js";
import { netboot, openCluster, promptFailure } from "./rig.js";

const worker = (settings) => ({ groups: { workers: { nodes: { w1: settings } } } });
const withoutWorker = { groups: { workers: undefined } };
const UNCONFIRMED = [expect.stringMatching(/^w1 .*wipe is not confirmed/)];

describe("a removal", () => {
  test("ends only after the wipe of a netbooted machine, and does not claim what the machine cannot show", async () => {
    const rig = await openCluster(netboot);
    await (await rig.run(withoutWorker)).remove("w1");
    expect(rig.news("reset")).toEqual(["w1 reset"]);
    expect(rig.warnings).toEqual(UNCONFIRMED);
  });

  test("fails where the wipe does, and is confirmed once the machine is in maintenance mode at its lease", async () => {
    const rig = await openCluster(worker({ maintenanceAddress: "10.1.9.9" }));
    await rig.setFault("w1", "wipe-fails");
    expect(await promptFailure((await rig.run(withoutWorker)).remove("w1"))).toContain("its wipe failed");
    await rig.setFault("w1", "none");
    await (await rig.run(withoutWorker)).remove("w1");
    expect([rig.state("w1"), rig.warnings]).toEqual(["maintenance", []]);
  });

  test("that was cut short after the Node went can finish, and claims no wipe", async () => {
    const rig = await openCluster({}, { timeoutMs: 20_000 });
    const run = await rig.run(withoutWorker);
    await rig.setFault("w1", "dead");
    await deleteNode(run.fleet.kubernetes, "w1", run.fleet.clusterOperation());
    await run.remove("w1");
    expect(rig.warnings).toEqual(UNCONFIRMED);
  });
});

test("a destroy fails where the wipe does, and leaves no note that would excuse a silent machine later", async () => {
  const rig = await openCluster(netboot);
  const { fleet, record } = await rig.run();
  const folder = process.cwd();
  process.chdir(scratch({}));
  onTestFinished(() => process.chdir(folder));
  const access = { talos: rig.credentials.talos, secrets: {} };
  const destroy = (timeoutMs = 45_000) =>
    destroyNode(fleet.env, record("w1"), access, { ...fleet.operation(record("w1")), timeoutMs }, new Gate());

  await rig.setFault("w1", "wipe-fails");
  expect(await promptFailure(destroy())).toContain("its wipe failed");
  await rig.setFault("w1", "none");
  await destroy();
  expect(rig.news("reset")).toEqual(["w1 reset"]);
  expect(rig.warnings).toEqual(UNCONFIRMED);
  await expect(destroy()).rejects.toThrow("it cannot be reached to be wiped");
});

test.each(["api", "boot"])(
  "a reinstall with delivery %s is not done by a machine whose wipe failed",
  async (delivery) => {
    const rig = await openCluster({ ...netboot, ...worker({ delivery }) });
    const reinstall = async () => (await rig.run(worker({ reinstall: "1" }))).converge("w1");
    await rig.setFault("w1", "wipe-fails");
    expect(await promptFailure(reinstall())).toContain("its wipe failed");
    const { fleet, record } = await rig.run();
    expect(await (await fleet.profiles()).stateOf(record("w1").macs[0])).toBe("installed");

    // Its API answers some time before its kubelet has registered again.
    await expect.poll(() => getNode(fleet.kubernetes, "w1"), { timeout: 60_000 }).toBeDefined();
    await rig.setFault("w1", "none");
    await reinstall();
    expect(rig.news("reset", "install")).toEqual(["w1 reset", "w1 install"]);
    expect(rig.warnings).toEqual([]);
  },
);
