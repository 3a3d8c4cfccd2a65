// The edits that are refused before any machine is touched. They are judged by the rendered facts, so a patch is no way around.
import semver from "semver";
import { kubernetesFault, upgradeFault } from "../talos/versions.js";
import { consent, isReinstall, minorOf, someOf } from "./consequence.js";
import { digestOf } from "./digest.js";
import type { NodePlan, NodeRecord, RosterRecord } from "./records.js";

interface Objection {
  readonly reason: string;
  /** The safe way, or why there is none. */
  readonly hint: string;
  /** Set where the edit can be meant. */
  readonly acknowledge?: string;
}

export interface Refusal extends Objection {
  readonly nodes: readonly string[];
}

export interface Review {
  /** Those that `acknowledge` does not lift. */
  readonly refusals: readonly Refusal[];
  /** What the reader of a preview must know besides. */
  readonly notes: readonly string[];
}

export function formatRefusal({ nodes, reason, hint, acknowledge }: Refusal): string {
  const way = acknowledge ? `, or if you mean it add "${acknowledge}" to acknowledge` : "";
  return `refused: ${nodes.length > 0 ? `${someOf(nodes, 5)}: ` : ""}${reason}; ${hint}${way}`;
}

function minorStep(from: string, to: string): number {
  const [a, b] = [semver.coerce(from), semver.coerce(to)];
  return a && b ? (b.major - a.major) * 100 + b.minor - a.minor : 0;
}

/** A Talos machine that does not boot from the network keeps its installed system through a reset. */
const getsNewSystem = (before: NodeRecord, after: NodeRecord): boolean =>
  isReinstall(before, after) && (after.netboot || after.os === "flatcar");

function* skips(before: NodeRecord, after: NodeRecord): Generator<Objection> {
  const hint = "go one minor version at a time, with an up for each";
  if (after.os === "talos" && !getsNewSystem(before, after) && minorStep(before.osVersion, after.osVersion) > 1) {
    yield { reason: `Talos ${before.osVersion} to ${after.osVersion} skips a minor version`, hint };
  }
  const [from = "", to = ""] = [before.apiServerVersion, after.apiServerVersion];
  if (minorStep(from, to) > 1) yield { reason: `Kubernetes ${from} to ${to} skips a minor version`, hint };
  // The API servers move before any machine reboots into the new system.
  const fault = after.os === "talos" && from !== to && kubernetesFault(before.osVersion, to);
  if (fault) yield { reason: fault, hint: "upgrade Talos in one up, and Kubernetes in the next" };
}

function* downgrades(before: NodeRecord, after: NodeRecord): Generator<Objection> {
  const [from = "", to = ""] = [before.apiServerVersion, after.apiServerVersion];
  if (minorStep(from, to) < 0)
    yield {
      reason: `Kubernetes ${from} to ${to} is a downgrade, which Kubernetes does not support`,
      hint: `stay on ${minorOf(from)}`,
    };
  const step = minorStep(before.osVersion, after.osVersion);
  if (step >= 0 || getsNewSystem(before, after)) return;
  const reason = `${before.osVersion} to ${after.osVersion} is a downgrade of the system`;
  if (after.os === "talos" && upgradeFault(before.osVersion, after.osVersion))
    yield { reason: `${reason}, further than its installer goes`, hint: "go one minor version at a time" };
  else
    yield {
      reason: `${reason}, which may not read the newer one's data`,
      hint: "stay on the newer version",
      acknowledge: `downgrade-${after.osVersion}`,
    };
}

function* clusterSettings(before: NodeRecord, after: NodeRecord): Generator<Objection> {
  if (before.clusterName !== after.clusterName) {
    yield {
      reason: `the cluster's name cannot change from ${before.clusterName} to ${after.clusterName}: its credentials, boot profiles and backups carry it`,
      hint: "keep the name",
    };
  }
  for (const key of ["podSubnets", "serviceSubnets", "dnsDomain"] as const) {
    const [from, to] = [String(before[key]), String(after[key])];
    if (from === to) continue;
    const reason = `${key} changes from ${from} to ${to}, and running pods and services keep the old`;
    yield { reason, hint: "build a new cluster", acknowledge: `${key}-${digestOf(to, 6)}` };
  }
  if (before.contract !== after.contract) {
    const reason = `the config contract changes from ${before.contract} to ${after.contract}, which rewrites every config`;
    yield { reason, hint: `set "talos.contract: ${before.contract}"`, acknowledge: `contract-${after.contract}` };
  }
}

