// The list of nodes. Its `check` sees the old and the new list before any machine is touched, and refuses there.

import { isDeepStrictEqual } from "node:util";
import type { dynamic } from "@pulumi/pulumi";
import { digestOf } from "../src/base/digest.js";
import { UserError } from "../src/base/problems.js";
import { hide } from "../src/base/redact.js";
import { messageOf } from "../src/base/wait.js";
import { reviewConsents } from "../src/plan/acknowledge.js";
import { attemptOf, carriedOver, revisionOf } from "../src/plan/attempts.js";
import { type Past, remember } from "../src/plan/memory.js";
import { isControlPlane, type Pairing, pairNodes } from "../src/plan/pairing.js";
import { formatRefusal, reviewRoster } from "../src/plan/refusals.js";
import { lastRemoval, lowerLimit } from "../src/plan/removals.js";
import { faultsOfNames, refusalsOfSelection } from "../src/plan/selection.js";
import type { Fleet } from "../src/rollout/fleet.js";
import { findPrecedence } from "../src/rollout/precedence.js";
import { joinCredentials, stored } from "../src/state/codec.js";
import { type Attempt, type NodeRecord, type RosterRecord, STATE_FORMAT } from "../src/state/records.js";
import type { RosterInputs, RosterOutputs } from "../src/state/resources.js";
import { readRoster, storedNodes } from "../src/state/stored-roster.js";
import { announceRemoval, warnOfMissingMachine } from "./announce.js";
import { missingPrograms, noteCharts } from "./charts.js";
import { refuseEarly } from "./early-refusals.js";
import { refusalsOfRenames } from "./pending-removals.js";
import { begin, planBeginning, refusalOfUnknown } from "./rotation.js";
import { defined, failures, isKnown, type Run, WHOLE_CLUSTER } from "./run.js";
import type { Session } from "./session.js";

const FAILED_ARGUMENT =
  "not started, because an argument of the cluster comes from a resource that has failed or was skipped";

function rosterOf({ settings, nodes, shared }: Partial<RosterInputs>): RosterRecord | undefined {
  if (settings === undefined || nodes === undefined || !isKnown(settings, nodes)) return undefined;
  return readRoster({ settings, nodes, shared });
}

const pastOf = ({ memory, departed, cluster }: Partial<RosterInputs>): Past => ({
  memory: stored.Roster.memory.readOptional(memory, cluster) ?? {},
  departed: stored.Roster.departed.readOptional(departed, cluster) ?? [],
});

const inputsDigest = ({ digest, settings, nodes, revisions }: RosterInputs): string =>
  digest ?? digestOf([settings, nodes, revisions]);

interface Revisions {
  readonly saved: ReadonlyMap<string, string>;
  readonly present: ReadonlyMap<string, string>;
  /** For each node, the last revision that was replaced. */
  readonly attempts: ReadonlyMap<string, Attempt>;
  /** The nodes that this edit takes back to that revision. */
  readonly reverted: ReadonlySet<string>;
  /** The nodes that have been left out of every run since they got their present revision, this run included. */
  readonly untried: ReadonlySet<string>;
}

