// The cluster as its machines last got it, for the commands that apply no edit.
import type { Past } from "../plan/memory.js";
import type { Env } from "../rollout/env.js";
import type { Fleet } from "../rollout/fleet.js";
import { stored } from "../state/codec.js";
import { locationOf, type NodeRecord } from "../state/records.js";
import { ofKind } from "../state/saved.js";
import { fleetOf, type StackConfig, type StackState } from "./stack.js";

export function pastIn({ resources }: StackState): Past {
  const { memory, departed, cluster } = ofKind(resources, "Roster")[0]?.inputs ?? {};
  return {
    memory: stored.Roster.memory.readOptional(memory, cluster) ?? {},
    departed: stored.Roster.departed.readOptional(departed, cluster) ?? [],
  };
}

/**
 * The Roster is saved before the machines change, so it may hold an edit that they lack. Of each node it therefore
 * gives only the group, the BMC and the pause, and the rest comes from the Machine. Close the fleet when done.
 */
export function standingFleet(env: Env, state: StackState, config: StackConfig): Promise<Fleet> {
  const applied = new Map(
    ofKind(state.resources, "Machine").flatMap(({ id, outputs }) => {
      const node = stored.Machine.node.readOptional(outputs?.node, id);
      return node ? [[node.name, node]] : [];
    }),
  );
  const strayed = new Map<string, string>();
  function asApplied(saved: NodeRecord): NodeRecord {
    const node = applied.get(saved.name) ?? applied.get(saved.renamedFrom ?? "") ?? saved;
    if (locationOf(node) !== locationOf(saved)) strayed.set(node.name, locationOf(saved));
    return { ...node, group: saved.group, bmc: saved.bmc, paused: saved.paused ?? node.paused };
  }
  const roster = state.roster && { ...state.roster, nodes: state.roster.nodes.map(asApplied) };
  return fleetOf(env, state, roster, config, { departed: pastIn(state).departed, strayed });
}
