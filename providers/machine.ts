// One machine's life, as Pulumi drives it. The work itself is in src/rollout.

import type { dynamic } from "@pulumi/pulumi";
import { replaceHint } from "../src/base/hints.js";
import { UserError } from "../src/base/problems.js";
import { briefly, NotYet, waitFor } from "../src/base/wait.js";
import { changedKeys, consent, hasJoined, someOf } from "../src/plan/consequence.js";
import { hideHosts } from "../src/plan/hosts-mark.js";
import { isSameMachine } from "../src/plan/pairing.js";
import { planNotes } from "../src/plan/refusals.js";
import { judgedRecord } from "../src/plan/reinstall.js";
import { ONLY, refusalOfRemoval } from "../src/plan/selection.js";
import { findDrift } from "../src/rollout/drift.js";
import { operationOn } from "../src/rollout/fleet.js";
import { destroyNode } from "../src/rollout/operations/destroy.js";
import * as operations from "../src/rollout/operations/index.js";
import { enrolNode, hasOtherMachine, revokeByHand, revokeKeys, settleNode } from "../src/rollout/steps/disk-keys.js";
import { failureOf } from "../src/rollout/verdicts.js";
import { stored } from "../src/state/codec.js";
import type { NodePlan, NodeRecord, StoredAccess } from "../src/state/records.js";
import type { MachineInputs, MachineOutputs } from "../src/state/resources.js";
import { LEFT_OUT, leftOutOutputs, needsSaving } from "./left-out.js";
import { accessOf, inputsDigest, opened, outputsOf, unfinishedOutputs } from "./machine-outputs.js";
import { checkMachine, publishPlan, stateOf } from "./machine-plan.js";
import { PartlyDone } from "./partly-done.js";
import { defined, isKnown, type Run, refuseIfProtected, refuseIfSelecting, WHOLE_CLUSTER } from "./run.js";
import type { Session } from "./session.js";

const { Machine } = stored;

/** A creation that was finished after an edit leaves a machine whose install no input describes. */
function warnOfStaleInstall(run: Run, node: NodeRecord, installedWith: string | undefined, plan: NodePlan): void {
  const installed = Machine.installedWith.readOptional(installedWith, node.name) ?? node.installOnly;
  const waiting = changedKeys(installed, node.installOnly);
  if (waiting.length === 0 || plan.waiting || plan.wipes) return;
  for (const note of planNotes(node, { consequence: "nothing", summary: "", waiting }, [])) run.env.reporter.warn(note);
}

/** Lets the operations on other nodes find this machine where it is, and check its host key. */
function remember(run: Run, name: string, olds: MachineOutputs, old: { node: NodeRecord; access: StoredAccess }): void {
  run.known.set(name, { node: old.node, hostKey: old.access.hostKey, isMember: hasJoined(olds.absent) });
}

/** During its update a machine may answer by its old record. The new one is saved only once it answers by that. */
function verifyIdentity({ rollout: { fleet } }: Run, node: NodeRecord): Promise<void> {
  const hint = `check the MAC and the address; ${replaceHint(node.name)}`;
  return fleet.with(node, (driver) =>
    waitFor(briefly(fleet.operation(node)), "it to prove that it is this node", hint, async () => {
      const { state, detail } = await driver.probe();
      return state === "ours" ? undefined : new NotYet(detail);
    }),
  );
}

/** Arms the installer of a new node where its boot profile has not. The disk may hold the node all the same. */
async function armIfMissed(run: Run, node: NodeRecord): Promise<void> {
  const { rollout } = run;
  const { name, renamedFrom = "" } = node;
  const isLeftOver = node.netboot && run.profiled.has(name) && !run.armed.has(name);
  const isBack = isLeftOver && !run.before.has(name) && !run.before.has(renamedFrom);
  const isForced = isLeftOver && rollout.isAcknowledged(consent.install(name));
  // A destroy may have stopped halfway, or the store have been lost before the machine first booted.
  const isMissed =
    isBack || isForced || run.mayPredateProfile(name) || (isLeftOver && (await operations.isStranded(rollout, node)));
  if (!isMissed || !(await operations.mayInstall(rollout, node, false))) return;
  await run.bootChecks.get(name)?.();
  await rollout.fleet.setBootState(node, "pending", isForced ? { resumes: true } : { spares: node.nodeName });
  run.armed.add(name);
}

