import { expect, test } from "vitest";
import { Failures } from "../../src/rollout/failures.js";
import { Stopped } from "../../src/rollout/verdicts.js";

test.each([
  ["cp2", "cp2: failed during another node's turn, as that error says; it is left changed"],
  ["cp3", "cp3: not finished, because cp2 failed; it is left changed"],
])("what %s says once cp2 has failed in the turn of cp1", async (name, message) => {
  const failures = new Failures(new Set(["cp1", "cp2", "cp3"]), { stateOf: () => "changed" });
  const stop = () => Promise.reject(new Stopped(name, "not started, because cp2 failed", "cp2"));
  await expect(failures.during(name, { close() {} }, stop)).rejects.toThrow(message);
});
