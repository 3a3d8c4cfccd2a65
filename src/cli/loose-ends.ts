// What the state says of work that was begun and not finished.
import { digestOf } from "../base/digest.js";
import { revisionOf, settledMark } from "../plan/attempts.js";
import { disruptionsOf, unfinishedDisruption } from "../plan/memory.js";
import type { LooseEnds } from "../rollout/standing.js";
import { stored } from "../state/codec.js";
import { type MachineInputs, RESTORED } from "../state/resources.js";
import { ofKind } from "../state/saved.js";
import type { StackState } from "./stack.js";
import { pastIn } from "./standing.js";

/**
 * @param mark tells this command's notes from those of any other
 * @param save gets the new `disrupted` of the Secrets, at once and after each change
 * @param superseded the mark of the notes that this command has made ahead
 */
export function looseEndsIn(
  state: StackState,
  mark: string,
  save: (disrupted: string) => void,
  superseded?: string,
): LooseEnds {
  const { resources } = state;
  const machines = new Map(
    ofKind(resources, "Machine").map(({ id, inputs }) => {
      const machine = inputs as unknown as MachineInputs;
      return [stored.Machine.node.read(machine.node, id).name, machine];
    }),
  );
  const roster = ofKind(resources, "Roster")[0]?.inputs ?? {};
  const revisions = stored.Roster.revisions.readOptional(roster.revisions) ?? {};
  const attempts = stored.Roster.attempts.readOptional(roster.attempts) ?? {};
  const { memory } = pastIn(state);
  const noted = stored.Secrets.disrupted.readOptional(ofKind(resources, "Secrets")[0]?.outputs?.disrupted) ?? {};
  const disrupted = new Map(
    Object.entries(noted).filter(
      ([name, its]) =>
        name === RESTORED || (its !== superseded && machines.has(name) && machines.get(name)?.resumed !== its),
    ),
  );
  const saveAll = (): void => save(stored.Secrets.disrupted.write(Object.fromEntries(disrupted)));
  saveAll();
  return {
    isDisrupted: (name) => disrupted.has(name),
    note(name, isDisrupted) {
      if (isDisrupted) disrupted.set(name, mark);
      else disrupted.delete(name);
      saveAll();
    },
    pendingOf(name) {
      const machine = machines.get(name);
      if (!machine) return "edit";
      const { node, config, settled, recovered } = machine;
      const digests = stored.Machine.digests.readOptional(machine.digests, name) ?? {};
      const reinstalls = stored.Machine.reinstalls.readOptional(machine.reinstalls, name);
      const applied = { node: stored.Machine.node.read(node), config: {}, digests, reinstalls };
      const isBehind =
        revisions[name] !== revisionOf(digestOf([node, config]), digests) || settledMark(attempts[name]) !== settled;
      return unfinishedDisruption(disruptionsOf(memory, name), applied, recovered) ?? (isBehind ? "edit" : undefined);
    },
  };
}
