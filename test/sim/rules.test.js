import { expect, test } from "vitest";
import { RULES } from "../../src/rollout/policy/index.js";
import { findCatch } from "./catches.js";

test.each(RULES.map(({ code }) => code))("without the rule %s, a history breaks an invariant", async (rule) =>
  expect(await findCatch(rule)).toBeDefined(),
);
