// The simulated stack, on simulated Talos machines.
import { createRequire } from "node:module";
import { describe, expect, test } from "vitest";
import { Cluster } from "../../../components/index.js";
import { buildFile } from "../../../sim/engine/load.js";
import { goalsOf } from "../../../sim/engine/program.js";
import { openSite } from "../../../sim/site/index.js";
import { openStack } from "../../../sim/stack.js";
import { hide, redact } from "../../../src/base/redact.js";
import { HELD } from "../../../src/plan/hook-resources.js";
import { cluster, edit, toYaml } from "../../support/cluster.js";

const require = createRequire(import.meta.url);

const base = cluster({ workers: 2, protect: false });
const fileWith = (changes = {}) => toYaml(edit(base, changes));
const hooks = (all) => ({ groups: { workers: { hooks: all } } });
const changesIn = ({ steps }) =>
  steps.filter(({ op }) => op !== "same").map(({ op, kind, node = "" }) => `${op} ${kind} ${node}`.trim());

async function opened(seed = 1) {
  const site = await openSite({ tier: "light", seed });
  return { site, stack: openStack(site) };
}

async function running(changes) {
  const { site, stack } = await opened();
  expect(await stack.up(fileWith(changes))).toMatchObject({ status: "succeeded", errors: [] });
  return { site, stack };
}

/** A signal that is aborted as the first entry of this kind goes into the journal. */
function signalAt(site, event) {
  const controller = new AbortController();
  site.onEvent((entry) => entry.event === event && controller.abort());
  return controller.signal;
}

test("declares the resources, inputs and dependencies that the components do", async () => {
  const pulumi = require("@pulumi/pulumi");
  const { MockMonitor } = require("@pulumi/pulumi/runtime/mocks");
  const everyHook = { powerOn: "on ${secret:bmc}", afterReady: "ready", afterRemove: "off" };
  const data = cluster({ controlPlanes: 3, workers: 2, defaults: { hooks: everyHook } });
  data.groups.workers.nodes.w2.paused = true;
  const secrets = { bmc: "a password" };
  const outputsOf = (name) => ({ stdout: name.startsWith("cluster-w2") ? HELD : "" });

  const inputs = new Map();
  const declared = new Map();
  pulumi.runtime.setAllConfig({ "firesteel:secrets": JSON.stringify(secrets) });
  const newResource = ({ type, name, inputs: { __provider, logging, ...given } }) => {
    const opened = (_, value) => (pulumi.runtime.isRpcSecret(value) ? value.value : value);
    inputs.set(`${type}::${name}`, JSON.parse(JSON.stringify(given), opened));
    return { id: name, state: outputsOf(name) };
  };
  const { registerResource } = MockMonitor.prototype;
  MockMonitor.prototype.registerResource = function (request, reply) {
    const references = [request.getParent(), request.getDependenciesList()];
    declared.set(`${request.getType()}::${request.getName()}`, references);
    return registerResource.call(this, request, reply);
  };
  await pulumi.runtime.setMocks({ newResource, call: () => ({}) }, "project", "stack", true);
  new Cluster("cluster", { ...data, directory: "/simulated" });

  const built = buildFile(toYaml(data), { secrets, adjust: (spec) => spec, warn() {} });
  const goals = goalsOf(built, { secrets })
    .map((goal) => ({ ...goal, inputs: goal.inputs((urn, key) => outputsOf(urn.split("::")[1])[key]) }))
    .filter((goal) => goal.inputs);
  const urns = goals.map(({ urn }) => urn);
  await expect.poll(() => [...inputs.keys()].sort(), { timeout: 60_000 }).toEqual(urns.toSorted());
  expect(urns).toContain("command:local:Command::cluster-w2-powerOn-held");
  const typeAndName = (urn) => urn.split("::").slice(2).join("::").split("$").at(-1);
  for (const goal of goals) {
    const [parent, dependencies] = declared.get(goal.urn);
    expect(goal.inputs, goal.urn).toEqual(inputs.get(goal.urn));
    if (goal.parent) expect(goal.parent).toBe(typeAndName(parent));
    const expected = [...new Set(goal.dependsOn)].filter((urn) => urns.includes(urn));
    expect(expected.sort(), goal.urn).toEqual(dependencies.map(typeAndName).sort());
  }
});

test("a seed replays exactly, and seeds order the steps differently", async () => {
  const [first, second] = [(await opened()).stack, (await opened()).stack];
  expect(await first.up(fileWith())).toEqual(await second.up(fileWith()));
  const orders = new Set();
  for (let seed = 1; seed <= 8; seed++)
    orders.add(changesIn(await (await opened(seed)).stack.preview(fileWith())).join());
  expect(orders.size).toBeGreaterThan(2);
});

test("a preview makes no call, saves nothing, and starts with no secret hidden", async () => {
  const { site, stack } = await opened();
  const calls = [];
  site.intercept = (call) => void calls.push(call);
  hide("an earlier secret");
  const { steps } = await stack.preview(fileWith());
  expect(steps.filter(({ plan }) => plan?.consequence === "create")).toHaveLength(3);
  expect([calls, stack.resources]).toEqual([[], []]);
  expect(redact("an earlier secret")).toBe("an earlier secret");
});

