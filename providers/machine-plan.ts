// A Machine's inputs, and the plan that `check` adds to them. Nothing here dials a machine.
import { isDeepStrictEqual } from "node:util";
import type { dynamic } from "@pulumi/pulumi";
import { digestOf } from "../src/base/digest.js";
import { UserError } from "../src/base/problems.js";
import { resuming, revisionOf, settledMark, undoing } from "../src/plan/attempts.js";
import { asTakeover, consent, hasJoined, planNode, withUndoHooks } from "../src/plan/consequence.js";
import { disruptionsOf, unfinishedDisruption } from "../src/plan/memory.js";
import { formatRefusal, planNotes, reviewMachine } from "../src/plan/refusals.js";
import { earlierReinstalls, isReinstall, isUsedReinstall } from "../src/plan/reinstall.js";
import { stored } from "../src/state/codec.js";
import type { NodePlan, NodeRecord, NodeState } from "../src/state/records.js";
import type { MachineInputs, MachineOutputs } from "../src/state/resources.js";
import { announcePlan } from "./announce.js";
import { LEFT_OUT, leftOutInputs, postpone } from "./left-out.js";
import { defined, failures, isKnown, type Run, WHOLE_CLUSTER } from "./run.js";
import type { Session } from "./session.js";

const { Machine } = stored;

/** @param name for errors, where the record itself cannot be read */
export function stateOf(inputs: MachineInputs, name?: string): NodeState {
  const node = Machine.node.read(inputs.node, name);
  return {
    node,
    config: Machine.config.read(inputs.config, node.name),
    digests: Machine.digests.readOptional(inputs.digests, node.name) ?? {},
    installedWith: Machine.installedWith.readOptional(inputs.installedWith, node.name),
    reinstalls: Machine.reinstalls.readOptional(inputs.reinstalls, node.name),
    absent: inputs.absent,
  };
}

/** A paused machine gets nothing, so its inputs go on saying what it runs. */
function held(before: NodeState, { name, group, onRemove }: NodeRecord): NodeState {
  return { ...before, node: { ...before.node, name, group, onRemove, paused: true } };
}

/** A command such as `firesteel reboot` knows the node by the name that its Machine had. */
function disruptedMark(run: Run, olds: Partial<MachineInputs>, { node }: NodeState): string | undefined {
  return run.disrupted.get(node.name) ?? olds.resumed;
}

/** Widens a plan by what failed runs may have done to the machine since its last update. */
function withFailedRuns(
  run: Run,
  plan: NodePlan,
  olds: MachineInputs,
  news: MachineInputs,
  before: NodeState,
  after: NodeState,
): NodePlan {
  if (plan.paused || plan.wipes || plan.consequence === "create") return plan;
  const { name } = after.node;
  const known = [
    revisionOf(digestOf([olds.node, olds.config]), before.digests),
    revisionOf(digestOf([news.node, news.config]), after.digests),
  ];
  const last = run.attempts.get(name);
  const attempt = (settledMark(last) === olds.settled ? [] : [last, last?.earlier]).find(
    (each) => each && settledMark(each) !== olds.settled && !known.includes(each.revision),
  );
  if (attempt?.location) run.strayed.set(name, attempt.location);
  const widened = attempt ? undoing(attempt, after, plan, run.roster?.settings.acknowledge ?? []) : plan;
  const disruption = unfinishedDisruption(disruptionsOf(run.memory, name), before, olds.recovered);
  const mayReboot = run.roster?.settings.acknowledge.includes(consent.reboot(name)) === true;
  const isDisrupted = disruptedMark(run, olds, before) !== olds.resumed;
  if (isDisrupted && run.own && run.roster && run.secrets) run.rollout.wereUncordoned.add(name);
  if (disruption) return withUndoHooks(resuming(widened, disruption, mayReboot), after.node);
  return withUndoHooks(isDisrupted ? resuming(widened, "reboot", false) : widened, after.node);
}

/** What a machine's inputs say once the plan has been carried out. */
function savedState(before: NodeState | undefined, after: NodeState, plan: NodePlan): NodeState {
  if (after.node.paused) return before ? held(before, after.node) : { ...after, absent: "never created" };
  return {
    ...after,
    installedWith: plan.waiting && (before?.installedWith ?? before?.node.installOnly),
    reinstalls: before && earlierReinstalls(before, after.node),
  };
}

/**
 * The bootstrap manifests are applied after all machines, perhaps by a later run, in which this plan is gone. So a
 * control plane saves a new mark with its update, and Manifests saves the marks that it has acted on.
 */
