// The edit that a preview's steps and diagnostics describe.

import { isDeepStrictEqual } from "node:util";
import type { JsonObject } from "../config/tree.js";
import { planNode, runningHooks } from "../plan/consequence.js";
import { COMMANDS } from "../plan/hook-resources.js";
import { type Field, stored } from "../state/codec.js";
import type { NodePlan, NodeState, RosterRecord } from "../state/records.js";
import { TYPE_PREFIX } from "../state/saved.js";
import { readRoster } from "../state/stored-roster.js";
import { withCharts } from "./charts.js";
import { announcedChartsOf, announcedOrderOf, errorsOf, notesOf } from "./diagnostics.js";
import { asStored, type Edit, type NodeEdit, type Sides } from "./edit.js";
import type { Preview, Step } from "./preview.js";

const KINDS = ["Machine", "BootProfile", "Roster", "Manifests"];
/** What only holds other resources together. */
const SCAFFOLD = /^(firesteel:index:|pulumi:pulumi:Stack$|pulumi:providers:pulumi(-nodejs)?$)/;
/** Steps that change nothing, and the two halves of a replacement, which has a step of its own. */
const SILENT = /^(same|read|refresh|discard|remove-pending-replace|(create|read)-replacement|discard-replaced)$/;

interface Resource extends Step {
  readonly stack: string;
  readonly type: string;
  readonly name: string;
}

function resourceOf(step: Step): Resource {
  const [stack = "", , types = "", ...name] = step.urn.slice("urn:pulumi:".length).split("::");
  return { ...step, stack, type: types.split("$").at(-1) ?? "", name: name.join("::") };
}

const isDeleted = ({ op }: Step): boolean => op.startsWith("delete");

/** An input that holds a JSON object. A secret one, and one that is not known yet, are plain words instead. */
function objectIn<T>(state: Step["oldState"], field: Field<T>): T | undefined {
  const text = state?.inputs?.[field.key];
  return typeof text === "string" && text.startsWith("{") ? field.read(text) : undefined;
}

function sides<T>(step: Step | undefined, field: Field<T>): Sides<T> {
  const [before, after] = [step?.oldState, step?.newState].map((state) => objectIn(state, field));
  // Comparing with what cannot be seen would show every field as removed.
  return !step || (!after && !isDeleted(step)) ? {} : { before, after };
}

/** For a diff of fields, which needs no more of a value than that it is JSON. */
const jsonSides = (step: Step | undefined, field: Field<object>) => sides(step, field) as Sides<JsonObject>;

const { Machine } = stored;

const UNTOUCHED: NodePlan = { consequence: "nothing", summary: "nothing happens to the machine" };

/** Then only a machine's credentials are new, and its plan is that of an earlier run. Secret inputs all look alike. */
function hasSameInputs({ oldState, newState }: Step): boolean {
  const [before, after] = [oldState, newState].map((state) => ({ ...state?.inputs, __provider: "" }));
  return (
    isDeepStrictEqual(before, after) && Boolean(objectIn(newState, Machine.node) && objectIn(newState, Machine.config))
  );
}

export function planOf(machine: Step, acknowledge: readonly string[]): NodePlan {
  const node = objectIn(machine.oldState, Machine.node);
  const isUnfinished = machine.oldState?.outputs?.absent === "unfinished";
  if (isDeleted(machine)) {
    const absent = isUnfinished ? "unfinished" : (machine.oldState?.inputs?.absent as NodeState["absent"]);
    const removal = node && planNode({ node, config: {}, digests: {}, absent }, undefined, acknowledge);
    return removal ?? { consequence: "removal", summary: "is removed, and may be wiped", wipes: true };
  }
  if (machine.newState?.inputs?.leftOut) return UNTOUCHED;
  const plan = objectIn(machine.newState, Machine.plan);
  // The `plan` input is made without the outputs, which alone know of a creation that failed.
  const created = isUnfinished && !plan?.paused && objectIn(machine.newState, Machine.node);
  if (created) return planNode(undefined, { node: created, config: {}, digests: {} }, acknowledge);
  if (plan) return plan.consequence !== "nothing" && hasSameInputs(machine) ? UNTOUCHED : plan;
  return machine.oldState
    ? { consequence: "reboot", summary: "depends on a value that is not known yet, and may reboot", reboots: true }
    : { consequence: "create", summary: "is set up, with values that are not known yet" };
}

interface HookRun {
  /** The name of the node's resources. */
  readonly key: string;
  readonly node: unknown;
  readonly hook: string;
}

/** The hook that a step of a `command` resource runs, if it runs one. A removal's plan names its own. */
function hookRunOf({ op, type, name, oldState, newState }: Resource): HookRun[] {
  const [, key, hook] = /^(.*)-(powerOn|afterReady)(?:-held)?$/.exec(name) ?? [];
  const { create, update, environment } = newState?.inputs ?? {};
  const isUnpaused = update === COMMANDS.runIfHeld && oldState?.inputs?.update === COMMANDS.keepOutput;
  const runs = op === "update" ? isUnpaused : !op.startsWith("delete") && create !== COMMANDS.hold;
  const node = (environment as Record<string, unknown> | undefined)?.FIRESTEEL_NODE;
  return type === "command:local:Command" && key && hook && runs ? [{ key, node, hook }] : [];
}

