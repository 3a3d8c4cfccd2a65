// What the resources of one cluster share during one run of Pulumi.
// Secrets and Roster fill it in, and all others depend on those two. On `refresh` and `destroy` there is no Roster.

import { createHmac } from "node:crypto";
import type { dynamic } from "@pulumi/pulumi";
import type { Bundle } from "../src/base/pki/bundle.js";
import type { Generations } from "../src/base/pki/generations.js";
import type { Keyring } from "../src/base/pki/keyring.js";
import { digestKeyOf } from "../src/base/pki/lineage.js";
import { UserError } from "../src/base/problems.js";
import type { ChartSpec } from "../src/config/model.js";
import { secretNames } from "../src/config/references.js";
import type { JsonObject } from "../src/config/tree.js";
import { type ChartMarks, dueCharts } from "../src/plan/charts.js";
import { hostsTable } from "../src/plan/hosts.js";
import { markOfHosts } from "../src/plan/hosts-mark.js";
import { disruptionsOf } from "../src/plan/memory.js";
import { isControlPlane } from "../src/plan/pairing.js";
import { formatRefusal } from "../src/plan/refusal.js";
import { reviewRemovals } from "../src/plan/removals.js";
import { isRotationDigest, rotationDigests } from "../src/plan/rotation.js";
import { ONLY, type Selection, selectionOf } from "../src/plan/selection.js";
import type { Env } from "../src/rollout/env.js";
import { Fleet, type KnownMachine } from "../src/rollout/fleet.js";
import type { Gate } from "../src/rollout/gate.js";
import { type History, Rollout } from "../src/rollout/rollout.js";
import type {
  Attempt,
  Consequence,
  Departure,
  JoinCredentials,
  NodePlan,
  NodeRecord,
  RosterMemory,
  RosterRecord,
} from "../src/state/records.js";
import { Members } from "./members.js";
import { PendingRemovals } from "./pending-removals.js";

/** How Pulumi passes a value that a preview does not know yet. */
const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
export const isKnown = (...values: unknown[]): boolean => !values.includes(UNKNOWN);

export const failures = (reasons: readonly string[]): dynamic.CheckFailure[] =>
  reasons.map((reason) => ({ property: "", reason }));

export const WHOLE_CLUSTER =
  'refused: this run leaves out the cluster\'s Secrets or Roster, so its edit cannot be checked; run it without --target, and to change only some nodes use "FIRESTEEL_ONLY=w1,rack2 pulumi up"';

export interface MachineReview {
  readonly refusals: readonly string[];
  readonly notes: readonly string[];
  readonly consequence: Consequence;
}