test("a secret must be set, and is masked in the diff", async () => {
  const { stack } = await opened();
  const file = fileWith(hooks({ powerOn: "on ${secret:bmc}" }));
  expect((await stack.up(file)).errors.join()).toContain('the secret "bmc" is not set');
  stack.secrets.set("bmc", "a password");
  const { diff } = await stack.preview(file);
  expect(diff).toContain("FIRESTEEL_SECRET_bmc: [secret]");
  expect(diff).not.toContain("a password");
});

describe("hooks", () => {
  test("one that fails ends the run, and runs again in the next", async () => {
    const { site, stack } = await opened();
    const file = fileWith(hooks({ powerOn: "on" }));
    expect((await stack.preview(file)).output).toContain("w1: runs its powerOn hook");
    site.hooks.behave = ({ node }) => ({ fault: node === "w1" ? "ended with status 1" : undefined });
    expect((await stack.up(file)).errors.join()).toContain("its powerOn hook ended with status 1");
    site.hooks.behave = () => ({});
    expect((await stack.up(file)).status).toBe("succeeded");
    expect(site.hooks.runs.filter(({ node }) => node === "w1")).toHaveLength(2);
  });

  test("a paused node's waits for the end of the pause, and a renamed node's does not run again", async () => {
    const workers = (nodes) => ({ groups: { workers: { hooks: { afterReady: "ready", afterRemove: "off" }, nodes } } });
    const { site, stack } = await running(workers({ w2: { paused: true } }));
    const ran = () => site.hooks.runs.map(({ hook, node }) => `${hook} ${node}`);
    expect(ran()).toEqual(["afterReady w1"]);
    const renamed = { w1: undefined, w9: { ...base.groups.workers.nodes.w1, renamedFrom: "w1", hostname: "w1" } };
    expect((await stack.up(fileWith(workers(renamed)))).errors).toEqual([]);
    expect(ran()).toEqual(["afterReady w1", "afterReady w2"]);
  });
});

test.each([
  ["kill", "killed", "pending"],
  ["interrupt", "interrupted", "done"],
])("the next up finishes one that was stopped by %s", async (signal, status, lastStep) => {
  const { site, stack } = await opened();
  const stopped = await stack.up(fileWith(), { [signal]: signalAt(site, "bootstrap") });
  expect(stopped.status).toBe(status);
  expect(stopped.steps.filter(({ kind }) => kind === "Machine")).toMatchObject([{ node: "cp1", status: lastStep }]);
  const next = await stack.up(fileWith());
  expect(next.status).toBe("succeeded");
  expect(next.output.includes("1 pending operations")).toBe(signal === "kill");
});

describe("the state stays whole, and the node as it is,", () => {
  const withoutW2 = { groups: { workers: { nodes: { w2: undefined } } } };

  test.each([[["w2"]], [["Machine:w2"]], [["Secrets"]]])("when a node is removed with --target %s", async (targets) => {
    const { site, stack } = await running();
    const seen = site.journal.length;
    const { errors } = await stack.up(fileWith(withoutW2), { targets, skipPreview: true });
    expect(errors).toEqual([expect.stringMatching(/^refused: the file no longer has w2.*without --target/)]);
    expect([site.journal.slice(seen), stack.integrityError]).toEqual([[], undefined]);
    expect(changesIn(await stack.up(fileWith(withoutW2)))).toContain("delete Machine w2");
  });

  test.each([
    ["is removed", undefined],
    ["loses its network boot", { netboot: false }],
  ])("when a node %s in a run that goes on after a failure", async (_, w2) => {
    const { site, stack } = await running();
    site.hooks.behave = () => ({ fault: "ended with status 1" });
    const groups = { control: { hooks: { powerOn: "on" } }, workers: { nodes: { w2 } } };
    const { errors, steps } = await stack.up(fileWith({ groups }), { continueOnError: true });
    expect(errors[0]).toContain("its powerOn hook ended with status 1");
    expect(steps.filter(({ op }) => op === "delete")).toMatchObject([{ node: "w2", status: "failed" }]);
    expect(stack.integrityError).toBeUndefined();
  });
});

test("a lost state is made again from the exported secrets", async () => {
  const { site, stack } = await running();
  const bundle = stack.exportSecrets();
  stack.loseState();
  stack.importSecrets(bundle);
  expect((await stack.up(fileWith())).errors).toEqual([]);
  expect(site.journal.filter(({ event }) => event === "bootstrap")).toHaveLength(1);
});

test("restore rebuilds etcd from a backup", async () => {
  const file = toYaml(cluster({ controlPlanes: 3, workers: 0 }));
  const { site, stack } = await opened();
  await stack.up(file);
  expect((await stack.backup(file)).errors).toEqual([]);
  for (const name of ["cp2", "cp3"]) site.machine(name).cutPower(Infinity);
  await site.clock.advance(60_000);
  expect(site.truth()[0].etcds.some(({ hasQuorum }) => hasQuorum)).toBe(false);
  expect((await stack.restore(file, { without: ["cp2", "cp3"] })).errors).toEqual([]);
  expect(site.truth()[0].etcds.some(({ hasQuorum }) => hasQuorum)).toBe(true);
});

test("a Machine can be dropped from the state once nothing depends on it", async () => {
  const { site, stack } = await running();
  expect(stack.stateDelete("w1")).toBe(false);
  site.machine("w1").cutPower(Infinity);
  expect((await stack.destroy()).errors.join()).toContain("pulumi state delete");
  expect(stack.stateDelete("w1")).toBe(true);
  expect((await stack.destroy()).errors).toEqual([]);
  expect(stack.resources).toEqual([]);
});