function nodesOf(
  machines: Resource[],
  profiles: Resource[],
  hooks: HookRun[],
  acknowledge: readonly string[],
): NodeEdit[] {
  const byName = (resources: Resource[]) => new Map(resources.map((resource) => [resource.name, resource]));
  const [machineOf, profileOf] = [byName(machines), byName(profiles)];
  const hooksOf = new Map<string, HookRun[]>();
  for (const run of hooks) hooksOf.set(run.key, [...(hooksOf.get(run.key) ?? []), run]);
  const keys = [...new Set([...machineOf.keys(), ...profileOf.keys(), ...hooksOf.keys()])];
  // A note of the preview tells what waits for the nodes that are left out.
  const changing = keys.filter((key) => !machineOf.get(key)?.newState?.inputs?.leftOut);
  return changing.map((key) => {
    const [machine, profile, runs = []] = [machineOf.get(key), profileOf.get(key), hooksOf.get(key)];
    const [before, after] = [machine?.oldState, machine?.newState].map((state) => objectIn(state, Machine.node));
    const maxUnavailable = machine?.newState?.inputs?.maxUnavailable;
    const own = machine && machine.op !== "same" ? planOf(machine, acknowledge) : UNTOUCHED;
    const plan = runningHooks(
      own,
      runs
        .map(({ hook }) => hook)
        .sort()
        .reverse(),
    );
    return {
      name:
        (after ?? before)?.name ??
        String((profile?.newState ?? profile?.oldState)?.inputs?.name ?? runs[0]?.node ?? key),
      record: { before, after },
      config: sides(machine, Machine.config),
      boot: jsonSides(profile, stored.BootProfile.entry),
      isBootWritten: profile !== undefined,
      isNew: machine?.op === "create" || plan.consequence === "create",
      plan,
      maxUnavailable: typeof maxUnavailable === "number" ? maxUnavailable : undefined,
    };
  });
}

/** Pulumi's JSON hides even that a secret changed, so the resources carry a digest of each that they use. */
function changedSecrets(step: Step, field: Field<object> = stored.BootProfile.digests): string[] {
  const { before = {}, after = {} } = jsonSides(step, field);
  const changed = Object.keys(after).filter((key) => key in before && before[key] !== after[key]);
  return changed.flatMap((key) => /^secret:(.*)/.exec(key)?.[1] ?? []);
}

function manifestsOf(step: Step): Sides<JsonObject> {
  const { before, after } = sides(step, stored.Manifests.objects);
  const chartsIn = (state: Step["oldState"]) => {
    const text = state?.inputs?.charts;
    return typeof text === "string" && text.startsWith("[{") ? stored.Manifests.charts.read(text) : undefined;
  };
  return {
    before: asStored(withCharts(before, chartsIn(step.oldState))),
    after: asStored(withCharts(after, chartsIn(step.newState))),
  };
}

/** Undefined where a value is not known yet, or where the stack has several clusters, each with an order of its own. */
function rosterOf(steps: readonly Step[]): RosterRecord | undefined {
  const { settings, nodes, shared = "{}" } = steps[0]?.newState?.inputs ?? {};
  const isObject = (text: unknown): text is string => typeof text === "string" && text.startsWith("{");
  const isShown = steps.length === 1 && isObject(settings) && isObject(nodes) && isObject(shared);
  return isShown ? readRoster({ settings, nodes, shared }) : undefined;
}

/** The renewal of the client certificates has no place of its own in the report. */
const isOther = ({ type, op }: Resource): boolean =>
  type === `${TYPE_PREFIX}Secrets`
    ? op === "update"
    : !SCAFFOLD.test(type) && !KINDS.some((kind) => type === TYPE_PREFIX + kind);

export function editFromPreview(preview: Preview): Edit {
  const all = (preview.steps ?? []).map(resourceOf);
  const changed = all.filter(({ op }) => !SILENT.test(op));
  const ofKind = (kind: string, among = changed): Resource[] => among.filter(({ type }) => type === TYPE_PREFIX + kind);
  const acknowledge = ofKind("Roster").flatMap((step) => sides(step, stored.Roster.settings).after?.acknowledge ?? []);
  const machines = [...ofKind("Machine", all).filter(({ op }) => op === "same"), ...ofKind("Machine")];
  return {
    source: "preview",
    stack: all[0]?.stack,
    errors: errorsOf(preview),
    notes: notesOf(preview),
    losses: ofKind("Secrets")
      .filter((step) => isDeleted(step) || step.op === "replace")
      .map(() => "Deletes the cluster's certificate authorities and keys."),
    nodes: nodesOf(machines, ofKind("BootProfile"), changed.flatMap(hookRunOf), acknowledge),
    roster: rosterOf(ofKind("Roster", all).filter(({ op }) => op !== "refresh")),
    announcedOrder: announcedOrderOf(preview),
    settings: ofKind("Roster").map((step) => jsonSides(step, stored.Roster.settings)),
    manifests: ofKind("Manifests").map(manifestsOf),
    charts: announcedChartsOf(preview),
    secrets: [
      ...[...ofKind("BootProfile"), ...ofKind("Manifests")].flatMap((step) => changedSecrets(step)),
      ...ofKind("Manifests").flatMap((step) => changedSecrets(step, stored.Manifests.chartSecrets)),
    ],
    others: changed.filter(isOther).map(({ op, type, name }) => ({ op, type, name })),
  };
}