function* nodeSettings(before: NodeRecord, after: NodeRecord): Generator<Objection> {
  const isFlatcar = after.os === "flatcar" && !isReinstall(before, after);
  const reinstall = 'change "reinstall" in the same edit, which wipes the node';
  if (before.nodeName !== after.nodeName) {
    const reason = `its hostname changes from ${before.nodeName} to ${after.nodeName}, which makes a new Kubernetes Node`;
    const keep = `keep it with "hostname: ${before.nodeName}"`;
    yield isFlatcar
      ? { reason, hint: `${keep}, or ${reinstall}` }
      : { reason, hint: keep, acknowledge: `hostname-${after.nodeName}` };
  }
  if (before.encryption !== after.encryption && !isReinstall(before, after)) {
    const reason = "the encryption of installed disks changes, which can lock the node out of them";
    yield { reason, hint: reinstall, acknowledge: `encryption-${digestOf(after.encryption ?? "none", 6)}` };
  }
  if (
    isReinstall(before, after) &&
    !getsNewSystem(before, after) &&
    before.installOnly.installDisk !== after.installOnly.installDisk
  ) {
    const hint = "remove the node, clear its old disk, boot it from the ISO, and add it again";
    yield {
      reason: "a reset leaves Talos on the old install disk, since the machine does not boot from the network",
      hint,
    };
  }
  if (isFlatcar && before.endpoint !== after.endpoint)
    yield { reason: "a running Flatcar node cannot follow a new endpoint", hint: reinstall };
  if (isFlatcar && after.role === "controlplane" && before.addresses[0] !== after.addresses[0]) {
    yield { reason: "the address of a Flatcar control plane is its identity in etcd", hint: reinstall };
  }
}

function* objections(before: NodeRecord, after: NodeRecord, withDowngrades: boolean): Generator<Objection> {
  const key = (["role", "os"] as const).find((name) => before[name] !== after[name]);
  if (key) {
    yield {
      reason: `a node's ${key} cannot change (${before[key]} to ${after[key]})`,
      hint: "remove the node in one up, and add it again in the next",
    };
    return;
  }
  yield* clusterSettings(before, after);
  yield* nodeSettings(before, after);
  yield* skips(before, after);
  if (withDowngrades) yield* downgrades(before, after);
}

/** The refusals for one node, against what was last applied to its machine. */
export function reviewNode(before: NodeRecord, after: NodeRecord, acknowledge: readonly string[]): Refusal[] {
  return [...objections(before, after, true)]
    .filter((objection) => !acknowledge.includes(objection.acknowledge ?? ""))
    .map((objection) => ({ ...objection, nodes: [after.name] }));
}

export interface Pairing {
  readonly kept: readonly (readonly [before: NodeRecord, after: NodeRecord])[];
  readonly added: readonly NodeRecord[];
  readonly removed: readonly NodeRecord[];
}

/** Matches the nodes of two rosters by name, or by `renamedFrom`. */
export function pairNodes(before: readonly NodeRecord[], after: readonly NodeRecord[]): Pairing {
  const left = new Map(before.map((node) => [node.name, node]));
  const kept: [NodeRecord, NodeRecord][] = [];
  const added: NodeRecord[] = [];
  for (const node of after) {
    const old = left.get(node.name) ?? left.get(node.renamedFrom ?? "");
    if (old) kept.push([old, node]);
    else added.push(node);
    left.delete(old?.name ?? "");
  }
  return { kept, added, removed: [...left.values()] };
}

/** What two nodes have in common that can belong to only one machine. */
export function sharedIdentity(a: NodeRecord, b: NodeRecord): string | undefined {
  return a.macs.find((mac) => b.macs.includes(mac)) ?? a.addresses.find((address) => b.addresses.includes(address));
}

const isControlPlane = ({ role }: NodeRecord): boolean => role === "controlplane";

function* membership({ kept, added, removed }: Pairing, after: RosterRecord): Generator<Refusal> {
  const names = removed.filter(isControlPlane).map(({ name }) => name);
  const staying = kept.filter(([old]) => isControlPlane(old)).length;
  if (names.length > 0 && staying === 0) {
    yield {
      nodes: names,
      reason: "this removes the last control plane, and the cluster's data with it",
      hint: "add the new ones in one up and remove the old in the next; pulumi destroy removes a whole cluster",
    };
  } else if (names.length > staying) {
    const reason = `this removes a quorum of etcd at once (${names.length} of ${names.length + staying})`;
    yield { nodes: names, reason, hint: "remove one at a time", acknowledge: `remove-${names.join("-")}` };
  }
  for (const old of removed) {
    const heir = after.nodes.find((node) => sharedIdentity(old, node) ?? old.nodeName === node.nodeName);
    if (heir) {
      const reason = `${old.name} is removed while ${heir.name} takes its ${sharedIdentity(old, heir) ?? "hostname"}`;
      yield {
        nodes: [],
        reason,
        hint: added.includes(heir)
          ? `that is a rename: put "renamedFrom: ${old.name}" on ${heir.name}`
          : `remove ${old.name} in an up of its own first`,
      };
    } else if (old.paused && old.onRemove === "reset") {
      yield {
        nodes: [old.name],
        reason: "a paused node is never dialled, so it cannot be wiped",
        hint: "unpause it in an up first",
        acknowledge: consent.dead(old.name),
      };
    }
  }
  for (const [old, node] of kept) {
    if (old.afterRemove !== undefined && node.afterRemove === undefined && !/^(true|:)$/.test(old.afterRemove.trim())) {
      yield {
        nodes: [node.name],
        reason: "taking the afterRemove hook out would run it, as Pulumi deletes its resource",
        hint: 'set it to "true" in one up, and take it out in the next',
      };
    }
    if (isControlPlane(node) && isReinstall(old, node) && after.nodes.filter(isControlPlane).length === 1) {
      yield {
        nodes: [node.name],
        reason: "reinstalling the only control plane erases the cluster's data",
        hint: 'add two more first; after a lost disk, use "firesteel restore"',
      };
    }
  }
}

