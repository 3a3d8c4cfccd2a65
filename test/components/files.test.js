// `extends` and `sops` among a Cluster's typed arguments, under Pulumi's mocks.
import { createRequire } from "node:module";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { Cluster } from "../../components/index.js";
import { sops, sopsKey } from "../cli/secrets/sops-support.js";
import { cluster } from "../support/cluster.js";
import { scratch } from "../support/files.js";

const require = createRequire(import.meta.url);
const pulumi = require("@pulumi/pulumi");

const resources = new Map();
const inputsOf = (key) => vi.waitUntil(() => resources.get(key), { timeout: 60_000 });

beforeAll(async () => {
  const newResource = ({ type, name, inputs }) => {
    resources.set(`${type.split(":").at(-1)} ${name}`, inputs);
    return { id: name, state: {} };
  };
  await pulumi.runtime.setMocks({ newResource, call: () => ({}) }, "project", "stack", true);
});

test("arguments with an Output go over a shared file", async () => {
  const directory = scratch({ "base.yaml": cluster({ workers: 3 }) });
  const nodes = { w1: { mac: pulumi.output("52:54:00:aa:bb:cc") }, w3: null };
  const made = new Cluster("over", { directory, extends: "base.yaml", groups: { workers: { nodes } } });
  expect(Object.keys(made.nodes)).toEqual(["cp1", "w1", "w2"]);
  const recordOf = async (name) => JSON.parse((await inputsOf(`Machine over-${name}`)).node);
  expect(await recordOf("w1")).toMatchObject({ macs: ["52:54:00:aa:bb:cc"], addresses: ["10.1.60.11"] });
  expect(await recordOf("cp1")).toMatchObject({ role: "controlplane" });
});

test.each([
  ["a missing shared file", { extends: "no.yaml", name: pulumi.output("a") }, "no.yaml does not exist"],
  ["an Output as extends", { extends: [pulumi.output("base.yaml")] }, "extends[0] is an Output"],
  ["an Output as sops", cluster({ sops: Promise.resolve("s.yaml") }), "sops is an Output"],
])("%s registers nothing", (_, args, message) =>
  expect(() => new Cluster("faulty", { directory: scratch(), ...args })).toThrow(message),
);

test.skipIf(!sops)("a hook gets a value from SOPS, as a Pulumi secret", async () => {
  const key = await sopsKey();
  vi.stubEnv("SOPS_AGE_KEY", key.identity);
  onTestFinished(() => vi.unstubAllEnvs());
  const directory = scratch({ "s.yaml": key.encrypt("s.yaml", "outlet: hunter2") });
  const hooks = { powerOn: 'switch "${secret:outlet}"' };
  new Cluster("hooked", { directory, ...cluster({ sops: "s.yaml", groups: { workers: { hooks } } }) });
  const { environment, ...inputs } = await inputsOf("Command hooked-w1-powerOn");
  expect(JSON.stringify(inputs)).not.toContain("hunter2");
  expect(environment[pulumi.runtime.specialSigKey]).toBe(pulumi.runtime.specialSecretSig);
  expect(JSON.stringify(environment.value)).toContain("hunter2");
});
