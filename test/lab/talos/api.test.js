import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { request } from "node:https";
import { status } from "@grpc/grpc-js";
import { beforeAll, describe, expect, test } from "vitest";
import { issueClients } from "../../../src/base/pki/clients.js";
import { authorityOf } from "../../../src/base/pki/keys.js";
import { issue } from "../../../src/base/pki/x509.js";
import { isTurnedAway } from "../../../src/drivers/talos/api/certificate.js";
import { isIssuedBy, isMaintenance, peekCertificate, TalosClient } from "../../../src/drivers/talos/api/client.js";
import { quickBundle } from "../../support/bundle.js";
import { eventually } from "../../support/lab.js";
import { auto, failsWith, openRig } from "./rig.js";

describe("maintenance mode", () => {
  test.each([
    { version: "v1.9.6", kubernetes: "v1.32.3", answersVersion: false },
    { version: "v1.13.0", kubernetes: "v1.34.3", answersVersion: true },
  ])("of $version", async ({ version, kubernetes, answersVersion }) => {
    const rig = await openRig({
      workers: 0,
      talos: { version, contract: undefined },
      kubernetes: { version: kubernetes },
    });
    const client = rig.blank("cp1");
    expect(await client.hardwareAddresses({ physical: true })).toEqual(["52:54:00:00:00:01"]);
    expect(isMaintenance(await peekCertificate(rig.endpointOf("cp1")))).toBe(true);
    expect(await client.machineStatus()).toMatchObject({ stage: "maintenance", ready: true });
    const staged = { data: (await rig.render()).config("cp1"), mode: "staged", dryRun: true };
    if (answersVersion) {
      expect((await client.version()).tag).toBe(version);
      expect((await client.applyConfiguration(staged)).mode).toBe("staged");
    } else {
      await failsWith(client.version(), status.UNIMPLEMENTED);
      await failsWith(client.applyConfiguration(staged), status.UNIMPLEMENTED);
    }
    const reset = client.reset({ graceful: false, reboot: true, wipe: "system-disk" });
    await failsWith(reset, answersVersion ? status.PERMISSION_DENIED : status.UNIMPLEMENTED);
    await failsWith(
      client.applyConfiguration({ data: "machine: {typo: 1}", ...auto }),
      answersVersion ? status.INVALID_ARGUMENT : status.UNKNOWN,
      "typo",
    );
    await failsWith(rig.admin("cp1").version(), status.UNAVAILABLE);
    expect(rig.news("apply", "reset")).toEqual([]);
  });

  test("a worker has no API of its own until a control plane signs its certificate", async () => {
    const rig = await openRig();
    await rig.install("w1");
    await rig.becomes("w1", "booting");
    await failsWith(rig.admin("w1").version(), status.UNAVAILABLE);
    await rig.install("cp1");
    await eventually(() => rig.admin("w1").version());
  });

  test("an installer whose schematic was never registered does not install", async () => {
    const rig = await openRig({ workers: 0, defaults: { systemExtensions: ["siderolabs/iscsi-tools"] } });
    const rendered = await rig.render();
    await rig.blank("cp1").applyConfiguration({ data: rendered.config("cp1"), ...auto });
    await rig.sees("cp1", "install-failed");
    await rendered.register();
    await rig.start();
    expect(await rig.admin("cp1").schematic()).toBe(rendered.node("cp1").record.schematic);
  });
});

