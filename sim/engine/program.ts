// The resources that a Cluster declares, for the model of the engine. Their inputs and dependencies come from
// src/plan, as those of the components do.
import type { BuiltCluster, BuiltNode } from "../../src/plan/build.js";
import {
  announcementOf,
  HELD,
  HELD_HOOK,
  type HookKind,
  type HookResource,
  hookEnvironment,
  hookInputs,
  hookName,
  leftOutHook,
  ONE_TIME_HOOK,
  REMOVAL_HOOK,
} from "../../src/plan/hook-resources.js";
import {
  BOOT_PROFILE_INPUTS,
  CLUSTER_DEPENDENCIES,
  CONTROL_PLANE_DEPENDENCIES,
  childName,
  type InputTable,
  jsonInputs,
  MACHINE_INPUTS,
  MANIFESTS_INPUTS,
  type NodeKind,
  type ResourceKind,
  ROSTER_INPUTS,
  resourcesOf,
  secretsInputs,
} from "../../src/plan/resources.js";
import type { Selection } from "../../src/plan/selection.js";
import { refuseUncheckedRemoval } from "../../src/plan/targets.js";
import { predecessorsIn, wavesOf } from "../../src/plan/waves.js";
import { stored } from "../../src/state/codec.js";
import { TYPE_PREFIX } from "../../src/state/saved.js";
import type { Properties } from "./checkpoint.js";
import { UNKNOWN } from "./provider.js";
import type { Goal } from "./registrations.js";

export const COMMAND_TYPE = "command:local:Command";
const COMPONENT_PREFIX = "firesteel:index:";
/** The name that `runStack` gives its Cluster. */
const cluster = "cluster";

/** The stack's config under `firesteel:`. */
export interface Config {
  readonly secrets: Readonly<Record<string, string>>;
  readonly bundle: string | undefined;
}

export interface Context extends Config {
  /** Shows a line of the preview. Absent in any other run. */
  readonly announce?: ((message: string) => void) | undefined;
  readonly selection?: Selection | undefined;
}

/** Real URNs also hold the parents' types, which are the same for all resources of one type. */
const urnOf = (type: string, name: string): string => `${type}::${name}`;

const isHook = (kind: ResourceKind): kind is HookKind => ["powerOn", "afterReady", "afterRemove"].includes(kind);
const hookOf = (kind: HookKind): HookResource => (kind === "afterRemove" ? REMOVAL_HOOK : ONE_TIME_HOOK);

export function nodeUrn(kind: NodeKind, node: string, hook?: HookResource): string {
  const name = childName(cluster, node);
  return isHook(kind)
    ? urnOf(COMMAND_TYPE, hookName(name, kind, hook ?? hookOf(kind)))
    : urnOf(TYPE_PREFIX + kind, name);
}

/** What a URN stands for. A component's kind is its class. */
export function describeUrn(urn: string): { readonly kind: string; readonly node: string | undefined } {
  const [type = "", name = ""] = urn.split("::");
  const own = name.slice(childName(cluster, "").length);
  const [, node, hook] = (type === COMMAND_TYPE && /^(.*)-(powerOn|after[A-Z]\w+)(-held)?$/.exec(own)) || [];
  const kind = hook ?? type.slice(type.lastIndexOf(":") + 1);
  return { kind, node: node ?? (name === cluster || kind === "NodeGroup" ? undefined : own) };
}

const rendered = new WeakMap<object, Map<object, Properties>>();

/** A source is run several times, and its JSON is long. */
function inputsOf<Source extends object>(table: InputTable<Source>, source: Source): Properties {
  const byTable = rendered.get(source) ?? new Map<object, Properties>();
  const inputs = byTable.get(table) ?? withoutUndefined(jsonInputs(table, (input) => input(source)));
  rendered.set(source, byTable.set(table, inputs));
  return inputs;
}

const withoutUndefined = (inputs: Properties): Properties =>
  Object.fromEntries(Object.entries(inputs).filter(([, value]) => value !== undefined));

function component(kind: string, name: string, parent?: Goal, alias?: string): Goal {
  const type = COMPONENT_PREFIX + kind;
  const urn = urnOf(type, name);
  return { urn, type, isComponent: true, parent: parent?.urn, alias: alias && urnOf(type, alias), inputs: () => ({}) };
}

/** An `apply` on an output of `goal`, as a goal that registers nothing. */
function apply(goal: Goal, key: string, callback: (value: unknown) => void): Goal {
  const inputs: Goal["inputs"] = (outputOf) => void callback(outputOf(goal.urn, key));
  return { urn: `${goal.urn}.${key}`, type: "apply", dependsOn: [goal.urn], inputs };
}

