// A history is plain data: a cluster to start from, and what then happens to it.
import type { Rotated } from "../../src/base/pki/generations.js";
import type { JsonObject } from "../../src/config/tree.js";
import type { Fault as MachineFault } from "../../src/lab/core/faults.js";
import type { Call } from "../site/types.js";

export type TierName = "full" | "light";

export interface FleetRollout {
  maxUnavailable?: number;
  order?: string[];
  window?: { from: string; to: string };
  healthChecks?: { name: string; run: string }[];
}

/** The first cluster.yaml. Control planes are cp1, cp2 and so on, and workers are w1, w2 and so on across groups. */
export interface Start {
  /** `mixed` has Talos on the control planes and Flatcar on the first group of workers. */
  readonly system: "talos" | "flatcar" | "mixed";
  readonly controlPlanes: number;
  /** The size of each group: `workers`, `workers2` and so on. */
  readonly workers: readonly number[];
  readonly maxUnavailable?: number | undefined;
  readonly netboot?: boolean | undefined;
  /** Otherwise the addresses come from DHCP. */
  readonly static?: boolean | undefined;
  readonly hooks?: boolean | undefined;
  /** A `${secret:}` in the configs, and in the hooks if there are any. */
  readonly secrets?: boolean | undefined;
  readonly hostsEntries?: boolean | undefined;
  /** The disks of Talos nodes have their keys from a KMS. */
  readonly kms?: boolean | undefined;
  readonly bootDelivery?: boolean | undefined;
  /** Every machine has one, and starts switched off. */
  readonly bmc?: "redfish" | "wol" | undefined;
  readonly maxRemovals?: number | undefined;
  readonly rollout?: FleetRollout | undefined;
  /** Of the first group in the order, in minutes, such as `10m`. */
  readonly soak?: string | undefined;
}

/** An edit that names a node or group which the file lacks changes nothing, so any move can be left out. */
export type Edit =
  /** A live change and one that needs a reboot. `scope` is a node, a group or `all`. */
  | { readonly edit: "label" | "reboot"; readonly scope: string; readonly mark: number }
  /** A change to an inline manifest of Talos control planes. */
  | { readonly edit: "manifest"; readonly mark: number }
  /** New values for the chart `app`, which has `mode: sync`. */
  | { readonly edit: "chart"; readonly mark: number }
  | { readonly edit: "version"; readonly of: "talos" | "flatcar" | "kubernetes"; readonly to: string }
  /** `hardware` gives the MAC, and `host` the address. */
  | {
      readonly edit: "add";
      readonly node: string;
      readonly group: string;
      readonly hardware: number;
      readonly host: number;
    }
  | { readonly edit: "remove"; readonly nodes: readonly string[] }
  /** Sets keys of nodes, such as `reinstall` or `paused`. `null` takes a key out. */
  | { readonly edit: "set"; readonly nodes: readonly string[]; readonly keys: JsonObject }
  | { readonly edit: "rename"; readonly node: string; readonly to: string }
  | { readonly edit: "regroup"; readonly node: string; readonly group: string }
  | { readonly edit: "address"; readonly node: string; readonly host: number }
  | { readonly edit: "swap"; readonly nodes: readonly [string, string]; readonly keys: readonly ("mac" | "address")[] }
  /** The file ends before its last nodes. */
  | { readonly edit: "cut"; readonly nodes: number }
  | { readonly edit: "acknowledge"; readonly name: string }
  /** Raises these generations by one. */
  | { readonly edit: "rotate"; readonly of: readonly Rotated[] }
  | { readonly edit: "hooks" | "netboot" }
  /** Mappings merge, lists are replaced, and `null` or `undefined` takes a key out. */
  | { readonly edit: "merge"; readonly changes: JsonObject }
  /** Goes back to the file of an earlier `up`: 1 is the last that differed. */
  | { readonly edit: "revert"; readonly files: number };

