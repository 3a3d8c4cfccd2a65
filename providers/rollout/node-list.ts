// The Nodes that the gate judges by. Listing them for every turn would move megabytes for each node of a large cluster.
import type { NodeStatus } from "../kubernetes/nodes.js";
import { type Operation, settlingMs } from "../wait.js";

type Statuses = ReadonlyMap<string, NodeStatus>;

export class NodeList {
  private last?: { readonly askedAt: number; readonly statuses: Statuses };

  constructor(private readonly list: () => Promise<NodeStatus[]>) {}

  /**
   * A list of a moment ago may let a node pass, since Kubernetes itself takes far longer to miss a kubelet. Only a new
   * one holds a node back: the old may show a peer as out that has come back since.
   */
  async judge(
    operation: Operation,
    obstacle: (statuses: Statuses) => Promise<string | undefined>,
  ): Promise<string | undefined> {
    const { last } = this;
    const isRecent = last && performance.now() - last.askedAt < settlingMs(operation);
    if (isRecent && (await obstacle(last.statuses)) === undefined) return undefined;
    const askedAt = performance.now();
    this.last = { askedAt, statuses: new Map((await this.list()).map((status) => [status.name, status])) };
    return obstacle(this.last.statuses);
  }
}
