// What firesteel keeps in Pulumi's state, and what `pulumi preview --json` therefore shows. Fields are only ever added.

import type { Bundle, Clients, Credential } from "../base/pki/bundle.js";
import type { Generations } from "../base/pki/generations.js";
import { UserError } from "../base/problems.js";
import type { Bmc } from "../config/bmc-schema.js";
import type { Arch, ClusterSpec, GroupSpec, ManifestSpec, NodeSpec, Os, Owner, Role } from "../config/model.js";
import type { ClusterFacts, NodeFacts } from "../config/renderer.js";
import type { JsonObject } from "../config/tree.js";

/** The version of these records and of the providers' outputs. A newer one is refused. */
export const STATE_FORMAT = 2;

/** @param stored a resource's inputs or outputs */
export function refuseNewerState(stored: unknown, resource: string): void {
  const format = (stored as { format?: unknown } | undefined)?.format;
  if (typeof format === "number" && format > STATE_FORMAT) {
    throw new UserError(
      `${resource}: its state is in format ${format}, and this firesteel knows ${STATE_FORMAT}; upgrade firesteel`,
    );
  }
}

/** A node apart from its config: the `node` input of a Machine, and an entry of the Roster. */
export interface NodeRecord extends NodeFacts {
  readonly name: string;
  readonly group: string;
  readonly role: Role;
  readonly os: Os;
  readonly arch: Arch;
  readonly macs: readonly string[];
  /** Without prefix lengths. The machine is reached at the first, unless `dial` is set. */
  readonly addresses: readonly string[];
  readonly dial?: string | undefined;
  readonly maintenanceAddress?: string | undefined;
  readonly netboot: boolean;
  readonly delivery: NodeSpec["delivery"];
  readonly onRemove: NodeSpec["onRemove"];
  readonly reinstall?: string | undefined;
  readonly renamedFrom?: string | undefined;
  readonly paused?: true | undefined;
  readonly beforeDisruption?: string | undefined;
  readonly afterDisruption?: string | undefined;
  readonly afterRemove?: string | undefined;
  /** The path of its `ca` is absolute, or relative to the Pulumi project. */
  readonly bmc?: Bmc | undefined;
  /** The control plane through which a rotation reaches a Node of another stack. It is never stored. */
  readonly relay?: string | undefined;
}

/** A node that has left the file. The Roster is saved before the removal, so it may still be in the cluster. */
export interface Departure extends NodeRecord {
  /** The number of the edit that removed it. Absent where an earlier release saved it. */
  readonly edit?: number | undefined;
  /** The limit at that edit, which a later one cannot lift. */
  readonly maxRemovals?: number | undefined;
  /** It was once in the file without `netboot`. */
  readonly predatesProfile?: true | undefined;
}

/** An edit that may leave a node half out of the cluster: a new `reinstall`, or without one the node's return to the file. */
export type Disruption = readonly [edit: number, reinstallDigest?: string];

/** What the Roster remembers of earlier edits, whether or not their runs finished. Users' values stand as digests. */
export interface RosterMemory {
  /** Counts the edits that removed a node, brought one back or asked for a reinstall. */
  readonly edits?: number | undefined;
  /** The latest of each node. */
  readonly disruptions?: Readonly<Record<string, readonly Disruption[]>> | undefined;
  /** The nodes that got `netboot` later, and so may have been running before they had a boot profile. */
  readonly predateProfile?: readonly string[] | undefined;
  /** The MACs that nodes have given up, oldest first. */
  readonly formerMacs?: readonly (readonly [macDigest: string, node: string])[] | undefined;
  /** The entries of `acknowledge` that were given for an earlier edit. */
  readonly stale?: readonly string[] | undefined;
  /** The nodes that FIRESTEEL_ONLY has left out of every run since they got their present revision. */
  readonly untried?: readonly string[] | undefined;
  /** By `namespace/name`: each chart's digest, and the number of the edit that gave it that. */
  readonly charts?: Readonly<Record<string, string>> | undefined;
  /** Counts those edits. */
  readonly chartEdits?: number | undefined;
}

export const locationOf = (node: NodeRecord): string => node.dial ?? (node.addresses[0] as string);

/** The revision that a node was last being taken to before its present one, with the versions that differ. */
export type Attempt = {
  readonly revision: string;
  /** Counts the node's attempts from the second on, since edits may go back and forth between two revisions. */
  readonly serial?: number;
  /** Where that revision had the node dialled, if that differs. */
  readonly location?: string;
  /** The attempt before it, where the node has been paused since. */
  readonly earlier?: Attempt | undefined;
} & Partial<Pick<NodeRecord, "osVersion" | "image" | "schematic" | "kubeletVersion" | "apiServerVersion">>;

/** How a Machine is reached on `refresh` and `destroy`, which run no program. */
export interface StoredAccess {
  readonly talos?: Credential | undefined;
  readonly sshKey?: string | undefined;
  hostKey?: string | undefined;
  /** The values of the `${secret:}` in the node's config. */
  readonly secrets: Readonly<Record<string, string>>;
  /** The same for its BMC's password. */
  readonly bmcSecrets?: Readonly<Record<string, string>> | undefined;
  /** In a `join` stack, whose cluster outlives it. */
  readonly kubernetes?: { readonly servers: readonly string[]; readonly credential: Credential } | undefined;
}

