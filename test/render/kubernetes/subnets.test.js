import { describe, expect, test } from "vitest";
import { Problems } from "../../../src/base/problems.js";
import { documentsText } from "../../../src/render/flatcar/kubeadm.js";
import { patchedDocuments } from "../../../src/render/flatcar/kubeadm-patches.js";
import { build, cluster } from "../../support/cluster.js";
import { scratch } from "../../support/files.js";
import { judge } from "../../support/judges.js";
import { run } from "../../support/run.js";
import { document, fixed, flatcar, named, onNode, said, talos, versions } from "./support.js";

const kubeadm = judge("kubeadm");
const [PODS, SERVICES, SERVICES_6] = ["10.244.0.0/16", "10.96.0.0/12", "fd00:2::/112"];
const keys = (podSubnets, serviceSubnets) => ({ kubernetes: { podSubnets, serviceSubnets } });
const dual = (pods) => [
  [PODS, pods],
  [SERVICES, SERVICES_6],
];

/** Pods, services, the controller manager's flags, and a part of the error on Talos and on Flatcar. */
const CASES = [
  [[PODS], [SERVICES], {}, "", ""],
  [...dual("fd00:1::/48"), {}, "", ""],
  [...dual("fd00:1::/40"), {}, "write fd00:1::/48", "write fd00:1::/48"],
  [...dual("fd00:1::/40"), { "node-cidr-mask-size-ipv6": "56" }, "", ""],
  [...dual("fd00:1::/40"), { "allocate-node-cidrs": "false" }, "", ""],
  [...dual("fd00:1::/80"), {}, "smaller than the /64", "smaller than the /64"],
  [...dual("fd00:1::/56"), { "node-cidr-mask-size-ipv6": "120" }, "more than 16 bits", "more than 16 bits"],
  [["10.244.0.0/25"], [SERVICES], {}, "smaller than the /24", "smaller than the /24"],
  [["10.244.0.0/25"], [SERVICES], { "node-cidr-mask-size-ipv4": "26" }, "", ""],
  [["10.244.0.0/25"], [SERVICES], { "node-cidr-mask-size": "26" }, "", "the /24 that kubeadm wants"],
  [["10.244.0.0/29"], [SERVICES], { "node-cidr-mask-size-ipv4": "30" }, "", "too small for kubeadm"],
  [["12.0.0.0/7"], [SERVICES], {}, "", "which kubeadm refuses; write 12.0.0.0/8"],
  [[PODS], ["10.96.0.0/11"], {}, "", "write 10.96.0.0/12"],
  [[PODS, "fd00:1::/56"], [SERVICES, "fd00:2::/64"], {}, "", "write fd00:2::/108"],
  [[PODS], ["10.96.0.0/28"], {}, "", ""],
  [[PODS], ["10.96.0.0/29"], {}, "DNS gets its tenth address", "DNS gets its tenth address"],
  [[PODS, "10.245.0.0/16"], [SERVICES], {}, "two subnets of one family", "two subnets of one family"],
];

const onTalos = (pods, services, extraArgs, ...changes) =>
  talos({ cluster: { controllerManager: { extraArgs } } }, keys(pods, services), ...changes);
const inPatch = (podSubnets, serviceSubnets, extraArgs) =>
  talos({ cluster: { network: { podSubnets, serviceSubnets }, controllerManager: { extraArgs } } });
const onFlatcar = (pods, services, flags) =>
  flatcar({ kind: "ClusterConfiguration", controllerManager: { extraArgs: named(flags) } }, keys(pods, services));
const one = (part, file = "") => (part ? [expect.stringMatching(new RegExp(`^${file}.*${part}`))] : []);

