// Wipes a node and installs it anew, because its `reinstall` key changed. That also replaces its disk or its machine.

import { timing } from "../../base/timings.js";
import { briefly, failure, messageOf, NotYet, retry, waitFor } from "../../base/wait.js";
import { type Desired, type Identity, MISSED_ROTATION_HINT, type Presence } from "../../drivers/driver.js";
import { findNode } from "../../drivers/kubernetes/nodes.js";
import { isSameMachine } from "../../plan/pairing.js";
import { needsOldDiskOut } from "../../plan/reinstall.js";
import { locationOf } from "../../state/records.js";
import { withDriver } from "../fleet.js";
import type { Admission, Task } from "../rollout.js";
import { giveUpDisruption, putBackToWork, takeOutOfService } from "../steps/drain.js";
import { hasMember, leaveCluster } from "../steps/leave.js";
import { powerForReinstall, type ReinstallPower } from "../steps/power.js";
import { presenceAfterInstall, presenceOf } from "../steps/presence.js";
import { MAY_HOLD_SECRETS, wipe } from "../steps/wipe.js";
import { finishSetup, provisionAndJoin } from "./create.js";

const NEW_MAC_HINT = 'for a new machine, write its "mac" on the node';

async function look(task: Task, probe: () => Promise<Presence>): Promise<Presence> {
  const presence = await presenceAfterInstall(task, probe);
  if (presence.state !== "foreign") return presence;
  const fault = `another machine answers there, and is left untouched (${presence.detail})`;
  const hints = ["check the address and the MAC", NEW_MAC_HINT];
  if (presence.hasOtherKeys && task.fleet.settings.rotation) hints.push(MISSED_ROTATION_HINT);
  throw failure(task.operation, fault, hints.join("; "));
}

/** The edit may be taken back after a failure, and the machine must then not be installed at its next network boot. */
async function disarm({ fleet, node, operation }: Task, error: unknown): Promise<never> {
  await fleet
    .setBootState(node, "installed")
    .catch((cause: unknown) => operation.warn(`its next network boot may still install it (${messageOf(cause)})`));
  throw error;
}

/** A reset leaves Talos on a machine that does not boot from the network, and that Talos installs no other. */
async function refuseOldDisk({ fleet, node, driver, operation }: Task, desired: Desired): Promise<void> {
  if (!needsOldDiskOut(fleet.formerOf(node), node)) return;
  // The edit may only give the disk another name, or an earlier run have installed the new one.
  if (!(await retry(operation, "its disks", async () => driver.runsFromOtherDisk?.(desired)))) return;
  throw failure(
    operation,
    "it still runs from its old install disk, where a reset would leave Talos; nothing was wiped",
    'take that disk out, boot the machine from a Talos image, and run "pulumi up" again',
  );
}

/** Where the edit changes the hostname, an earlier run may have got as far as the new Node, and a restore past it. */
async function listedName({ fleet, node, operation }: Task): Promise<string | undefined> {
  const { nodeName } = fleet.formerOf(node);
  const former = await findNode(fleet.kubernetes, nodeName, operation);
  if (former?.down === false || nodeName === node.nodeName) return former?.name;
  return ((await findNode(fleet.kubernetes, node.nodeName, operation)) ?? former)?.name;
}

/** What can fail harmlessly comes first: the node leaves the cluster only once its installer is armed. */
async function wipeRunning(task: Task, turn: Admission, power?: ReinstallPower): Promise<void> {
  const { fleet, node, driver, operation } = task;
  // A store that takes no write shows here, before the drain.
  if (node.netboot) await (await fleet.profiles()).checkWritable(node.macs[0] as string);
  // Another control plane must be there to see it out of etcd.
  if (node.role === "controlplane") await hasMember(fleet, node, briefly(operation));
  const nodeName = await listedName(task);
  await takeOutOfService(task, nodeName, turn);
  await fleet.setBootState(node, "pending").catch(async (error: unknown) => {
    await giveUpDisruption(task, nodeName);
    return disarm(task, error);
  });
  const nodeNames = [...new Set([fleet.formerOf(node).nodeName, ...(nodeName ? [nodeName] : [])])];
  try {
    await leaveCluster(task, true, nodeNames);
    await power?.beforeWipe();
    await wipe(driver, "reinstall", operation);
  } catch (error) {
    await disarm(task, error);
  }
  // A kubelet that restarted in between has registered again.
  await leaveCluster(task, false, nodeNames);
}

