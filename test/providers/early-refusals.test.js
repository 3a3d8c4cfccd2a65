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