function nodeGoals(node: BuiltNode, group: Goal, roster: Goal, after: readonly string[], config: Context): Goal[] {
  const { name, renamedFrom } = node.spec;
  const parent = component("Node", childName(cluster, name), group, renamedFrom && childName(cluster, renamedFrom));
  const isLeftOut = config.selection?.leavesOut(node.spec) === true;
  const asDeclared = (hook: HookResource): HookResource =>
    isLeftOut && hook !== REMOVAL_HOOK ? leftOutHook(hook) : hook;
  const child = (kind: NodeKind, dependsOn: string[], inputs: Goal["inputs"], hook?: HookResource): Goal => ({
    urn: nodeUrn(kind, name, hook),
    type: isHook(kind) ? COMMAND_TYPE : TYPE_PREFIX + kind,
    parent: parent.urn,
    alias: renamedFrom && nodeUrn(kind, renamedFrom, hook),
    ignoresChanges: hook && asDeclared(hook).ignoreChanges.includes("*"),
    dependsOn,
    inputs,
  });
  const commandInputs = (kind: HookKind, hook: HookResource): Properties => ({
    ...Object.fromEntries(hookInputs(kind, asDeclared(hook)).map(([key, input]) => [key, input(node)])),
    environment: hookEnvironment(kind, node, config.secrets, (value) => value),
  });
  const announceIfPlanned = (goal: Goal, kind: HookKind, hook: HookResource): Goal =>
    apply(goal, "stdout", (output) => {
      const announcement = announcementOf(kind, hook, node);
      if (announcement && !isLeftOut && output === UNKNOWN) config.announce?.(announcement);
    });
  const goals = [parent];
  const runners: string[] = [];
  for (const { kind, dependsOn: kinds } of resourcesOf(node.spec)) {
    const dependsOn = kinds.map((other) => (other === "Roster" ? roster.urn : nodeUrn(other, name)));
    if (kind === "BootProfile") {
      goals.push(child(kind, dependsOn, () => ({ cluster, name, ...inputsOf(BOOT_PROFILE_INPUTS, node) })));
    } else if (kind === "Machine") {
      goals.push(
        child(kind, [...dependsOn, ...runners, ...after], () => ({ cluster, ...inputsOf(MACHINE_INPUTS, node) })),
      );
    } else {
      const first = child(kind, dependsOn, () => commandInputs(kind, hookOf(kind)), hookOf(kind));
      goals.push(first);
      if (kind === "afterRemove") continue;
      const ifHeld: Goal["inputs"] = (outputOf) =>
        outputOf(first.urn, "stdout") === HELD ? commandInputs(kind, HELD_HOOK) : undefined;
      const held = child(kind, [...dependsOn, first.urn], ifHeld, HELD_HOOK);
      goals.push(held, announceIfPlanned(first, kind, ONE_TIME_HOOK), announceIfPlanned(held, kind, HELD_HOOK));
      runners.push(held.urn);
    }
  }
  return goals;
}

export function goalsOf(built: BuiltCluster, config: Context): Goal[] {
  const { spec, nodes } = built;
  const root = component("Cluster", cluster);
  const urnsOf = (kind: "Secrets" | "Roster" | "Machine"): string[] =>
    kind === "Machine" ? nodes.map((node) => nodeUrn(kind, node.spec.name)) : [urnOf(TYPE_PREFIX + kind, cluster)];
  const own = (kind: "Secrets" | "Roster" | "Manifests", inputs: Properties): Goal => ({
    urn: urnOf(TYPE_PREFIX + kind, cluster),
    type: TYPE_PREFIX + kind,
    parent: root.urn,
    dependsOn: kind === "Secrets" ? [] : CLUSTER_DEPENDENCIES[kind].flatMap(urnsOf),
    inputs: () => ({ cluster, ...inputs }),
  });
  const roster = own("Roster", {
    ...inputsOf(ROSTER_INPUTS, built),
    secrets: JSON.stringify(config.secrets),
    stack: "stack",
  });
  const checkedRoster = apply(roster, "nodeNames", (saved) => {
    if (saved !== UNKNOWN) refuseUncheckedRemoval(saved as string[] | undefined, spec.nodes);
  });
  const controlPlanes = spec.nodes.filter(({ role }) => role === "controlplane");
  let predecessors: ReadonlyMap<string, readonly string[]> | undefined;
  const inItsWave = (goal: Goal, node: string): Goal => {
    if (config.announce || goal.urn !== nodeUrn("Machine", node)) return goal;
    const awaits: Goal["awaits"] = (outputOf) => {
      const precedence = outputOf(roster.urn, "precedence") as string | undefined;
      predecessors ??= predecessorsIn(
        wavesOf(built.roster, precedence === UNKNOWN ? {} : stored.Roster.precedence.readOptional(precedence)),
      );
      return predecessors.get(node)?.map((each) => nodeUrn("Machine", each)) ?? [];
    };
    return { ...goal, awaits };
  };
  const groups = spec.groups.flatMap(({ name, role }) => {
    const group = component("NodeGroup", childName(cluster, name), root);
    const after = controlPlanes.flatMap((each) =>
      resourcesOf(each)
        .filter(({ kind }) => CONTROL_PLANE_DEPENDENCIES[role].includes(kind))
        .map(({ kind }) => nodeUrn(kind, each.name)),
    );
    const members = nodes.filter((node) => node.spec.group === name);
    return [
      group,
      ...members.flatMap((node) =>
        nodeGoals(node, group, roster, [checkedRoster.urn, ...after], config).map((goal) =>
          inItsWave(goal, node.spec.name),
        ),
      ),
    ];
  });
  return [
    root,
    { ...own("Secrets", withoutUndefined({ imported: config.bundle, ...secretsInputs(spec) })), protect: spec.protect },
    roster,
    checkedRoster,
    ...groups,
    own("Manifests", inputsOf(MANIFESTS_INPUTS, built)),
  ];
}
