// Runs a command that disrupts machines: under the stack's lock, and through the same gate as `pulumi up`.
import { randomUUID } from "node:crypto";
import { enterProject } from "../drivers/project.js";
import type { Fleet } from "../rollout/fleet.js";
import type { Gate } from "../rollout/gate.js";
import type { Rollout } from "../rollout/rollout.js";
import { type LooseEnds, standingRollout } from "../rollout/standing.js";
import { systemEnv } from "../rollout/system-env.js";
import type { NodeRecord } from "../state/records.js";
import { StackLock } from "./backup/stack-lock.js";
import { looseEndsIn } from "./loose-ends.js";
import { readConfig, readStack, redacted, type StackOptions, terminal } from "./stack.js";
import { pastIn, standingFleet } from "./standing.js";

type Work<T> = (rollout: Rollout, looseEnds: LooseEnds) => Promise<T>;

/** As with Pulumi, a first Ctrl-C lets the nodes that have begun finish, and a second ends the process. */
function stopOnInterrupt(gate: Gate): () => void {
  const stop = (): void => {
    terminal.warn("no further node is begun, and those that have begun are finished; Ctrl-C again stops at once");
    gate.interrupt();
  };
  process.once("SIGINT", stop);
  return () => process.off("SIGINT", stop);
}

/** Notes these nodes ahead of their turns. What an earlier command has noted keeps its mark. */
export function noteAhead(looseEnds: LooseEnds, nodes: readonly NodeRecord[]): void {
  for (const { name } of nodes) if (!looseEnds.isDisrupted(name)) looseEnds.note(name, true);
}

/**
 * @param command such as `reboot`
 * @param mayDisrupt The lock saves the command's notes only as it ends. In case this computer is lost before that, a
 *   lock of its own first saves a note of each of these nodes.
 */
export async function withRollout<T>(
  options: StackOptions,
  command: string,
  work: Work<T>,
  mayDisrupt?: (fleet: Fleet) => readonly NodeRecord[],
): Promise<T> {
  const [ahead, exact] = [randomUUID(), randomUUID()].map((id) => id.slice(0, 8)) as [string, string];
  const lock = new StackLock(options, command);
  const config = await readConfig(options);
  async function locked<Result>(mark: string, step: Work<Result>): Promise<Result> {
    // Taken before the state is read, so that no `up` can outdate what was read.
    await lock.acquire();
    try {
      const state = await readStack(options);
      enterProject();
      const fleet = await standingFleet(systemEnv(terminal), state, config);
      const looseEnds = looseEndsIn(state, mark, (disrupted) => lock.leave(disrupted), ahead);
      return await redacted(step(standingRollout(fleet, pastIn(state)), looseEnds)).finally(() => fleet.close());
    } finally {
      await lock.release();
    }
  }
  if (mayDisrupt) await locked(ahead, async ({ fleet }, looseEnds) => noteAhead(looseEnds, mayDisrupt(fleet)));
  return locked(exact, (rollout, looseEnds) => {
    lock.onLost = () => rollout.gate.close({ reason: "the stack's lock was lost" });
    const stopListening = stopOnInterrupt(rollout.gate);
    return work(rollout, looseEnds).finally(stopListening);
  });
}
