import { describe, expect, test } from "vitest";
import { nodes } from "../support/cluster.js";
import { control, runningStack, without, workers } from "./rig.js";

const { w1, w9 } = nodes("w", 9, 1);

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

  test("is named while its Machine has its first name, also after a preview that reused that name", async () => {
    const rig = await renamedStack();
    await rig.change(control({ cp1: { nodeLabels: { a: "b" } } })).upCutShort();
    rig.site.intercept = ({ machine }) => (machine?.name === "w1" || machine?.name === "old" ? "before" : undefined);
    await rig.change(workers(without("old"))).failedUp();
    rig.site.intercept = undefined;
    expect(rig.stateOf("Machine", "w1")).toBeDefined();
    rig.site.notes.clear();
    await rig.preview(workers({ w1 }));
    expect((await rig.preview()).output).toContain("old: is drained, and is wiped");
  });
});