function waitForBoot(task: Task): Promise<Presence> {
  const how = task.node.netboot
    ? "have it boot from the network"
    : 'boot it from its install medium; where DHCP then gives it another address, name that as "maintenanceAddress"';
  return waitFor<Presence>(task.operation, "it to boot", `power it on, and ${how}; ${NEW_MAC_HINT}`, async () => {
    const presence = await look(task, () => task.driver.probe());
    return presence.state === "unreachable" ? new NotYet(presence.detail) : presence;
  }).catch((error: unknown) => disarm(task, error));
}

async function eraseOldSystem(task: Task, desired: Desired, turn: Admission, power?: ReinstallPower): Promise<void> {
  const { fleet, node, driver, operation } = task;
  const isNew = ({ reinstall }: Presence): boolean => reinstall !== undefined && reinstall === node.reinstall;
  let presence = await look(task, () => presenceOf(driver, operation));
  // An earlier run has installed it, and did not get to the end.
  if (isNew(presence) && presence.state === "ours") return;
  if (presence.state !== "ours") {
    await turn.confirm();
    await fleet.setBootState(node, "pending", { resumes: true });
    await leaveCluster(task).catch((error: unknown) => disarm(task, error));
    if (presence.state === "unreachable") await power?.revive().catch((error: unknown) => disarm(task, error));
    // If it comes back with its old system, that is not yet a reinstall.
    if (presence.state === "unreachable") presence = await waitForBoot(task);
  }
  const isRunning = presence.state === "ours" && !isNew(presence);
  if (isRunning) {
    await refuseOldDisk(task, desired);
    await wipeRunning(task, turn, power);
    await power?.afterWipe();
  }
  const isWiped = await driver.confirmWipe("reinstall").catch(async (error: unknown) => {
    // One that is silent may only be slow to boot, and has no other way to come back.
    if ((await driver.probe()).state === "ours") await disarm(task, error);
    throw error;
  });
  if (isWiped && (isRunning || isSameMachine(fleet.formerOf(node), node))) return;
  operation.warn(
    `other hardware takes the place of its machine: ${MAY_HOLD_SECRETS}; erase that disk before it boots again`,
  );
}

/**
 * Refuses a new address at which another node of the file still answers, as when two nodes exchange their addresses.
 * The wiped machine would come back on an address that is in use, and could not be reached to be set up.
 */
async function refuseTakenAddress({ fleet, node, operation }: Task): Promise<void> {
  if (locationOf(fleet.formerOf(node)) === locationOf(node)) return;
  for (const os of new Set(fleet.nodes.map((each) => each.os))) {
    let taken: string | undefined;
    const identify = ({ macs, nodeName = "" }: Identity): undefined => {
      taken = [nodeName, ...macs].find((each) => fleet.isTakenFrom(node, each));
    };
    const there = { ...node, os };
    const access = { ...fleet.accessTo(there), hostKey: undefined };
    // The address is usually free, so this does not wait long. It only has to outlast dropped calls.
    await withDriver(fleet.env, { node: there, access, identify, operation }, (driver) =>
      presenceOf(driver, operation, timing(operation.clock, "silence")),
    );
    if (!taken) continue;
    const hint = "check the address, or move that node first, in an up of its own";
    throw failure(operation, `another node (${taken}) still has that address; nothing was wiped`, hint);
  }
}

export async function reinstallNode(task: Task, desired: Desired): Promise<void> {
  const { rollout, fleet, node, operation } = task;
  const withNewDriver = (work: (task: Task) => Promise<unknown>) =>
    fleet.with(node, (driver) => work({ ...task, driver }), operation);
  // Nothing is erased unless the machine can come back.
  if (node.netboot) await rollout.history.checkBoot(node.name);
  const power = await powerForReinstall(task);
  await rollout.inTurn(task, "leave", async (turn) => {
    await refuseTakenAddress(task);
    await eraseOldSystem(task, desired, turn, power);
    // From here on only the new address and MACs count, since the edit may name other hardware.
    fleet.known.set(node.name, { node, isMember: true });
    const hasCni = turn.view.nodes.some(({ status }) => status?.ready);
    await withNewDriver((fresh) => provisionAndJoin(fresh, desired, { hasCni }));
    await putBackToWork(task);
  });
  await withNewDriver((fresh) => finishSetup(fresh, desired, () => false));
}
