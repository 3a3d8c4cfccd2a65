// Inheritance from `defaults` to a group to a node. Values keep their place in the file through the merge.
import { deepmerge } from "deepmerge-ts";
import type { Location, Problems } from "./problems.js";
import { child, isNull, type MapEntry, type MapTree, type Tree } from "./tree.js";

const APPENDING = new Set(["certSANs", "systemExtensions", "kernelArgs"]);
const SOURCE = Symbol("source");

/** A class, so that deepmerge takes it whole: the most specific one wins. */
class Leaf {
  constructor(readonly entry: MapEntry) {}
}

type Unfolded = Leaf | Leaf[] | Settings;

/** One level, or several merged, in the form in which deepmerge's own rules are those of cluster.yaml. */
export interface Settings {
  readonly [key: string]: Unfolded;
  readonly [SOURCE]: Leaf;
}

function unfold(entry: MapEntry, tree: MapTree, isTop: boolean): Settings {
  const result: Record<string, Unfolded> = {};
  for (const [key, item] of tree.entries) {
    const { value } = item;
    // `nodeLabels:` with its lines commented out sets nothing; only a written null removes.
    if (isTop && value.kind === "scalar" && isNull(value) && value.text === "") continue;
    if (value.kind === "map") result[key] = unfold(item, value, false);
    else if (value.kind === "list" && isTop && APPENDING.has(key)) {
      result[key] = value.items.map((element) => new Leaf({ keyAt: item.keyAt, value: element }));
    } else result[key] = new Leaf(item);
  }
  return { ...result, [SOURCE]: new Leaf(entry) };
}

function foldEntry(value: Unfolded): MapEntry | undefined {
  if (value instanceof Leaf) return isNull(value.entry.value) ? undefined : value.entry;
  if (!Array.isArray(value)) return { keyAt: value[SOURCE].entry.keyAt, value: fold(value) };
  const keyAt = value.at(-1)?.entry.keyAt;
  return keyAt && { keyAt, value: { kind: "list", at: keyAt, items: value.map((leaf) => leaf.entry.value) } };
}

/** The merged settings as one tree, without the keys that a null removed. */
export function fold(settings: Settings): MapTree {
  const entries = new Map<string, MapEntry>();
  for (const [key, value] of Object.entries(settings)) {
    const entry = foldEntry(value);
    if (entry) entries.set(key, entry);
  }
  return { kind: "map", at: settings[SOURCE].entry.value.at, entries };
}

/** Puts `level` over `inherited`. */
export function inherit(inherited: Settings | undefined, level: MapTree, problems: Problems): Settings {
  const own = unfold({ keyAt: level.at, value: level }, level, true);
  const base: Record<string, Unfolded> = { ...inherited };
  const sets = (key: string, inner?: string): boolean => {
    const value = inner ? child(child(level, key), inner) : child(level, key);
    return value !== undefined && !isNull(value);
  };
  if (sets("installDisk")) delete base.installDiskSelector;
  if (sets("installDiskSelector")) delete base.installDisk;
  // Another provider has no use for the passphrase or endpoint of the one before.
  if (sets("diskEncryption", "provider")) delete base.diskEncryption;
  for (const key of ["nodeLabels", "nodeAnnotations", "nodeTaints", "vars"]) {
    const map = child(level, key);
    if (map?.kind === "map") reportValueless(map, key, problems);
  }
  return deepmerge(base, own) as Settings;
}

function reportValueless(map: MapTree, name: string, problems: Problems): void {
  for (const [key, { keyAt, value }] of map.entries) {
    if (value.kind === "scalar" && isNull(value) && value.text === "") {
      problems.error(
        keyAt,
        `${name}: "${key}" has no value`,
        'write "" for an empty one, or null to remove an inherited one',
      );
    }
  }
}

/** The entries of a mapping whose keys pass `keep`. */
export function pick(tree: MapTree, keep: (key: string) => boolean): MapTree {
  return { ...tree, entries: new Map([...tree.entries].filter(([key]) => keep(key))) };
}

/** A mapping where one is wanted. A key without a value counts as an empty one. */
export function asMapping(tree: Tree | undefined, at: Location, name: string, problems: Problems): MapTree {
  if (tree?.kind === "map") return tree;
  if (tree && !isNull(tree))
    problems.error(tree.at, `${name} must be a mapping`, "write it as name: value lines, without -");
  return { kind: "map", at: tree?.at ?? at, entries: new Map() };
}
