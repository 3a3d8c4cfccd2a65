// The commands that a user runs on a simulated stack, and what they print.

import type { ResourceKind } from "../../src/plan/resources.js";
import type { NodePlan } from "../../src/state/records.js";
import type { ResourceState } from "../../src/state/saved.js";
import type { Process } from "../site/types.js";
import type { Order } from "./reboot.js";

/** The two ways to stop a command. Each may be aborted at any moment, also from inside a call of the Env. */
export interface Stoppable {
  /** Ctrl-C: nothing new begins, the gate closes, and running steps finish. */
  readonly interrupt?: AbortSignal | undefined;
  /** SIGKILL. The lock is taken off afterwards, as `pulumi cancel` does, and pending operations stay in the state. */
  readonly kill?: AbortSignal | undefined;
}

export interface RunOptions extends Stoppable {
  /** `--parallel`. Default: 8, as on two cores. */
  readonly parallel?: number | undefined;
  readonly continueOnError?: boolean | undefined;
  /** `--target`: a node's name for all its resources, a kind such as `Roster`, or both, as in `Machine:w1`. */
  readonly targets?: readonly string[] | undefined;
  /** The value of FIRESTEEL_ONLY. */
  readonly only?: string | undefined;
  /** `--skip-preview`, for `up`, `refresh` and `destroy`. */
  readonly skipPreview?: boolean | undefined;
  /** `--refresh`, for `preview` and `up`. */
  readonly refresh?: boolean | undefined;
  /** Called between the preview of a command and its first change, if the preview passed. */
  readonly onPreview?: ((preview: Result) => void) | undefined;
}

export interface Step {
  readonly op: "same" | "create" | "update" | "delete" | "refresh";
  readonly kind: ResourceKind;
  /** Absent for the resources of the whole cluster. */
  readonly node?: string | undefined;
  /** Of a Machine that is created, updated or deleted: what the pull request's comment would say of it. */
  readonly plan?: NodePlan | undefined;
  /** A step is `pending` where a kill cut it short. In a preview each is `done`. */
  readonly status: "done" | "failed" | "pending";
}

export interface Result {
  /** Only `succeeded` is exit status 0. */
  readonly status: "succeeded" | "failed" | "interrupted" | "killed";
  /** All that was printed, the preview's lines included: announcements, progress, warnings and errors. */
  readonly output: string;
  /** What `--diff` and `--json` add: the old and the new inputs of each step, with Pulumi's secrets masked. */
  readonly diff: string;
  /** The errors alone. */
  readonly errors: readonly string[];
  /** In the order in which they began. Where the preview failed, there are none. */
  readonly steps: readonly Step[];
  /** The preview with which the command began. */
  readonly preview?: Result | undefined;
}

export interface BackupOptions extends Stoppable {
  readonly from?: string | undefined;
}

export interface RestoreOptions extends Stoppable {
  /** Default: the newest. */
  readonly snapshot?: string | undefined;
  readonly without?: readonly string[] | undefined;
  readonly reinstall?: readonly string[] | undefined;
  readonly discard?: readonly string[] | undefined;
}

/** Each command lets the site's clock run until it has ended. `file` is the text of cluster.yaml. */
export interface Stack {
  preview(file: string, options?: RunOptions): Promise<Result>;
  up(file: string, options?: RunOptions): Promise<Result>;
  refresh(options?: RunOptions): Promise<Result>;
  destroy(options?: RunOptions): Promise<Result>;
  /** `firesteel backup`, into the site's snapshots. */
  backup(file: string, options?: BackupOptions): Promise<Result>;
  /** `firesteel restore --yes`. */
  restore(file: string, options?: RestoreOptions): Promise<Result>;
  /** `firesteel reboot`, or `firesteel power`. */
  reboot(options: Order & Stoppable): Promise<Result>;

  /** The values of `${secret:NAME}`, which is the config key `firesteel:secrets`. */
  readonly secrets: Map<string, string>;
  /** `firesteel secrets export`. Undefined while the stack has none. */
  exportSecrets(): string | undefined;
  /** `firesteel secrets import`, of what `exportSecrets` gave. */
  importSecrets(bundle: string): void;
  /** `pulumi stack export`, as the providers run it. */
  exportState(withSecrets: boolean): Promise<readonly ResourceState[]>;
  /** Empties the state. The stack's config stays, as it is a file of the project. */
  loseState(): void;
  /** `pulumi state delete` of a node's Machine. @returns false where there is none, or another resource depends on it */
  stateDelete(node: string): boolean;
  /** Called with each process as it starts, for instance to set its wall clock. */
  onProcess: ((process: Process) => void) | undefined;

  /** The same as `resources`, but during a run what a kill would leave. */
  readonly savedSoFar: Stack["resources"];
  /** As `pulumi stack export --show-secrets` lists them. */
  readonly resources: readonly ResourceState[];
  /** Why the engine would refuse to load the state, if it would. */
  readonly integrityError: string | undefined;
}
