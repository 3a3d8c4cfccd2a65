import { describe, expect, test } from "vitest";
import { listNodes } from "../../../src/drivers/kubernetes/nodes.js";
import { findDrift } from "../../../src/rollout/drift.js";
import { eventually } from "../../support/lab.js";
import { openCluster, openRollouts, promptFailure } from "./rig.js";

const badFlag = { patches: [{ machine: { kubelet: { extraArgs: { "no-such-flag": "1" } } } }] };

describe("a kubelet flag that cannot work", () => {
  test("fails the change by name, reaches no second worker in a later run, and is repaired by taking it back", async () => {
    const rig = await openCluster({ workers: 2, groups: { workers: { rollout: { maxUnavailable: 2 } } } });
    const edit = { groups: { workers: badFlag } };
    expect(await promptFailure((await rig.run(edit)).converge("w1"))).toMatch(/^w1 .*kubelet exits.*no-such-flag/);
    expect(rig.news("apply")).toEqual(["w1 apply"]);

    const again = await rig.run(edit);
    const [second, first] = await Promise.all(["w2", "w1"].map((name) => promptFailure(again.converge(name))));
    expect(first).toContain("no-such-flag");
    expect(second).toContain("not started, because w1 failed");
    expect(rig.news("apply")).toEqual([]);

    const back = await rig.run();
    await back.all();
    expect(rig.news("apply")).toEqual(["w1 apply"]);
    const statuses = await listNodes(back.fleet.kubernetes);
    expect(statuses.map(({ ready, isUnproven }) => ready && !isUnproven)).toEqual([true, true, true]);
  });

  test("fails the creation of a node by name", async () => {
    const rig = await openRollouts({ workers: 0, defaults: badFlag });
    expect(await promptFailure(rig.up())).toContain("no-such-flag");
  });
});

test("a first API server that cannot start is repaired by an edit", async () => {
  const rig = await openRollouts({ workers: 0 });
  const patches = [{ cluster: { apiServer: { image: "registry.k8s.io/kube-apiserver:v1.34.99" } } }];
  const broken = { defaults: { patches }, groups: { control: { rollout: { timeout: "20s" } } } };
  await expect(rig.up(broken)).rejects.toThrow("its Node");
  await rig.up();
  const { events } = (await rig.admin("cp1").services()).find(({ id }) => id === "kubelet");
  expect(events.events.map(({ state }) => state)).toContain("Stopping");
  expect(rig.lines).toContain("cp1: restarting its kubelet, so that it starts the new API server");
});

test("a change of the kubelet is done only once the new kubelet has passed a check", async () => {
  const rig = await openCluster({ workers: 0 });
  await rig.up({ defaults: { patches: [{ machine: { kubelet: { extraArgs: { "max-pods": "99" } } } }] } });
  const { health, events } = (await rig.admin("cp1").services()).find(({ id }) => id === "kubelet");
  expect(events.events.map(({ state }) => state)).toContain("Stopping");
  expect(health).toMatchObject({ healthy: true, unknown: false });
});

test("a control plane is done only once its own pods are Ready, though another answers at the endpoint", async () => {
  const rig = await openRollouts({ controlPlanes: 2, workers: 0 });
  const podsOf = async (name) => [...(await rig.admin(name).staticPodStatuses()).values()].map(({ phase }) => phase);
  const first = await rig.run();
  await first.converge("cp1");
  await first.converge("cp2");
  expect(await podsOf("cp2")).toEqual(["Running", "Running", "Running"]);

  // Talos calls the machine ready while the pod of the earlier config still runs.
  const flags = { defaults: { patches: [{ cluster: { scheduler: { extraArgs: { v: "4" } } } }] } };
  const versionOf = (pod) => pod.metadata.annotations["talos.dev/config-version"];
  const wantedVersion = async () =>
    versionOf((await rig.admin("cp2").staticPods()).find(({ metadata }) => metadata.name === "kube-scheduler"));
  const before = await wantedVersion();
  const data = (await rig.render(flags)).config("cp2");
  await rig.admin("cp2").applyConfiguration({ data, mode: "no-reboot", dryRun: false });
  await expect.poll(wantedVersion, { interval: 5, timeout: 60_000 }).not.toBe(before);
  await eventually(() => first.fleet.checkNode(first.record("cp2")));
  const mirror = await first.fleet.kubernetes.get("/api/v1/namespaces/kube-system/pods/kube-scheduler-cp2");
  expect(versionOf(mirror)).toBe(await wantedVersion());
});

test("a Kubernetes upgrade does not wait for a disabled component", async () => {
  const patches = [{ machine: { controlPlane: { controllerManager: { disabled: true } } } }];
  const rig = await openCluster({ workers: 0, defaults: { patches } });
  const seen = await (await rig.run({ kubernetes: { version: "v1.35.0" } })).converge("cp1");
  expect(seen).toMatchObject({ apiServerVersion: "v1.35.0", kubeletVersion: "v1.35.0" });
});

test("an empty list that the machine lacks does not make a live change need a reboot", async () => {
  const rig = await openCluster({ workers: 0 });
  await rig.up({ defaults: { patches: [{ machine: { files: [], env: {}, sysctls: { "vm.swappiness": "1" } } }] } });
  expect(rig.news("apply", "reboot")).toEqual(["cp1 apply"]);
  expect(await rig.admin("cp1").machineConfig("v1alpha1")).not.toMatch(/^\s+(files|env):/m);
});

test("a refresh sees a config that was staged by hand, and the next run takes it back without a reboot", async () => {
  const rig = await openRollouts({ workers: 0 });
  const run = await rig.run();
  const { digest } = await run.converge("cp1");
  const node = run.record("cp1");
  const access = { talos: rig.credentials.talos, secrets: {} };
  const drift = async () => (await findDrift(run.fleet.env, node, access, digest, run.fleet.operation(node))).drift;
  expect(await drift()).toBeUndefined();

  const data = (await rig.render({ defaults: { patches: [{ machine: { env: { A: "b" } } }] } })).config("cp1");
  await rig.admin("cp1").applyConfiguration({ data, mode: "staged", dryRun: false });
  expect(await drift()).toMatch(/staged by hand.*machine\.env/);
  rig.news();
  await rig.up();
  expect(rig.news("apply", "reboot")).toEqual(["cp1 apply"]);
  expect(await drift()).toBeUndefined();
});
