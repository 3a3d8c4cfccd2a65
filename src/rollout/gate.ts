// Makes Pulumi's parallel operations take turns. It never waits for an operation that has not begun, since one that
// waits here keeps its slot in the engine.
import { EventEmitter, once } from "node:events";
import pLimit, { type LimitFunction } from "p-limit";
import type { Operation } from "../base/wait.js";
import { policy, RULES } from "./policy/index.js";
import type { Questions, Rule, Verdict } from "./policy/rule.js";
import { type Stop, Stopped, stopOf, waitForPolicy } from "./verdicts.js";

export interface Turn {
  /** The control planes of a cluster have one lane, and its workers another. */
  readonly lane: string;
  /** Nodes of one group count against `limit`, and all of the lane against `fleetLimit`. */
  readonly group?: string | undefined;
  readonly limit: number;
  readonly fleetLimit?: number | undefined;
  readonly name: string;
  /** Turns that are all `together` pass at once, whatever the limit. New control planes are. */
  readonly together?: boolean;
  readonly operation: Operation;
  /** Whether the node may go, given the others that are having their turn. Without it, room in the lane is enough. */
  ask?(others: Others): Promise<Verdict>;
  /** Called while the node has to wait although no other is having its turn. None begins until it returns. */
  whileStalled?(): Promise<void>;
}

/** The other nodes that are having their turn: those of the same group, and the rest of the lane. */
export type Others = Pick<Questions["turn"], "busy" | "busyElsewhere">;

interface Lane {
  readonly busy: Map<string, Turn>;
  /** One decision at a time, so that two nodes never take the same free place. */
  readonly deciding: LimitFunction;
}

const ALLOW: Verdict = { action: "allow" };

export class Gate {
  private readonly lanes = new Map<string, Lane>();
  private readonly events = new EventEmitter().setMaxListeners(0);
  private failure?: Stop | undefined;
  private isInterrupted = false;

  /** @param failedElsewhere says what has failed in another process of this run */
  constructor(
    private readonly failedElsewhere: () => string | undefined = () => undefined,
    private readonly rules: readonly Rule[] = RULES,
  ) {}

  /** After a failure no further node begins, and none that is still running is taken down. */
  close(stop: Stop): void {
    this.failure ??= stop;
    this.events.emit("change");
  }

  /** After Ctrl-C no further node begins, and those that have begun finish. */
  interrupt(): void {
    this.isInterrupted = true;
    this.events.emit("change");
  }

  throwIfClosed(operation: Operation): void {
    this.throwIfFailed(operation);
    if (this.isInterrupted) this.throwIfStoppedBy(operation, { reason: "the run was interrupted" });
  }

  throwIfFailed(operation: Operation): void {
    const elsewhere = this.failure === undefined && this.failedElsewhere();
    if (elsewhere) this.close({ reason: elsewhere });
    this.throwIfStoppedBy(operation, this.failure);
  }

  busyBeside({ lane, name, group }: Pick<Turn, "lane" | "name" | "group">): Others {
    const others = { busy: new Set<string>(), busyElsewhere: new Set<string>() };
    for (const other of this.lanes.get(lane)?.busy.values() ?? [])
      if (other.name !== name) others[other.group === group ? "busy" : "busyElsewhere"].add(other.name);
    return others;
  }

  async pass<T>(turn: Turn, work: () => Promise<T>): Promise<T> {
    const lane = this.lanes.get(turn.lane) ?? { busy: new Map(), deciding: pLimit(1) };
    this.lanes.set(turn.lane, lane);
    await this.enter(lane, turn);
    try {
      return await work();
    } catch (error) {
      // Closed before the place is free, or the next node would slip in.
      this.close(stopOf(turn.name, error));
      throw error;
    } finally {
      lane.busy.delete(turn.name);
      this.events.emit("change");
    }
  }

  private throwIfStoppedBy({ node, subject }: Operation, stop: Stop | undefined): void {
    const verdict = policy(this.rules, "start", { stoppedBecause: stop?.reason });
    if (verdict.action !== "allow") throw new Stopped(node ?? subject, verdict.reason, stop?.failedNode);
  }

  private async enter(lane: Lane, turn: Turn): Promise<void> {
    const { operation, limit, fleetLimit } = turn;
    /** A node that must wait for busy ones also gets ALLOW, which ends the timed wait. Only `lane.busy` admits it. */
    const decide = async (): Promise<Verdict> => {
      this.throwIfClosed(operation);
      const isShared = turn.together && [...lane.busy.values()].every(({ together }) => together);
      const others = this.busyBeside(turn);
      const room = { busy: others.busy.size, limit, busyElsewhere: others.busyElsewhere.size, fleetLimit };
      if (!isShared && policy(this.rules, "room", room).action !== "allow") return ALLOW;
      const verdict = (await turn.ask?.(others)) ?? ALLOW;
      this.throwIfClosed(operation);
      if (verdict.action === "allow") lane.busy.set(turn.name, turn);
      if (verdict.action !== "wait") return verdict;
      if (lane.busy.size > 0) return ALLOW;
      await turn.whileStalled?.();
      return verdict;
    };
    // The queue has no deadline of its own, since each node ahead has one.
    while (true) {
      await waitForPolicy(operation, "its turn", () => lane.deciding(decide));
      if (lane.busy.get(turn.name) === turn) return;
      this.throwIfClosed(operation);
      if (lane.busy.size > 0) await once(this.events, "change");
    }
  }
}