function addOnsMark(run: Run, node: NodeRecord, plan: NodePlan, olds: Partial<MachineInputs>, config: string) {
  if (node.role !== "controlplane" || plan.paused) return olds.addOns;
  // A refresh drops the plan, and takes what a failed run has applied for the old config.
  const hidesEdit =
    olds.config !== undefined && olds.plan === undefined && settledMark(run.attempts.get(node.name)) !== olds.settled;
  // An upgrade that is only undone never got as far as the manifests.
  const isUpgrade = plan.kubernetes && olds.config !== config;
  return plan.syncs || isUpgrade || hidesEdit ? digestOf([olds.addOns, node.name, config], 8) : olds.addOns;
}

function whenDeleted(state: NodeState): string {
  const { summary } = planNode(state, undefined);
  return `${state.node.name} ${summary}. The other inputs are an earlier run's, and "protect" stops only a destroy`;
}

/** Whether the node may be older than the stack, and no entry of `acknowledge` lets the run change it. */
function isTakeover({ imported, own, before, adopted, roster }: Run, { name, paused }: NodeRecord): boolean {
  const isImported = own ? own.wasImported : imported !== undefined;
  const mayChange = [consent.adopt(name), consent.install(name)].some((each) =>
    roster?.settings.acknowledge.includes(each),
  );
  return isImported && (before.size === 0 || adopted.has(name)) && !paused && !mayChange;
}

function creationPlan(run: Run, state: NodeState): NodePlan {
  const plan = planNode(undefined, state, run.roster?.settings.acknowledge);
  return isTakeover(run, state.node) ? asTakeover(plan) : plan;
}

function publishCreation(session: Session, run: Run, state: NodeState): void {
  const plan = creationPlan(run, state);
  run.plans.set(state.node.name, plan);
  for (const note of planNotes(state.node, plan, run.roster?.nodes ?? [])) run.env.reporter.warn(note);
  announcePlan(session, state.node.name, plan);
}

const NOT_KNOWN = 'depends on values that are not known yet; it may reboot, and is wiped if its "reinstall" is new';

function checkUnknown(session: Session, olds: Partial<MachineInputs>, news: MachineInputs): MachineInputs {
  const plan: NodePlan =
    olds.node === undefined
      ? { consequence: "create", summary: "is set up, and joins" }
      : { consequence: "reboot", summary: NOT_KNOWN, reboots: true };
  const record = isKnown(news.node) ? news.node : olds.node;
  const run = session.runOf(news);
  const node = Machine.node.readOptional(record);
  const leftOut = (node && run.selection?.leavesOut(node)) || undefined;
  if (!leftOut) announcePlan(session, node?.name ?? "a new node", plan);
  const protect = run.roster?.settings.protect ?? olds.protect;
  return defined({ ...news, protect, leftOut, plan: Machine.plan.write(plan) });
}

/** The inputs of a node that FIRESTEEL_ONLY leaves out. A new one is saved as one that was never set up. */
function checkLeftOut(run: Run, olds: Partial<MachineInputs>, news: MachineInputs, after: NodeState, plan: NodePlan) {
  const { name } = after.node;
  run.plans.set(name, LEFT_OUT);
  if (olds.addOns) run.addOnMarks.set(name, olds.addOns);
  if (olds.node !== undefined) {
    const settled = plan.undoes || plan.wipes ? olds.settled : settledMark(run.attempts.get(name));
    return leftOutInputs(run, olds as MachineInputs, name, settled);
  }
  postpone(run, name, plan.consequence);
  return defined<MachineInputs>({
    ...news,
    plan: Machine.plan.write(LEFT_OUT),
    absent: "never created",
    protect: run.roster?.settings.protect,
    whenDeleted: whenDeleted({ ...after, absent: "never created" }),
    leftOut: true,
  });
}