function trackRevisions(
  run: Run,
  olds: Partial<RosterInputs>,
  news: RosterInputs,
  { kept, added }: Pairing,
): Revisions {
  const given: Record<string, [digest: string, secrets: string]> = JSON.parse(news.revisions);
  const saved = new Map(Object.entries(stored.Roster.revisions.readOptional(olds.revisions, olds.cluster) ?? {}));
  const earlier = new Map(Object.entries(stored.Roster.attempts.readOptional(olds.attempts, olds.cluster) ?? {}));
  const present = new Map(
    Object.entries(given).map(([name, [digest, secrets]]) => [
      name,
      revisionOf(digest, run.digestsFor(secrets, {}, true)),
    ]),
  );
  const attempts = new Map<string, Attempt>();
  const reverted = new Set<string>();
  const wereUntried = new Set(pastOf(olds).memory.untried);
  const isLeftOut = (node: NodeRecord): boolean => run.selection?.leavesOut(node) === true;
  const untried = new Set(added.filter(isLeftOut).map(({ name }) => name));
  for (const [old, node] of kept) {
    const revision = saved.get(old.name);
    const isReplaced = revision !== undefined && !old.paused && revision !== present.get(node.name);
    let attempt = earlier.get(old.name);
    if (isReplaced && wereUntried.has(old.name)) attempt &&= carriedOver(attempt, old, node);
    else if (isReplaced) attempt = attemptOf(revision, old, node, attempt);
    if (isLeftOut(node) && (revision !== present.get(node.name) || wereUntried.has(old.name))) untried.add(node.name);
    if (attempt) attempts.set(node.name, attempt);
    if (isReplaced && earlier.get(old.name)?.revision === present.get(node.name)) reverted.add(node.name);
  }
  return { saved, present, attempts, reverted, untried };
}

/** The control plane that is bootstrapped stays the same one for as long as it is in the file. */
function bootstrapNodeOf({ nodes }: RosterRecord, saved: string | undefined, { leftOut }: Run): string | undefined {
  const candidates = nodes.filter(isControlPlane);
  const isSaved = ({ name, renamedFrom }: NodeRecord): boolean =>
    saved !== undefined && [name, renamedFrom].includes(saved);
  return (candidates.find(isSaved) ?? candidates.find(({ name, paused }) => !paused && !leftOut.has(name)))?.name;
}

