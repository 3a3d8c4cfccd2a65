import { expect } from "vitest";
import { openSite } from "../../../sim/site/index.js";
import { openStack } from "../../../sim/stack.js";
import { edit, toYaml } from "../../support/cluster.js";

/** A site of the full tier with a stack for `data`. */
export async function openRig(data, seed = 1) {
  const site = await openSite({ tier: "full", seed });
  const stack = openStack(site);
  const file = (changes = {}) => toYaml(edit(data, changes));
  async function up(changes) {
    const result = await stack.up(file(changes));
    expect([result.status, result.errors]).toEqual(["succeeded", []]);
  }
  const events = (...kinds) =>
    site.journal.filter(({ event }) => kinds.includes(event)).map(({ node, event }) => `${node} ${event}`);
  return { site, stack, file, up, events };
}
