// Says where src/render/talos/schema.json differs from what a talosctl knows: see docs/contributing/talos-releases.md.
// `talosctl docs` omits deprecated fields, so fields are found by offering Talos's decoder every key in the binary.
// Usage: npm run talos-schema -- PATH_OF_TALOSCTL [KIND...]
const { isDeepStrictEqual } = require("node:util");
const load = require("../bin/load.js");
const { Talosctl } = require("./talosctl.js");

const { KINDS, MAIN, kindReleases, structType } = load("src/render/talos/schema.js");
const { releaseOf } = load("src/render/talos/versions.js");

const HEADER = ["apiVersion", "kind"];

/** The types that can stand for each scalar of the schema, as Talos's reference names them. */
const GO_TYPES = {
  string: ["string", "InstallDiskType", "RoutingTable"],
  bool: ["bool"],
  int: ["int", "int32", "int64"],
  u8: ["uint8"],
  u16: ["uint16"],
  u32: ["uint32", "FileMode"],
  u64: ["uint", "uint64"],
  ports: ["PortRange"],
  duration: ["Duration"],
  ip: ["Addr"],
  prefix: ["Prefix"],
  ipport: ["AddrPort"],
  url: ["URL", "Endpoint"],
  mac: ["HardwareAddr"],
  base64: ["Base64Bytes"],
  cel: ["Expression"],
  size: ["ByteSize"],
  share: ["Size"],
  disksize: ["DiskSize"],
  sizematch: ["InstallDiskSizeMatcher"],
};
const GO_ALIASES = { Env: "map[string]string", Args: "map[string]ArgValue", PortRanges: "[]PortRange" };
const SCALAR_GO_TYPES = new Set(Object.values(GO_TYPES).flat());

function fits(type, goName) {
  const [, container, item] = /^(\[\]|map\[string\])?(.*)$/.exec(GO_ALIASES[goName] ?? goName);
  if (container) return type.kind === (container === "[]" ? "list" : "map") && fits(type.of, item);
  if (type.kind === "scalar") return GO_TYPES[type.name].includes(item);
  if (type.kind === "object") return item === "Unstructured";
  if (type.kind === "argument") return item === "ArgValue";
  return ["struct", "enum"].includes(type.kind) && !SCALAR_GO_TYPES.has(item);
}

const isIn = ({ since, until }, release) => since <= release && release < until;
const innermost = (type) => (type.of ? innermost(type.of) : type);

function fieldsOf(struct, release) {
  return [...struct.fields].flatMap(([name, definitions]) =>
    definitions.filter((field) => isIn(field, release)).map((field) => [name, field]),
  );
}

/** Puts a value of the innermost type into the lists and maps around that type. */
function wrap(type, value) {
  if (!type.of) return value;
  return type.kind === "list" ? [wrap(type.of, value)] : { key: wrap(type.of, value) };
}

const unwrap = (type, value) => (type.of && value ? unwrap(type.of, Object.values(value)[0]) : value);

/** A value of the type in which every struct has all of `names` as keys. The decoder then lists the wrong ones. */
function probeOf(type, names, release) {
  const struct = innermost(type);
  if (struct.kind !== "struct") return null;
  const fields = fieldsOf(struct, release).map(([name, field]) => [name, probeOf(field.type, names, release)]);
  return wrap(type, Object.fromEntries([...names.map((name) => [name, null]), ...fields]));
}

/**
 * One line for each difference, which begins with `new`, `gone` or `changed` and the document or field.
 * @param only the kinds to compare; all where it is empty
 * @param version the release whose part of the schema is compared
 */
