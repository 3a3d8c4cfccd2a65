import { describe, expect, test } from "vitest";
import { nodes } from "../support/cluster.js";
import { runningStack, workers } from "./rig.js";

const { w9 } = nodes("w", 9, 1);

describe("Ctrl-C while the state is read", () => {
  function interruptedUp(rig) {
    const interrupt = new AbortController();
    const exportState = rig.stack.exportState.bind(rig.stack);
    rig.stack.exportState = (withSecrets) => {
      interrupt.abort();
      return exportState(withSecrets);
    };
    return rig.tryUp({ skipPreview: true, interrupt: interrupt.signal });
  }

  test("keeps the Roster from being saved", async () => {
    const rig = await runningStack();
    const roster = rig.stateOf("Roster");
    expect((await interruptedUp(rig.change(workers({ w9 })))).status).toBe("interrupted");
    expect(rig.stateOf("Roster")).toEqual(roster);
  });

  test("keeps a new node's boot profile from being written", async () => {
    const rig = await runningStack();
    rig.site.boot.setStoreDown(true);
    await rig.change(workers({ w9 })).failedUp();
    rig.site.boot.setStoreDown(false);
    const { status, steps } = await interruptedUp(rig);
    expect(status).toBe("interrupted");
    expect(steps.filter(({ op }) => op !== "same")).toMatchObject([{ kind: "BootProfile", status: "failed" }]);
    expect(rig.stateOf("BootProfile", "w9")).toBeUndefined();
  });
});

test("a worker that a refresh finds upgraded by hand is refused at its turn, and is not touched", async () => {
  const rig = await runningStack({ workers: 2 });
  const machine = rig.site.machine("w2");
  const { installed } = machine.disk;
  machine.disk.installed = { ...installed, image: { ...installed.image, version: "v1.13.0" } };
  machine.cutPower(1000);
  await rig.site.clock.advance(10 * 60_000);
  rig.change(workers({ w1: { nodeLabels: { a: "b" } } }));
  const { output, touched } = await rig.failedUp({ refresh: true, skipPreview: true });
  expect(output).toMatch(/refused: w2: .* is a downgrade of the system/);
  expect(touched.filter((event) => event.startsWith("w2"))).toEqual([]);
});

test("Ctrl-C while a new machine is probed keeps its boot profile from being written", async () => {
  const rig = await runningStack();
  const interrupt = new AbortController();
  rig.site.intercept = ({ machine }) => void (machine?.name === "w9" && interrupt.abort());
  const { status } = await rig.change(workers({ w9 })).tryUp({ skipPreview: true, interrupt: interrupt.signal });
  expect(status).toBe("interrupted");
  expect(rig.stateOf("BootProfile", "w9")).toBeUndefined();
});
