// A story of one machine, in chapters. A chapter acts first and asserts nothing; its tests then judge what was seen, so
// that one wrong expectation does not end the story.
import { afterAll, beforeAll, describe, expect } from "vitest";
import { openMachine } from "./machine.js";
import { DEADLINE_MS, Recorder } from "./recorder.js";

export function openStory(version) {
  let deadEnd;
  const story = {
    version,
    minor: Number(version.split(".")[1]),
    call: (...args) => story.recorder.call(...args),
    repeat: (...args) => story.recorder.repeat(...args),
    next: (...args) => story.recorder.next(...args),

    /** As `next`, for a state without which no later chapter can be told. */
    async reach(what, accepts) {
      const look = await story.next(what, accepts);
      if (look) return look;
      deadEnd = new Error(`the story ends here: the machine did not reach ${what}`);
      throw deadEnd;
    },

    /** A dry run's details quote the config, so only their first lines are kept. */
    apply(what, config, { mode = "no-reboot", dryRun = false, tryTimeoutMs, maintenance } = {}) {
      const data = typeof config === "string" ? config : story.machine.textOf(config);
      const send = async (client) => {
        const reply = await client.applyConfiguration({ data, mode, dryRun, tryTimeoutMs });
        return { ...reply, details: reply.details.split("\n").slice(0, 2).join("\n") };
      };
      return story.call(`apply ${what}`, send, { maintenance });
    },

    /** `act` fills the object that `judge` gets, which also has the chapter's `looks`. */
    chapter(name, act, judge) {
      describe(name, () => {
        const seen = {};
        beforeAll(async () => {
          if (deadEnd) throw deadEnd;
          story.recorder.chapter = name;
          await act(seen);
          seen.looks = story.recorder.of(name);
        }, 8 * DEADLINE_MS);
        judge(seen);
      });
    },
  };
  beforeAll(async () => {
    story.machine = await openMachine(version);
    story.recorder = new Recorder(story.machine);
  }, DEADLINE_MS);
  afterAll(async () => {
    await story.recorder?.close();
    await story.machine?.close();
  }, DEADLINE_MS);
  return story;
}

export const isHealthy = (service) => service?.state === "Running" && service.health.healthy;
export const statesOf = (service) => service.events.events.map(({ state }) => state);
export const withoutRepeats = (items) => items.filter((item, index) => item !== items[index - 1]);
export const unmetOf = ({ status }) =>
  Object.fromEntries(status.unmetConditions.map((each) => [each.name, each.reason]));

/** The stages came in this order. Any of them may be missing, since a short one can pass between two looks. */
export function expectStages(looks, order) {
  const stages = withoutRepeats(
    looks.flatMap(({ status }) => status?.stage ?? []).filter((each) => each !== "unknown"),
  );
  let at = -1;
  const inOrder = stages.filter((stage) => {
    at = at === order.length ? at : order.indexOf(stage, at + 1);
    if (at < 0) at = order.length;
    return at < order.length;
  });
  expect(stages, `of ${order.join(", ")}`).toEqual(inOrder);
}

/** The looks at a state that passes. Where none has caught it, the test is skipped: it has shown nothing. */
export function caught(context, looks) {
  if (looks.length === 0) context.skip("no look caught this state");
  return looks;
}
