// Whatever is done to a source, an import gives a located error or a result.
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { importOmni } from "../../../cli/import/omni/index.js";
import { importTalhelper } from "../../../cli/import/talhelper/index.js";
import { importTyphoon } from "../../../cli/import/typhoon/index.js";
import { fixture, imported } from "./support.js";

const RUNS = Number(process.env.FUZZ_RUNS ?? 24);
const TEXTS = [
  "",
  " ",
  "$",
  "${",
  "${a}",
  "$$",
  "{{",
  "@",
  "@.",
  "@/",
  "TODO: a",
  "constructor",
  "__proto__",
  "a,b",
  "../x",
  "\n",
  "[",
  "}",
  '"',
  "*a",
  "1e999",
  "-1",
  "é",
];
const junk = fc.oneof(
  fc.constantFrom(...TEXTS, null, true, 0, [], {}, [null], [[]], [{}], { a: null }),
  fc.jsonValue({ maxDepth: 2 }),
);

function places(value) {
  return typeof value === "object" && value !== null
    ? Object.keys(value).flatMap((key) => [[value, key], ...places(value[key])])
    : [];
}

/** Replaces a few values of a YAML text. */
const otherValues = (text) =>
  fc.array(fc.tuple(fc.nat(), junk), { minLength: 1, maxLength: 3 }).map((changes) => {
    const documents = parseAllDocuments(text, { merge: true }).map((document) => document.toJS());
    const all = places(documents);
    for (const [index, value] of changes) Reflect.set(...all[index % all.length], structuredClone(value));
    return documents.map((document) => stringify(document)).join("---\n");
  });

/** Replaces a few characters. */
const otherText = (text) =>
  fc
    .tuple(fc.nat(text.length), fc.nat(12), fc.constantFrom(...TEXTS))
    .map(([start, length, inserted]) => text.slice(0, start) + inserted + text.slice(start + length));

/** Replaces the value of one argument. */
const otherArgument = (text) =>
  fc
    .tuple(
      fc.nat(),
      fc.oneof(
        junk.map((value) => JSON.stringify(value)),
        fc.constantFrom(
          "local.workers",
          "a.b",
          "[local.a]",
          "file(1)",
          "local.workers[*]",
          "-1",
          "!true",
          "format()",
          '"%{ for a in [1] }a%{ endfor }"',
          "(null)",
        ),
      ),
    )
    .map(([index, value]) => {
      const lines = text.match(/^ +\w+ += .*[^[{\w]$/gm);
      return text.replace(lines[index % lines.length], (line) => `${line.split("=")[0]}= ${value}`);
    });

test.each([
  ["talhelper-legacy", "talconfig.yaml", otherValues, (file, problems) => importTalhelper(file, {}, problems), RUNS],
  ["talhelper", "talconfig.yaml", otherValues, (file, problems) => importTalhelper(file, {}, problems), RUNS / 4],
  ["omni", "template.yaml", otherValues, (file, problems) => importOmni(file, {}, problems), RUNS],
  ["typhoon", "cluster.tf", otherArgument, importTyphoon, RUNS],
])("%s", async (name, main, otherStructure, read, numRuns) => {
  const files = fixture(name);
  const texts = fc.oneof({ arbitrary: otherStructure(files[main]), weight: 3 }, otherText(files[main]));
  await fc.assert(
    fc.asyncProperty(texts, async (text) => {
      const {
        errors,
        notes,
        left = [],
        file,
      } = await imported({ ...files, [main]: text }, (source, problems) => read(join(source, main), problems));
      for (const line of [...errors, ...notes, ...left]) expect(line).toMatch(/^[^:]*:\d+:\d+: \S/);
      expect(errors.length > 0 || "groups" in file).toBe(true);
    }),
    { numRuns, seed: Number(process.env.FUZZ_SEED ?? 8), endOnFailure: true },
  );
});
