import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { cluster, nodes } from "../support/cluster.js";
import { interrupt, seeds } from "../support/interrupt.js";
import { isQuick } from "../support/judges.js";
import { hasEngine, mostDownAtOnce, openStory, UP } from "../support/story.js";

const NAMES = ["cp1", "cp2", "cp3", "w1", "w2"];

describe.skipIf(isQuick || !hasEngine).each(seeds(1))("runs that are interrupted at points of seed %i", (seed) => {
  const draws = fc.sample(fc.noBias(fc.nat(999)), { seed, numRuns: 8 });
  const point = (most) => 1 + (draws.pop() % most);
  const count = (event, from = 0) =>
    story.journal
      .slice(from)
      .filter((entry) => entry.event === event)
      .map(({ node }) => node)
      .sort();
  let story;

  test("a creation that is killed twice is finished, with one bootstrap and one install each", async () => {
    story = await openStory(cluster({ controlPlanes: 3, workers: 2, protect: false }));
    expect(await interrupt(story, "SIGKILL", point(14))).toBeDefined();
    await interrupt(story, "SIGKILL", point(5));
    await story.up();
    expect(count("bootstrap")).toHaveLength(1);
    expect(count("install")).toEqual(NAMES);
    expect(story.lab.machines().map(({ state }) => state)).toEqual(NAMES.map(() => "ready"));
  });

  test("an upgrade begins no further node after Ctrl-C or a kill, and upgrades none twice", async () => {
    const from = story.journal.length;
    story.change({ talos: { version: "v1.12.7" } });
    for (const signal of ["SIGINT", "SIGKILL", "SIGKILL"]) {
      const begun = story.journal.length;
      const later = (await interrupt(story, signal, point(signal === "SIGINT" ? 2 : 6))) ?? [];
      const before = story.journal.slice(begun, story.journal.length - later.length);
      const started = new Set(
        before.filter(({ event }) => ["drain", "apply", "upgrade"].includes(event)).map(({ node }) => node),
      );
      expect(later.filter(({ node, event }) => event === "drain" && !started.has(node))).toEqual([]);
    }
    await story.up();
    expect(count("upgrade", from)).toEqual(NAMES);
    expect(mostDownAtOnce(story.journal.slice(from), /^cp/)).toBe(1);
    expect(mostDownAtOnce(story.journal.slice(from), /^w/)).toBe(1);
    expect(count("quorum-lost", from)).toEqual([]);
    const { nodes } = JSON.parse((await story.firesteel(["status", "--json"])).stdout);
    expect(nodes.map(({ health, detail, drift }) => [health, detail, drift])).toEqual(
      NAMES.map(() => ["ready", null, []]),
    );
  });

  test("a removal that is killed is finished, and wipes each node once", async () => {
    const from = story.journal.length;
    story.change({ groups: { control: { nodes: { cp2: undefined } }, workers: { nodes: { w1: undefined } } } });
    expect(await interrupt(story, "SIGKILL", point(6))).toBeDefined();
    await story.up();
    expect(count("reset", from)).toEqual(["cp2", "w1"]);
    expect(count("leave-etcd", from)).toEqual(["cp2"]);
    expect(count("quorum-lost", from)).toEqual([]);
    await story.succeed(...UP, "--expect-no-changes");
  });

  test("a run without checkpoints that is killed loses its state, and is finished all the same", async () => {
    const from = story.journal.length;
    const { w3, w4 } = nodes("w", 4, 1);
    story.change({ groups: { workers: { nodes: { w3, w4 } } } });
    const env = { ...story.env, PULUMI_EXPERIMENTAL: "1", PULUMI_SKIP_CHECKPOINTS: "1" };
    expect(await interrupt({ ...story, env }, "SIGKILL", 6)).toBeDefined();
    expect((await story.succeed("stack", "export")).stdout).not.toContain("cluster-w3");
    await story.up();
    expect(count("install", from)).toEqual(["w3", "w4"]);
  });

  test("a destroy that is killed is finished", async () => {
    const from = story.journal.length;
    const destroy = ["destroy", "--yes", "--skip-preview"];
    expect(await interrupt(story, "SIGKILL", point(4), destroy)).toBeDefined();
    await story.succeed(...destroy);
    expect(count("reset", from)).toEqual(["cp1", "cp3", "w2", "w3", "w4"]);
  });
});