async function converge(session: Session, news: MachineInputs, olds?: MachineOutputs): Promise<MachineOutputs> {
  const run = session.runOf(news);
  const { node, config } = stateOf(news);
  const plan = run.plans.get(node.name);
  if (!plan) throw new UserError(WHOLE_CLUSTER);
  if (plan === LEFT_OUT) return leftOutOutputs(run, news, olds);
  const { fleet } = run.rollout;
  if (node.paused && olds?.absent === "unfinished") {
    const paused = Machine.node.write({ ...opened(olds, node.name).node, paused: true });
    return defined({ ...olds, node: paused, protect: news.protect, digest: inputsDigest(news) });
  }
  if (plan.consequence === "nothing" && (node.paused || !olds?.drift)) {
    const installedWith = news.installedWith ?? olds?.installedWith;
    // A new name or `maintenanceAddress` changes no machine.
    const before = olds && opened(olds, node.name).node;
    if (!node.paused && (before?.name !== node.name || before.maintenanceAddress !== node.maintenanceAddress))
      await enrolNode(fleet, node, config);
    return defined({
      ...outputsOf(run, news, { running: olds?.running, hosts: olds?.hosts, installedWith }),
      drift: olds?.drift,
    });
  }
  session.throwIfStopped(node.name);
  if (!olds || olds.absent === "never created") await armIfMissed(run, node);
  const former = fleet.formerOf(node);
  await enrolNode(fleet, node, config, { undoes: plan.undoes });
  const seen = await operations.converge(run.rollout, node, config, plan);
  if (plan.verifies) await verifyIdentity(run, node);
  const isReplaced = olds?.usesKms && plan.consequence === "reinstall" && hasOtherMachine(former, node);
  await settleNode(fleet, node, config, isReplaced ? former : undefined);
  const stale =
    seen.installedWith && changedKeys(seen.installedWith, node.installOnly).length > 0 && seen.installedWith;
  const installedWith = stale ? Machine.installedWith.write(stale) : news.installedWith;
  if (plan.consequence === "create") warnOfStaleInstall(run, node, installedWith, plan);
  const hosts = node.os === "talos" ? run.hostsMark : undefined;
  return outputsOf(run, news, { running: seen.digest, hosts, installedWith });
}

/** Whether this run has written to a new machine. One that was running before is not ours to wipe. */
async function wasTouched(run: Run, node: NodeRecord): Promise<boolean> {
  const { wereBlank, history, fleet } = run.rollout;
  if (wereBlank.has(node.name)) return true;
  // A machine that boots from the network may have installed itself.
  if (node.paused || !(history.isNewCluster || run.armed.has(node.name))) return false;
  return (await fleet.with(node, (driver) => driver.probe())).state === "ours";
}

/** A creation that fails after it has touched the machine stays in the state, so that a removal wipes it. */
async function apply(
  session: Session,
  id: string,
  news: MachineInputs,
  olds?: MachineOutputs,
): Promise<MachineOutputs> {
  const run = session.runOf(news);
  const node = Machine.node.read(news.node, id);
  session.watchHooksOf(node.clusterName);
  try {
    const outputs = await converge(session, news, olds);
    run.finished.add(node.name);
    if (!olds) await run.pendingRemovals.forget(node.name);
    return outputs;
  } catch (error) {
    session.gate.close(failureOf(node.name));
    if (!run.plans.has(node.name) || (olds && hasJoined(olds.absent))) throw error;
    if (await wasTouched(run, node).catch(() => false)) {
      await run.pendingRemovals.forget(node.name);
      throw new PartlyDone(error, id, unfinishedOutputs(run, news), news);
    }
    if (olds?.absent !== "unfinished") throw error;
    // Or a cluster that never comes up could not be destroyed.
    throw new PartlyDone(error, id, defined({ ...olds, protect: news.protect }), news);
  }
}

/** With `--continue-on-error` or `--target`, Pulumi may delete a node although its successor is not there. */
function refuseIfUnfinished(run: Run, name: string): void {
  const waiting = (run.roster?.nodes ?? []).map((node) => node.name).filter((each) => !run.finished.has(each));
  if (waiting.length > 0)
    throw new UserError(
      `${name}: not removed, because this run has not finished with ${someOf(waiting)}; the next "pulumi up" goes on from here`,
    );
}

/** The preview went by the Roster, which a failed run may have saved without the Machine. No more is done than it said. */
function asAnnounced(run: Run, node: NodeRecord): NodeRecord {
  const departure = run.departed.find(({ name }) => name === node.name);
  return {
    ...node,
    onRemove: departure?.onRemove === "forget" ? "forget" : node.onRemove,
    paused: departure?.paused ?? node.paused,
    bmc: departure ? node.bmc && departure.bmc : node.bmc,
  };
}

function warnIfSelecting(run: Run): void {
  if (!run.selection || run.hasWarnedOfRefresh) return;
  run.hasWarnedOfRefresh = true;
  run.env.reporter.warn(`${ONLY} does not limit a refresh, which reads every machine and changes none`);
}

