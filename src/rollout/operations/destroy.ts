// `pulumi destroy` runs no program, so each machine is reset with what its own state holds.

import { digestOf } from "../../base/digest.js";
import { timing } from "../../base/timings.js";
import { briefly, failure, type Operation, retry, waitFor } from "../../base/wait.js";
import type { Driver } from "../../drivers/driver.js";
import { deleteNode, drain, findNode } from "../../drivers/kubernetes/nodes.js";
import { byPower } from "../../plan/power.js";
import type { NodeRecord, StoredAccess } from "../../state/records.js";
import type { Env } from "../env.js";
import { withDriver } from "../fleet.js";
import type { Gate } from "../gate.js";
import { identifierOf } from "../identity.js";
import { leaveEtcd } from "../steps/leave.js";
import { presenceOf } from "../steps/presence.js";
import { Retirement } from "../steps/retire.js";
import { MAY_HOLD_SECRETS } from "../steps/wipe.js";
import { failureOf } from "../verdicts.js";

/** A wiped machine is as silent as one behind a broken link, so a destroy that is killed leaves a note for the next. */
const resetNote = ({ name, clusterName, macs, addresses }: NodeRecord): string =>
  `wiped/${name}-${digestOf([clusterName, macs, addresses])}`;

/** The note holds only until its destroy ends, or the node is set up or changed again. */
export const forgetReset = (env: Env, node: NodeRecord): Promise<void> => env.notes.remove(resetNote(node));

/** With `--target` the others stay, so they must not be left with a member that never answers. */
function leaveIfOthersStay(driver: Driver, operation: Operation): Promise<void> {
  const hint =
    'wiping it could cost etcd its quorum; remove the dead member first, with "talosctl etcd remove-member" or etcdctl';
  const patiently = { ...operation, timeoutMs: timing(operation.clock, "patience") };
  return waitFor(briefly(operation), "it to leave etcd", hint, async () => {
    // A member that has no quorum, or has left already, can do no harm by going.
    const isVoting = await retry(patiently, "etcd", () => driver.etcd.checkHealth()).then(
      () => true,
      () => false,
    );
    if (isVoting && (await driver.etcd.members()).length > 1) await leaveEtcd(driver, operation);
  });
}

export async function destroyNode(
  env: Env,
  node: NodeRecord,
  access: StoredAccess,
  operation: Operation,
  gate: Gate,
): Promise<void> {
  if (node.onRemove === "forget" || node.paused) {
    operation.warn(`it is ${node.paused ? "paused" : "forgotten"}, so it is not wiped and goes on running`);
    return;
  }
  const kubernetes = access.kubernetes && env.kubernetes(access.kubernetes);
  /** @returns whether the machine answered */
  const reset = async (driver: Driver, retirement: Retirement): Promise<boolean> => {
    const { state, detail } = await presenceOf(driver, operation);
    if (state === "foreign" || state === "unreachable") {
      const hint = `bring it back${byPower(node)}; if it is dead or already wiped, drop its Machine with "pulumi state delete"`;
      if ((await env.notes.read(resetNote(node))) === undefined)
        throw failure(operation, `it cannot be reached to be wiped (${detail})`, hint);
      operation.warn(`it no longer answers since an earlier destroy began its reset: ${MAY_HOLD_SECRETS}`);
    }
    const hasAnswered = state === "ours" || state === "blank";
    if (hasAnswered) await retirement.findPower();
    if (state === "ours") {
      await forgetReset(env, node);
      if (kubernetes && (await findNode(kubernetes, node.nodeName, operation)))
        await drain(kubernetes, node.nodeName, operation);
      if (node.role === "controlplane") await leaveIfOthersStay(driver, operation);
      await env.notes.write(resetNote(node), "");
      await retirement.wipe();
    }
    if (kubernetes) await deleteNode(kubernetes, node.nodeName, operation);
    return hasAnswered;
  };
  const limit = node.role === "controlplane" || kubernetes ? 1 : Number.POSITIVE_INFINITY;
  const turn = { lane: `${node.clusterName}/${node.role}`, limit, name: node.name, operation };
  const identify = identifierOf(env, { node, willWipe: true });
  await withDriver(env, { node, access, identify, operation, mayBeRotated: true }, async (driver) => {
    const retirement = new Retirement({ env, secrets: access.bmcSecrets ?? {}, nodes: [] }, node, driver, operation);
    const hasAnswered = await gate
      .pass(turn, () => reset(driver, retirement).catch(stop))
      .finally(() => kubernetes?.close());
    // Outside its turn, so that the machines are watched side by side.
    if (hasAnswered) await retirement.finish().catch(stop);
  });
  await forgetReset(env, node);

  async function stop(error: unknown): Promise<never> {
    gate.close(failureOf(node.name));
    await forgetReset(env, node);
    throw error;
  }
}
