// From a machine that is off, or already running, to a node of the cluster.
import { consent, someOf } from "../../components/plan/consequence.js";
import { formatRefusal, reviewNode } from "../../components/plan/refusals.js";
import { deleteNode, getNode } from "../kubernetes/nodes.js";
import { briefly, failure, persist } from "../wait.js";
import { changeNode, gapOf } from "./change.js";
import type { Gap, Wanted } from "./driver.js";
import { waitHealthy } from "./health.js";
import { dropMember, presenceOf } from "./membership.js";
import type { Task } from "./rollout.js";

export async function setBootState({ fleet, node }: Task, state: "pending" | "installed"): Promise<void> {
  if (node.netboot) await (await fleet.profiles()).setState(node.macs[0] as string, state);
}

/** Removes what the cluster remembers of a machine that has lost its disk, so that it can join under the same name. */
export async function forgetOldSelf({ fleet, node, operation }: Task): Promise<void> {
  if (node.role === "controlplane") await dropMember(fleet, node, operation);
  const oldName = fleet.known.get(node.name)?.node.nodeName ?? node.nodeName;
  await persist(operation, "its old Node to be deleted", () => deleteNode(fleet.kubernetes, oldName));
}

export async function provisionAndJoin(task: Task, wanted: Wanted): Promise<void> {
  const { rollout, fleet, node, driver, operation } = task;
  await driver.provision(wanted, () => setBootState(task, "installed"));
  // A killed or failed run may have left an earlier config, and that may be why the machine never joined.
  const gap = await gapOf(task, wanted);
  if (gap.paths.length > 0 && !gap.reboot && !gap.os && !(await isMember(task))) await driver.apply(wanted, gap);
  if (node.role === "controlplane") {
    await rollout.ensureFounded(task, wanted);
    await rollout.joining(() => driver.join(wanted));
  } else await driver.join(wanted);
  if (isClosed(await gapOf(task, wanted)))
    await waitHealthy(fleet, node, driver, { ready: fleet.settings.cni !== "none" }, operation);
}

const isClosed = (gap: Gap): boolean => gap.paths.length === 0 && !gap.os;

function isMember({ fleet, node, operation }: Task): Promise<boolean> {
  const read = async (): Promise<boolean> => (await getNode(fleet.kubernetes, node.nodeName))?.down === false;
  return persist(briefly(operation), "the Kubernetes API", read).catch(() => false);
}

/** Closes the gap of a machine that has the cluster's secrets, but not this node's config or version. */
export async function closeGap(task: Task, wanted: Wanted, needsConsent: (gap: Gap) => boolean): Promise<void> {
  const { rollout, fleet, node, driver, operation } = task;
  const gap = await gapOf(task, wanted);
  if (isClosed(gap)) return;
  const { osVersion, kubeletVersion, apiServerVersion } = await persist(operation, "its config", () =>
    driver.observe({}),
  );
  const [refusal] = reviewNode(
    { ...node, osVersion, kubeletVersion, apiServerVersion },
    node,
    fleet.settings.acknowledge,
  );
  if (refusal) throw failure(operation, formatRefusal({ ...refusal, nodes: [] }), "nothing was changed");
  if (needsConsent(gap) && !rollout.isAcknowledged(consent.adopt(node.name))) {
    const differences = [
      gap.os && `it runs ${osVersion} or another image`,
      gap.paths.length > 0 && `its config differs in ${someOf(gap.paths, 8)}`,
    ]
      .filter(Boolean)
      .join(", and ");
    const cost = gap.os || gap.reboot ? "drain and reboot it" : "change it live";
    throw failure(
      operation,
      `it is already running, and ${differences}; nothing was changed`,
      `see "firesteel status" and make the file match, or add "${consent.adopt(node.name)}" to acknowledge, and up will ${cost}`,
    );
  }
  const from = apiServerVersion ?? kubeletVersion;
  const to = node.apiServerVersion ?? node.kubeletVersion;
  await changeNode(task, wanted, {
    reboots: gap.os || gap.reboot || undefined,
    os: { from: osVersion, to: node.osVersion },
    kubernetes: from === to ? undefined : { from, to },
  });
}

/** A node of a cluster that ran before the stack did. It is never installed or bootstrapped unasked. */
async function adopt(task: Task, wanted: Wanted): Promise<boolean> {
  const { rollout, node, driver, operation } = task;
  const { state, detail } = await presenceOf(driver, operation);
  if (state === "foreign")
    throw failure(
      operation,
      `it is not this cluster's machine, and is left untouched (${detail})`,
      "check its address and MAC, and the imported secrets",
    );
  if (state === "ours") {
    await closeGap(task, wanted, () => true);
    return true;
  }
  if (!rollout.isAcknowledged(consent.install(node.name))) {
    throw failure(
      operation,
      `the cluster is being adopted, and this machine is not running in it (${detail})`,
      `bring it up, pause it, or to install it add "${consent.install(node.name)}" to acknowledge`,
    );
  }
  await setBootState(task, "pending");
  return false;
}

export async function createNode(task: Task, wanted: Wanted): Promise<void> {
  const { rollout, fleet, node, driver, operation } = task;
  const wasWiped = fleet.known.get(node.name)?.isMember === true;
  if (!wasWiped && rollout.history.isAdopted(node.name) && (await adopt(task, wanted))) return;
  const presence = rollout.history.isNewCluster
    ? undefined
    : await (wasWiped ? presenceOf(driver, operation) : driver.probe());
  // One that an earlier run brought all the way may carry work by now, and the preview announced no reboot.
  const wasAtWork = presence?.state === "ours" && !isClosed(await gapOf(task, wanted)) && (await isMember(task));
  const bringUp = async (): Promise<void> => {
    if (wasWiped && presence?.state === "blank") await forgetOldSelf(task);
    await provisionAndJoin(task, wanted);
  };
  await (node.role === "controlplane" ? rollout.inTurn(task, "joining", bringUp) : bringUp());
  await closeGap(task, wanted, (gap) => wasAtWork && (gap.os || gap.reboot));
  operation.progress("ready");
}
