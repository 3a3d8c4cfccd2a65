// The edits that no machine can show, such as a new `reinstall`, a hook, or a removal.
import { changedKeys, hasJoined } from "../../plan/consequence.js";
import { pairNodes } from "../../plan/pairing.js";
import { stored } from "../../state/codec.js";
import type { NodeRecord, NodeState } from "../../state/records.js";
import { ofKind } from "../../state/saved.js";
import type { StackState } from "../stack.js";

export interface Unapplied {
  /** By node: the keys of its record that the file has changed since its Machine was last saved. */
  readonly edits: ReadonlyMap<string, readonly string[]>;
  /** The nodes that have left the file and not the stack. Paused ones are left out. */
  readonly removals: readonly string[];
}

const textsOf = ({ installOnly, renamedFrom, ...record }: NodeRecord): Record<string, string> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, JSON.stringify(value)]));

export function unappliedEdits({ resources }: StackState, wanted: readonly NodeRecord[]): Unapplied {
  const applied = ofKind(resources, "Machine").flatMap(({ id, outputs }) => {
    if (!outputs?.node || !hasJoined(outputs.absent as NodeState["absent"])) return [];
    const node = stored.Machine.node.read(outputs.node, id);
    return {
      ...node,
      installOnly: stored.Machine.installedWith.readOptional(outputs.installedWith, id) ?? node.installOnly,
    };
  });
  const { kept, removed } = pairNodes(applied, wanted);
  const keysOf = (old: NodeRecord, node: NodeRecord): string[] => [
    ...changedKeys(textsOf(old), textsOf(node)),
    ...changedKeys(old.installOnly, node.installOnly).map((key) => `${key} (at a reinstall)`),
  ];
  return {
    edits: new Map(kept.map(([old, node]) => [node.name, keysOf(old, node)])),
    removals: removed.filter(({ paused }) => !paused).map(({ name }) => name),
  };
}
