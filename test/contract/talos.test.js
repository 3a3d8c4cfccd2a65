// What firesteel relies on a Talos machine for. The same assertions judge the simulator, and with `npm run contract`
// a real machine. Where the two differ, the simulator is wrong.
import { describe } from "vitest";
import { changes } from "./changes.js";
import { firstBoot } from "./first-boot.js";
import { lifecycle } from "./lifecycle.js";
import { VERSIONS } from "./machine.js";
import { openStory } from "./story.js";

describe.each(VERSIONS)("Talos %s", (version) => {
  const story = openStory(version);
  firstBoot(story);
  changes(story);
  lifecycle(story);
});
