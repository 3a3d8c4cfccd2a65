// What the rollout does with the policy's answers.
import { UserError } from "../base/problems.js";
import { Failure, failure, GaveUp, Held, type Operation, waitFor } from "../base/wait.js";
import type { Blocker, Verdict } from "./policy/rule.js";

/** The operation was only stopped by something else, which has its own error. */
export class Stopped extends UserError {
  /** @param reason such as "not started, because w1 failed" */
  constructor(
    subject: string,
    readonly reason: string,
  ) {
    // One control plane's turn upgrades the others too, or bootstraps one of them.
    const [verdict = "", ...hints] = reason.split(";");
    const blamesItself = verdict.endsWith(`, because ${subject} failed`);
    const told = blamesItself ? "failed during another node's turn, as that error says" : verdict;
    super([`${subject}: ${told}`, ...hints].join(";"));
  }
}

/** The policy had a node wait for something else until its deadline. The message begins with the obstacle, since the node is not at fault. */
export class HeldUp extends GaveUp {
  constructor(
    { subject, node, timeoutMs }: Operation,
    goal: string,
    readonly verdict: Blocker,
  ) {
    const { reason, hint } = verdict;
    super(`${reason}; ${hint}\n${node ?? subject} has waited ${Math.round(timeoutMs / 1000)}s for ${goal}.`, reason);
  }
}

/** Completes "not started, because ...", for the nodes that this error stops. */
export function stopReasonOf(name: string, error: unknown): string {
  if (error instanceof HeldUp) return "the rollout was held up";
  return `${(error instanceof Failure && error.node) || name} failed`;
}

/** Throws unless the verdict allows. */
export function obey(operation: Operation, verdict: Verdict): void {
  if (verdict.action === "allow") return;
  if (verdict.code === "run-stopped") throw new Stopped(operation.node ?? operation.subject, verdict.reason);
  throw failure(operation, verdict.reason, verdict.hint);
}

/** Asks until the policy allows. A refusal is a failure at once, and a wait is one at the deadline. */
export async function waitForPolicy(operation: Operation, goal: string, ask: () => Promise<Verdict>): Promise<void> {
  let last: Blocker | undefined;
  const hint = (): string => last?.hint ?? "check the machines and the network to them";
  try {
    await waitFor(operation, goal, hint, async () => {
      last = undefined;
      const verdict = await ask();
      if (verdict.action !== "wait") return obey(operation, verdict);
      last = verdict;
      return new Held(verdict.reason, verdict.code);
    });
  } catch (error) {
    // A reason that begins with "it" is about the waiting node itself.
    throw error instanceof GaveUp && last && !/^its? /.test(last.reason) ? new HeldUp(operation, goal, last) : error;
  }
}
