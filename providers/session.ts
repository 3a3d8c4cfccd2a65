// What the providers share during one run of Pulumi, which has a single provider process.
import { UserError } from "../src/base/problems.js";
import type { Env } from "../src/rollout/env.js";
import { Gate } from "../src/rollout/gate.js";
import { Stopped } from "../src/rollout/verdicts.js";
import { Run } from "./run.js";
import { readSavedState, type SavedState, type StateReader } from "./saved-state.js";

export class Session {
  readonly gate: Gate;
  /** Some resource has been created, updated or deleted, so this is no preview. */
  isApplying = false;
  private readonly runs = new Map<string, Run>();
  private readonly clusterNames = new Set<string>();
  /** The faults that were told in full, each with the node that met it first. */
  private readonly told = new Map<string, string>();

  /** @param announce shows a line of the preview */
  constructor(
    readonly env: Env,
    readonly announce: (message: string) => void,
    private readonly readState?: StateReader,
  ) {
    this.gate = new Gate(() => [...this.clusterNames].map((name) => env.failedHook(name)).find(Boolean), env.rules);
  }

  runOf({ cluster }: { readonly cluster: string }): Run {
    const run = this.runs.get(cluster) ?? new Run(this.env, this.gate);
    this.runs.set(cluster, run);
    return run;
  }

  savedState(inputs: { readonly cluster: string }): Promise<SavedState | undefined> {
    return readSavedState(this.readState, this.runOf(inputs).stack, inputs.cluster, this.env.reporter);
  }

  /** Throws once anything has failed in this run, or it was interrupted. Pulumi itself may go on. */
  throwIfStopped(subject: string): void {
    const { clock, reporter } = this.env;
    this.gate.throwIfClosed({ ...reporter, subject, clock, timeoutMs: 0 });
  }

  /** Boot profiles are written side by side, so a fault of the boot server meets many. Only the first is told in full. */
  toldOnce(name: string, error: unknown): unknown {
    if (!(error instanceof UserError) || error instanceof Stopped) return error;
    const fault = error.message.replace(`${name}: `, "");
    const first = this.told.get(fault) ?? name;
    this.told.set(fault, first);
    return first === name ? error : new Stopped(name, `failed as ${first} did`);
  }

  /** From now on, the failure of a hook of this cluster closes the gate. */
  watchHooksOf(clusterName: string): void {
    this.clusterNames.add(clusterName);
  }
}
