// A Machine's inputs, and the plan that `check` adds to them. Nothing here dials a machine.
import { planNode } from "../../components/plan/consequence.js";
import { digestOf } from "../../components/plan/digest.js";
import type { NodePlan, NodeRecord, NodeState } from "../../components/plan/records.js";
import { formatRefusal, planNotes, reviewNode } from "../../components/plan/refusals.js";
import {
  announce,
  defined,
  failures,
  isKnown,
  type Run,
  reporter,
  runOf,
  toOptionalJson,
  WHOLE_CLUSTER,
} from "./run.js";

export interface MachineInputs {
  readonly cluster: string;
  readonly node: string;
  readonly config: string;
  /** The rest is added by `check`. */
  readonly plan?: string | undefined;
  /** Its group's. Like `plan`, it is there for the readers of a preview, and a change of it alone is none. */
  readonly maxUnavailable?: number | undefined;
  readonly digests?: string | undefined;
  readonly installedWith?: string | undefined;
  readonly absent?: NodeState["absent"];
  readonly protect?: boolean | undefined;
}

export function stateOf({ node, config, digests, installedWith, absent }: MachineInputs): NodeState {
  return {
    node: JSON.parse(node),
    config: JSON.parse(config),
    digests: JSON.parse(digests ?? "{}"),
    installedWith: installedWith && JSON.parse(installedWith),
    absent,
  };
}

/**
 * The Roster is saved before the machines change. Where it names a revision that is neither the Machine's old one nor
 * its new one, a run stopped on its way there and the edit was taken back: the machine may have either.
 */
function afterInterruption(
  run: Run,
  olds: MachineInputs,
  news: MachineInputs,
  before: NodeState,
  plan: NodePlan,
): NodePlan {
  const attempt = run.attempted.get(before.node.name);
  const revisions = [olds, news].map(({ node, config }) => digestOf([node, config]));
  if (
    !attempt?.revision ||
    revisions.includes(attempt.revision) ||
    attempt.node.paused ||
    plan.paused ||
    plan.wipes ||
    plan.consequence === "create"
  )
    return plan;
  const after = stateOf(news);
  const back = planNode({ ...after, node: { ...attempt.node, reinstall: after.node.reinstall } }, after);
  const note = `may be halfway through an earlier edit, which is undone${back.consequence === "nothing" ? "" : ` (${back.summary})`}`;
  const consequence =
    [plan, back].find((each) => each.consequence === "os-upgrade") ??
    [plan, back].find((each) => each.consequence !== "nothing");
  return {
    ...defined(back),
    ...defined(plan),
    waiting: plan.waiting,
    consequence: consequence?.consequence ?? "live",
    summary: plan.consequence === "nothing" ? note : `${plan.summary}; ${note}`,
  };
}

/** A paused machine gets nothing, so its inputs go on saying what it runs. */
function held(before: NodeState, { name, group, onRemove }: NodeRecord): NodeState {
  return { ...before, node: { ...before.node, name, group, onRemove, paused: true } };
}

export function checkMachine(
  olds: Partial<MachineInputs>,
  news: MachineInputs,
): { inputs: MachineInputs; failures?: ReturnType<typeof failures> } {
  const run = runOf(news);
  if (!run.isChecked) return { inputs: news, failures: failures([WHOLE_CLUSTER]) };
  const before = olds.node === undefined ? undefined : stateOf(olds as MachineInputs);
  const protect = run.roster?.settings.protect ?? olds.protect;
  if (!isKnown(news.node, news.config)) {
    const summary = before ? "depends on values that are not known yet; it may reboot" : "is set up, and joins";
    return {
      inputs: defined({
        ...news,
        protect,
        plan: JSON.stringify({ consequence: before ? "reboot" : "create", summary, reboots: before && true }),
      }),
    };
  }
  const acknowledge = run.roster?.settings.acknowledge ?? [];
  const after: NodeState = { ...stateOf(news), digests: run.digestsFor(news.config, before?.digests ?? {}, true) };
  const { node } = after;
  let plan = planNode(before, after, acknowledge);
  if (before) plan = afterInterruption(run, olds as MachineInputs, news, before, plan);
  run.plans.set(node.name, plan);

  const refusals =
    before && before.absent !== "never created" && !node.paused ? reviewNode(before.node, node, acknowledge) : [];
  if (refusals.length === 0) {
    if (before && plan.summary !== "paused" && (plan.consequence !== "nothing" || plan.paused))
      announce(`${node.name}: ${plan.summary}`);
    for (const note of planNotes(node, plan, run.roster?.nodes ?? [])) reporter.warn(note);
  }
  let saved: NodeState = {
    ...after,
    installedWith: plan.waiting && (before?.installedWith ?? before?.node.installOnly),
  };
  if (node.paused) saved = before ? held(before, node) : { ...after, absent: "never created" };
  const inputs = defined({
    cluster: news.cluster,
    node: JSON.stringify(saved.node),
    config: node.paused ? (olds.config ?? news.config) : news.config,
    plan: JSON.stringify(plan),
    maxUnavailable: run.roster?.settings.groups.find(({ name }) => name === node.group)?.maxUnavailable,
    digests: toOptionalJson(saved.digests),
    installedWith: saved.installedWith && JSON.stringify(saved.installedWith),
    absent: saved.absent,
    protect,
  });
  return { inputs, failures: failures(refusals.map(formatRefusal)) };
}
