import { expect, test } from "vitest";
import { playSeeds } from "../../sim/batch.js";
import { formatHistory } from "../../sim/history/moves.js";

test("500 histories break no invariant, and make every kind of move", { timeout: 1_800_000 }, async () => {
  const reports = [];
  await playSeeds({ from: 1, seeds: 500, jobs: 2, shrink: 2 }, (report) => reports.push(report));
  const broken = reports
    .filter(({ failure }) => failure)
    .map(({ failure, history }) => `${failure.invariant}: ${failure.detail}\n${formatHistory(history)}`);
  expect(broken).toEqual([]);
  expect(reports).toHaveLength(500);
  expect(reports.filter(({ history }) => history.tier === "full").length).toBeGreaterThan(4);

  const kinds = {
    edit: "label reboot version add remove set rename regroup address swap cut acknowledge hooks netboot merge revert chart",
    fault:
      "dead stays-down never-boots rejects-config flaky blank-disk rolls-back wrong-mac no-such-disk old-system no-cni " +
      "wipe-fails power-cut drops hook-fails store-down store-old store-lost boot-server-down images-missing chart-fails",
    run: "up refresh destroy backup restore",
    act: "cure give-in lift wait new-secret lose-state",
    result: "succeeded failed killed interrupted",
    event: "install reset reboot upgrade drain leave-etcd bootstrap quorum-lost hook kubernetes",
  };
  const expected = Object.entries(kinds).flatMap(([kind, names]) => names.split(" ").map((name) => `${kind} ${name}`));
  expect(expected.filter((name) => !reports.some(({ counts }) => counts[name] > 0))).toEqual([]);
});
