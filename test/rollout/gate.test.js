import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Failure } from "../../src/base/wait.js";
import { Gate } from "../../src/rollout/gate.js";
import { clock } from "../support/env.js";

const operation = (name, timeoutMs = 60_000) => ({ subject: name, clock, timeoutMs, progress() {}, warn() {} });
const turn = (name, more) => ({
  lane: "workers",
  limit: 1,
  name,
  operation: operation(name),
  ...more,
});
const waiting = (reason) => ({ action: "wait", reason, hint: 'set "paused: true"' });
const ticks = async (count) => {
  for (let done = 0; done < count; done++) await tick();
};

test("no more than the limit are ever inside, and nothing begins after a failure", async () => {
  const job = fc.record({
    delay: fc.nat(5),
    length: fc.nat(8),
    check: fc.nat(3),
    fails: fc.integer({ min: 0, max: 9 }).map((draw) => draw === 0),
  });
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 4 }),
    fc.array(job, { minLength: 1, maxLength: 12 }),
    async (limit, jobs) => {
      const gate = new Gate();
      const seen = { inside: 0, most: 0, failed: false, late: 0, ran: 0 };
      const work = async ({ length, fails }) => {
        if (seen.failed) seen.late++;
        seen.ran++;
        seen.most = Math.max(seen.most, ++seen.inside);
        await ticks(length);
        seen.inside--;
        seen.failed ||= fails;
        if (fails) throw new Error("failed");
      };
      const pass = async (each, index) => {
        await ticks(each.delay);
        return gate.pass(turn(`n${index}`, { limit, ask: () => ticks(each.check) }), () => work(each));
      };
      await Promise.allSettled(jobs.map(pass));
      expect(seen.most).toBeLessThanOrEqual(limit);
      expect(seen.late).toBe(0);
      if (!seen.failed) expect(seen.ran).toBe(jobs.length);
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 300 });
});

test("a node that is blocked does not keep the one that would repair it waiting", async () => {
  const gate = new Gate();
  const order = [];
  const ask = async () => (order.includes("down") ? { action: "allow" } : waiting("down is down"));
  await Promise.all([
    gate.pass(turn("up", { ask }), async () => order.push("up")),
    gate.pass(turn("down"), async () => order.push("down")),
  ]);
  expect(order).toEqual(["down", "up"]);
});

test("a blocker that lasts is a failure that names it", async () => {
  const blocked = turn("w1", { operation: operation("w1", 1), ask: async () => waiting("w2 is down") });
  await expect(new Gate().pass(blocked, async () => {})).rejects.toThrow(/^w2 is down.*paused: true.*\nw1 has waited/);
});

test("new control planes pass together, but not beside a change", async () => {
  const gate = new Gate();
  const inside = new Set();
  const company = {};
  const pass = (name, together) =>
    gate.pass(turn(name, { together }), async () => {
      inside.add(name);
      await ticks(5);
      company[name] = [...inside];
      await ticks(5);
      inside.delete(name);
    });
  await Promise.all([pass("new1", true), pass("old", false), pass("new2", true)]);
  expect(company).toEqual({ new1: ["new1", "new2"], new2: ["new1", "new2"], old: ["old"] });
});

test("Ctrl-C lets the node inside finish, and turns the others away", async () => {
  const gate = new Gate();
  const first = gate.pass(turn("w1"), async () => gate.interrupt());
  const second = gate.pass(turn("w2"), async () => {});
  await expect(second).rejects.toThrow("w2: not started, because the run was interrupted");
  await expect(first).resolves.toBeUndefined();
});

test.each([
  ["cp2", { reason: "cp2 broke down", failedNode: "cp2" }, "failed during another node's turn, as that error says"],
  ["cp3", { reason: "cp2 failed", failedNode: "cp2" }, "not started, because cp2 failed"],
  ["the Roster of a", { reason: "the Roster of a failed" }, "not started, because the Roster of a failed"],
])("whether %s has failed itself goes by the node's name, and not by the wording", (name, stop, message) => {
  const gate = new Gate();
  gate.close(stop);
  expect(() => gate.throwIfClosed(operation(name))).toThrow(`${name}: ${message}`);
});

test("a node that fails in the turn of another is told so", async () => {
  const gate = new Gate();
  const failing = gate.pass(turn("cp1"), () => Promise.reject(new Failure("it is down", "cp2")));
  await expect(failing).rejects.toThrow("it is down");
  await expect(gate.pass(turn("cp2"), async () => {})).rejects.toThrow("cp2: failed during another node's turn");
});