function compareSchema(talosctl, only = [], version = talosctl.version()) {
  const release = releaseOf(version);
  const reference = talosctl.reference();
  const tags = talosctl.tags();
  const documentedNames = [...reference.keys()].map((path) => path.split(".").at(-1));
  const names = [...new Set([...tags.map(({ name }) => name), ...documentedNames])];
  const lines = [];
  const replacedNames = new Set();

  function reportNew(path) {
    const inside = [...reference].filter(([each]) => each.startsWith(`${path}.`));
    for (const [each, { type = "not in the reference", values = [] } = {}] of [
      [path, reference.get(path)],
      ...inside,
    ]) {
      lines.push(`new ${each}: ${[type, values.join("|")].filter(Boolean).join(" ")}`);
    }
  }

  function compareField(path, name, { type, replaced, alwaysWritten }, documentWith) {
    const documented = reference.get(path);
    if (documented && !fits(type, documented.type)) lines.push(`changed ${path}: its type is ${documented.type}`);
    const { values } = innermost(type);
    const unlisted = (values && documented?.values.filter((value) => !values.includes(value))) ?? [];
    // The reference also names values that the decoder refuses.
    const added = unlisted.filter((value) => talosctl.decodes(documentWith(wrap(type, value))));
    if (added.length > 0) lines.push(`changed ${path}: it also takes ${added.join("|")}`);
    // A tag does not tell its struct, so any field of the same name vouches for this one.
    const namesakes = tags.filter((tag) => tag.name === name);
    if (namesakes.length > 0 && !namesakes.some((tag) => tag.replaced === replaced && tag.omitted !== alwaysWritten)) {
      lines.push(`changed ${path}: its tag is ${[...new Set(namesakes.map(({ text }) => text))].join(" or ")}`);
    }
    if (replaced) replacedNames.add(name);
  }

  /**
   * @param refused the part of the probe that talosctl does not know, at this place
   * @param documentWith makes the document that has a given value at this place
   */
  function compareStruct(path, struct, refused, documentWith) {
    if (!refused) return void lines.push(`changed ${path}: it is no struct`);
    const fields = new Map(fieldsOf(struct, release));
    for (const name of names) {
      const isHeader = !path.includes(".") && HEADER.includes(name);
      if (!fields.has(name) && !Object.hasOwn(refused, name) && !isHeader) reportNew(`${path}.${name}`);
    }
    for (const [name, field] of fields) {
      const place = `${path}.${name}`;
      if (!path.includes(".") && HEADER.includes(name)) continue;
      const within = (value) => documentWith({ [name]: value });
      // An unknown key comes back whole. So does a known struct without fields, so talosctl is asked once more.
      if (isDeepStrictEqual(refused[name], probeOf(field.type, names, release)) && !talosctl.decodes(within(null))) {
        lines.push(`gone ${place}`);
        continue;
      }
      compareField(place, name, field, within);
      const inner = innermost(field.type);
      if (inner.kind !== "struct") continue;
      compareStruct(place, inner, unwrap(field.type, refused[name]), (value) => within(wrap(field.type, value)));
    }
  }

  const kinds = [MAIN, ...KINDS.filter((kind) => isIn(kindReleases(kind), release))];
  const documentedKinds = [...reference.keys()].filter((path) => !path.includes("."));
  for (const kind of only) {
    if (![...kinds, ...documentedKinds].includes(kind)) throw new Error(`Talos ${version} has no kind ${kind}`);
  }
  const isWanted = (kind) => only.length === 0 || only.includes(kind);
  for (const kind of kinds.filter(isWanted)) {
    const documentWith = (fields) => ({ ...fields, ...(kind !== MAIN && { apiVersion: MAIN, kind }) });
    const refused = talosctl.unknownKeys(documentWith(probeOf(structType(kind), names, release)));
    if (refused) compareStruct(kind, structType(kind), refused, documentWith);
    else lines.push(`gone ${kind}`);
  }
  for (const kind of documentedKinds.filter(isWanted)) if (!kinds.includes(kind)) reportNew(kind);
  for (const { name, replaced, text } of only.length === 0 ? tags : []) {
    if (replaced && !replacedNames.has(name)) lines.push(`changed ${name}: a field of this name has the tag ${text}`);
  }
  return lines;
}

function main([program, ...kinds]) {
  if (!program) throw new Error("usage: npm run talos-schema -- PATH_OF_TALOSCTL [KIND...]");
  const talosctl = new Talosctl(program);
  const lines = compareSchema(talosctl, kinds);
  console.log(lines.join("\n") || `The schema agrees with talosctl ${talosctl.version()}.`);
  return lines.length > 0 ? 1 : 0;
}

if (require.main === module) {
  try {
    process.exitCode = main(process.argv.slice(2));
  } catch (error) {
    console.error(error.message);
    process.exitCode = 2;
  }
}

module.exports = { compareSchema };