function* skew({ nodes }: RosterRecord): Generator<Refusal> {
  const servers = [...new Set(nodes.flatMap(({ apiServerVersion }) => apiServerVersion ?? []))];
  for (const { name, kubeletVersion } of nodes) {
    const older = servers.find((version) => minorStep(version, kubeletVersion) > 0);
    if (older)
      yield {
        nodes: [name],
        reason: `the kubelet ${kubeletVersion} would be newer than the API server ${older}`,
        hint: 'raise "kubernetes.version"',
      };
  }
}

function merged(refusals: readonly Refusal[]): Refusal[] {
  const byReason = new Map<string, Refusal & { nodes: string[] }>();
  for (const refusal of refusals) {
    const key = `${refusal.reason}${refusal.acknowledge}`;
    if (!byReason.has(key)) byReason.set(key, { ...refusal, nodes: [] });
    byReason.get(key)?.nodes.push(...refusal.nodes);
  }
  return [...byReason.values()];
}

/**
 * The refusals and notes for a whole edit.
 * @param isApplied whether `before` is known to be what the machines run. A stored Roster is not, after a failed
 * upgrade; going back is then no downgrade, so downgrades are left to `reviewNode`.
 */
export function reviewRoster(before: RosterRecord | undefined, after: RosterRecord, isApplied = false): Review {
  const pairing = pairNodes(before?.nodes ?? [], after.nodes);
  const { acknowledge, name, join } = after.settings;
  const all: Refusal[] = [...membership(pairing, after), ...skew(after)];
  for (const [old, node] of pairing.kept) {
    for (const objection of objections(old, node, isApplied)) all.push({ ...objection, nodes: [node.name] });
  }
  if (before && before.settings.name !== name && !all.some(({ reason }) => reason.includes("cluster's name"))) {
    all.push({
      nodes: [],
      reason: `the cluster's name cannot change from ${before.settings.name} to ${name}`,
      hint: "keep the name",
    });
  }
  if (before && (before.settings.join === undefined) !== (join === undefined)) {
    all.push({
      nodes: [],
      reason: "a stack cannot change between owning a cluster and joining one",
      hint: "use a new stack",
    });
  }
  const notes = after.nodes
    .filter(({ paused }) => paused)
    .map((node) => `${node.name} is paused: it is not dialled, and no change reaches it`);
  if (before && before.settings.endpoint !== after.settings.endpoint) {
    notes.push(
      "the endpoint changes, and with it the issuer of service account tokens: pods that use the API need a restart",
    );
  }
  const asked = new Set(all.map((refusal) => refusal.acknowledge));
  for (const entry of acknowledge.filter(
    (text) => !asked.has(text) && !/^(dead|reboot|adopt|install|downgrade)-/.test(text),
  )) {
    notes.push(`acknowledge: "${entry}" matches nothing in this edit; remove it once its own up has finished`);
  }
  return { refusals: merged(all.filter((refusal) => !acknowledge.includes(refusal.acknowledge ?? ""))), notes };
}

/** What the reader of a preview must know about one node's plan. */
export function planNotes(node: NodeRecord, plan: NodePlan, roster: readonly NodeRecord[]): string[] {
  const notes: string[] = [];
  if (plan.waiting)
    notes.push(
      `${node.name}: the change of ${plan.waiting.join(", ")} is not applied, and waits for a reinstall; change "reinstall" on the node to wipe it and install it anew`,
    );
  const count = isControlPlane(node) && plan.reboots ? roster.filter(isControlPlane).length : 3;
  if (count < 3)
    notes.push(
      `${node.name}: with ${count === 1 ? "one control plane" : "two control planes"} an outage of the Kubernetes API cannot be avoided while it reboots`,
    );
  return notes;
}
