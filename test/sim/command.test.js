import { join } from "node:path";
import { expect, test } from "vitest";
import { formatHistory } from "../../sim/history/moves.js";
import { scratch } from "../support/files.js";
import { ROOT, run } from "../support/run.js";
import { findCatch } from "./catches.js";

const sim = (...args) => run(process.execPath, [join(ROOT, "dist/sim/main.js"), ...args]);

test("sound histories exit 0, with a count of what happened in them", async () => {
  const { status, stdout } = await sim("--seeds", "3", "--from", "2", "--jobs", "1");
  expect(stdout).toMatch(/^events: .*\d+ reboot/m);
  expect(stdout).toMatch(/^3 histories in \d+ s: no invariant broken$/m);
  expect(status).toBe(0);
});

test("a broken invariant exits 1 and prints the shrunk history, which replays", async () => {
  const { history: whole } = await findCatch("no-room");
  const withoutRule = ["--without-rule", "no-room"];
  const { status, stdout } = await sim("--seeds", "1", "--from", `${whole.seed}`, ...withoutRule);
  expect(status).toBe(1);
  const [verdict] = stdout.split("\n");
  expect(verdict).toMatch(new RegExp(`^seed ${whole.seed} broke (max-unavailable|quorum): `));
  const [text] = /^\{"seed".*^\]\}$/ms.exec(stdout);
  expect(text.length).toBeLessThan(formatHistory(whole).length);
  expect(JSON.parse(text).moves.length).toBeLessThanOrEqual(3);

  const file = join(scratch({ "shrunk.json": text }), "shrunk.json");
  const replayed = await sim("--replay", file, "--verbose", ...withoutRule);
  expect(replayed.stdout).toContain(verdict);
  expect(replayed.stdout).toMatch(/\d\d:\d\d:\d\d cp1 bootstrap/);
  expect(replayed.status).toBe(1);
});

test.each([
  [["--seeds", "0"], /--seeds.*Give a whole number from 1/],
  [["--from", "1.5"], /--from.*Give a whole number from 0/],
  [["--tier", "heavy"], /--tier.*full, light/],
  [["--verbose", "--seeds", "2"], /--verbose tells the story of one seed/],
  [["--replay", join(ROOT, "package.json")], /--replay.*no start or no moves/],
])("%j is refused with its cause", async (args, message) => {
  const { status, stderr } = await sim(...args);
  expect(stderr).toMatch(message);
  expect(status).toBe(1);
});
