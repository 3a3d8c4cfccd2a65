import { describe, expect, test } from "vitest";
import { nodes } from "../support/cluster.js";
import { control, runningStack, without, workers } from "./rig.js";

const { w1, w2, w9 } = nodes("w", 9, 1);

describe("a node that was renamed and then removed", () => {
  async function renamedStack() {
    const rig = await runningStack({ workers: 2, maxRemovals: 1 });
    return rig.change(workers({ w1: undefined, old: { ...w1, renamedFrom: "w1" } }), { acknowledge: ["hostname-old"] });
  }

  test("is not taken for the next node of its first name", async () => {
    const rig = await renamedStack();
    await rig.up();
    await rig.change(workers(without("old"))).up();
    await rig.change(workers({ w1: w9 })).up();
    const edits = [{}, workers(without("w2")), workers(without("w1"))];
    for (const edit of edits) {
      rig.site.notes.clear();
      const { status, output } = await rig.preview(edit);
      expect(output).not.toContain("old: is drained");
      expect(status, output).toBe("succeeded");
    }
  });

  async function halfRemoved() {
    const rig = await renamedStack();
    await rig.change(control({ cp1: { nodeLabels: { a: "b" } } })).upCutShort();
    rig.site.intercept = ({ machine }) => (machine?.name === "w1" || machine?.name === "old" ? "before" : undefined);
    await rig.change(workers(without("old"))).failedUp();
    rig.site.intercept = undefined;
    expect(rig.stateOf("Machine", "w1")).toBeDefined();
    rig.site.notes.clear();
    return rig;
  }

  test("is named while its Machine has its first name, also after a preview that reused that name", async () => {
    const rig = await halfRemoved();
    await rig.preview(workers({ w1 }));
    expect((await rig.preview()).output).toContain("old: is drained, and is wiped");
  });

  test("is named though a node with a Machine of its own says that it had that name", async () => {
    const rig = await halfRemoved();
    const { output } = await rig.preview(workers({ w2: { renamedFrom: "w1" } }));
    expect(output).toContain("old: is drained, and is wiped");
  });
});

describe("a node that is renamed to a removed node's name", () => {
  const rename = workers({ w2: undefined, w1: { ...w2, renamedFrom: "w2", hostname: "w2" } });

  test("is not taken for that node", async () => {
    const rig = await runningStack({ workers: 3, maxRemovals: 1 });
    await rig.change(workers(without("w1"))).up();
    await rig.change(rename).up();
    rig.site.notes.clear();
    const { status, output } = await rig.preview(workers(without("w3")));
    expect(output).not.toContain("w1: is drained");
    expect(status, output).toBe("succeeded");
  });

  test("is refused while that removal is unfinished", async () => {
    const rig = await runningStack({ workers: 3 });
    rig.site.intercept = ({ machine }) => (machine?.name === "w1" ? "before" : undefined);
    await rig.change(workers(without("w1"))).failedUp();
    rig.site.intercept = undefined;
    rig.site.notes.clear();
    const { output, steps } = await rig
      .change(rename, { acknowledge: ["hostname-w2"] })
      .failedUp({ skipPreview: true });
    expect(output).toContain("refused: w2: it cannot be renamed to w1 while the removal of w1 is unfinished");
    expect(steps.filter(({ op }) => op !== "same")).toEqual([]);

    await rig.change(workers({ w1: undefined, w2 })).up();
    await rig.change(rename).up();
    expect(rig.stateOf("Machine", "w2")).toBeUndefined();
  });
});
