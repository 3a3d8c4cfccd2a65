// The components under Pulumi's mocks. A real shell runs the hooks, as the `command` plugin would.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { Cluster } from "../../components/index.js";
import { cluster } from "../support/cluster.js";
import { scratch } from "../support/files.js";
import { ROOT, run } from "../support/run.js";

const require = createRequire(import.meta.url);
const pulumi = require("@pulumi/pulumi");

const PASSWORD = "it's $(not) `run`";
const resources = new Map();
const urnOf = (resource) => new Promise((resolve) => resource.urn.apply(resolve));

beforeAll(async () => {
  pulumi.runtime.setAllConfig({ "firesteel:secrets": JSON.stringify({ "bmc.password": PASSWORD }) }, [
    "firesteel:secrets",
  ]);
  const newResource = ({ type, name, inputs }) => {
    resources.set(`${type.split(":").at(-1)} ${name}`, inputs);
    return { id: name, state: {} };
  };
  await pulumi.runtime.setMocks({ newResource, call: () => ({}) }, "project", "stack", true);
});

async function made(name, args) {
  const component = new Cluster(name, args);
  await Promise.all(Object.values(component.nodes).map(({ machine }) => urnOf(machine)));
  return component;
}

describe("hooks", () => {
  const show =
    'printf "%s|" "$FIRESTEEL_HOOK" "$FIRESTEEL_NODE" "$FIRESTEEL_MAC" "$FIRESTEEL_ADDRESS" "${secret:bmc.password}" | tee "$SHOWN"';
  const hooks = { powerOn: show, afterReady: show, afterRemove: show };
  beforeAll(() => made("hooked", cluster({ groups: { workers: { hooks } } })));

  test.each([
    ["powerOn", "create"],
    ["afterReady", "create"],
    ["afterRemove", "delete"],
  ])("%s runs on %s, with facts and secrets as variables", async (hook, step) => {
    await expect.poll(() => resources.has(`Command hooked-w1-${hook}`)).toBe(true);
    const { environment, ...inputs } = resources.get(`Command hooked-w1-${hook}`);
    expect(JSON.stringify(inputs)).not.toContain(PASSWORD);
    // A secret arrives in Pulumi's wrapper, which is what has it encrypted in the state.
    const plain = Object.entries(environment.value).map(([key, value]) => [key, value.value ?? value]);
    const env = { ...Object.fromEntries(plain), SHOWN: join(scratch({}), "shown") };
    const { status, output } = await run("sh", ["-c", inputs[step]], { cwd: ROOT, env, input: inputs.stdin });
    expect([status, output]).toEqual([0, ""]);
    expect(readFileSync(env.SHOWN, "utf8")).toBe(`${hook}|w1|52:54:00:01:00:01|10.1.60.11|${PASSWORD}|`);
  });

  test("a node without hooks has no command", () => {
    expect([...resources.keys()].filter((key) => key.startsWith("Command hooked-cp1"))).toEqual([]);
  });
});

test("each resource of a renamed node has an alias of its own, for a state that has the new Node already", async () => {
  const aliases = {};
  const note = ({ type, name, opts }) => {
    if (name.includes("-w1")) aliases[`${type.split(":").at(-1)} ${name}`] = opts.aliases?.map((alias) => alias.name);
  };
  const workers = { hooks: { afterRemove: "true" }, nodes: { w1: { renamedFrom: "old" } } };
  const component = new Cluster("renamed", cluster({ groups: { workers } }), { transformations: [note] });
  await urnOf(component.nodes.w1.machine);
  expect(aliases).toEqual({
    "Node renamed-w1": ["renamed-old"],
    "BootProfile renamed-w1": ["renamed-old"],
    "Machine renamed-w1": ["renamed-old"],
    "Command renamed-w1-afterRemove": ["renamed-old-afterRemove"],
  });
});

describe("typed arguments", () => {
  test("a MAC that a preview does not know leaves the other nodes known", async () => {
    const args = cluster({ workers: 2 });
    args.groups.workers.nodes.w1.mac = pulumi.output(pulumi.unknown);
    args.groups.workers.nodes.w2.mac = Promise.resolve("52-54-00-AA-00-02");
    await made("typed", args);
    expect(resources.get("Machine typed-w1").node).toEqual(pulumi.unknown);
    expect(JSON.parse(resources.get("Machine typed-w2").node).macs).toEqual(["52:54:00:aa:00:02"]);
    expect(JSON.parse(resources.get("Machine typed-cp1").node).role).toBe("controlplane");
  });

  test("a faulty value is named by its path", () => {
    const args = cluster({ groups: { workers: { nodes: { w1: { mac: "52:54" } } } } });
    expect(() => new Cluster("faulty", args)).toThrow(
      /Cluster "faulty": groups\.workers\.nodes\.w1\.mac: .*not a MAC address/,
    );
  });

  test("a value that decides which resources exist must be plain", () => {
    const args = cluster();
    args.groups.workers.role = pulumi.output("worker");
    expect(() => new Cluster("late", args)).toThrow(/groups\.workers\.role is an Output or a Promise/);
  });
});