export class Run {
  /** From the stack's config, until Secrets has taken it. */
  imported?: Bundle | undefined;
  own?: { readonly keyring: Keyring; readonly isNew: boolean; readonly wasImported: boolean };
  /** What the file's `rotation` asks for. Undefined where `Secrets.check` did not run. */
  wanted?: Generations | undefined;
  /** The paused nodes, as the Secrets are told of them where the file has `rotation`. */
  paused: readonly string[] = [];
  /** The generations that the machines have once the Roster is saved. */
  generations: Generations = {};
  beginsRotation = false;
  /** The nodes that have yet to catch up with the present keys, so that this run begins no further rotation. */
  holdsRotation: readonly string[] = [];
  /** The client certificates are renewed in this run, and so every Machine is updated. */
  isRenewing = false;
  /** `disrupted` of the Secrets. */
  disrupted: ReadonlyMap<string, string> = new Map();
  /** Whether `Roster.check` ran. The fields below it may still be unknown in a preview. */
  isChecked = false;
  /** Its `acknowledge` holds only the entries that count in this run. */
  roster?: RosterRecord | undefined;
  secrets?: Readonly<Record<string, string>> | undefined;
  joined?: JoinCredentials | undefined;
  /** The Roster's nodes before this edit. */
  before = new Map<string, NodeRecord>();
  attempts: ReadonlyMap<string, Attempt> = new Map();
  /** Where an edit that was taken back may have left a node's machine. */
  readonly strayed = new Map<string, string>();
  memory: RosterMemory = {};
  founder?: History["founder"];
  controlPlaneConfigs: Readonly<Record<string, JsonObject>> = {};
  stack?: string | undefined;
  /** The edit changes only workers' configs. It can be refused only if the last edit was, or for what a refresh found. */
  isWorkersOnly = false;
  earlyReview?: Promise<void>;
  charts?: { readonly list: readonly ChartSpec[]; readonly marks: ChartMarks };
  /** Those that Manifests last saved. */
  formerCharts: readonly ChartSpec[] = [];
  departed: readonly Departure[] = [];
  /** The lower of the saved and the new limit. */
  maxRemovals?: number | undefined;
  /** The names of the nodes whose removal the preview has named. */
  readonly removing = new Set<string>();
  readonly pendingRemovals: PendingRemovals;
  adopted: ReadonlySet<string> = new Set();
  readonly known = new Map<string, KnownMachine>();
  readonly bootChecks = new Map<string, () => Promise<void>>();
  readonly members = new Members();
  /** The nodes whose boot profile is from an earlier run. */
  readonly profiled = new Set<string>();
  /** The nodes whose installer this run has armed. */
  readonly armed = new Set<string>();
  readonly plans = new Map<string, NodePlan>();
  /** The `addOns` mark of each control plane that has one. */
  readonly addOnMarks = new Map<string, string>();
  /** What `Machine.check` found, for `Machine.diff` to tell. */
  readonly reviews = new Map<string, MachineReview>();
  /** The nodes whose Machine has been created or updated in this run, or needs neither. */
  readonly finished = new Set<string>();
  /** The nodes whose Machine this run has been asked to delete. */
  readonly deleted = new Set<string>();
  /** The removed nodes of which the run has said that they have no Machine. */
  readonly withoutMachine = new Set<string>();
  readonly selection: Selection | undefined;
  /** The nodes that it leaves out, those that have left the file included. */
  leftOut: ReadonlySet<string> = new Set();
  /** What each of them would have got, once the engine has looked at its Machine. */
  readonly postponed = new Map<string, Consequence>();
  /** The run leaves a change of the manifests for the next. */
  postponesManifests = false;
  hasWarnedOfRefresh = false;
  hasWarnedOfStore = false;
  private made?: Rollout | undefined;
  private byName?: Map<string, NodeRecord>;
  private hostsDigest?: string;
  private mark?: string;

  constructor(
    readonly env: Env,
    private readonly gate: Gate,
  ) {
    this.selection = selectionOf(env.only);
    this.pendingRemovals = new PendingRemovals(env.notes, () => this.digest("pending removals") as string);
  }

  /** Whether the node may have been running before it had a boot profile. Only its Machine can tell. */
  mayPredateProfile(name: string): boolean {
    return this.memory.predateProfile?.includes(name) === true;
  }

  /** The refusals for taking all of these out of the cluster at once. */
  reviewRemovals(
    removed: readonly NodeRecord[],
    isMember = ({ name }: NodeRecord): boolean => this.known.get(name)?.isMember !== false,
  ): string[] {
    const { roster, maxRemovals, departed } = this;
    const staying = roster?.nodes.filter((node) => isControlPlane(node) && isMember(node));
    const acknowledge = roster?.settings.acknowledge ?? [];
    return reviewRemovals(removed, { staying: staying?.length ?? 0, maxRemovals, acknowledge, departed }).map(
      formatRefusal,
    );
  }

  node(name: string): NodeRecord | undefined {
    this.byName ??= this.roster && new Map(this.roster.nodes.map((node) => [node.name, node]));
    return this.byName?.get(name);
  }

  get keyring(): Keyring {
    if (!this.own) throw new UserError(WHOLE_CLUSTER);
    return this.own.keyring;
  }

  /** From now on the machines are reached with these keys. */
  useKeyring(keyring: Keyring): void {
    this.own = this.own && { ...this.own, keyring };
    this.generations = keyring.current.generations;
    this.made?.fleet.close();
    this.made = undefined;
  }