/** A cluster apart from its nodes: the `settings` input of the Roster. Secrets stand as placeholders. */
export interface ClusterRecord {
  readonly name: string;
  readonly endpoint: string;
  readonly kubernetesVersion: string;
  readonly kubernetesDial?: string | undefined;
  /** For `kubeconfig --oidc`. */
  readonly oidc?: ClusterSpec["kubernetes"]["oidc"];
  readonly cni: ClusterSpec["kubernetes"]["cni"];
  readonly controlPlaneOs: Os;
  readonly protect: boolean;
  readonly acknowledge: readonly string[];
  /** These three change only the stack's outputs, which a preview does not show. */
  readonly labels: ClusterSpec["labels"];
  readonly annotations: ClusterSpec["annotations"];
  readonly allowJoin: boolean;
  readonly groups: readonly GroupSpec[];
  /** The `hostsEntries` table is made from these and the nodes; absent where the feature is off. */
  readonly domains?: Readonly<Record<string, string>> | undefined;
  /** Paths in it are absolute, or relative to the Pulumi project. */
  readonly boot?: ClusterSpec["boot"];
  readonly backup?: ClusterSpec["features"]["backup"];
  readonly flatcarMirror?: string | undefined;
  /** For the commands, which run no program and still need the secrets. Paths are as in `boot`. */
  readonly sopsFiles?: readonly string[] | undefined;
  /** Where schematics are registered, and their texts by ID. */
  readonly factory?: string | undefined;
  readonly schematics: Readonly<Record<string, string>>;
  /** The owning stack, in a `join` stack. */
  readonly join?: string | undefined;
  readonly maxRemovals?: number | undefined;
  /** In a `join` stack, the values that the owner's patches set. A node that takes one only falls in with the cluster. */
  readonly ownerPatched?: Partial<ClusterFacts> | undefined;
  readonly rollout?: ClusterSpec["rollout"];
  /** What the charts and manifests need on PATH. */
  readonly programs?: readonly ("helm" | "kustomize")[] | undefined;
  readonly rotation?: Generations | undefined;
}

/** The workers that change ahead of the order, as Kubernetes showed them when the last edit was first run. */
export interface Precedence {
  /** They had no Node, or were down and get a reinstall. They go first, all at once. */
  readonly unregistered?: readonly string[] | undefined;
  /** They were down, drained or unproven, and go next. */
  readonly ailing?: readonly string[] | undefined;
}

export interface RosterRecord {
  readonly settings: ClusterRecord;
  readonly nodes: readonly NodeRecord[];
}

/** One side of an edit to a node. */
export interface NodeState {
  readonly node: NodeRecord;
  readonly config: JsonObject;
  /** Keyed digests of what the config leaves out: `secret:NAME` and `hosts`. Also `rotation:KIND`, a generation. */
  readonly digests: Readonly<Record<string, string>>;
  /** `node.installOnly` as it was when the machine was installed. */
  readonly installedWith?: Readonly<Record<string, string>> | undefined;
  /** Digests of the values of `reinstall` that it has had before its present one. */
  readonly reinstalls?: readonly string[] | undefined;
  /**
   * Set where the machine is not part of the cluster: it was paused from the start, its creation failed after it was
   * written to, or a refresh found it blank.
   */
  readonly absent?: "never created" | "unfinished" | "wiped" | undefined;
}

export type Consequence =
  "nothing" | "create" | "live" | "reboot" | "kubernetes-upgrade" | "os-upgrade" | "reinstall" | "removal";

/** What an `up` may do to one machine, and no more: the `plan` input that `Machine.check` adds. */
export interface NodePlan {
  /** The weightiest of what happens; the fields below give the rest. */
  readonly consequence: Consequence;
  /** For people, such as `OS upgrade v1.12.5 to v1.12.6; reboots`. */
  readonly summary: string;
  /** A running node goes down. */
  readonly reboots?: true | undefined;
  /** The disk of a running node is wiped. */
  readonly wipes?: true | undefined;
  readonly os?: { readonly from: string; readonly to: string } | undefined;
  readonly kubernetes?: { readonly from: string; readonly to: string } | undefined;
  /** Applied in try mode, and confirmed over a new connection. */
  readonly network?: true | undefined;
  /** The services and pods that restart on a node that does not reboot. */
  readonly restarts?: readonly string[] | undefined;
  /** The objects that the system installs with the cluster, such as kube-proxy and CoreDNS, are applied again. */
  readonly syncs?: true | undefined;
  /** The names of `${secret:}` values that changed. */
  readonly secrets?: readonly string[] | undefined;
  /** Settings that changed but take effect only when `reinstall` changes. */
  readonly waiting?: readonly string[] | undefined;
  readonly paused?: true | undefined;
  /** The machine may have part of an edit, a reinstall or a removal that was taken back after a failed run. */
  readonly undoes?: true | undefined;
  /** What was taken back is a reinstall, so the machine may have a new system with a new SSH host key. */
  readonly undoesReinstall?: true | undefined;
  /** Its MACs or addresses change, so it must prove to be the machine that they name. */
  readonly verifies?: true | undefined;
  /** The hooks that run. */
  readonly hooks?: readonly string[] | undefined;
  /** A creation that leaves the machine as it is, if that already runs in the cluster. */
  readonly takesOver?: true | undefined;
}

/** The `objects` input of the Manifests resource. Secrets stand as placeholders. */
export interface ManifestsRecord {
  readonly kubernetesVersion: string;
  readonly manifests: readonly ManifestSpec[];
  readonly backup?: ClusterRecord["backup"];
  /** Set where backups are scheduled. A release that corrects the job raises it, so that running clusters get that. */
  readonly backupJobRevision?: number | undefined;
}

/** Apart from STATE_FORMAT, since the stacks of one cluster are not upgraded together. */
export const JOIN_FORMAT = 1;

/** The `joinCredentials` output: what an owning stack hands to the stacks that join it. */
export interface JoinCredentials {
  readonly format: number;
  readonly owner: Owner;
  /** Only a worker's part. */
  readonly bundle: Bundle;
  readonly clients: Clients;
  /** Those of `bundle`. Absent until the cluster's first rotation. */
  readonly generations?: Generations | undefined;
}
