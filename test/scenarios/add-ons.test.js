// A change that is reported as done has reached kube-proxy, CoreDNS, flannel and the objects of inline manifests.
import { expect, test } from "vitest";
import { startedOf } from "../../src/lab/kubernetes/workloads.js";
import { NO_EDIT } from "../../src/report/edit.js";
import { toMarkdown } from "../../src/report/markdown.js";
import { buildReport } from "../../src/report/report.js";
import { cluster } from "../support/cluster.js";
import { flatcarCluster, onNode } from "../support/flatcar.js";
import { controlTimeout, expectSettled, fail, nodeOf, running, succeed } from "./support.js";

const storeOf = ({ site }) => site.world.endpointOf("mercury").api.store;
const workload = (s, name) =>
  storeOf(s).get(name === "coredns" ? "apps/Deployment" : "apps/DaemonSet", "kube-system", name);
const containerOf = (s, name) => startedOf(workload(s, name)).template.spec.containers[0];
const generations = (s) =>
  ["kube-proxy", "kube-flannel", "coredns"].map((name) => workload(s, name).metadata.generation);
const dataOf = (s, name = "own") => storeOf(s).get("ConfigMap", "default", name)?.data;

const onControlPlanes = (...patches) => ({ groups: { control: { patches } } });
const proxyMode = (mode) => onControlPlanes({ cluster: { proxy: { mode } } });
const inline = (data, name = "own") => ({
  cluster: {
    inlineManifests: [
      { name, contents: JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data }) },
    ],
  },
});
const ANNOUNCED = /^cluster mercury: after the last machine, .*applied again.*NOT deleted$/m;

test.each(["v1.12.6", "v1.13.2"])(
  "each add-on follows its setting on Talos %s, and no other restarts",
  async (version) => {
    const s = await running(cluster({ talos: { version }, ...onControlPlanes(inline({ a: "1", b: "2" })) }));
    const image = "registry.example/coredns:1.12.4";
    const changes = { proxy: { mode: "ipvs" }, coreDNS: { image } };
    const { preview, events } = await succeed(s.change(onControlPlanes({ cluster: changes }, inline({ a: "3" }))).up());
    expect(preview.output).toMatch(ANNOUNCED);
    expect(containerOf(s, "kube-proxy").command).toContain("--proxy-mode=ipvs");
    expect([containerOf(s, "coredns").image, dataOf(s), generations(s)]).toEqual([image, { a: "3" }, [2, 1, 2]]);
    expect(events("reboot", "drain")).toEqual([]);
    const inventory = workload(s, "kube-proxy").metadata.annotations?.["config.k8s.io/owning-inventory"];
    expect(inventory).toBe(version === "v1.13.2" ? "talos-bootstrap-manifests-inventory" : undefined);

    const off = await succeed(s.change(onControlPlanes({ cluster: { proxy: { disabled: true } } })).up());
    expect(off.preview.output).toMatch(/^cp1: .*applied again, which deletes nothing/m);
    expect([workload(s, "kube-proxy").kind, dataOf(s)]).toEqual(["DaemonSet", { a: "3" }]);
    const other = await succeed(s.change(onNode("cp1", { nodeLabels: { rack: "a" } })).up());
    expect(other.output).not.toContain("applied again");
    await expectSettled(s);
  },
);

test("a KubeProxyConfiguration reaches the pods that kubeadm made", async () => {
  const s = await running(flatcarCluster({ controlPlanes: 3, workers: 0 }));
  const kubeadmPatches = [{ kind: "KubeProxyConfiguration", mode: "nftables" }];
  const { preview } = await succeed(s.change({ defaults: { kubeadmPatches } }).up());
  expect(preview.output).toMatch(/^cp1: .*restarts kube-proxy/m);
  const proxy = workload(s, "kube-proxy");
  expect(startedOf(proxy).settings["kube-proxy"]["config.conf"]).toContain("nftables");
  await expectSettled(s);
});

test("KubePrism's new port reaches kube-proxy through its ConfigMap, once every node has it", async () => {
  const s = await running(cluster({ workers: 2 }));
  const patches = [{ machine: { features: { kubePrism: { port: 7446 } } } }];
  const seen = [];
  s.site.onEvent(({ event }) => event === "apply" && seen.push(generations(s)));
  await succeed(s.change({ defaults: { patches } }).up());
  expect(seen).toEqual(Array(3).fill([1, 1, 1]));
  expect(startedOf(workload(s, "kube-proxy")).settings["kubeconfig-in-cluster"].kubeconfig).toContain(":7446");
  expect([containerOf(s, "kube-flannel").env[0].value, generations(s)]).toEqual(["7446", [2, 2, 1]]);
});

test("a run that is killed at any call is finished by the next, with or without a refresh", async () => {
  const s = await running(cluster({ workers: 0, ...onControlPlanes(inline({ round: "0" })) }));
  for (let call = 1, status = "killed"; status === "killed"; call += call < 20 ? 3 : 7) {
    const round = String(call);
    s.change(onControlPlanes(inline({ round })));
    ({ status } = await s.up({ mishaps: [{ at: { event: "apply", call }, strike: "kill" }] }));
    const { preview } = await succeed(s.up({ refresh: call % 2 === 0 }));
    expect([dataOf(s), ANNOUNCED.test(preview.output)]).toEqual([{ round }, status === "killed"]);
  }
  expect(generations(s)).toEqual([1, 1, 1]);
});

const outputsOf = ({ stack }, key) => stack.resources.find(({ outputs }) => key in outputs && outputs.digest).outputs;

