// The inputs and outputs of the five resources. A field that holds JSON text is read and written by `stored` in codec.ts.
import type { NodeState } from "./records.js";
import type { StoredRoster } from "./stored-roster.js";

interface Inputs {
  /** The Cluster's resource name, by which its resources find each other. */
  readonly cluster: string;
}

interface Outputs extends Inputs {
  readonly format: number;
}

export interface SecretsInputs extends Inputs {
  /** Taken out by `check`. */
  readonly imported?: string;
  /** The generations that the file asks for, where it has `rotation`. */
  readonly rotation?: string | undefined;
  /** Beside it, the names of the paused nodes. Taken out by `check`. */
  readonly paused?: string | undefined;
}

/** The key in `disrupted` under which `firesteel restore` leaves its mark. No node can have this name. */
export const RESTORED = "(restored)";

export interface SecretsOutputs extends Outputs {
  readonly bundle: string;
  readonly clients: string;
  /** What the clock said when `clients` were issued, in ISO 8601. Absent where an earlier release issued them. */
  readonly issuedAt?: string | undefined;
  readonly wasImported: boolean;
  /** Those of `bundle`, which is the newest, whether or not a machine has it yet. */
  readonly generations?: string | undefined;
  /** A secret: what `bundle`, `clients` and `generations` were before each rotation, oldest first. */
  readonly earlier?: string | undefined;
  /** A mark for each node that a command such as `firesteel reboot` may have left out of service. Its lock saves it. */
  readonly disrupted?: string | undefined;
}

/** The program gives whole records, and `check` takes out what they share. */
export interface RosterInputs extends Inputs, StoredRoster {
  /** For each node, the program gives a digest of its Machine's inputs and the secrets that they name. `check` stores one digest of both. */
  readonly revisions: string;
  /** The control planes' configs by name. Taken out by `check`, like `secrets` and `joined`. */
  readonly controlPlanes?: string | undefined;
  readonly charts?: string | undefined;
  readonly secrets?: string;
  readonly joined?: string;
  /** `organization/project/stack`, of which a provider is not told. Taken out by `check`. */
  readonly stack?: string;
  /** The rest is added by `check`. */
  readonly departed?: string | undefined;
  readonly attempts?: string | undefined;
  readonly memory?: string | undefined;
  /** The name of the control plane that is bootstrapped. */
  readonly founder?: string | undefined;
  /** Also here, since the inputs are saved even where the outputs stay as they are. */
  readonly format?: number;
  /** Of the inputs while their records were whole. */
  readonly digest?: string;
}

export interface RosterOutputs extends Outputs {
  readonly digest: string;
  /** A digest of the secrets that the machines were given. */
  readonly identity: string;
  /** The nodes of a cluster that was already running when the stack was made. */
  readonly adopted?: string | undefined;
  /** The schematics that the factory has been given. */
  readonly registered: readonly string[];
  /** For the program, which tells by them whether the run has left the Roster out. */
  readonly nodeNames?: readonly string[] | undefined;
  /** For the program, which puts these nodes into the first waves. */
  readonly precedence?: string | undefined;
  /** The generations that every machine signs with. Absent until a rotation has got that far. */
  readonly rotated?: string | undefined;
}

export interface BootProfileInputs extends Inputs {
  readonly name: string;
  readonly macs: string;
  readonly entry: string;
  /** Added by `check`: of the store's settings, and of what `entry` leaves out. */
  readonly digests?: string | undefined;
}

export interface BootProfileOutputs extends Outputs {
  readonly name: string;
  /** Of the inputs. */
  readonly digest: string;
  /** A digest of the profile as it was stored. */
  readonly stored: string;
  readonly drift?: string | undefined;
  /** Its node has been paused from the start, so it is not armed yet. */
  readonly held?: boolean | undefined;
  /** A secret: the store's settings, since `refresh` and `destroy` have no Roster. */
  readonly store: string;
}

/** What a Machine has in both its inputs and its outputs. A failed update saves none of it. */
interface MachineFacts extends Inputs {
  readonly node: string;
  /** The rest is added by `check`. */
  readonly digests?: string | undefined;
  readonly installedWith?: string | undefined;
  readonly reinstalls?: string | undefined;
  /** Only the outputs can say `unfinished`, since a failed creation cannot change its inputs. */
  readonly absent?: NodeState["absent"];
  readonly protect?: boolean | undefined;
  /** The Roster's attempt that this machine is known to have left behind. */
  readonly settled?: string | undefined;
  /** The edit of the last disruption that this machine is known to have left behind. */
  readonly recovered?: number | undefined;
  /** The last mark in `disrupted` of the Secrets after which this machine was put back to work. */
  readonly resumed?: string | undefined;
  /** On a control plane, a mark that changes with each update after which the bootstrap manifests are to be applied. */
  readonly addOns?: string | undefined;
}

export interface MachineInputs extends MachineFacts {
  readonly config: string;
  /** The rest is for the readers of a preview. Where no input changes, `plan` is that of an earlier run. */
  readonly plan?: string | undefined;
  readonly maxUnavailable?: number | undefined;
  /** A preview of a deletion shows the old inputs, and no provider is asked. */
  readonly whenDeleted?: string | undefined;
  /** FIRESTEEL_ONLY leaves the node out, so this step does nothing to its machine, whatever `plan` says. */
  readonly leftOut?: true | undefined;
}

export interface MachineOutputs extends MachineFacts, Outputs {
  /** Of the inputs. */
  readonly digest: string;
  /** A digest of the config that the machine was last seen to run. */
  readonly running?: string | undefined;
  /** A mark of the `hostsEntries` table in that config. */
  readonly hosts?: string | undefined;
  /** What the last refresh found changed by hand. */
  readonly drift?: string | undefined;
  /** A disk of it has a key of the kind `kms`. */
  readonly usesKms?: true | undefined;
  readonly timeoutMs: number;
  /** A secret. */
  readonly access: string;
}

export interface ManifestsInputs extends Inputs {
  readonly objects: string;
  /** Absent where there is none. */
  readonly charts?: string | undefined;
  /** The rest is added by `check`. */
  readonly chartSecrets?: string | undefined;
  readonly digests?: string | undefined;
  readonly protect?: boolean | undefined;
  /** The last edit that removed a node. Pulumi deletes after it has saved this, so later removals have not begun. */
  readonly removals?: number | undefined;
}

export interface ManifestsOutputs extends Outputs {
  readonly digest: string;
  readonly kubernetesVersion: string;
  /** The `addOns` mark of each control plane for which the bootstrap manifests were last applied. */
  readonly synced?: string | undefined;
  /** The Roster's mark of each chart when its release was last seen to. */
  readonly releases?: string | undefined;
  /** The mark of the last restore after which they all were. */
  readonly restored?: string | undefined;
  /** Of the entries with `mode: sync`. Absent where there is none, or where an earlier release applied them. */
  readonly syncDigest?: string | undefined;
  /** The generations whose predecessors no machine accepts any more. Absent until a rotation has got that far. */
  readonly rotated?: string | undefined;
  readonly protect?: boolean | undefined;
}
