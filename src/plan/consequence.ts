// For one node and one edit: what will happen to the machine. The preview shows it, and `up` does no more.

import { isDeepStrictEqual } from "node:util";
import type { ConfigChange, Deferral } from "../config/renderer.js";
import { rendererFor } from "../render/renderers.js";
import { get } from "../render/talos/config.js";
import { etcdListensOn } from "../render/talos/effects/etcd.js";
import { etcdDowngrade, minorOf } from "../render/talos/versions.js";
import type { Consequence, NodePlan, NodeRecord, NodeState } from "../state/records.js";
import { isSameMachine } from "./pairing.js";
import { powerAtCreation, powerAtReinstall, powerAtRemoval } from "./power.js";
import { isReinstall, judgedRecord, needsOldDiskOut } from "./reinstall.js";
import { isRotationDigest, rotationOf } from "./rotation.js";

/** The names in `acknowledge` that only a running `up` can ask for. */
export const consent = {
  dead: (node: string): string => `dead-${node}`,
  reboot: (node: string): string => `reboot-${node}`,
  adopt: (node: string): string => `adopt-${node}`,
  install: (node: string): string => `install-${node}`,
};

/** Whether a Machine in the state has ever been a member of the cluster. */
export const hasJoined = (absent: NodeState["absent"]): boolean =>
  absent !== "never created" && absent !== "unfinished";

export function changedKeys(
  before: Readonly<Record<string, string>>,
  after: Readonly<Record<string, string>>,
): string[] {
  return Object.keys({ ...before, ...after }).filter((key) => before[key] !== after[key]);
}

/** Another factory or mirror for the same image is no upgrade. */
function imageOf({ image, schematic }: NodeRecord): string | undefined {
  return schematic ? `${schematic}${image?.includes("secureboot") ? " secureboot" : ""}` : image;
}

function osChange(before: NodeRecord, after: NodeRecord): NodePlan["os"] {
  const isSame = before.osVersion === after.osVersion && imageOf(before) === imageOf(after);
  return isSame ? undefined : { from: before.osVersion, to: after.osVersion };
}

function kubernetesChange(before: NodeRecord, after: NodeRecord): NodePlan["kubernetes"] {
  const key = (["apiServerVersion", "kubeletVersion"] as const).find((name) => before[name] !== after[name]);
  return key && { from: before[key] ?? "none", to: after[key] ?? "none" };
}

/** kubeadm's nodes must be empty while their kubelet moves to the next minor version. */
export function drainsForKubelet(node: NodeRecord, kubernetes: NodePlan["kubernetes"]): boolean {
  return node.os === "flatcar" && kubernetes !== undefined && minorOf(kubernetes.from) !== minorOf(kubernetes.to);
}

