// Random edits, each under a random mishap, judged by the journal. SEEDS=20 runs twenty sequences.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { cluster, nodes } from "../support/cluster.js";
import { interrupt, seeds } from "../support/interrupt.js";
import { eventually } from "../support/lab.js";
import { hasEngine, impatient, openStory, UP } from "../support/story.js";

const STEPS = 3;
const SPARE = { control: nodes("cp", 9, 0), workers: nodes("w", 9, 1) };
const inGroup = (group, changes) => ({ groups: { [group]: { nodes: changes } } });

/** Each gives the change to the file, and the nodes that it asks to wipe. */
const EDITS = {
  label: ({ step }) => [{ defaults: { nodeLabels: { step: `s${step}` } } }],
  reboot: ({ step, group }) => [{ groups: { [group]: { patches: [{ machine: { env: { STEP: `${step}` } } }] } } }],
  upgrade: ({ step }) => [{ talos: { version: `v1.12.${7 + step}` } }],
  kubernetes: ({ step }) => [{ kubernetes: { version: `v1.34.${4 + step}` } }],
  replace: ({ group, node, spare }) => [inGroup(group, { [node]: undefined, [spare]: SPARE[group][spare] }), node],
  reinstall: ({ step, group, node }) => [inGroup(group, { [node]: { reinstall: `${step}` } }), node],
};

const steps = fc.record({
  edit: fc.constantFrom(...Object.keys(EDITS)),
  group: fc.constantFrom("control", "workers"),
  mishap: fc.constantFrom("flaky", "stays-down", "rejects-config", "killed", "killed", "boot server"),
  pick: fc.nat(99),
  victim: fc.nat(99),
});

async function runUnder(story, { mishap, victim }, names) {
  if (mishap === "killed") return interrupt(story, "SIGKILL", 1 + (victim % 5));
  if (mishap === "boot server") return story.restartBootServer(() => story.attempt(...UP));
  const node = names[victim % names.length];
  await story.setFault(node, mishap);
  await story.attempt(...UP);
  await story.setFault(node, "none");
}

describe.skipIf(!hasEngine)("random edits and faults", () => {
  test.each(seeds(1))(
    "sequence %i keeps quorum, wipes only what was asked, and converges",
    { timeout: 900_000 },
    async (seed) => {
      const story = await openStory(
        cluster({ controlPlanes: 3, workers: 2, groups: { control: impatient, workers: impatient } }),
      );
      await story.up();
      const from = story.journal.length;
      const [mayWipe, mayInstall] = [new Set(), new Set()];
      const sequence = fc.sample(fc.noBias(steps), { seed, numRuns: STEPS });
      for (const [step, drawn] of sequence.entries()) {
        const namesIn = (group) =>
          Object.entries(story.file.groups[group].nodes).flatMap(([name, node]) => (node ? name : []));
        const [node, all] = [
          namesIn(drawn.group)[drawn.pick % namesIn(drawn.group).length],
          [...namesIn("control"), ...namesIn("workers")],
        ];
        const spare = Object.keys(SPARE[drawn.group])[4 + step];
        const [change, wiped] = EDITS[drawn.edit]({ step, group: drawn.group, node, spare });
        if (wiped) mayWipe.add(wiped);
        if (wiped) mayInstall.add(drawn.edit === "replace" ? spare : wiped);
        story.change(change);
        await runUnder(story, drawn, all);
        await eventually(() => expect(story.lab.machines().filter(({ state }) => state === "down")).toEqual([]));
        const { status, output } = await story.attempt(...UP);
        expect(status, `${JSON.stringify(sequence.slice(0, step + 1))}\n${output}`).toBe(0);
      }
      const others = (event, allowed = new Set()) =>
        story.journal.slice(from).filter((entry) => entry.event === event && !allowed.has(entry.node));
      const faults = [
        ...others("quorum-lost"),
        ...others("bootstrap"),
        ...others("reset", mayWipe),
        ...others("install", mayInstall),
        ...others("error"),
      ];
      expect(faults, JSON.stringify(sequence)).toEqual([]);
      await story.succeed("preview", "--refresh", "--expect-no-changes");
    },
  );
});