test("drift on a control plane that has had several edits applies no bootstrap manifest", async () => {
  const s = await running(cluster({ workers: 0 }));
  for (const rack of ["a", "b"]) await succeed(s.change(onNode("cp1", { nodeLabels: { rack } })).up());
  const saved = outputsOf(s, "running");
  saved.running = saved.running.replace(/^\w+/, "another");
  const { output } = await succeed(s.up({ refresh: true }));
  expect(output).toContain("its config was changed by hand");
  expect(output).not.toContain("bootstrap manifests");
});

test("the preview names the sync that a version saved by the first release brings about", async () => {
  const s = await running(cluster({ workers: 0 }));
  // It saved the key's version, also where a patch gave the API server another.
  Object.assign(outputsOf(s, "kubernetesVersion"), { kubernetesVersion: "v1.33.0", digest: "of that version" });
  const { preview, output } = await succeed(s.up());
  expect(output).toContain("applying the bootstrap manifests");
  expect(preview.output).toMatch(ANNOUNCED);
  await expectSettled(s);
});

test("an image that does not start fails the run, and taking the edit back repairs it", async () => {
  const s = await running(cluster(controlTimeout("3m")));
  const { output } = await fail(s.change(onControlPlanes({ cluster: { coreDNS: { image: "dns:v1.12.99" } } })).up());
  expect(output).toMatch(/gave up .* waiting for Deployment kube-system\/coredns to roll out .*0 available/);
  await succeed(s.takeBack().up());
  expect(containerOf(s, "coredns").image).toContain("coredns:simulated");
});

test("a manifest of one control plane is applied once Talos has loaded it, and a dead URL is a warning", async () => {
  const urls = { cluster: { extraManifests: ["https://manifests.invalid/a.yaml"] } };
  const s = await running(cluster({ controlPlanes: 3, ...onNode("cp3", { patches: [urls, inline({ a: "1" })] }) }));
  const { output } = await succeed(s.change(onNode("cp3", { patches: [urls, inline({ a: "2" })] })).up());
  expect(dataOf(s)).toEqual({ a: "2" });
  expect(output).toContain("the manifest https://manifests.invalid/a.yaml is not applied");
});

test("after an import of the secrets, the preview says that a running node is taken over", async () => {
  const s = await running(cluster({ workers: 0 }));
  s.loseState({ importSecrets: true });
  const { output, touched } = await succeed(s.up());
  expect(output).toContain("cp1: is taken over as it is, if it already runs in this cluster;");
  expect(output).not.toContain("cp1: is set up");
  expect(touched).toEqual([]);
});

test("the comment says of each node what the preview does, whether it is taken over or set up", async () => {
  const s = await running(cluster());
  s.loseState({ importSecrets: true });
  const { output, steps } = (await succeed(s.change({ acknowledge: ["install-w1"] }).up())).preview;
  const nodes = steps.flatMap(({ node, plan }) => (plan ? { name: node, plan, record: {}, config: {}, boot: {} } : []));
  const report = buildReport({ ...NO_EDIT, source: "preview", nodes });
  expect(report.verdict).toBe("1 node is taken over; 1 node is set up; no existing node is wiped");
  expect(report.nodes.map(({ name, consequence, takesOver }) => [name, consequence, takesOver])).toEqual([
    ["cp1", "create", true],
    ["w1", "create", undefined],
  ]);
  for (const { name, summary } of report.nodes) expect(output).toContain(`${name}: ${summary}`);
  expect(toMarkdown(report)).toMatch(/`cp1` .* is taken over as it is, .* overwrites its disk/);
  await expectSettled(s);
});

test("an adoption leaves the cluster's objects alone, and says so", async () => {
  const s = await running(cluster({ workers: 0 }));
  s.loseState({ importSecrets: true });
  const { output } = await succeed(s.change({ ...proxyMode("ipvs"), acknowledge: ["adopt-cp1"] }).up());
  expect(output).toContain("the change of cluster.proxy.mode has not reached the objects in the cluster");
  expect(generations(s)).toEqual([1, 1, 1]);
});

test("a node that is down and paused holds a DaemonSet up, which is a warning", async () => {
  const s = await running(cluster());
  await s.fault({ fault: "dead", nodes: ["w1"] }).wait(3);
  const { output } = await succeed(
    s
      .change(onNode("w1", { paused: true }))
      .change(proxyMode("ipvs"))
      .up(),
  );
  expect(output).toContain("kube-system/kube-proxy is changed, but was not seen to roll out, since w1 is not Ready");
});

test.each([
  ["Talos", cluster({ workers: 2 })],
  ["Flatcar", flatcarCluster({ workers: 2 })],
])("flannel follows a node to its new address on %s, also after a kill", async (_, file) => {
  const s = await running(file);
  const addressOf = (name) => nodeOf(s, name).metadata.annotations["flannel.alpha.coreos.com/public-ip"];
  const flannelOn = (name) =>
    storeOf(s)
      .podsOn(name)
      .find(({ metadata }) => metadata.name.includes("flannel"));
  const untouched = flannelOn("w2").metadata.uid;
  const { preview, events } = await succeed(s.change(onNode("w1", { address: "10.1.60.49/16" })).up());
  expect(preview.output).toMatch(/^w1: .*restarts any pod of flannel/m);
  expect([addressOf("w1"), flannelOn("w2").metadata.uid, events("reboot")]).toEqual(["10.1.60.49", untouched, []]);

  const call = `DELETE /api/v1/namespaces/kube-system/pods/${flannelOn("w1").metadata.name}`;
  s.change(onNode("w1", { address: "10.1.60.50/16" }));
  expect((await s.up({ mishaps: [{ at: { call }, strike: "kill" }] })).status).toBe("killed");
  await succeed(s.up());
  expect(addressOf("w1")).toBe("10.1.60.50");
});