/** Judges an edit whose values are known, and leaves in `run` what the other resources need of it. */
async function checkEdit(
  session: Session,
  olds: Partial<RosterInputs>,
  { controlPlanes, charts, ...news }: RosterInputs,
  before: RosterRecord | undefined,
  after: RosterRecord,
): Promise<dynamic.CheckResult<RosterInputs>> {
  const run = session.runOf(news);
  // A revision covers the hosts table, which is made from this.
  run.roster = after;
  const pairing = pairNodes(before?.nodes ?? [], after.nodes);
  const { saved, present, attempts, reverted, untried } = trackRevisions(run, olds, news, pairing);
  const maxRemovals = lowerLimit(before?.settings.maxRemovals, after.settings.maxRemovals);
  const past = pastOf(olds);
  const { memory, departed } = remember(past, pairing, maxRemovals, untried);
  const { selection } = run;
  if (selection) {
    const gone = [...pairing.removed, ...departed];
    const faults = faultsOfNames(selection, after, gone);
    if (faults.length > 0) return { inputs: news, failures: failures(faults) };
    run.leftOut = new Set([...after.nodes, ...gone].flatMap((node) => (selection.leavesOut(node) ? node.name : [])));
  }
  // An entry waits for the turn of a node that was left out, whatever has been edited meanwhile.
  const consented = new Map(saved);
  for (const name of past.memory.untried ?? []) consented.set(name, present.get(name) ?? (saved.get(name) as string));
  const { acknowledge, stale, notes } = reviewConsents(
    before && { entries: before.settings.acknowledge, revisions: consented, lastRemoval: lastRemoval(past.departed) },
    { entries: after.settings.acknowledge, revisions: present, lastRemoval: lastRemoval(departed) },
    memory.stale,
  );
  const roster = { ...after, settings: { ...after.settings, acknowledge } };
  const founder = bootstrapNodeOf(after, olds.founder, run);
  run.roster = roster;
  session.watchHooksOf(after.settings.name);
  run.attempts = attempts;
  run.memory = memory;
  run.departed = departed;
  run.maxRemovals = maxRemovals;
  run.controlPlaneConfigs = JSON.parse(controlPlanes as string);
  if (founder) run.founder = { name: founder, config: run.controlPlaneConfigs[founder] ?? {} };

  const chartMarks = noteCharts(run, memory, { charts, cluster: news.cluster });

  const removed = new Set(pairing.removed.map(({ name }) => name));
  const earlier = departed.filter(({ name }) => !removed.has(name));
  const noted = await run.pendingRemovals.among(earlier);
  const found = await run.pendingRemovals.stillSaved(
    earlier.filter((node) => !noted.includes(node)),
    { departed, staying: after.nodes },
    () => session.savedState(news),
  );
  const unremoved = [...noted, ...found];
  const unchanged = new Set([...present.keys()].filter((name) => present.get(name) === saved.get(name)));
  run.isWorkersOnly =
    isDeepStrictEqual(before, after) && after.nodes.every((node) => !isControlPlane(node) || unchanged.has(node.name));
  const hindsight = { departed, formerMacs: memory.formerMacs, unremoved, reverted, unchanged };
  const review = reviewRoster(before, roster, false, hindsight);
  for (const note of [...review.notes, ...notes]) run.env.reporter.warn(note);
  const refusals = review.refusals.map(formatRefusal);
  refusals.push(...refusalOfUnknown(run));
  refusals.push(...(await refusalsOfRenames(pairing, past.departed, () => session.savedState(news))));
  refusals.push(...(await missingPrograms(run, after.settings)));
  if (selection && refusals.length === 0)
    refusals.push(...refusalsOfSelection(selection, after, pairing, [...unremoved, ...pairing.removed], reverted));
  if (refusals.length === 0) {
    for (const node of pairing.removed) {
      const isUncreated = await run.pendingRemovals.isUncreated(node.name);
      announceRemoval(session, run, node, isUncreated ? "only if a run elsewhere has created it" : undefined);
      if (isUncreated) warnOfMissingMachine(run, node.name);
    }
    for (const node of noted) announceRemoval(session, run, node, "unless a run elsewhere has finished that");
    for (const node of found) announceRemoval(session, run, node);
  }
  const revisions = stored.Roster.revisions.write(Object.fromEntries(present));
  return {
    inputs: defined({
      ...news,
      ...storedNodes(after.nodes),
      format: STATE_FORMAT,
      digest: inputsDigest({ ...news, revisions }),
      revisions,
      attempts: stored.Roster.attempts.writeOptional(Object.fromEntries(attempts)),
      founder,
      departed: stored.Roster.departed.writeOptional(departed),
      memory: stored.Roster.memory.writeOptional({
        ...memory,
        ...chartMarks,
        stale: stale.length > 0 ? stale : undefined,
      }),
    }),
    failures: failures(refusals),
  };
}

/** A profile whose creation failed or was killed is in the store and not in the state, so no deletion would end it. */
async function disarmRemoved({ rollout: { fleet }, env }: Run, removed: readonly NodeRecord[]): Promise<void> {
  for (const node of removed.filter(({ netboot }) => netboot && fleet.settings.boot)) {
    const mac = node.macs[0] as string;
    try {
      const profiles = await fleet.profiles();
      if (await profiles.isArmedBy(mac, fleet.owner, node.name)) await profiles.setState(mac, "installed");
    } catch (error) {
      env.reporter.warn(`${node.name}: its next network boot may still install it (${messageOf(error)})`);
    }
  }
}

/** The boot store outlasts a lost state, and tells that a silent cluster has run. */
async function anyInstalled(fleet: Fleet): Promise<boolean> {
  if (!fleet.settings.boot) return false;
  const records = await (await fleet.profiles()).list(() => undefined);
  return records.some(({ state, profile }) => state === "installed" && profile.owner === fleet.owner);
}