export function checkMachine(
  session: Session,
  olds: Partial<MachineInputs>,
  news: MachineInputs,
): dynamic.CheckResult<MachineInputs> {
  const run = session.runOf(news);
  if (!run.isChecked) return { inputs: news, failures: failures([WHOLE_CLUSTER]) };
  if (!isKnown(news.node, news.config)) return { inputs: checkUnknown(session, olds, news) };
  const given = stateOf(news);
  const { node } = given;
  const before = olds.node === undefined ? undefined : stateOf(olds as MachineInputs, node.name);
  const after: NodeState = { ...given, digests: run.digestsFor(news.config, before?.digests ?? {}, true) };
  let plan = before ? planNode(before, after, run.roster?.settings.acknowledge) : creationPlan(run, after);
  if (before) plan = withFailedRuns(run, plan, olds as MachineInputs, news, before, after);
  run.plans.set(node.name, plan);

  // A pause holds everything back already, and must be saved, or a refresh would dial the machine.
  const isLeftOut = run.selection?.leavesOut(node) === true && !node.paused;
  const isMember = before !== undefined && hasJoined(before.absent);
  if (run.known.get(node.name)?.isMember === undefined)
    run.known.set(node.name, { ...run.known.get(node.name), node: before?.node ?? node, isMember });
  if (before) {
    const isJudged = isMember && !node.paused;
    const found = isJudged ? reviewMachine(before, after, run.roster, run.memory.formerMacs) : [];
    // A preview that does not know the Roster does not know what is acknowledged. The `up` will.
    const refusals = run.roster ? found : found.filter(({ acknowledge }) => acknowledge === undefined);
    const notes = planNotes(node, plan, run.roster?.nodes ?? []);
    if (isJudged && isUsedReinstall(before, node))
      notes.push(
        `${node.name}: it has had this value of "reinstall" before, so nothing is wiped; to wipe it, give a new one`,
      );
    run.reviews.set(node.name, { refusals: refusals.map(formatRefusal), notes, consequence: plan.consequence });
  } else if (!isLeftOut) publishCreation(session, run, after);
  if (isLeftOut) return { inputs: checkLeftOut(run, olds, news, after, plan) };

  const saved = savedState(before, after, plan);
  const addOns = addOnsMark(run, node, plan, olds, news.config);
  if (addOns) run.addOnMarks.set(node.name, addOns);
  const inputs = defined({
    cluster: news.cluster,
    node: Machine.node.write(saved.node),
    config: node.paused ? (olds.config ?? news.config) : news.config,
    plan: Machine.plan.write(plan),
    maxUnavailable: run.roster?.settings.groups.find(({ name }) => name === node.group)?.maxUnavailable,
    digests: Machine.digests.writeOptional(saved.digests),
    installedWith: saved.installedWith && Machine.installedWith.write(saved.installedWith),
    reinstalls: Machine.reinstalls.writeOptional(saved.reinstalls),
    absent: saved.absent,
    settled: node.paused ? olds.settled : settledMark(run.attempts.get(node.name)),
    recovered: node.paused ? olds.recovered : disruptionsOf(run.memory, node.name).at(-1)?.[0],
    resumed: node.paused ? olds.resumed : disruptedMark(run, olds, before ?? after),
    addOns,
    protect: run.roster?.settings.protect ?? olds.protect,
    whenDeleted: whenDeleted(saved),
  });
  // Pulumi writes the whole state again for each resource whose inputs differ, so an idle machine keeps its last plan.
  const kept = { ...inputs, plan: olds.plan };
  const isIdle = plan.consequence === "nothing" && !plan.paused && !plan.waiting && !run.isRenewing;
  const isSame = olds.plan !== undefined && isDeepStrictEqual({ ...olds, __provider: "" }, { ...kept, __provider: "" });
  return { inputs: isIdle && isSame ? kept : inputs };
}

/**
 * Refuses or announces the plan of a Machine that exists. That is left to `diff`, since `check` is not given the
 * outputs, and only they tell a creation that failed from one that succeeded.
 */
export function publishPlan(session: Session, olds: MachineOutputs, news: MachineInputs, node: NodeRecord): void {
  const run = session.runOf(news);
  const review = run.reviews.get(node.name);
  if (!review) return;
  run.reviews.delete(node.name);
  if (run.plans.get(node.name) === LEFT_OUT) {
    const isUnfinished = olds.absent === "unfinished";
    if (review.refusals.length > 0 && !isUnfinished) throw new UserError(review.refusals.join("\n"));
    postpone(run, node.name, isUnfinished ? "create" : review.consequence);
    return;
  }
  if (olds.absent === "unfinished" && !node.paused) {
    if (isReinstall(Machine.node.read(olds.node, node.name), node))
      run.env.reporter.warn(
        `${node.name}: it has not joined yet, so this change of "reinstall" wipes nothing; to start afresh, leave it out of the file for one up`,
      );
    publishCreation(session, run, stateOf(news));
    return;
  }
  if (review.refusals.length > 0) throw new UserError(review.refusals.join("\n"));
  for (const note of review.notes) run.env.reporter.warn(note);
  announcePlan(session, node.name, run.plans.get(node.name) as NodePlan);
}