export const machineProvider = (session: Session): dynamic.ResourceProvider<MachineInputs, MachineOutputs> => ({
  check: async (olds, news) => checkMachine(session, olds, news),

  async diff(id, olds, news) {
    const run = session.runOf(olds);
    if (!isKnown(news.node, news.config)) return { changes: true };
    const node = Machine.node.read(news.node, id);
    const old = opened(olds, id);
    // Only a plan of this run counts: on a refresh, `news` holds that of the last.
    if (run.plans.has(node.name) || !run.known.has(node.name)) remember(run, node.name, olds, old);
    publishPlan(session, olds, news, node);
    const reinstalls = Machine.reinstalls.readOptional(olds.reinstalls, id);
    if (!olds.absent) await run.members.confirm(node.name, judgedRecord({ node: old.node, reinstalls }, node));
    const plan = run.plans.get(node.name);
    if (plan === LEFT_OUT) {
      const isSaved = needsSaving(run, olds, news, node);
      if (!isSaved) run.finished.add(node.name);
      return { changes: isSaved };
    }
    if (plan) warnOfStaleInstall(run, node, olds.installedWith, plan);
    const hasKeys = plan && run.roster && run.secrets && olds.absent !== "unfinished";
    const hasNewKeys = hasKeys && olds.access !== accessOf(run, node, news.config);
    const isDrifted = olds.drift !== undefined && !node.paused;
    const changes = Boolean(
      inputsDigest(news) !== olds.digest || isDrifted || (plan && plan.consequence !== "nothing") || hasNewKeys,
    );
    if (plan && !changes) run.finished.add(node.name);
    return { changes };
  },

  async create(news) {
    const id = Machine.node.read(news.node).name;
    return { id, outs: await apply(session, id, news) };
  },

  update: async (id, olds, news) => ({ outs: await apply(session, id, news, olds) }),

  async read(id, olds) {
    const outputs = olds as MachineOutputs;
    const { node, access } = opened(outputs, id);
    if (!outputs.absent) await session.runOf(outputs).members.confirm(node.name, node);
    warnIfSelecting(session.runOf(outputs));
    if (node.paused || !hasJoined(outputs.absent)) return { id, props: outputs };
    const operation = operationOn(node, outputs.timeoutMs, session.env);
    const found = await findDrift(session.env, node, access, outputs.running, operation);
    if (!found || (!found.drift && !outputs.drift)) return { id, props: outputs };
    if (found.drift) operation.warn(`${found.drift}; "pulumi preview --diff" shows it, and "pulumi up" repairs it`);
    const { cluster, digests, installedWith, reinstalls, protect, settled, recovered, resumed, addOns } = outputs;
    const absent = found.config ? undefined : "wiped";
    if (found.config && outputs.hosts) hideHosts(found.config, outputs.hosts);
    // As the old inputs, what the machine runs is what the next preview compares the file with.
    const inputs = {
      cluster,
      node: Machine.node.write(found.node),
      config: Machine.config.write(found.config ?? {}),
      settled,
      recovered,
      resumed,
      addOns,
      digests,
      installedWith,
      reinstalls,
      absent,
      protect,
    };
    return {
      id,
      props: defined({ ...outputs, drift: found.drift ?? "was changed by hand, and changed back" }),
      // The SDK gives the inputs the type of the outputs.
      inputs: defined(inputs) as unknown as MachineOutputs,
    };
  },

  async delete(id, olds) {
    const run = session.runOf(olds);
    const old = opened(olds, id);
    const { node, access } = old;
    session.watchHooksOf(node.clusterName);
    // With `--replace`, the new resource has the machine.
    if (run.node(node.name)) return;
    run.deleted.add(node.name);
    session.throwIfStopped(node.name);
    if (!run.isChecked) {
      refuseIfSelecting(run);
      refuseIfProtected(olds.protect, node.name);
      const operation = operationOn(node, olds.timeoutMs, session.env);
      if (!olds.absent || olds.absent === "unfinished")
        await destroyNode(session.env, node, access, operation, session.gate);
      if (olds.usesKms && node.onRemove === "reset" && !node.paused) operation.progress(revokeByHand(node));
      return;
    }
    // The Roster has refused this, unless it could not know that an earlier removal is unfinished.
    const departure = run.departed.find(({ name }) => name === node.name) ?? node;
    if (run.selection?.leavesOut(departure)) {
      await run.pendingRemovals.noteDeleting(node.name);
      throw new UserError(refusalOfRemoval(run.selection, [node]));
    }
    refuseIfUnfinished(run, node.name);
    if (olds.absent === "never created" && !node.paused)
      run.env.reporter.warn(`${node.name}: ${ONLY} left it out, and no run has set it up since, so it is NOT wiped`);
    // After a failed removal, the machine may have come back under another name.
    const isInUse = run.roster?.nodes.some((other) => isSameMachine(node, other));
    if (!isInUse && olds.absent !== "never created") {
      remember(run, node.name, olds, old);
      await run.pendingRemovals.noteDeleting(node.name);
      const { fleet } = run.rollout;
      await operations.remove(run.rollout, asAnnounced(run, node), olds.timeoutMs, access.bmcSecrets);
      if (olds.usesKms) await revokeKeys(fleet, asAnnounced(run, node), fleet.operation(node));
    }
    await run.pendingRemovals.forget(node.name);
  },
});