describe.each(CASES)("pods %j, services %j and %j", (pods, services, flags, ofTalos, ofFlatcar) => {
  test("are judged alike in a key and in a patch", () => {
    expect(onTalos(pods, services, flags).errors).toEqual(one(ofTalos, "cluster.yaml"));
    expect(inPatch(pods, services, flags).errors).toEqual(one(ofTalos, "patches/global.yaml"));
    expect(onFlatcar(pods, services, flags).errors).toEqual(one(ofFlatcar, "cluster.yaml"));
  });

  test.skipIf(!kubeadm)("are judged by kubeadm as by us", async () => {
    const { spec } = onFlatcar(pods, services, flags);
    const text = documentsText(patchedDocuments(spec, spec.nodes[0], new Problems()).documents, [
      "ClusterConfiguration",
    ]);
    const start =
      "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.11}";
    const file = `${scratch({ config: `${start}\n---\n${text}` })}/config`;
    const { status, output } = await run(kubeadm, ["config", "validate", "--config", file]);
    expect([status === 0, /networking\.\w+Subnet/.test(output)], output).toEqual([ofFlatcar === "", ofFlatcar !== ""]);
  });
});

test("a large service subnet needs Kubernetes v1.34, or the gates that it turns on", () => {
  const large = keys([PODS], ["10.96.0.0/11"]);
  const gates = { cluster: { apiServer: { extraArgs: { "feature-gates": "DisableAllocatorDualWrite=true" } } } };
  expect(talos([], large, versions(12, 33)).errors).toEqual(one("that this kube-apiserver takes; write 10.96.0.0/12"));
  expect(talos(gates, large, versions(12, 33)).errors).toEqual([]);
  expect(talos([], large, { kubernetes: { version: "latest" } }).errors).toEqual(one("is not a full version"));
});

test("the controller manager's masks must go with the families", () => {
  const any = { "node-cidr-mask-size": "24" };
  const fault = one("write node-cidr-mask-size-ipv4 in its place", "patches");
  expect(onTalos(...dual("fd00:1::/56"), any).errors).toEqual(fault);
  expect(onTalos([PODS], [SERVICES], any, versions(13, 34)).errors).toEqual([]);
  expect(onTalos([PODS], [SERVICES], any, versions(14, 34, 13)).errors).toEqual(fault);
  expect(onFlatcar([PODS], [SERVICES], { "node-cidr-mask-size-ipv6": "64" }).errors).toEqual(
    one("no pod subnet", "kubeadm.yaml"),
  );
  expect(onTalos([PODS], [SERVICES], { "node-cidr-mask-size-ipv4": "8" }, keys()).errors).toEqual(
    one("smaller", "patches"),
  );
  expect(onTalos([PODS], [SERVICES], { "node-cidr-mask-size-ipv4": "64" }).errors).toEqual(
    one("does not fit", "patches"),
  );
});

test("warns once, and not for each control plane, where the default subnet is too small", () => {
  expect(build(cluster({ controlPlanes: 3, workers: 254 })).warnings).toEqual(
    one("has a /24 for only 256 of the 257 nodes", "cluster.yaml"),
  );
});

test("warns where the nodes outnumber the ranges", () => {
  const small = keys(["10.244.0.0/24"], [SERVICES]);
  const warning = one("warning: .* has a /24 for only 1 of the 2 nodes; write 10.244.0.0/23", "cluster.yaml");
  expect(said(talos([], small))).toEqual(warning);
  expect(said(flatcar([], small))).toEqual(warning);
  expect(
    said(talos(document("KubeNetworkConfig", undefined, { nodeCIDRMaskSizeIPv4: 25 }), small, versions(14, 34))),
  ).toEqual([]);
});

test("a patch's subnets overlap as a key's do, and a key that a patch replaces does not", () => {
  expect(inPatch(["10.96.0.0/16"]).errors).toEqual(one("overlaps the service subnet", "patches"));
  expect(inPatch(["192.0.0.0/16"]).errors).toHaveLength(2);
  expect(said(talos({ cluster: { network: { podSubnets: [PODS] } } }, keys(["192.0.0.0/16"])))).toEqual([]);
  const networking = { serviceSubnet: "10.244.0.0/16" };
  expect(flatcar({ kind: "ClusterConfiguration", networking }).errors).toEqual(
    one("overlaps the service", "kubeadm.yaml"),
  );
});