export function someOf(names: readonly string[], most = 3): string {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

/** Adds to a plan the hooks that the node has among `names`. */
function withHooks(plan: NodePlan, node: NodeRecord, names: readonly (keyof NodeRecord)[]): NodePlan {
  return runningHooks(
    plan,
    names.filter((name) => node[name] !== undefined),
  );
}

export function runningHooks(plan: NodePlan, names: readonly string[]): NodePlan {
  const added = names.filter((name) => !plan.hooks?.includes(name));
  if (added.length === 0) return plan;
  const runs = `runs its ${added.join(" and ")} ${added.length > 1 ? "hooks" : "hook"}`;
  const isIdle = plan.consequence === "nothing" && !plan.waiting && !plan.hooks;
  return { ...plan, summary: isIdle ? runs : `${plan.summary}; ${runs}`, hooks: [...(plan.hooks ?? []), ...added] };
}

const SYNCS = "the cluster's bootstrap manifests are applied again, which deletes nothing";
const AROUND_DISRUPTION = ["beforeDisruption", "afterDisruption"] as const;

/** A failed run may have left the node drained, with only its first hook run. */
export function withUndoHooks(plan: NodePlan, node: NodeRecord): NodePlan {
  if (!plan.undoes) return plan;
  return withHooks(plan, node, plan.reboots ? AROUND_DISRUPTION : ["afterDisruption"]);
}

function planRemoval({ node, absent }: NodeState, acknowledge: readonly string[]): NodePlan {
  const removal = (summary: string): NodePlan => ({ consequence: "removal", summary });
  const keeping = (summary: string): NodePlan => withHooks(removal(summary), node, node.paused ? [] : ["afterRemove"]);
  if (absent === "never created") return keeping("is dropped; it was never set up");
  if (node.onRemove === "forget") return keeping("is forgotten, and keeps running as a member of the cluster");
  if (node.paused) return keeping("is removed from the cluster; it is paused, so its disk is NOT wiped");
  const ifDead = acknowledge.includes(consent.dead(node.name)) ? ", if it answers" : "";
  const summary = `is drained, ${node.role === "controlplane" ? "leaves etcd, " : ""}and is wiped${ifDead}`;
  const parts = [summary, powerAtRemoval(node)].filter(Boolean);
  const plan = withHooks({ ...removal(parts.join("; ")), wipes: true }, node, ["beforeDisruption", "afterRemove"]);
  if (node.afterDisruption === undefined) return plan;
  return { ...plan, summary: `${plan.summary}; runs its afterDisruption hook only if it has to go back to work` };
}

/** A machine that turns out to be running is left as it is, unless `acknowledge` says otherwise. */
function planCreation(node: NodeRecord, summary: string, acknowledge: readonly string[]): NodePlan {
  const isAdopted = acknowledge.includes(consent.adopt(node.name));
  const isForced = acknowledge.includes(consent.install(node.name));
  const parts = [
    summary,
    powerAtCreation(node, isForced),
    isForced && "is installed whatever its disk holds, as acknowledged",
    isForced && node.role === "controlplane" && "where no control plane has etcd's data, an EMPTY cluster is started",
    isAdopted && "if it is running and differs from the file, it drains and reboots, as acknowledged",
  ];
  const plan: NodePlan = { consequence: "create", summary: parts.filter(Boolean).join("; ") };
  return isAdopted ? withHooks({ ...plan, reboots: true }, node, AROUND_DISRUPTION) : plan;
}

/** The creation of a node that may be older than the stack. A preview dials no machine, so it names both outcomes. */
export const asTakeover = (creation: NodePlan): NodePlan => ({
  ...creation,
  summary: `is taken over as it is, if it already runs in this cluster; only otherwise it may get an install, which overwrites its disk, and ${creation.summary}`,
  takesOver: true,
});

const DEFERRALS: Readonly<Record<Deferral, string>> = {
  "next-boot": "in full effect only from the next boot",
  "next-upgrade": "in effect only from the next OS upgrade or install",
  "next-kubernetes-upgrade": "in full effect only from the next Kubernetes upgrade",
  "next-install": "in effect only from the next install",
  "needs-reinstall": 'refused by an installed machine, unless "reinstall" changes too',
  "new-volumes": "without effect on a volume that exists",
  "unusable-volume": "a volume that exists is not converted, and FAILS at the next boot unless it is wiped",
  "data-stays": "the data stays on the disk",
  "new-pods": "in effect only for pods that start afterwards",
  "new-node": "read only when a Node registers",
  "control-planes": "without effect on a worker",
  never: "without effect on this version of the system",
};

/** What the edit stores on the machine without bringing it about. */
function deferredParts(changes: readonly (ConfigChange | undefined)[], done: Partial<Record<Deferral, boolean>>) {
  return (Object.keys(DEFERRALS) as Deferral[]).flatMap((reason) => {
    const paths = new Set(done[reason] ? [] : changes.flatMap((change) => change?.deferred?.[reason] ?? []));
    return paths.size > 0 ? [`${DEFERRALS[reason]}: ${someOf([...paths])}`] : [];
  });
}

/** Under DHCP a new address is no change to the config. */
function movesEtcd(before: NodeRecord, { node, config }: NodeState): boolean {
  if (node.os !== "talos" || String(before.addresses) === String(node.addresses)) return false;
  return String(etcdListensOn(config, before.addresses)) !== String(etcdListensOn(config, node.addresses));
}

function planChange(before: NodeState, after: NodeState, acknowledge: readonly string[]): NodePlan {
  const [old, node] = [before.node, after.node];
  const isSameConfig = isDeepStrictEqual(before.config, after.config);
  const os = osChange(old, node);
  const kubernetes = kubernetesChange(old, node);
  const context = { osVersion: node.osVersion, withVersions: !kubernetes };
  const change: ConfigChange =
    isSameConfig || old.os !== node.os
      ? { live: [], reboot: [], network: false }
      : rendererFor(node.os).classify(before.config, after.config, context);
  const digests = changedKeys(before.digests, after.digests);
  const secrets = digests.filter((key) => key.startsWith("secret:")).map((key) => key.slice("secret:".length));
  const withSecrets = secrets.length > 0 ? classifySecrets(after, secrets) : undefined;
  const rotation = rotationOf(node, digests);
  const reasons = [
    ...(rotation.reboots ? ["machine.token"] : []),
    ...change.reboot,
    ...(withSecrets?.reboot ?? []),
    ...(old.nodeName === node.nodeName ? [] : ["hostname"]),
    ...(movesEtcd(old, after) ? ["etcd's address"] : []),
  ];
  const waiting = changedKeys(before.installedWith ?? old.installOnly, node.installOnly);
  const live = [
    ...change.live,
    ...(digests.includes("hosts") ? ["hosts entries"] : []),
    ...secrets.map((name) => `secret ${name}`),
  ];
  const isChanged = !isSameConfig || rotation.summary !== undefined || !digests.every(isRotationDigest);
  const network = change.network || withSecrets?.network;
  const moved = [
    String(old.macs) !== String(node.macs) && "MAC",
    String(old.addresses) !== String(node.addresses) && "address",
  ].filter(Boolean);
  if ((isChanged || moved.length > 0) && acknowledge.includes(consent.reboot(node.name)))
    reasons.push("as acknowledged");

  const reboots = os !== undefined || reasons.length > 0;
  const readvertises = node.os === "talos" && node.role === "controlplane" && moved.includes("address");
  const restarting = [change, withSecrets].flatMap((each) => each?.restarts ?? []);
  const restarts = reboots ? [] : [...new Set(readvertises ? ["kube-apiserver", ...restarting] : restarting)];
  const syncs = [change, withSecrets].some((each) => each?.synced?.length);

  const runsOwnEtcd = node.os === "talos" && node.role === "controlplane" && !get(after.config, "cluster.etcd.image");
  const olderEtcd = os && runsOwnEtcd && etcdDowngrade(os.from, os.to);

  const parts = [
    rotation.summary,
    os && (os.from === os.to ? `OS upgrade to a new image of ${os.to}` : `OS upgrade ${os.from} to ${os.to}`),
    olderEtcd && `takes etcd down from ${olderEtcd}`,
    kubernetes && `Kubernetes upgrade ${kubernetes.from} to ${kubernetes.to}`,
    live.length > 0 && `${os || reasons.length > 0 ? "change" : "live change"} of ${someOf(live)}`,
    ...(change.notes ?? []),
    restarts.length > 0 && `restarts ${restarts.join(", ")}`,
    !reboots && moved.includes("address") && "restarts any pod of flannel and kube-proxy on it",
    syncs && SYNCS,
    network && "network change, rolled back unless confirmed",
    reasons.length > 0
      ? `drains and reboots (${someOf([...new Set(reasons)])})`
      : os
        ? "drains and reboots"
        : drainsForKubelet(node, kubernetes) && "drains",
  ].filter(Boolean);
  // A new contract moves settings from one place to another, which would read as their removal.
  if (old.contract === node.contract)
    parts.push(...deferredParts([change, withSecrets], { "next-boot": reboots, "next-upgrade": os !== undefined }));
  if (parts.length === 0 && isChanged) parts.push("live change of settings for the next install");
  if (moved.length > 0) parts.push(`must prove to be this node by its new ${moved.join(" and ")}`);
  if (waiting.length > 0) parts.push(`${someOf(waiting)} ${waiting.length > 1 ? "wait" : "waits"} for a reinstall`);

  let consequence: Consequence = isChanged || moved.length > 0 ? "live" : "nothing";
  if (reasons.length > 0) consequence = "reboot";
  if (kubernetes) consequence = "kubernetes-upgrade";
  if (os) consequence = "os-upgrade";
  const plan: NodePlan = {
    consequence,
    summary: parts.join("; ") || "nothing happens to the machine",
    reboots: reboots || undefined,
    restarts: restarts.length > 0 ? restarts : undefined,
    syncs: syncs || undefined,
    os,
    kubernetes,
    network: network || undefined,
    secrets: secrets.length > 0 ? secrets : undefined,
    waiting: waiting.length > 0 ? waiting : undefined,
    verifies: moved.length > 0 || undefined,
  };
  return withHooks(plan, node, plan.reboots || drainsForKubelet(node, kubernetes) ? AROUND_DISRUPTION : []);
}

/** A changed secret costs what a change of the fields that hold it costs. */
function classifySecrets({ node, config }: NodeState, names: readonly string[]) {
  const text = names.reduce((json, name) => json.replaceAll(`\${secret:${name}}`, "changed"), JSON.stringify(config));
  return rendererFor(node.os).classify(JSON.parse(text), config, { osVersion: node.osVersion });
}

/** `before` is absent for a new node, and `after` for one that is removed. */
export function planNode(
  before: NodeState | undefined,
  after: NodeState | undefined,
  acknowledge: readonly string[] = [],
): NodePlan {
  if (!after) return before ? planRemoval(before, acknowledge) : { consequence: "nothing", summary: "does not exist" };
  const { node } = after;
  if (node.paused) {
    const held = planNode(before, { ...after, node: { ...node, paused: undefined } }, acknowledge);
    return {
      consequence: "nothing",
      paused: true,
      summary: held.consequence === "nothing" ? "paused" : `paused; held back: ${held.summary}`,
    };
  }
  const system = `${node.os === "talos" ? "Talos" : "Flatcar"} ${node.osVersion}`;
  if (!before || !hasJoined(before.absent))
    return planCreation(node, `is set up with ${system}, and joins`, acknowledge);
  if (isReinstall(judgedRecord(before, node), node)) {
    const syncs = before.absent ? undefined : planChange(before, after, []).syncs;
    const parts = [
      `is drained, wiped and ${node.netboot ? "installed" : "set up"} anew with ${system}`,
      !isSameMachine(before.node, node) && "moves to other hardware, and the old is erased only if it answers",
      before.node.nodeName !== node.nodeName && `the Node ${node.nodeName} replaces ${before.node.nodeName}`,
      needsOldDiskOut(before.node, node) && "if it gets another install disk, the old one must be out of the machine",
      powerAtReinstall(node),
      syncs && SYNCS,
    ];
    const plan: NodePlan = {
      consequence: "reinstall",
      summary: parts.filter(Boolean).join("; "),
      syncs,
      reboots: true,
      wipes: true,
    };
    return withHooks(plan, node, AROUND_DISRUPTION);
  }
  if (before.absent)
    return planCreation(node, `was found wiped; is set up again with ${system}, and rejoins`, acknowledge);
  return planChange(before, after, acknowledge);
}
