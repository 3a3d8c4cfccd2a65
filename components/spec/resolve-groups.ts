// Walks `defaults`, the groups and their nodes.
import { decode, reportMissing, reportUnknownKey } from "./decode.js";
import { asMapping, fold, inherit, pick } from "./inherit.js";
import type { GroupSpec, NodeSpec, Os } from "./model.js";
import { nodeConfigShape, nodeSchema } from "./node-schema.js";
import { Problems } from "./problems.js";
import { substitute } from "./references.js";
import { isInherited, type NodeContext, osOf, reportOtherOsKeys, resolveNode } from "./resolve-node.js";
import { clusterSchema, groupSchema, groupShape, settingsShape } from "./schema.js";
import { child, locate, type MapTree, type Tree } from "./tree.js";
import { name as nameSchema } from "./values.js";
import { resolveVars } from "./vars.js";

/** Reports the keys that may not stand at a level, saying where they belong. */
export function checkKeys(level: MapTree, shape: object, problems: Problems): void {
  for (const [key, { keyAt }] of level.entries) {
    // A key that starts with x- only holds anchors for the rest of the file.
    if (Object.hasOwn(shape, key) || (shape === clusterSchema.shape && key.startsWith("x-"))) continue;
    let hint: string | undefined;
    if (Object.hasOwn(nodeConfigShape, key))
      hint = /^(domain|talosVersion)$/.test(key) ? undefined : 'move it under "defaults", a group or a node';
    else if (Object.hasOwn(nodeSchema.shape, key)) hint = "move it to a node";
    else if (Object.hasOwn(groupShape, key)) hint = "move it to a group";
    else if (Object.hasOwn(settingsShape, key))
      hint = /^(labels|annotations)$/.test(key)
        ? `use "node${key[0]?.toUpperCase()}${key.slice(1)}"`
        : "move it to the top of the file";
    reportUnknownKey(key, keyAt, Object.keys(shape), hint, problems);
  }
}

export interface ResolvedGroups {
  readonly groups: GroupSpec[];
  readonly nodes: NodeSpec[];
  /** The nodes that have all that rendering needs. */
  readonly sound: NodeSpec[];
  hasWorkers: boolean;
  controlPlaneOs: Os;
}

export function resolveGroups(context: NodeContext, only: ReadonlySet<string> | undefined): ResolvedGroups {
  const { root, problems } = context;
  const result: ResolvedGroups = { groups: [], nodes: [], sound: [], hasWorkers: false, controlPlaneOs: "talos" };
  const configOf = (level: MapTree): MapTree =>
    pick(level, (key) => Object.hasOwn(nodeConfigShape, key) && isInherited(key));
  const named = (tree: Tree | undefined, at: Tree["at"], what: string) =>
    [...asMapping(tree, at, what, problems).entries].map(([name, { keyAt, value }]) => {
      const fault = nameSchema.safeParse(name).error?.issues[0];
      if (fault) problems.error(keyAt, fault.message);
      return { name, at: keyAt, level: asMapping(value, keyAt, name, problems) };
    });
  const defaults = asMapping(child(root, "defaults"), root.at, "defaults", problems);
  checkKeys(defaults, nodeConfigShape, problems);
  const base = inherit(
    inherit(
      undefined,
      pick(root, (key) => key === "vars"),
      problems,
    ),
    configOf(defaults),
    problems,
  );

  for (const group of named(child(root, "groups"), root.at, "groups")) {
    checkKeys(group.level, groupSchema.shape, problems);
    reportMissing({ ...group.level, at: group.at }, { role: groupShape.role }, `the group ${group.name}`, problems);
    const inherited = inherit(base, configOf(group.level), problems);
    const own = pick(group.level, (key) => Object.hasOwn(groupShape, key));
    // A variable may use one that only the nodes set, so faults among the variables are left for them to report.
    const vars = resolveVars(fold(inherited), new Problems());
    const { role, rollout } = decode(substitute(own, vars, problems) as MapTree, groupShape, problems);
    const members = named(child(group.level, "nodes"), group.at, `the nodes of ${group.name}`);
    if (role && rollout) {
      const { maxUnavailable: limit, timeout } = rollout;
      const maxUnavailable =
        typeof limit === "number"
          ? limit
          : Math.max(1, Math.floor((Number.parseInt(limit, 10) * members.length) / 100));
      if (role === "controlplane" && maxUnavailable > 1) {
        problems.error(
          locate(group.level, ["rollout", "maxUnavailable"]),
          "control planes change one at a time",
          "remove maxUnavailable here",
        );
      }
      result.groups.push({ name: group.name, role, maxUnavailable, timeoutMs: timeout });
    }
    result.hasWorkers ||= role === "worker" && members.length > 0;
    if (role === "controlplane" && members[0]) {
      const first = fold(inherit(inherited, configOf(members[0].level), new Problems()));
      result.controlPlaneOs = osOf(first, vars, new Problems());
    }
    const systems = new Set<Os>();
    for (const { name, at, level } of members.filter((member) => !only || only.has(member.name))) {
      checkKeys(level, nodeSchema.shape, problems);
      const node = resolveNode(
        {
          name,
          at,
          group: group.name,
          role: role ?? "controlplane",
          levels: [defaults, group.level, level],
          inherited,
        },
        context,
      );
      result.nodes.push(node);
      systems.add(node.os);
      const canRender =
        node.addresses.length > 0 &&
        Boolean(node.installDisk ?? node.installDiskSelector) &&
        (node.macs.length > 0 || !node.netboot);
      if (role && canRender) result.sound.push(node);
    }
    if (!only && systems.size > 0) reportOtherOsKeys(group.level, [...systems], `the group ${group.name}`, problems);
  }
  return result;
}
