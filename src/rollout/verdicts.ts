// What the rollout does with the policy's answers.
import { UserError } from "../base/problems.js";
import { Failure, failure, GaveUp, Held, type Operation, waitFor } from "../base/wait.js";
import type { Blocker, Verdict } from "./policy/rule.js";

/** The operation was only stopped by something else, which has its own error. */
export class Stopped extends UserError {
  /**
   * @param reason such as "not started, because w1 failed"
   * @param failedNode the node whose failure stopped it, if it was one
   * @param state what this run has done to the subject so far
   */
  constructor(
    subject: string,
    readonly reason: string,
    readonly failedNode?: string | undefined,
    state?: string,
  ) {
    // One control plane's turn upgrades the others too, or bootstraps one of them.
    const told = failedNode === subject ? "failed during another node's turn, as that error says" : reason;
    super(`${subject}: ${told}${state ? `; it is left ${state}` : ""}`);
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

/** Why a run stops. */
export interface Stop {
  /** For people. It completes "not started, because ...". */
  readonly reason: string;
  readonly failedNode?: string | undefined;
}

export const failureOf = (name: string): Stop => ({ reason: `${name} failed`, failedNode: name });

/** For the nodes that an error in the operation of `name` stops. */
export function stopOf(name: string, error: unknown): Stop {
  if (error instanceof HeldUp) return { reason: "the rollout was held up" };
  return failureOf((error instanceof Failure && error.node) || name);
}

/** Throws unless the verdict allows. */
export function obey(operation: Operation, verdict: Verdict): void {
  if (verdict.action !== "allow") throw failure(operation, verdict.reason, verdict.hint);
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
