// `pulumi destroy` runs no program, so each machine is reset with what its own state holds.
import type { NodeRecord } from "../../components/plan/records.js";
import { Kubernetes, type KubernetesOptions } from "../kubernetes/client.js";
import { deleteNode, drain, getNode } from "../kubernetes/nodes.js";
import { failure, type Operation, persist } from "../wait.js";
import type { Access, Driver } from "./driver.js";
import { withDriver } from "./fleet.js";
import type { Gate } from "./gate.js";
import { presenceOf } from "./membership.js";

export interface StoredAccess extends Access {
  /** The values of the `${secret:}` in the node's config. */
  readonly secrets: Readonly<Record<string, string>>;
  /** In a `join` stack, whose cluster outlives it. */
  readonly kubernetes?: KubernetesOptions | undefined;
}

/** With `--target` the others stay, so they must not be left with a member that never answers. */
async function leaveIfOthersStay({ etcd }: Driver): Promise<void> {
  if ((await etcd.members()).length < 2) return;
  await etcd.handOverLeadership();
  await etcd.leave();
}

export async function destroyNode(
  node: NodeRecord,
  access: StoredAccess,
  operation: Operation,
  gate: Gate,
): Promise<void> {
  if (node.onRemove === "forget" || node.paused) {
    operation.warn(`it is ${node.paused ? "paused" : "forgotten"}, so it is not wiped and goes on running`);
    return;
  }
  const kubernetes = access.kubernetes && new Kubernetes(access.kubernetes);
  const destroy = async (driver: Driver): Promise<void> => {
    const { state, detail } = await presenceOf(driver, operation);
    if (state === "foreign" || state === "unreachable") {
      throw failure(
        operation,
        `it cannot be reached to be wiped (${detail})`,
        'bring it back, or set "onRemove: forget" on it and run "pulumi up" first',
      );
    }
    if (state === "ours") {
      if (kubernetes && (await persist(operation, "the Kubernetes API", () => getNode(kubernetes, node.nodeName))))
        await drain(kubernetes, node.nodeName, operation);
      // A cluster that has lost its quorum must still be destroyable.
      if (node.role === "controlplane") await leaveIfOthersStay(driver).catch(() => undefined);
      operation.progress("wiping");
      await driver.wipe("removal");
    }
    if (kubernetes) await persist(operation, "its Node to be deleted", () => deleteNode(kubernetes, node.nodeName));
  };
  const limit = node.role === "controlplane" || kubernetes ? 1 : Number.POSITIVE_INFINITY;
  const turn = {
    lane: `${node.clusterName}/${node.role}`,
    limit,
    name: node.name,
    operation,
    obstacle: async () => undefined,
  };
  await gate.pass(turn, () => withDriver({ node, access, operation }, destroy)).finally(() => kubernetes?.close());
}
