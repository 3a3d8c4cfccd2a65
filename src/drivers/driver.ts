// What the rollout needs of a machine, whatever system it runs. Every method first asks the machine what state it is
// in and does only what is missing, so that any of them can be run again after a kill.

import type { Bundle, Credential } from "../base/pki/bundle.js";
import type { Accepted, Rotated, Trust, Trusts } from "../base/pki/generations.js";
import { UserError } from "../base/problems.js";
import type { Operation } from "../base/wait.js";
import type { Joins } from "../config/references.js";
import type { JsonObject } from "../config/tree.js";
import type { ClusterRecord, NodeRecord } from "../state/records.js";
import type { AddOns } from "./kubernetes/add-ons.js";
import type { Kubernetes } from "./kubernetes/client.js";
import type { Component } from "./kubernetes/nodes.js";

/** What it takes to log in to one machine. A Machine keeps it as a secret output, for `refresh` and `destroy`. */
export interface Access {
  readonly talos?: Credential | undefined;
  /** In OpenSSH format. */
  readonly sshKey?: string | undefined;
  /** The pinned host key. A driver sets it at first contact, checks it from then on, and clears it in `wipe`. */
  hostKey?: string | undefined;
}

/**
 * What a machine shows of itself. All but the MACs come from its config, and are absent where that does not say: a
 * Talos config may leave the hostname to DHCP, and a Flatcar worker's names no cluster. An installed Flatcar that has no
 * config yet shows the hostname that it was installed with.
 */
export interface Identity {
  readonly macs: readonly string[];
  readonly nodeName?: string | undefined;
  readonly role?: NodeRecord["role"] | undefined;
  readonly clusterName?: string | undefined;
}

export interface DriverOptions {
  /** The node as the file describes it. */
  readonly node: NodeRecord;
  /**
   * The `dial` or address that the node had before this edit, where that differs. The machine is at one of the two:
   * `probe` finds out which, later calls go there, and `apply` follows the machine to the new one.
   */
  readonly formerly?: string | undefined;
  /** Asked on every new connection, before anything is written. @returns why the machine is not the node */
  identify(shown: Identity): string | undefined;
  readonly access: Access;
  /** `access` may date from before a rotation that is unfinished, so the machine may have a successor of its CA. */
  readonly mayBeRotated?: boolean | undefined;
  readonly operation: Operation;
}

export interface Desired {
  readonly cluster: ClusterRecord;
  readonly config: JsonObject;
  readonly joins: Joins & { readonly bundle: Bundle };
  /** With admin rights. Not usable before the cluster is bootstrapped. */
  readonly kubernetes: Kubernetes;
}

export interface Presence {
  /**
   * `ours`: configured for this cluster. `blank`: answers, and awaits its config (Talos: maintenance mode).
   * `foreign`: refuses our credentials, shows another host key, or is not the node according to `identify`.
   */
  readonly state: "ours" | "blank" | "foreign" | "unreachable";
  /** For people, such as `connection refused`. */
  readonly detail: string;
  /** The node's `reinstall` for which the system was installed, where the machine can tell. */
  readonly reinstall?: string | undefined;
  /** It is `ours` by a successor of the CA that `access` names. */
  readonly isRotated?: true | undefined;
  /** It is `foreign` only by its keys, so it could not be asked which machine it is. */
  readonly hasOtherKeys?: true | undefined;
}

/** What a running machine still lacks. */
export interface Diff {
  /** The paths of the config that differ. Empty where the machine has the desired config, in effect. */
  readonly paths: readonly string[];
  /** The config cannot take effect without a reboot. */
  readonly reboot: boolean;
  readonly network: boolean;
  /** The paths that reach the cluster only through its bootstrap manifests. */
  readonly synced?: readonly string[] | undefined;
  /** It runs another version or image of its system. */
  readonly os: boolean;
  /**
   * Its etcd member stops for a while, even without a reboot. `perhaps` is where that depends on the value of a secret,
   * which the machine does not show.
   */
  readonly restartsEtcd?: true | "perhaps" | undefined;
  /** Its CoreDNS pods need a restart afterwards, which `apply` leaves to the caller. */
  readonly outdatesDns?: true | undefined;
}

