// One fault gives one full error, with its cause, the state that it leaves, and the next step. Pulumi wants an error from
// every operation that it has begun, so those that the fault only stopped give a short one.
import { manual } from "../base/manual.js";
import { UserError } from "../base/problems.js";
import { Failure } from "../base/wait.js";
import type { Gate } from "./gate.js";
import type { Traces } from "./traces.js";
import { failureOf, HeldUp, type Stop, Stopped, stopOf } from "./verdicts.js";

const SUBJECT = /^\S+ \(.*?\): /;

export class Failures {
  /** Each operation that has begun, and then its error, if any. */
  private readonly ends = new Map<string, Promise<unknown>>();
  /** The faults that were told in full, each with its node. Many nodes may meet the same. */
  private readonly told = new Map<string, string>();

  constructor(
    private readonly nodeNames: ReadonlySet<string>,
    private readonly traces: Traces,
  ) {}

  /** Runs a node's whole operation. Its failure closes the gate. */
  async during<T>(name: string, gate: Gate, operation: () => Promise<T>): Promise<T> {
    const work = operation();
    this.ends.set(
      name,
      work.then(
        () => undefined,
        (error: unknown) => error,
      ),
    );
    try {
      return await work;
    } catch (error) {
      gate.close(stopOf(name, error));
      if (error instanceof UserError) throw await this.explain(name, error);
      throw error;
    }
  }

  private async explain(name: string, error: UserError): Promise<UserError> {
    if (error instanceof Stopped) return this.stopped(name, error.reason, error.failedNode);
    const culprit = this.culpritOf(name, error);
    // The engine waits for that node's operation in any case, and its own error says more.
    const its = culprit !== name && error instanceof HeldUp ? await this.ends.get(culprit) : undefined;
    if (its && !(its instanceof Stopped || its instanceof HeldUp)) return this.notStarted(name, failureOf(culprit));
    const fault = error instanceof HeldUp ? error.verdict.code : error.message.replace(SUBJECT, "");
    const first = this.told.get(fault);
    if (first === undefined) this.told.set(fault, culprit);
    else if (error instanceof HeldUp || first === culprit) return this.notStarted(name, stopOf(culprit, error));
    else return this.stopped(name, `failed as ${first} did`);
    const next = `No further node is begun, and the next run goes on from here: see ${manual("reference/progress.md#when-a-run-fails")}`;
    return new UserError(`${error.message}\n${this.describeStates(culprit, name)}. ${next}`);
  }

  private describeStates(culprit: string, name: string): string {
    const [its, own] = [culprit, name].map((each) => this.traces.stateOf(each) ?? "untouched by this run");
    if (culprit === name) return `${name} is left ${own}`;
    return its === own ? `${culprit} and ${name} are left ${own}` : `${culprit} is left ${its}, and ${name} ${own}`;
  }

  private culpritOf(name: string, error: UserError): string {
    // A rule that waits for another node begins its reason with that node's name.
    const [first] = error instanceof HeldUp ? error.verdict.reason.split(/[ ,:]/) : [];
    if (first && this.nodeNames.has(first)) return first;
    return (error instanceof Failure && error.node) || name;
  }

  private notStarted(name: string, { reason, failedNode }: Stop): Stopped {
    return this.stopped(name, `not started, because ${reason}`, failedNode);
  }

  private stopped(name: string, reason: string, failedNode?: string): Stopped {
    const state = this.traces.stateOf(name);
    return new Stopped(name, state ? reason.replace("not started", "not finished") : reason, failedNode, state);
  }
}