describe("a running cluster", () => {
  let rig;
  const workerWith = async (workers) => (await rig.render({ groups: { workers } })).config("w1");
  beforeAll(async () => {
    rig = await (await openRig()).start();
  });

  test("tells of itself", async () => {
    const client = rig.admin("cp1");
    expect(await client.machineStatus()).toEqual({ stage: "running", ready: true, unmetConditions: [] });
    expect(await client.hostname()).toEqual({ hostname: "cp1", domainname: "" });
    expect(await client.listDirectory("/var/lib/etcd")).toEqual(["member"]);
    expect((await client.bootstrapManifests()).map(({ id }) => id)).toContain("10-kube-proxy");
    await failsWith(client.machineConfig("persistent"), status.NOT_FOUND);
    await failsWith(rig.admin("w1").etcdStatus(), status.UNIMPLEMENTED);
    const through = new TalosClient(rig.endpointOf("cp1"), rig.credentials.talos, 30_000, "10.1.60.11");
    expect((await through.hostname()).hostname).toBe("w1");
    through.close();
  });

  test("knows its own clients, and their roles", async () => {
    const authority = authorityOf(rig.bundle, "os");
    const stranger = (await issueClients(await quickBundle())).talos;
    const shown = await peekCertificate(rig.endpointOf("cp1"));
    expect([authority.crt, stranger.ca].map((ca) => isIssuedBy(shown, new X509Certificate(ca)))).toEqual([true, false]);
    for (const credential of [
      undefined,
      stranger,
      { ...stranger, ca: authority.crt },
      { ...rig.credentials.talos, ca: stranger.ca },
    ]) {
      await failsWith(rig.dial(rig.endpointOf("cp1"), credential).version(), status.UNAVAILABLE);
    }
    const turnsAway = (credential) => isTurnedAway(rig.endpointOf("cp1"), credential);
    expect([await turnsAway(stranger), await turnsAway(rig.credentials.talos)]).toEqual([true, false]);
    const certificate = await issue(authority, { organization: "os:reader", usage: "client", days: 1 });
    const reader = rig.dial(rig.endpointOf("cp1"), { ca: authority.crt, ...certificate });
    expect(await reader.etcdMembers()).toHaveLength(1);
    await failsWith(reader.machineConfig("v1alpha1"), status.PERMISSION_DENIED);
    await failsWith(reader.reboot({ mode: "default" }), status.PERMISSION_DENIED);
  });

  test("labels and the kubelet's version reach the Node, without a reboot", async () => {
    const node = () => rig.lab.world.endpointOf("mercury").api.store.get("Node", "", "w1");
    await rig.admin("w1").applyConfiguration({ data: await workerWith({ nodeLabels: { rack: "a" } }), ...auto });
    await eventually(() => expect(node().metadata.labels.rack).toBe("a"));
    const data = (await rig.render({ kubernetes: { version: "v1.34.4" } })).config("w1");
    await rig.admin("w1").applyConfiguration({ data, ...auto });
    await eventually(() => expect(node().status.nodeInfo.kubeletVersion).toBe("v1.34.4"));
    expect(node().metadata.labels).not.toHaveProperty("rack");
    expect(rig.news("reboot", "kubernetes")).toEqual(["w1 kubernetes"]);
  });

  test("a new image for kube-proxy is journalled", async () => {
    const { api } = rig.lab.world.endpointOf("mercury");
    const [{ objects }] = (await rig.admin("cp1").bootstrapManifests()).filter(({ id }) => id.includes("proxy"));
    const path = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
    const { ca, crt: cert, key } = rig.credentials.kubernetes;
    const headers = { "content-type": "application/merge-patch+json" };
    const call = request(`https://${api.address}${path}`, { method: "PATCH", headers, ca, cert, key, agent: false });
    const [response] = await once(call.end(JSON.stringify(objects[0]).replace("v1.34.3", "v1.34.4")), "response");
    expect(response.resume().statusCode).toBe(200);
    expect(rig.events("cp1", "kubernetes")).toMatchObject([{ component: "kube-proxy", version: "v1.34.4" }]);
  });

  test("a staged config waits for the reboot, which gives a new boot ID", async () => {
    const client = rig.admin("w1");
    const data = await workerWith({ patches: [{ machine: { env: { A: "b" } } }] });
    expect((await client.applyConfiguration({ data, mode: "auto", dryRun: true })).mode).toBe("reboot");
    await failsWith(client.applyConfiguration({ data, mode: "try", dryRun: false }), status.INVALID_ARGUMENT);
    await client.applyConfiguration({ data, mode: "staged", dryRun: false });
    expect(await client.machineConfig("persistent")).toBe(data);
    expect(await client.machineConfig("v1alpha1")).not.toBe(data);
    const before = await client.bootId();
    await client.reboot({ mode: "default" });
    await eventually(async () => expect(await client.bootId()).not.toBe(before));
    expect(await client.machineConfig("v1alpha1")).toBe(data);
    await client.applyConfiguration({ data: await workerWith({}), ...auto });
    await eventually(async () => expect(await client.machineConfig("v1alpha1")).toBe(await workerWith({})));
    await rig.becomes("w1", "ready");
  });

  test.each([
    { cut: "a firewall", patch: { apiVersion: "v1alpha1", kind: "NetworkDefaultActionConfig", ingress: "block" } },
    {
      cut: "a link that is down",
      patch: { apiVersion: "v1alpha1", kind: "LinkConfig", name: "eth0", up: false },
      isBare: true,
    },
  ])("$cut on trial cuts the machine off until the rollback", async ({ patch, isBare }) => {
    const before = await rig.admin("w1").machineConfig("v1alpha1");
    const nodes = isBare ? { w1: { address: "10.1.60.11" } } : {};
    const data = await workerWith({ nodes, patches: [patch] });
    rig.news();
    const states = [];
    rig.lab.machine("w1").boot.watch(() => states.push(rig.state("w1")));
    await rig.admin("w1").applyConfiguration({ data, mode: "try", dryRun: false, tryTimeoutMs: 200 });
    await eventually(async () => expect(await rig.admin("w1").machineConfig("v1alpha1")).toBe(before));
    expect(states).toContain("cut-off");
    expect(rig.news()).toEqual(["w1 apply", "w1 rollback"]);
  });

  test("a new static address moves the machine to that address's port, and even a dry run ends a trial", async () => {
    const old = rig.endpointOf("w1");
    const moved = await rig.render({ groups: { workers: { nodes: { w1: { address: "10.1.60.99/16" } } } } });
    const there = rig.dial(moved.node("w1").record.dial, rig.credentials.talos);
    const data = moved.config("w1");
    await failsWith(there.version(), status.UNAVAILABLE);
    await rig.dial(old, rig.credentials.talos).applyConfiguration({ data, mode: "try", dryRun: false });
    await failsWith(rig.dial(old, rig.credentials.talos).version(), status.UNAVAILABLE);
    await eventually(() => there.applyConfiguration({ data, mode: "auto", dryRun: true }));
    expect(await there.machineConfig("v1alpha1")).toBe(data);
  });
});