export interface Observation {
  readonly osVersion: string;
  readonly schematic?: string | undefined;
  readonly kubeletVersion: string;
  readonly apiServerVersion?: string | undefined;
  /** What else the running config says of the node, where the system can tell. */
  readonly facts?: Partial<
    Pick<NodeRecord, "role" | "nodeName" | "clusterName" | "dnsDomain" | "podSubnets" | "serviceSubnets">
  >;
  /** Changes whenever the running config does, secrets included, and gives none of them away. */
  readonly digest: string;
  /** The running config in the shape of the Machine's input, with placeholders back in and other secrets masked. */
  readonly config: JsonObject;
  /** The paths in which a config that waits for the next boot differs from the running one. */
  readonly staged?: readonly string[] | undefined;
  /** It accepts a second CA or key, as it does during a rotation. */
  readonly acceptsOthers?: boolean | undefined;
  /** `installOnly` as it was when the machine was installed, where the machine can tell. */
  readonly installedWith?: Readonly<Record<string, string>> | undefined;
}

/** One of a control plane's static pods, as its present config has it. */
export interface RunningComponent {
  readonly name: Component;
  readonly version: string | undefined;
  /** Only the flags that the user has given. Their values may be secret. */
  readonly args: readonly (readonly [name: string, value: string])[];
}

/** The controllers are the controller manager and the scheduler. */
export type ControlPlanePart = "api-server" | "controllers";

/** A kubelet that exits this often in a row is in a crash loop. A slow start is no exit, however long it takes. */
export const CRASHES_IN_A_LOOP = 3;

/** The likeliest reason for a stranger at a new node's address, and the one in which a reset would do harm. */
export const LOST_STATE_HINT =
  'if it runs this cluster and the stack has lost its state, use "firesteel secrets import"';

/** Only for a machine that `hasOtherKeys`. Somebody else's looks just the same from here, so the check comes first. */
export const MISSED_ROTATION_HINT =
  "it may be somebody else's, so first compare the address and the MAC on its console with the file: only if both are this node's, and it has missed a rotation, wipe its disk by hand";

/** `restart` was refused, and the machine runs on as it did. */
export class NotRestarted extends UserError {}

export interface EtcdMember {
  readonly id: bigint;
  readonly name: string;
  readonly peerUrls: readonly string[];
  readonly isLearner: boolean;
}

/** etcd, as one control plane sees it. */
export interface Etcd {
  /** Whether this machine has etcd data. Throws while that cannot be told for sure. */
  holdsData(): Promise<boolean>;
  members(): Promise<EtcdMember[]>;
  /** Throws, saying why, unless this member votes, has a leader and reports no error. */
  checkHealth(): Promise<void>;
  /** Does nothing where this member is not the leader. */
  handOverLeadership(): Promise<void>;
  leave(): Promise<void>;
  remove(id: bigint): Promise<void>;
  snapshot(): AsyncIterable<Uint8Array>;
}

/** A function, so that an upload that is repeated gets all of the snapshot again. */
export type OpenSnapshot = () => AsyncIterable<Uint8Array>;

/** What a restore of etcd does on one control plane. Each method outlasts dropped calls by itself. */
export interface Recovery {
  /** Whether the etcd process runs, with or without a quorum. */
  isRunning(): Promise<boolean>;
  /** Whether this machine's etcd member has a leader, however unwell it is otherwise. */
  hasQuorum(): Promise<boolean>;
  /** Erases etcd's data and keeps the config. Returns once the machine waits to join or bootstrap a cluster. */
  discard(): Promise<void>;
  /** Bootstraps etcd on this machine alone, from the snapshot. Data that the machine holds already is kept instead. */
  bootstrapFrom(open: OpenSnapshot): Promise<void>;
}

/** What a machine has logged since its boot. It may hold secrets. */
export interface Logs {
  /** The names that `lines` takes. */
  services(): Promise<string[]>;
  /** @param service without one, the kernel's log */
  lines(service: string | undefined, follow: boolean): AsyncIterable<string>;
}

/** Talos's `machine.token`, with which a worker asks the control planes for its API's certificate at every boot. */
export interface SharedToken {
  /** Whether the machine runs with the bundle's token, or will from its next boot. */
  stateOf(bundle: Bundle): Promise<"running" | "staged" | "absent">;
  stage(bundle: Bundle): Promise<void>;
}

export interface WipeOptions {
  readonly shutsDown?: boolean;
}

export interface Driver {
  readonly etcd: Etcd;
  readonly recovery: Recovery;
  readonly logs: Logs;
  /** One quick look. It never changes the machine, and throws only for a bug of ours. */
  probe(): Promise<Presence>;
  /** Whether the machine lets our credential in. Throws unless it does, or is seen to turn it away. */
  acceptsCredential(): Promise<boolean>;

