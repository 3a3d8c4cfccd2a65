import { cpSync, readdirSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { cluster } from "../support/cluster.js";
import { ROOT } from "../support/run.js";
import { hasEngine, openStory } from "../support/story.js";

const FIXTURES = `${ROOT}test/e2e/fixtures`;

// The fixtures' certificates are marked as ending in 2200, or their renewal would one day be a change.
test.skipIf(!hasEngine).each(readdirSync(FIXTURES).filter((name) => /^format-\d+$/.test(name)))(
  "a stack that was deployed in %s has an empty preview",
  async (name) => {
    const story = await openStory(cluster());
    const cwd = story.env.FIRESTEEL_LAB_PROJECT;
    cpSync(`${FIXTURES}/${name}`, cwd, { recursive: true });
    writeFileSync(`${cwd}/index.js`, 'module.exports = require("firesteel").runStack();\n');
    const pulumi = (...args) => story.pulumi(args, { cwd, env: { FIRESTEEL_ADJUST: "" } });
    expect((await pulumi("stack", "import", "--file", "state.json")).status).toBe(0);
    const { status, output } = await pulumi("preview", "--expect-no-changes", "--diff");
    expect(status, output).toBe(0);
    expect(output).toMatch(/\d\d unchanged/);
  },
);