test("the end of a lab is not journalled as an outage", async () => {
  const rig = await (await openRig({ workers: 0 })).start();
  await rig.close();
  expect(rig.news()).toEqual([]);
});

test("with no CNI a healthy machine is `ready` in the journal, and not to Talos", async () => {
  const rig = await (await openRig({ workers: 0, kubernetes: { cni: "none" } })).start();
  expect(await rig.admin("cp1").machineStatus()).toMatchObject({
    ready: false,
    unmetConditions: [{ name: "nodeReady" }],
  });
});

describe("upgrades", () => {
  const installer = (version) => `registry.example/installer:${version}`;

  test("1.14 applies any change without a reboot, and upgrades only what was pulled", async () => {
    const rig = await (await openRig({ talos: { version: "v1.14.0", contract: "v1.14" } })).start();
    const client = rig.admin("w1");
    const data = await client.machineConfig("v1alpha1");
    await failsWith(client.applyConfiguration({ data, mode: "reboot", dryRun: false }), status.UNIMPLEMENTED);
    const changed = data.replace("diskQuotaSupport: true", "diskQuotaSupport: false");
    expect(changed).not.toBe(data);
    expect((await client.applyConfiguration({ data: changed, ...auto })).mode).toBe("no-reboot");
    await failsWith(client.imagePull("ghcr.io/siderolabs/installer:v1.14.1"), status.NOT_FOUND);
    await failsWith(client.lifecycleUpgrade(installer("v1.14.1")), status.INTERNAL);
    await failsWith(client.lifecycleUpgrade(await client.imagePull(installer("v1.12.0"))), status.UNKNOWN, "too new");
    await client.lifecycleUpgrade(await client.imagePull(installer("v1.14.1")));
    expect((await client.version()).tag).toBe("v1.14.0");
    await client.reboot({ mode: "default" });
    await eventually(async () => expect((await client.version()).tag).toBe("v1.14.1"));
    expect(rig.news("drain", "upgrade", "reboot")).toEqual(["w1 upgrade", "w1 reboot"]);
  });

  test("1.12 has only the legacy call, which drains by itself; `rolls-back` brings the old version back", async () => {
    const rig = await (await openRig()).start();
    const client = rig.admin("w1");
    await failsWith(client.imagePull(installer("v1.12.7")), status.UNIMPLEMENTED);
    await rig.setFault("w1", "rolls-back");
    await client.upgrade({ image: installer("v1.12.7"), force: false });
    await rig.sees("w1", "ready", 2);
    expect(rig.news()).toEqual(
      ["fault", "drain", "upgrade", "reboot", "rollback", "ready"].map((event) => `w1 ${event}`),
    );
    expect((await rig.admin("w1").version()).tag).toBe("v1.12.6");
    expect(rig.lab.world.endpointOf("mercury").api.store.get("Node", "", "w1").spec.unschedulable).toBe(false);
  });
});