  get rollout(): Rollout {
    const { own, roster, secrets, joined } = this;
    if (!own || !roster || !secrets) throw new UserError(WHOLE_CLUSTER);
    if (this.made) return this.made;
    const fleet = new Fleet(
      roster,
      { bundle: own.keyring.current.bundle, clients: own.keyring.clients, secrets, joined },
      this.env,
      this.known,
      this.departed,
      this.strayed,
      this.leftOut,
    );
    fleet.progress.count(
      roster.nodes.flatMap(({ name }) => (this.leftOut.has(name) ? [] : name)),
      this.finished,
    );
    this.made = new Rollout(fleet, this.gate, {
      departed: this.departed,
      reviewRemovals: (removed) => this.reviewRemovals(removed),
      isNewCluster: own.isNew && !own.wasImported,
      wasImported: own.wasImported,
      keyring: own.keyring,
      founder: this.founder ?? { name: "", config: {} },
      charts: this.charts && !this.selection ? dueCharts(this.charts.list, this.charts.marks, {}) : [],
      checkBoot: async (name) => this.bootChecks.get(name)?.(),
      isAdopted: (name) => this.adopted.has(name),
      mayHaveLeft: (name) => disruptionsOf(this.memory, name).length > 0,
    });
    return this.made;
  }

  get hostsMark(): string | undefined {
    const { hosts } = this.rollout.fleet.joins;
    this.mark ??= hosts && markOfHosts(hosts);
    return this.mark;
  }

  /** Keyed, since a plain hash of a short secret can be guessed from a pull request. */
  digest(value: unknown): string | undefined {
    return (
      this.own &&
      createHmac("sha256", digestKeyOf(this.own.keyring.current.bundle))
        .update(JSON.stringify(value))
        .digest("hex")
        .slice(0, 12)
    );
  }

  /** Digests of what `text` leaves out. What a preview does not know counts as unchanged. */
  digestsFor(text: string, before: Readonly<Record<string, string>>, withHosts: boolean): Record<string, string> {
    const digests: Record<string, string | undefined> = {};
    for (const name of secretNames(text))
      digests[`secret:${name}`] = (this.secrets && this.digest(this.secrets[name])) ?? before[`secret:${name}`];
    if (withHosts && this.roster?.settings.domains) this.hostsDigest ??= this.digest(hostsTable(this.roster));
    if (withHosts) digests.hosts = this.roster ? this.hostsDigest : before.hosts;
    const isOwnerUnknown = !this.roster || (this.roster.settings.join !== undefined && !this.joined);
    const rotation = isOwnerUnknown
      ? Object.fromEntries(Object.entries(before).filter(([key]) => isRotationDigest(key)))
      : rotationDigests(this.joined ? this.joined.generations : this.generations);
    return defined({ ...digests, ...rotation }) as Record<string, string>;
  }
}

/** Pulumi cannot carry `undefined`. */
export function defined<T extends object>(value: T): T {
  const copy: Partial<T> = {};
  for (const key in value) {
    const item = value[key];
    // Most are long texts, which need no copy.
    if (item !== undefined) copy[key] = typeof item === "string" ? item : JSON.parse(JSON.stringify(item));
  }
  return copy as T;
}

/** A destroy runs no program and deletes every resource, so nothing could keep a part of the cluster. */
export function refuseIfSelecting({ selection }: Run): void {
  if (!selection) return;
  throw new UserError(
    `refused: ${ONLY} does not limit a destroy, so no machine was wiped; to remove a node, take it out of the file and run "pulumi up"; to destroy the whole cluster, unset ${ONLY}`,
  );
}

export function refuseIfProtected(protect: boolean | undefined, what: string): void {
  if (!protect) return;
  throw new UserError(
    `refused: the cluster is protected, so ${what} stays; to destroy it set "protect: false" and run "pulumi up" first; to remove a node, take it out of the file and run "pulumi up" without --target`,
  );
}
