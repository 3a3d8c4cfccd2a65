import { expect, test } from "vitest";
import { Player } from "../../sim/batch.js";
import { drawHistory } from "../../sim/history/draw.js";
import { play } from "../../sim/history/play.js";

test.each([
  { tier: "light", seeds: [1, 2, 3, 4, 5, 6, 7, 8] },
  { tier: "full", seeds: [2, 3] },
])("a seed replays exactly on the $tier tier, also in another thread and order", async ({ tier, seeds }) => {
  const digests = new Map();
  for (const seed of seeds) digests.set(seed, (await play({ ...drawHistory(seed), tier })).digest);
  expect(new Set(digests.values()).size).toBe(seeds.length);
  const player = new Player();
  try {
    for (const seed of seeds.toReversed()) {
      const { digest } = await player.play({ history: { ...drawHistory(seed), tier }, shrinks: false });
      expect(digest, `seed ${seed}`).toBe(digests.get(seed));
    }
  } finally {
    await player.close();
  }
});

test("a history that throws is a failure", async () => {
  const moves = [{ edit: "remove" }];
  const { failure } = await play({
    seed: 1,
    tier: "light",
    start: { system: "talos", controlPlanes: 1, workers: [] },
    moves,
  });
  expect(failure).toMatchObject({ invariant: "simulator", detail: expect.stringContaining("TypeError") });
});