test("a patched pair that Kubernetes runs with locks no stack out", () => {
  expect(said(inPatch(["10.0.0.0/8"]))).toEqual(one("warning: .* overlaps the service subnet", "patches"));
  const families = one("warning: podSubnets is", "patches");
  expect(said(inPatch(["fd00:1::/56", PODS], [SERVICES, SERVICES_6]))).toEqual(families);
  expect(said(inPatch([PODS], [SERVICES, SERVICES_6]))).toEqual(families);
  expect(inPatch(["fd00:1::/56"], [SERVICES]).errors).toEqual(one("podSubnets is IPv6", "patches"));
  const networking = { serviceSubnet: "10.244.0.0/20" };
  expect(flatcar({ kind: "ClusterConfiguration", networking }).errors).toEqual([]);
});

test("a node's network that reaches into a subnet is warned of", () => {
  const wide = onNode("cp1", fixed("10.0.0.11/9"));
  const warning = one("warning: the network 10.0.0.0/9 overlaps the cluster's own subnet 10.96.0.0/12", "cluster.yaml");
  for (const system of [talos, flatcar]) expect(said(system([], wide))).toEqual(warning);
});

test("bits past the length are one error, which gives the value to write", () => {
  const faulty = keys([PODS, "fd00:1:2:3:2000::/64"], [SERVICES, SERVICES_6]);
  for (const system of [talos, flatcar]) expect(said(system([], faulty))).toEqual(one("write fd00:1:2:3::/64$"));
  expect(said(inPatch(["10.244.1.0/16"]))).toEqual(one("warning: .*write 10.244.0.0/16$", "patches"));
});

describe.each([
  ["Talos", talos],
  ["Flatcar", flatcar],
])("on %s, a control plane", (_name, system) => {
  const fault = "the first service subnet is IPv4, and without an IPv4 address on cp1 kube-apiserver does not start";
  test("with only a static IPv6 address cannot serve IPv4 services", () => {
    expect(system([], onNode("cp1", fixed("2001:db8::11/64"))).errors).toEqual(one(fault, "cluster.yaml"));
  });
  test("whose address comes from DHCP may have another", () => {
    expect(said(system([], onNode("cp1", { address: "2001:db8::11" })))).toEqual(one(`warning: ${fault}`));
  });
  test("with both families can", () => {
    expect(said(system([], onNode("cp1", fixed(["2001:db8::11/64", "192.0.2.11/24"]))))).toEqual([]);
  });
});

describe("a list that chooses among a node's addresses", () => {
  const etcd = (settings) => talos([], onNode("cp1", { patches: [{ cluster: { etcd: settings } }] }));
  const nodeIp = (validSubnets) => ({ machine: { kubelet: { nodeIP: { validSubnets } } } });

  test("is warned of where it matches none", () => {
    expect(said(etcd({ advertisedSubnets: ["198.51.100.0/24"] }))).toEqual(
      one("warning: .*no known address of cp1, and etcd"),
    );
    expect(said(etcd({ listenSubnets: ["192.0.2.0/24", "!192.0.2.11"] }))).toEqual(
      one("warning: .*listenSubnets matches no"),
    );
    expect(said(etcd({ advertisedSubnets: ["192.0.2.0/24", "!192.0.2.10/32"] }))).toEqual([]);
    expect(said(talos(nodeIp(["192.0.2.0/28"])))).toEqual(one("warning: .*no known address of w1, and the kubelet"));
  });

  test("is refused where it can match none, or gives the API server the wrong family", () => {
    expect(said(talos(nodeIp(["!192.0.2.10/32"])))).toEqual(one("only takes addresses out"));
    const both = onNode("cp1", fixed(["192.0.2.11/24", "2001:db8::11/64"]));
    expect(said(talos(nodeIp(["::/0", "0.0.0.0/0"]), both))).toEqual(one(": machine.* put IPv4 first"));
  });
});
