// A site is all that lies outside the program in a simulated history: machines, servers, and the operator's disk.
import type { Bundle } from "../../src/base/pki/bundle.js";
import type { Reporter } from "../../src/base/wait.js";
import type { ClusterSpec, Os } from "../../src/config/model.js";
import type { Driver, DriverOptions } from "../../src/drivers/driver.js";
import type { Script } from "../../src/drivers/hooks/script.js";
import type { JournalEntry } from "../../src/lab/core/journal.js";
import type { Machine, System, SystemFacts, World } from "../../src/lab/core/model.js";
import type { Env } from "../../src/rollout/env.js";
import type { InstallState } from "../../src/server/boot/records.js";
import type { ProcessClock, VirtualClock } from "./clock.js";

/** One call from a process to the outside. */
export interface Call {
  readonly target: "machine" | "bmc" | "kubernetes" | "store" | "bootServer" | "factory" | "snapshots" | "hook";
  /** Such as `Reset`, `PATCH /api/v1/nodes/w1`, `commit` or `beforeDisruption`. */
  readonly name: string;
  /** The address that is dialled, or the node of a hook. */
  readonly to?: string | undefined;
  /** The machine that is there, or that the file expects there. */
  readonly machine?: Machine | undefined;
}

/**
 * Sees each call just before it acts. `before` fails the call without effect, and `after` lets it act and loses the
 * reply. If the interceptor kills the process, the call acts only with `after`.
 */
export type Interceptor = (call: Call, process: Process) => "before" | "after" | undefined;

/** The way from one process to the outside. */
export interface Caller {
  readonly world: World;
  readonly clock: ProcessClock;
  /** Makes a call, which takes a few virtual milliseconds and passes the interceptor. */
  call<T>(call: Call, act: () => T | Promise<T>): Promise<T>;
  /** Describes a call to the machine at an address. */
  callTo(host: string, name: string): Call;
}

/** One process of the operator's: a run of Pulumi, or a command. */
export interface Process extends Caller {
  readonly env: Env;
  /** After it, none of the process's timers fires, none of its calls begins, and none returns. */
  kill(): void;
}

/** What runs on the machines, and the drivers that talk to it. */
export interface Tier {
  readonly systems: Readonly<Record<Os, System>>;
  connect(options: DriverOptions, caller: Caller): Driver;
  /** Whether a process skips a poll. @param idleMs since a machine last changed, or else since the process began */
  sleepsOn?(askedMs: number, sleptMs: number, idleMs: number): boolean;
}

export type StoreContents = ReadonlyMap<string, Buffer>;

/** The boot server, with the real routes over a store in memory. Every `boot.store` of a file means this store. */
export interface BootSite {
  /** Where it listens. Unless it is set, that is the first `boot.url` that is admitted. */
  url: string | undefined;
  /** The server answers neither machines nor `verifyServed`. The store still works. */
  setDown(isDown: boolean): void;
  /** Every call to the store fails, the server's own too. */
  setStoreDown(isDown: boolean): void;
  /** Says which paths under /assets the server lacks. At first it has all. */
  setMissingAssets(isMissing: (path: string) => boolean): void;
  copy(): StoreContents;
  putBack(contents: StoreContents): void;
  lose(): void;
  stateOf(mac: string): InstallState | undefined;
}

export interface HookRun {
  readonly hook: string;
  readonly node: string;
  readonly script: Script;
  readonly startedAt: number;
}

export interface Hooks {
  /** Decides how each hook ends. `fault` completes "its hook ...". At first every hook succeeds in a second. */
  behave: (run: HookRun) => { readonly fault?: string | undefined; readonly ms?: number | undefined };
  /** All that went through `Env.exec`. Each is also journalled, as `hook`. */
  readonly runs: readonly HookRun[];
  /** What a failed hook of the `command` plugin does. `Env.failedHook` shows it to the processes that are open. */
  reportFailure(clusterName: string, reason: string): void;
}

/** The stand-in for helm. */
export interface Charts {
  /** Each release fails after its objects are applied, and no CNI comes of it. */
  fail: boolean;
  isHelmMissing: boolean;
  readonly runs: { readonly action: string; readonly name: string; readonly at: number }[];
}

export interface Snapshot {
  readonly where: string;
  readonly label: string | undefined;
  /** Not encrypted. */
  readonly bytes: Buffer;
}

export interface EtcdTruth {
  readonly voters: readonly Machine[];
  /** The voters whose member runs and can be reached. */
  readonly up: readonly Machine[];
  readonly learners: readonly Machine[];
  readonly hasQuorum: boolean;
}

export interface NodeTruth {
  readonly name: string;
  /** The machine whose kubelet last ran under this name. */
  readonly machine: Machine | undefined;
  /** That kubelet runs now, is online and has a CNI. The Ready condition lags behind this. */
  readonly isWorking: boolean;
  readonly isReady: boolean;
  readonly isCordoned: boolean;
  readonly kubeletVersion: string | undefined;
  readonly labels: Readonly<Record<string, string>>;
  /** Where the other nodes send its pods' traffic. */
  readonly flannelAddress: string | undefined;
}

export interface MachineTruth extends Partial<SystemFacts> {
  /** The system on its disk. */
  readonly os: Os | undefined;
  readonly isUp: boolean;
  readonly isHealthy: boolean;
  /** The Node that it holds the config of, and has registered. */
  readonly node: NodeTruth | undefined;
}

/** One cluster, as its CA tells it from others. */
export interface ClusterTruth {
  /** Those of which some member still has its data. More than one is a split brain. */
  readonly etcds: readonly EtcdTruth[];
  readonly isApiUp: boolean;
  /** Its Node objects. */
  readonly nodes: readonly NodeTruth[];
  /** The mark in the ConfigMap of the edit `manifest`. */
  readonly manifestMark?: string | undefined;
  /** The values that the chart of the edit `chart` has applied, and the status of its latest revision. */
  readonly chart?: { readonly values?: string | undefined; readonly status?: string | undefined };
}

export interface Site {
  /** Nothing happens but inside `clock.run(work)` and `clock.advance(ms)`. */
  readonly clock: VirtualClock;
  readonly world: World;
  readonly journal: readonly JournalEntry[];
  readonly boot: BootSite;
  readonly hooks: Hooks;
  readonly charts: Charts;
  /** Oldest first. */
  readonly snapshots: Snapshot[];
  /** The operator's `.firesteel/`. Clear it to play a CI runner. */
  readonly notes: Map<string, string>;
  /** `pulumi stack export` fails inside a run. */
  isStateUnreadable?: boolean;
  /** `Env.generateBundle` hands these out in turn. Only they can be imported as `firesteel:bundle`. */
  readonly bundles: readonly Bundle[];
  intercept: Interceptor | undefined;
  /** Gives machines to the new nodes, and switches them on. The spec keeps its addresses, hooks and timeouts. */
  admit(spec: ClusterSpec): ClusterSpec;
  open(reporter: Reporter): Process;
  /** The machine that the last admitted file gives to this node. Throws where there is none. */
  machine(name: string): Machine;
  /** Calls `listener` at each journal entry, as the event begins. @returns what stops it */
  onEvent(listener: (entry: JournalEntry, machine: Machine) => void): () => void;
  /** The clusters that have been bootstrapped, oldest first. */
  truth(): ClusterTruth[];
  truthOf(machine: Machine): MachineTruth;
  /** The private texts of all its bundles and client certificates, which no output may hold. */
  secrets(): string[];
}

export interface SiteOptions {
  /** A function is called once for each site. */
  readonly tier: "full" | "light" | (() => Tier);
  readonly seed: number;
}