export type Fault =
  | { readonly fault: MachineFault; readonly nodes: readonly string[] }
  | {
      readonly fault:
        | "store-down"
        | "boot-server-down"
        | "images-missing"
        | "store-lost"
        | "notes-lost"
        | "state-unreadable"
        | "chart-fails";
    }
  /** The boot store is put back from a copy. Copy 0 is from before the first machine booted. */
  | { readonly fault: "store-old"; readonly copy: number }
  /** On every node, unless some are named. */
  | { readonly fault: "hook-fails"; readonly hook: string; readonly nodes?: readonly string[] | undefined }
  /** The next calls fail before they act, or lose their reply. */
  | {
      readonly fault: "drops";
      readonly calls: number;
      readonly when: "before" | "after";
      readonly target?: Call["target"] | undefined;
    };

/** A moment in a command. With `event` and `call`, it is the first such call after the event. */
export interface Moment {
  /** An event of the journal, or `touch` for any that changes a machine. */
  readonly event?: string | undefined;
  /** The start of a hook, such as `beforeDisruption`. */
  readonly hook?: string | undefined;
  /** Whose event or hook. */
  readonly node?: string | undefined;
  /** Which of these events or hooks, from 1. */
  readonly nth?: number | undefined;
  /** That long after the command's start, in place of all else. */
  readonly minutes?: number | undefined;
  /** A call's name, or its number from 1. */
  readonly call?: string | number | undefined;
}

export interface Mishap {
  readonly at: Moment;
  readonly strike: "kill" | "interrupt" | Fault;
}

export interface Flags {
  /** The control plane that a backup is taken from. */
  readonly from?: string;
  readonly parallel?: number | undefined;
  readonly continueOnError?: boolean | undefined;
  readonly targets?: readonly string[] | undefined;
  /** The value of FIRESTEEL_ONLY. */
  readonly only?: string | undefined;
  readonly skipPreview?: boolean | undefined;
  /** For `restore`. By default they name the control planes that are dead, and those that have lost their disk. */
  readonly without?: readonly string[] | undefined;
  readonly reinstall?: readonly string[] | undefined;
  readonly discard?: readonly string[] | undefined;
  /** For `reboot`. Without either, it is `--all`. */
  readonly names?: readonly string[] | undefined;
  readonly group?: readonly string[] | undefined;
  /** Makes a `reboot` the command `firesteel power`, for the first of `names`. */
  readonly power?: "on" | "off" | "cycle" | undefined;
  readonly mishaps?: readonly Mishap[] | undefined;
}

export type Command = Flags & {
  readonly run: "up" | "preview" | "refresh" | "destroy" | "backup" | "restore" | "reboot";
};

export type Act =
  /** `cure` does what the last error says, `give-in` takes back an edit that was refused, and `lift` ends all faults. */
  | { readonly act: "cure" | "give-in" | "lift" | "new-secret" }
  | { readonly act: "wait"; readonly minutes: number }
  | { readonly act: "lose-state"; readonly importSecrets: boolean };

export type Move = Edit | Fault | Command | Act;

export interface History {
  readonly seed: number;
  readonly tier: TierName;
  readonly start: Start;
  readonly moves: readonly Move[];
}

/** Whether a command that succeeds speaks of the whole cluster. */
export const isWhole = ({ targets, only }: Flags): boolean => !targets && only === undefined;

/** Such as `edit swap` or `run up`. */
export function kindOf(move: Move): string {
  if ("edit" in move) return `edit ${move.edit}`;
  if ("fault" in move) return `fault ${move.fault}`;
  return "run" in move ? `run ${move.run}` : `act ${move.act}`;
}

/** JSON, with a line for each move. */
export function formatHistory({ seed, tier, start, moves }: History): string {
  const lines = moves.map((move) => `  ${JSON.stringify(move)}`).join(",\n");
  return `{"seed":${seed},"tier":"${tier}","start":${JSON.stringify(start)},"moves":[\n${lines}\n]}`;
}
