import { expect, test } from "vitest";
import { bmcOf } from "../../sim/history/file.js";
import { openScenario, runningScenario } from "../support/scenario.js";
import { controlTimeout, cordoned, eventsOf, expectSettled, fail, states, succeed } from "./support.js";

const start = (more) => ({ system: "talos", controlPlanes: 1, workers: [1], bmc: "redfish", ...more });
const running = (more) => runningScenario(start(more));
const powerOf = (name, outcome) => eventsOf(name, outcome, "power-on", "power-off");
const set = (s, node, keys) => s.edit({ edit: "set", nodes: [node], keys });
const remove = (s) => s.edit({ edit: "remove", nodes: ["w1"] });

/** A cluster with the new node w2, whose machine is racked and off. */
async function withNewNode(more) {
  const s = await running(more);
  await s.edit({ edit: "add", node: "w2", group: "workers", hardware: 52, host: 52 }).preview();
  return s;
}

test.each([
  [{}, { by: "bmc", boot: "network" }, "is switched on by its BMC if it is off, for one network boot"],
  [{ system: "flatcar" }, { by: "bmc", boot: "network" }, "is switched on by its BMC"],
  [{ netboot: false }, { by: "bmc" }, "is switched on by its BMC if it is off;"],
  [{ bmc: "wol" }, { by: "wol" }, "is switched on by Wake-on-LAN"],
])("with %j, a rack that is off comes up one operation at a time", async (more, how, words) => {
  const s = await openScenario(start({ controlPlanes: 3, ...more }));
  expect((await s.preview()).output).toMatch(new RegExp(`^w1: .*${words}`, "m"));
  expect(states(s)).toEqual(["off", "off", "off", "off"]);
  const { entries } = await succeed(s.up({ parallel: 1 }));
  const switched = entries.filter(({ event }) => event.startsWith("power-")).map(({ time, node, ...rest }) => rest);
  expect(switched).toEqual(Array(4).fill({ event: "power-on", ...how }));
});

test.each([true, false])(
  "after a failed first run, all control planes are on before the bootstrap (netboot: %s)",
  async (netboot) => {
    const s = await openScenario(start({ controlPlanes: 3, workers: [], netboot }));
    await s.preview();
    await fail(s.fault({ fault: "wrong-password", nodes: ["cp1", "cp2", "cp3"] }).up());
    const { events } = await succeed(s.lift().up({ parallel: 1 }));
    expect(events("power-on", "bootstrap").map((each) => each.split(" ")[1])).toEqual([
      ...Array(3).fill("power-on"),
      "bootstrap",
    ]);
  },
);

test("adding a BMC to running nodes, and changing its password, dials nothing", async () => {
  const s = await running({ bmc: undefined });
  const dialled = [];
  s.site.intercept = ({ target }) => void (["bmc", "machine"].includes(target) && dialled.push(target));
  const added = await succeed(s.change({ defaults: { bmc: bmcOf("redfish") } }).up());
  s.newSecret();
  const changed = await succeed(s.up());
  expect([dialled, added.entries, changed.entries]).toEqual([[], [], []]);
  const plain = s.stack.resources.map(({ inputs, outputs }) => [inputs, { ...outputs, access: undefined }]);
  expect(JSON.stringify(plain)).not.toContain("hunter");
  await expectSettled(s);
});

