import { beforeAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { configText, joinConfig, validateConfigText } from "../../../components/talos/index.js";
import { quickBundle } from "../../support/bundle.js";
import { edit } from "../../support/cluster.js";
import { minor, onWorker, render, talosctl, textOf, validate } from "./support.js";

const machine = (value) => ({ machine: value });
const device = (value) => machine({ network: { interfaces: [{ interface: "eth7", ...value }] } });
const document = (kind, name, rest) => ({ apiVersion: "v1alpha1", kind, name, ...rest });
const key = { slot: 0, nodeID: {} };
const system = { diskSelector: { match: "system_disk" } };

/** Each is a patch for a worker, and a part of our message. */
const MISTAKES = [
  [machine({ network: { hostname: "other" } }), "machine.network.hostname cannot be set beside HostnameConfig"],
  [document("HostnameConfig", undefined, { auto: "stable" }), "sets the hostname a second time"],
  [machine({ install: { extraKernelArgs: ["quiet"] } }), 'use the node\'s "kernelArgs"'],
  [machine({ install: { diskSelector: { name: "sda" } } }), "diskSelector.name is not supported"],
  [machine({ install: { diskSelector: { type: "flash" } } }), "must be one of nvme, sd, hdd, ssd"],
  [{ cluster: { etcd: { advertisedSubnets: ["10.1.0.0/16"] } } }, "cluster.etcd is only for control planes"],
  [device({ vip: { ip: "10.1.0.9" } }), "vip is only for control planes"],
  [machine({ features: { kubernetesTalosAPIAccess: { enabled: true } } }), "is only for control planes"],
  [device({ addresses: ["10.1.0.300/24"] }), "addresses[0] must be an IP address"],
  [device({ routes: [{ network: "10.9.0.0" }] }), "must be an address with a prefix length"],
  [device({ routes: [{ metric: 5 }] }), 'needs "network" or "gateway"'],
  [device({ deviceSelector: { driver: "igb" } }), 'cannot have both "interface" and "deviceSelector"'],
  [device({ bond: { mode: "lacp", interfaces: ["a"] } }), "bond.mode must be one of"],
  [device({ bond: { mode: "active-backup", lacpRate: "fast" } }), "lacpRate does not go with this bond's mode"],
  [device({ bond: { mode: "802.3ad", updelay: 200 } }), "must be a multiple of miimon"],
  [device({ dhcp: true, bond: { mode: "802.3ad", interfaces: ["eth7"] } }), "is set on a member of a bond"],
  [device({ wireguard: { privateKey: "short" } }), "must be 32 bytes in base64"],
  [machine({ kubelet: { extraConfig: { port: 1 } } }), "is set by Talos"],
  [machine({ kubelet: { nodeIP: { validSubnets: ["lan"] } } }), "must be a subnet"],
  [machine({ nodeLabels: { zone: "two words" } }), "machine.nodeLabels.zone must be at most 63"],
  [machine({ nodeLabels: { "a b": "c" } }), "has no valid Kubernetes key"],
  [machine({ nodeTaints: { a: "b:Never" } }), "must be value:Effect"],
  [
    machine({ logging: { destinations: [{ endpoint: "http://l.example", format: "json_lines" }] } }),
    "tcp:// or udp://",
  ],
  [machine({ systemDiskEncryption: { state: { provider: "luks2", keys: [key, key] } } }), "repeats the slot"],
  [{ cluster: { inlineManifests: [{ name: "a" }, { name: "a" }] } }, "repeats the name"],
  [{ cluster: { discovery: { registries: { service: { endpoint: "https://d.example/x" } } } } }, "without a path"],
  [
    { cluster: { discovery: { enabled: false } }, machine: { network: { kubespan: { enabled: true } } } },
    "needs discovery",
  ],
  [{ persist: false }, "persist cannot be false"],
  [document("VolumeConfig", "DATA", {}), "name must be one of"],
  [document("VolumeConfig", "STATE", { provisioning: { grow: true } }), "cannot be set for the STATE volume"],
  [document("UserVolumeConfig", "data", { provisioning: system }), 'needs "minSize" or "maxSize"'],
  [document("UserVolumeConfig", "data", { provisioning: { minSize: "1GB" } }), 'needs "match"'],
  [
    document("UserVolumeConfig", "data", { provisioning: { ...system, minSize: "2GB", maxSize: "1GB" } }),
    "greater than",
  ],
  [document("BondConfig", "bond0", { links: ["eth0"] }), 'needs "bondMode"'],
  [document("VLANConfig", "v", { parent: "eth0", vlanID: 5000 }), "must be from 1 to 4094"],
  [
    document("LinkConfig", "eth1", { routes: [{ destination: "0.0.0.0/0", gateway: "10.1.0.1" }] }),
    "a default route has none",
  ],
  [document("NetworkRuleConfig", "r", { portSelector: { protocol: "tcp", ports: ["1-100", 80] } }), "overlaps"],
  [document("ExtensionServiceConfig", "nut", {}), 'needs "configFiles" or "environment"'],
  [document("RegistryAuthConfig", "r.example", { username: "a", password: "b", auth: "c" }), "cannot have both"],
];

let bundle;
beforeAll(async () => {
  bundle = await quickBundle();
});

describe.each(MISTAKES)("%j", (patch, message) => {
  test("fails at the patch", () => {
    const { errors } = render({}, { "patches/w1.yaml": stringify(patch) });
    expect(errors.map((error) => error.split(":")[0])).toEqual(["patches/w1.yaml"]);
    expect(errors[0]).toContain(message);
  });

  test.skipIf(!talosctl)("fails talosctl too, and in the simulator", async () => {
    const config = joinConfig(render().worker.config, { bundle });
    const text = configText(edit(config, { [patch.kind ?? "v1alpha1"]: JSON.parse(JSON.stringify(patch)) }));
    expect((await validate(text)).status).toBe(1);
    expect(validateConfigText(text, "v1.12.6")).toHaveLength(1);
  });
});

test("from v1.13, DNS cannot be forwarded to a host resolver that is off", () => {
  const defaults = { patches: [machine({ features: { hostDNS: { enabled: false } } })] };
  expect([12, 13].map((number) => render({ ...minor(number), defaults }).errors.length)).toEqual([0, 1]);
});

test("a worker cannot give itself a role, but may name its zone", () => {
  const nodeLabels = {
    "node-role.kubernetes.io/worker": "",
    "topology.kubernetes.io/zone": "a",
    "node.kubernetes.io/x": "",
  };
  expect(render(onWorker({ nodeLabels })).errors).toEqual([
    expect.stringMatching(/^cluster.yaml:\d+.*the label node-role.kubernetes.io\/worker/),
  ]);
});

test("a machine refuses what only a later Talos knows, and a Kubernetes that it does not run", () => {
  const text = textOf(render().worker, { bundle });
  expect(validateConfigText(text, "v1.11.5")).toEqual([
    expect.stringContaining("grubUseUKICmdline"),
    expect.stringContaining("HostnameConfig"),
  ]);
  expect(validateConfigText(`${text}---\napiVersion: v1alpha1\nkind: Novel\n`, "v1.12.6")).toEqual([
    "Talos v1.12.6 does not know the kind Novel",
  ]);
  expect(validateConfigText(text.replace("v1.34.3", "v1.29.0"), "v1.12.6")).toEqual([
    expect.stringContaining("not v1.29.0"),
  ]);
  expect(validateConfigText("", "v1.12.6")).toEqual(["the config is empty"]);
  expect(
    validateConfigText(
      textOf(render(minor(14)).cp, { bundle }).replace("type: controlplane", "type: worker"),
      "v1.14.0",
    ),
  ).toContainEqual("KubeAPIServerConfig is only for control planes");
});