  /**
   * Waits for a new machine, gives it its config and secrets, and waits until it is `ours`.
   * Calls `onInstalled` as soon as a further network boot must go to the disk. It neither bootstraps nor joins etcd.
   * An older system that is on the disk is kept, and shows in the next `diff`.
   * @returns whether the machine was blank, and so has never run a workload
   */
  provision(desired: Desired, onInstalled: () => Promise<void>): Promise<boolean>;
  /** Bootstraps the cluster on this control plane. The caller has made sure that no other holds etcd data. */
  bootstrap(desired: Desired): Promise<void>;
  /** Returns once the machine is part of the cluster: a voting etcd member, or a worker that has registered. */
  join(desired: Desired): Promise<void>;
  diff(desired: Desired): Promise<Diff>;
  /** Downloads the Kubernetes components that `apply` will start. It changes nothing that runs. */
  pull(desired: Desired, diff: Diff): Promise<void>;
  /** The same for `upgradeControlPlane`. */
  pullControlPlane(cluster: ClusterRecord): Promise<void>;
  /** On a control plane. A component that is turned off is left out. */
  components(): Promise<RunningComponent[]>;
  /**
   * Moves a part of the control plane to `node.apiServerVersion`, and waits for it. kubeadm can only move both parts at
   * once. It is called on every control plane before any `apply`, so it gets no config.
   */
  upgradeControlPlane(cluster: ClusterRecord, kubernetes: Kubernetes, part: ControlPlanePart): Promise<void>;
  /** Applies the config, the kubelet's version included, and never reboots: what needs that is staged. */
  apply(desired: Desired, diff: Diff): Promise<void>;
  /** After a control plane has got a new address without a reboot: has its API server advertise that one. */
  readvertise?(kubernetes: Kubernetes): Promise<void>;
  /**
   * Reboots a drained machine, into the desired system where `diff.os`, and proves it. A rollback is a failure.
   * @param beforeReboot is called just before the machine goes down, after any download; it may throw NotRestarted
   */
  restart(desired: Desired, diff: Diff, beforeReboot?: () => Promise<void>): Promise<void>;
  /**
   * Throws, saying why, unless the machine shows that its own services and static pods work with the config that it
   * has. A UserError means that waiting will not help. Its Node's Ready is not its concern.
   */
  checkHealth(kubernetes: Kubernetes): Promise<void>;
  /** On a control plane whose certificates do not renew themselves: when the first of them ends. */
  certificatesEnd?(): Promise<Date | undefined>;
  /** The objects that the system installs with the cluster (kube-proxy, CoreDNS, flannel), as this control plane has them. */
  addOns(cluster: ClusterRecord): Promise<AddOns>;
  /** Whether it runs from another disk than the desired config names. Only a system that outlasts its wipe has this. */
  runsFromOtherDisk?(desired: Desired): Promise<boolean>;
  /**
   * Has the machine erased so that it boots afresh, and returns once it is `blank` or has stayed silent for a while.
   * Draining, leaving etcd and re-arming the boot profile are the caller's.
   * After a `removal` it may go on answering as `blank`.
   * @param options with `shutsDown`, Talos switches itself off after a wipe that has worked, and only then
   */
  wipe(purpose: "removal" | "reinstall", options?: WipeOptions): Promise<void>;
  /**
   * After `wipe`, or on a `blank` machine: whether it shows that it is wiped. It throws where the wipe failed, and
   * gives false only once a wipe would be over, so that the power may be cut.
   */
  confirmWipe(purpose: "removal" | "reinstall"): Promise<boolean>;
  /** Which of these bundles' keys the machine signs with and accepts. A kind is absent where it signs with none of them. */
  readTrust(known: readonly Bundle[]): Promise<Trusts>;
  /**
   * One phase of a rotation. It changes no other setting, and never reboots.
   * @param known as for `readTrust`. What else the machine accepts is the user's, and stays.
   */
  setTrust(kind: Rotated, trust: Trust, desired: Omit<Desired, "config">, known: readonly Bundle[]): Promise<void>;
  restartKubelet(): Promise<void>;
  /** Only where the system has a token that all machines of a cluster must share. */
  readonly token?: SharedToken;
  /**
   * @param secrets the values of the `${secret:}` that the config uses, to put their placeholders back
   * @param earlier the digest after the last `up`: a value that has not changed since then is not masked
   * @param retiring what the machine accepts until the end of a rotation. Its going must not change the digest.
   */
  observe(secrets: Readonly<Record<string, string>>, earlier?: string, retiring?: Accepted): Promise<Observation>;
  close(): void;
}
