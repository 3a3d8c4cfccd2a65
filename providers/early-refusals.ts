// An `up --skip-preview` changes the first resources before the engine has checked the last. So the refusals of the
// Machines and of Manifests are also made before anything changes.
import { UserError } from "../src/base/problems.js";
import { hasJoined } from "../src/plan/consequence.js";
import { isControlPlane } from "../src/plan/pairing.js";
import { formatRefusal, merged, reviewMachine } from "../src/plan/refusals.js";
import type { NodeRecord } from "../src/state/records.js";
import { stateOf } from "./machine-plan.js";
import { refusalsOfRemovals } from "./manifests.js";
import type { Run } from "./run.js";
import type { SavedState } from "./saved-state.js";
import type { Session } from "./session.js";

function refusalsOf(run: Run, saved: SavedState): string[] {
  const isMember = (node: NodeRecord): boolean => {
    const machine = saved.machineOf(node);
    return machine !== undefined && hasJoined(machine.inputs.absent) && hasJoined(machine.outputs.absent);
  };
  const ofMachines = (run.roster?.nodes ?? []).flatMap((node) => {
    const machine = saved.machineOf(node);
    if (!machine || node.paused || !isMember(node)) return [];
    // No refusal depends on a worker's config, so an empty one will do.
    const config = (isControlPlane(node) && run.controlPlaneConfigs[node.name]) || {};
    const before = stateOf(machine.inputs, node.name);
    return reviewMachine(before, { node, config, digests: {} }, run.roster, run.memory.formerMacs);
  });
  return [...merged(ofMachines).map(formatRefusal), ...refusalsOfRemovals(run, saved.manifests, isMember)];
}

async function review(session: Session, cluster: string): Promise<void> {
  const run = session.runOf({ cluster });
  // In a stack's first run there is no earlier node to compare with.
  if (run.before.size === 0) return;
  const saved = await session.savedState({ cluster });
  const refusals = saved ? refusalsOf(run, saved) : [];
  if (refusals.length > 0) throw new UserError(refusals.join("\n"));
}

/** Throws if a later resource would refuse the edit. A run reads the state for this once, and may be stopped meanwhile. */
export function refuseEarly(session: Session, inputs: { readonly cluster: string }): Promise<void> {
  const run = session.runOf(inputs);
  run.earlyReview ??= review(session, inputs.cluster);
  return run.earlyReview;
}
