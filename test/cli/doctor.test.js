import { expect, test } from "vitest";
import { judgeMachine } from "../../cli/doctor/machines.js";
import { cluster } from "../support/cluster.js";
import { judge } from "../support/judges.js";
import { openLab } from "../support/lab.js";

test.each([
  ["ours", true, true, "ok"],
  ["blank", false, true, "ok"],
  ["blank", true, true, "fault"],
  ["foreign", false, true, "fault"],
  ["unreachable", false, true, "note"],
  ["unreachable", true, true, "fault"],
  ["unreachable", false, false, "fault"],
])("a machine that is %s, installed: %s, netboot: %s, gives %s", (state, isInstalled, netboot, level) => {
  expect(judgeMachine({ name: "w1", os: "talos", netboot }, { state, detail: "" }, isInstalled).level).toBe(level);
});

test.skipIf(!judge("pulumi"))("in the lab, a file is checked against the lab's server and machines", async () => {
  const nodes = { w2: { netboot: false }, w3: { paused: true } };
  const lab = await openLab(cluster({ workers: 3, groups: { workers: { nodes } } }), { faults: ["w2:dead"] });
  const { status, stdout, stderr } = await lab.firesteel(["doctor", lab.file]);
  expect(stdout).toMatch(/^ok +Pulumi language host/m);
  expect(stdout).toMatch(/^ok +boot server: http:\/\/127\.0\.0\.1:/m);
  expect(stdout).toMatch(/^ok +boot assets: all [1-9]/m);
  expect(stdout).toMatch(/^note +w1: .* first network boot/m);
  expect(stdout).toMatch(/^fault +w2: it does not answer/m);
  expect(stdout).toMatch(/^note +w3: it is paused/m);
  expect([status, stderr]).toEqual([1, "1 thing to fix\n"]);
});
