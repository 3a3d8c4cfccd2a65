// The engine shows a provider one resource at a time, and none that it is going to delete. What has to be known before
// a Machine's turn is therefore read from the stack's state.
import { messageOf, type Reporter } from "../src/base/wait.js";
import { childName } from "../src/plan/resources.js";
import type { NodeRecord } from "../src/state/records.js";
import type { MachineInputs, MachineOutputs, ManifestsInputs } from "../src/state/resources.js";
import { ofKind, type ResourceState } from "../src/state/saved.js";
import type { Kind } from "./resources.js";

export type StateReader = (stack: string, withSecrets: boolean) => Promise<readonly ResourceState[]>;

interface SavedMachine {
  readonly inputs: MachineInputs;
  readonly outputs: MachineOutputs;
}

export interface SavedState {
  machineNamed(name: string | undefined): SavedMachine | undefined;
  /** As the engine matches them: by the former name only where there is none of the node's own. */
  machineOf(node: NodeRecord): SavedMachine | undefined;
  readonly manifests: Partial<ManifestsInputs>;
}

/** Pulumi encrypts a Machine's inputs if one of the Cluster's arguments is a secret. */
const isEncrypted = ({ inputs }: ResourceState): boolean =>
  [inputs?.node, inputs?.config].some((is) => typeof is !== "string");

/** @returns undefined where it cannot be read. Each resource still makes its own checks. */
export async function readSavedState(
  readState: StateReader | undefined,
  stack: string | undefined,
  cluster: string,
  reporter: Reporter,
): Promise<SavedState | undefined> {
  if (!stack || !readState) return undefined;
  let resources: readonly ResourceState[];
  try {
    // Without the secrets where that will do, since a passphrase that was typed is not passed on.
    resources = await readState(stack, false);
    if (ofKind(resources, "Machine").some(isEncrypted)) resources = await readState(stack, true);
  } catch (error) {
    reporter.warn(
      `the stack's state could not be read, so a removal that an earlier run left undone may not be named, and a refusal may come only at its node's turn (${messageOf(error)})`,
    );
    return undefined;
  }
  const own = (kind: Kind) => ofKind(resources, kind).filter((each) => each.inputs?.cluster === cluster);
  const machines = new Map(
    own("Machine").map((each) => [each.urn?.split("::").at(-1), each as unknown as SavedMachine]),
  );
  const named = (name: string | undefined) => (name === undefined ? undefined : machines.get(childName(cluster, name)));
  return {
    machineNamed: named,
    machineOf: ({ name, renamedFrom }) => named(name) ?? named(renamedFrom),
    manifests: own("Manifests")[0]?.inputs ?? {},
  };
}
