// What the commands make of a stack's state, on the one that the first release wrote.
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import { describeCluster } from "../../src/cli/backup/cluster.js";
import { clientConfig } from "../../src/cli/print-output.js";
import { openFleet, readStack } from "../../src/cli/stack.js";
import { lastApplied, readWanted } from "../../src/cli/status/wanted.js";
import { ofKind } from "../../src/state/saved.js";
import { scratch } from "../support/files.js";
import { judge } from "../support/judges.js";
import { firesteel, ROOT } from "../support/run.js";
import { fakePulumi } from "./fake-pulumi.js";

/** `change` edits the resources, of which the secret outputs are left out. */
function stateWith(change = () => {}, replies = {}) {
  const stack = JSON.parse(readFileSync(`${ROOT}test/e2e/fixtures/format-1/state.json`, "utf8"));
  const { resources } = stack.deployment;
  ofKind(resources, "Secrets")[0].outputs = {};
  change(resources);
  fakePulumi({ stack, ...replies });
  return readStack();
}
const machine = (resources, name) => ofKind(resources, "Machine").find(({ id }) => id === name);
function wipe(resources) {
  Object.assign(machine(resources, "cp1").inputs, { config: "{}", absent: "wiped" });
  machine(resources, "cp1").outputs.drift = "was wiped";
}

test("a newer state is refused, and another provider's format is none of ours", async () => {
  const newer = stateWith((resources) => (machine(resources, "cp1").outputs.format = 3));
  await expect(newer).rejects.toThrow("state is in format 3, and this firesteel knows 2; upgrade firesteel");
  const state = await stateWith((resources) => resources.push({ type: "vm:index:Disk", outputs: { format: 3 } }));
  expect(state.roster.settings.name).toBe("mercury");
});

test("secrets are opened once, also under a property that is itself named plaintext", async () => {
  const secret = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", plaintext: '"hunter2"' };
  const { resources } = await stateWith((all) => all.push({ type: "kms:index:Text", inputs: { plaintext: secret } }));
  expect(resources.at(-1).inputs).toEqual({ plaintext: "hunter2" });
});

test("the inputs of another provider's resources do not hide the cluster", async () => {
  const vm = { type: "vm:index:Machine", inputs: { node: "pve1", config: { cores: 2 } } };
  const { resources } = await stateWith();
  const state = stateWith(undefined, { preview: { steps: [vm, ...resources].map((newState) => ({ newState })) } });
  expect([...(await readWanted({}, state, expect.unreachable)).configs.keys()]).toContain("cp1");
});

test("where the preview fails, what a refresh found is not taken for what is wanted", async () => {
  const onFallback = vi.fn();
  const { configs } = await readWanted({}, stateWith(wipe), onFallback);
  expect([configs.has("cp1"), configs.has("w1")]).toEqual([false, true]);
  expect(onFallback.mock.calls).toEqual([["error: no preview", true]]);
});

test("a restore takes from the file only the control planes that the state does not describe", async () => {
  const whole = await stateWith();
  const { roster, configs } = lastApplied(whole);
  expect((await describeCluster(whole, expect.unreachable)).roster).toEqual(roster);

  const edited = {
    roster: {
      settings: { ...roster.settings, kubernetesVersion: "v9" },
      nodes: [...roster.nodes, { name: "cp9", role: "controlplane" }].map((node) => ({ ...node, osVersion: "v9" })),
    },
    configs: new Map(roster.nodes.map(({ name }) => [name, { edited: true }])),
  };
  const described = await describeCluster(await stateWith(wipe), async () => edited);
  expect(described.roster).toEqual({
    settings: roster.settings,
    nodes: roster.nodes.map((node) => (node.name === "cp1" ? { ...node, osVersion: "v9" } : node)),
  });
  expect(described.configs).toEqual(new Map([...configs, ["cp1", { edited: true }]]));
});

test("after a first up that failed, the client configs are made from the state", async () => {
  const credential = (key) => ({ ca: "ca", crt: "crt", key });
  const clients = JSON.stringify({
    talos: credential("for Talos"),
    kubernetes: credential("for Kubernetes"),
    notAfter: "2100-01-01T00:00:00.000Z",
  });
  const { roster } = await stateWith((resources) => (ofKind(resources, "Secrets")[0].outputs = { clients }));
  const [cp1] = roster.nodes;
  expect(parse(await clientConfig("talosconfig", {})).contexts.mercury).toMatchObject({
    endpoints: [cp1.dial],
    nodes: [cp1.addresses[0]],
    key: btoa("for Talos"),
  });
  const { clusters, users } = parse(await clientConfig("kubeconfig", {}));
  expect(clusters[0].cluster.server).toBe(`https://${roster.settings.kubernetesDial}`);
  expect(users[0].user["client-key-data"]).toBe(btoa("for Kubernetes"));

  await stateWith();
  await expect(clientConfig("kubeconfig", {})).rejects.toThrow('run "pulumi up" on it first');
});

test.each([
  ["cannot be read; with passphrases, both stacks need the same one (pulumi stack output failed", {}],
  ["exports no joinCredentials that can be read", { stack: { joinCredentials: {} } }],
])("a pool's commands name the owning stack that %s", async (fault, replies) => {
  fakePulumi({ config: {}, ...replies });
  const state = { resources: [], bundle: {}, roster: { settings: { join: "acme/metal/prod" }, nodes: [] } };
  await expect(openFleet({}, state)).rejects.toThrow(`the owning stack "acme/metal/prod" ${fault}`);
});

const engine = judge("pulumi");
test.skipIf(!engine)("outside a project, the advice is to go there", async () => {
  const cwd = scratch();
  const env = {
    PATH: dirname(engine),
    PULUMI_HOME: cwd,
    PULUMI_BACKEND_URL: `file://${cwd}`,
    PULUMI_SKIP_UPDATE_CHECK: "1",
  };
  const { status, stderr } = await firesteel(["kubeconfig"], { cwd, env });
  expect([status, stderr]).toEqual([
    1,
    `there is no Pulumi.yaml in ${cwd} or above it; run this in the project's folder\n`,
  ]);
});