const BROKEN = [
  ["dead-bmc", /its BMC at \S+ cannot be used \(no HTTPS connection.*check "bmc.address"/],
  ["wrong-password", /its BMC at \S+ refuses the username or the password/],
  ["wrong-bmc", /the BMC at \S+ is another machine's: it lists 02:57:a9:\S+, not 52:54:\S+; nothing was switched/],
];

test.each(BROKEN)("with the fault %s nothing is created or reinstalled, and a removal warns", async (fault, error) => {
  const s = await withNewNode();
  const created = await fail(s.fault({ fault, nodes: ["w1", "w2"] }).up());
  s.edit({ edit: "remove", nodes: ["w2"] });
  const reinstalled = await fail(set(s, "w1", { reinstall: "1" }).up());
  for (const { errors, entries } of [created, reinstalled])
    expect([errors[0], entries]).toEqual([expect.stringMatching(error), []]);
  const removed = await succeed(remove(s).up());
  expect(removed.output).toMatch(new RegExp(`it is not switched off: ${error.source}`));
  expect(eventsOf("w1", removed, "reset", "power-off")).toEqual(["reset"]);
});

test("a new machine that is on and silent is reset only once its install is acknowledged", async () => {
  const s = await withNewNode();
  await s.up({ mishaps: [{ at: { event: "power-on" }, strike: "kill" }] });
  const waited = await fail(s.fault({ fault: "hangs", nodes: ["w2"] }).up());
  expect(waited.errors[0]).toMatch(/is not reset, since it may hold a system.*add "install-w2" to acknowledge/);
  expect(powerOf("w2", waited)).toEqual([]);
  const forced = await succeed(s.edit({ edit: "acknowledge", name: "install-w2" }).up());
  expect(powerOf("w2", forced)).toEqual(["power-off", "power-on"]);
});

test("a machine that a killed run has switched on is left to boot", async () => {
  const s = await withNewNode({ system: "flatcar" });
  await s.up({ mishaps: [{ at: { event: "power-on" }, strike: "kill" }] });
  expect(powerOf("w2", await succeed(s.up()))).toEqual([]);
});

test.each(["talos", "flatcar"])(
  "%s is reinstalled on a machine that hangs, and without a reset on one that runs",
  async (system) => {
    const s = await running({ system });
    await s.fault({ fault: "hangs", nodes: ["w1"] }).wait(3);
    const revived = await succeed(set(s, "w1", { reinstall: "1" }).up());
    expect(eventsOf("w1", revived, "power-off", "power-on", "install")).toEqual(["power-off", "power-on", "install"]);
    const again = await succeed(set(s, "w1", { reinstall: "2" }).up());
    expect(eventsOf("w1", again, "power-off", "power-on", "install")).toEqual(["install"]);
  },
);

test.each([{}, { netboot: false }, { system: "flatcar" }])(
  "with %j, a removed machine is wiped and then off",
  async (more) => {
    const s = await running(more);
    const removed = await succeed(remove(s).up());
    expect(removed.preview.output).toMatch(/^w1: .*is switched off once its wipe is proven/m);
    expect([eventsOf("w1", removed, "reset", "power-off"), states(s)]).toEqual([
      ["reset", "power-off"],
      ["ready", "off"],
    ]);
    expect(removed.output).not.toContain("warning: w1");
  },
);

test("a machine whose wipe fails stays on", async () => {
  const s = await running();
  s.fault({ fault: "wipe-fails", nodes: ["w1"] }).fault({ fault: "stays-down", nodes: ["w1"] });
  const removed = await succeed(remove(s).up());
  expect(removed.output).toContain("it is left on, since its wipe is not proven");
  expect(powerOf("w1", removed)).toEqual([]);
});

test("a removal has the password that has left the stack with its node", async () => {
  const s = await running();
  s.stack.secrets.set("own", "that of w1 alone");
  await succeed(set(s, "w1", { bmc: { password: "${secret:own}" } }).up());
  s.stack.secrets.delete("own");
  expect(powerOf("w1", await succeed(remove(s).up()))).toEqual(["power-off"]);
});

test("a destroy switches the rack off, and the next up on again", async () => {
  const s = await openScenario(start({ system: "mixed" }));
  await succeed(s.change({ protect: false }).up());
  await succeed(s.destroy());
  expect(states(s)).toEqual(["off", "off"]);
  expect((await succeed(s.up())).events("power-on")).toHaveLength(2);
});

const power = (s, name, action, more) => s.reboot({ names: [name], power: action, ...more });

test("power off drains in the node's turn, holds the others back, and power on undoes it", async () => {
  const s = await running({ workers: [2], hooks: true });
  const off = await succeed(power(s, "w1", "off"));
  expect([off.events("hook", "drain", "power-off"), cordoned(s)]).toEqual([
    ["w1 hook", "w1 drain", "w1 power-off"],
    ["w1"],
  ]);
  await s.wait(3);
  const held = await fail(power(s, "w2", "cycle"));
  expect([held.errors[0], held.entries]).toEqual([expect.stringContaining("w1 is down"), []]);
  const edited = await fail(s.edit({ edit: "label", scope: "w1", mark: 1 }).up());
  expect(edited.errors[0]).toContain('it is switched off; run "firesteel power w1 on"');
  const on = await succeed(power(s, "w1", "on"));
  expect([on.events("power-on", "ready", "hook"), cordoned(s)]).toEqual([["w1 power-on", "w1 ready", "w1 hook"], []]);
});

test("power off waits for no health check that the missing node fails", async () => {
  const s = await running({ rollout: { healthChecks: [{ name: "ceph", run: "./ceph-ok.sh" }] } });
  const mishaps = [{ at: { event: "drain" }, strike: { fault: "hook-fails", hook: "healthCheck" } }];
  expect(powerOf("w1", await succeed(power(s, "w1", "off", { mishaps })))).toEqual(["power-off"]);
  expect(s.site.hooks.runs.map(({ script }) => script.env.FIRESTEEL_MOMENT)).toEqual(["before"]);
});

test("power cycle revives a control plane that hangs, and spares the others until then", async () => {
  const s = await running({ controlPlanes: 3, workers: [] });
  await s.change(controlTimeout("10m")).up();
  await s.fault({ fault: "hangs", nodes: ["cp2"] }).wait(3);
  expect((await fail(power(s, "cp1", "cycle"))).entries).toEqual([]);
  expect(powerOf("cp2", await succeed(power(s, "cp2", "cycle")))).toEqual(["power-off", "power-on"]);
  await s.wait(1);
  expect([states(s), cordoned(s)]).toEqual([["ready", "ready", "ready"], []]);
});

test.each(BROKEN)("with the fault %s, power cycle drains nothing", async (fault, error) => {
  const s = await running();
  const { errors, entries } = await fail(power(s.fault({ fault, nodes: ["w1"] }), "w1", "cycle"));
  expect([errors[0], entries]).toEqual([expect.stringMatching(error), []]);
});