async function save(run: Run, news: RosterInputs, olds?: RosterOutputs): Promise<RosterOutputs> {
  const { fleet } = run.rollout;
  const { registerSchematics } = await import("../src/drivers/talos/factory.js");
  const adopted = fleet.nodes.filter(
    ({ name, renamedFrom }) => run.adopted.has(name) || run.adopted.has(renamedFrom ?? ""),
  );
  run.adopted = new Set(adopted.map(({ name }) => name));
  const registered = await registerSchematics(fleet.settings, olds?.registered ?? [], run.env);
  const pairing = pairNodes([...run.before.values()], fleet.nodes);
  const precedence = await findPrecedence(fleet, pairing);
  const rotated = await begin(run);
  await run.pendingRemovals.noteEdit(pairing);
  await disarmRemoved(run, pairing.removed);
  return defined({
    format: STATE_FORMAT,
    cluster: news.cluster,
    digest: inputsDigest(news),
    identity: run.digest("identity") as string,
    adopted: stored.Roster.adopted.writeOptional([...run.adopted]),
    registered,
    nodeNames: fleet.nodes.map(({ name }) => name),
    precedence: stored.Roster.precedence.writeOptional(precedence),
    rotated,
  });
}

export const rosterProvider = (session: Session): dynamic.ResourceProvider<RosterInputs, RosterOutputs> => ({
  async check(olds: Partial<RosterInputs>, { secrets, joined, stack, ...news }) {
    const run = session.runOf(news);
    const [before, after] = [rosterOf(olds), rosterOf(news)];
    if (before && !run.own) return { inputs: news, failures: failures([WHOLE_CLUSTER]) };
    run.isChecked = true;
    run.stack = stack;
    // Where a preview passes a mark for an unknown value, an `up` passes nothing.
    if (news.nodes === undefined) return { inputs: news, failures: failures([FAILED_ARGUMENT]) };
    run.secrets = isKnown(secrets) ? JSON.parse(secrets ?? "{}") : undefined;
    run.joined = joined !== undefined && isKnown(joined) ? joinCredentials.read(joined) : undefined;
    hide([run.secrets, run.joined?.bundle, run.joined?.clients.talos.key, run.joined?.clients.kubernetes.key]);
    run.before = new Map(before?.nodes.map((node) => [node.name, node]));
    // The engine may begin one node's change before it has looked at the next, which is then still where it was.
    for (const node of before?.nodes ?? []) if (!run.known.has(node.name)) run.known.set(node.name, { node });
    if (after) return checkEdit(session, olds, news, before, after);
    if (before)
      run.env.reporter.warn(
        'some values are not known yet, so this preview neither names removals nor checks the edit as a whole; a Machine that it deletes may be wiped, and "pulumi up" checks the edit first',
      );
    const { departed, attempts, memory, founder } = olds;
    return {
      inputs: defined({ ...news, controlPlanes: undefined, charts: undefined, departed, attempts, memory, founder }),
    };
  },

  async diff(_, olds, news) {
    const run = session.runOf(olds);
    if (run.isChecked && run.digest("identity") !== olds.identity) {
      throw new UserError(
        'refused: the stack\'s secrets are not those that its machines were given; restore the state, or "firesteel secrets import" the saved ones into a new stack',
      );
    }
    run.adopted = new Set(stored.Roster.adopted.readOptional(olds.adopted, olds.cluster));
    const rotates = run.isChecked && planBeginning(run, olds);
    return { changes: rotates || inputsDigest(news) !== olds.digest };
  },

  async create(news) {
    const run = session.runOf(news);
    const { fleet } = run.rollout;
    // Decided once, before anything is touched: later, a machine that answers may be one that this stack set up.
    if (run.own?.wasImported) {
      // Silence proves nothing, and a network boot wipes a Flatcar machine. A Talos one keeps what is on its disk.
      const isRunning = (await fleet.anyRunning()) || (await anyInstalled(fleet));
      run.adopted = new Set(fleet.nodes.filter(({ os }) => isRunning || os === "flatcar").map(({ name }) => name));
    }
    return { id: news.cluster, outs: await save(run, news) };
  },

  async update(_, olds, news) {
    const run = session.runOf(news);
    if (!run.isWorkersOnly) await refuseEarly(session, news);
    session.throwIfStopped(`the Roster of ${news.cluster}`);
    return { outs: await save(run, news, olds) };
  },
});
