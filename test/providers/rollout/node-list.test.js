import { afterEach, expect, test, vi } from "vitest";
import { NodeList } from "../../../providers/rollout/node-list.js";

const operation = { timeoutMs: 15 * 60_000 };
const obstacle = async (statuses) => (statuses.get("w1").down ? "w1 is down" : undefined);

afterEach(() => vi.useRealTimers());

function listing(...downs) {
  vi.useFakeTimers();
  const list = vi.fn(async () => [{ name: "w1", down: downs.shift() }]);
  const nodes = new NodeList(list);
  return { list, judge: () => nodes.judge(operation, obstacle) };
}

test("one list serves the turns of a few seconds, and no later one", async () => {
  const { list, judge } = listing(false, true);
  expect([await judge(), await judge(), list.mock.calls.length]).toEqual([undefined, undefined, 1]);
  vi.advanceTimersByTime(5000);
  expect(await judge()).toBe("w1 is down");
});

test("an old list holds no node back", async () => {
  const { judge } = listing(true, false);
  expect([await judge(), await judge()]).toEqual(["w1 is down", undefined]);
});
