// talhelper's variables: the talenv files over the process's environment, and their substitution.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { isScalar, parseDocument } from "yaml";
import { type Location, type Problems, UserError } from "../../../components/spec/problems.js";
import type { Tree } from "../../../components/spec/tree.js";
import { parseYaml } from "../../../components/spec/yaml.js";
import { decryptDocuments, isEncrypted } from "../../secrets/sops.js";
import { blank, leniently, readNamed } from "../draft.js";
import { holdsReference, type References } from "../references.js";
import { isSecretName } from "../talos/lift-secrets.js";
import { editScalars } from "../yaml-text.js";

const ENV_FILES = ["talenv.yaml", "talenv.sops.yaml", "talenv.yml", "talenv.sops.yml"];
/** One line of a talenv file, which talhelper reads as dotenv and not as YAML. Node's own reader has no `NAME: value`. */
const ASSIGNMENT = /(?:[ \t]*(?:export +)?([\w.]+)[ \t]*[:=][ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*)))?.*\n?/g;
const MAX_VALUE = 4096;
/** `$$`, `$NAME`, `${NAME}`, and `${NAME:-fallback}` with its relatives. */
const EXPANSION = /\$(?:\$|(?!_\b)(\w+)|\{(\w+)(?:(:?[-=+])([^}\n]{0,999}))?\})/g;
/** Stands for the `$` of a reference of ours, while the user's own text is escaped. */
const MARK = "\u0000";

interface Variable {
  /** Absent where its file cannot be decrypted. */
  readonly value: string | undefined;
  readonly isSecret: boolean;
}

/** Whether YAML reads unquoted text as this very text, and not as a number, a switch or a list. */
function staysText(text: string): boolean {
  const { contents } = parseDocument(text, { logLevel: "silent" });
  return isScalar(contents) && contents.value === text;
}

/** The documents of a SOPS file, or undefined after a warning. */
export async function decryptOrWarn(file: string, documents: Tree[], problems: Problems): Promise<Tree[] | undefined> {
  try {
    return await decryptDocuments(file, documents);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    problems.warn({ file, line: 1, col: 1 }, `this file cannot be decrypted: ${error.message}`);
    return undefined;
  }
}

export class Environment {
  /** By value, how a text was written before its variables were filled in. */
  readonly spellings = new Map<string, string>();
  private readonly variables = new Map<string, Variable>();

  constructor(
    private readonly references: References,
    private readonly problems: Problems,
  ) {}

  /** Later files win. Without `files`, those with talhelper's default names beside the talconfig. */
  async load(talconfig: string, files: readonly string[] | undefined): Promise<void> {
    for (const file of files ?? ENV_FILES.map((name) => join(dirname(talconfig), name)).filter(existsSync)) {
      const text = readNamed(file, { file, line: 1, col: 1 }, this.problems) ?? "";
      if (isEncrypted(text)) await this.loadEncrypted(file, text);
      else this.loadClear(file, text);
    }
  }

  private loadClear(file: string, text: string): void {
    const earlier = new Map<string, Variable>();
    let line = 1;
    for (const [whole, name, double, single, bare] of text.matchAll(ASSIGNMENT)) {
      if (name) {
        let isSecret = isSecretName(name);
        const written =
          double?.replace(/\\([^$])/g, (_, char) => (char === "n" ? "\n" : char)) ?? bare?.replace(/\s#.*/, "").trim();
        const value =
          single ??
          written?.replace(/(\\)?\$\{?([A-Z\d_]+)\}?/g, (reference, isEscaped, other: string) => {
            if (isEscaped) return reference.slice(1);
            isSecret ||= earlier.get(other)?.isSecret === true;
            return earlier.get(other)?.value?.slice(0, MAX_VALUE) ?? "";
          });
        earlier.set(name, { value, isSecret });
      } else if (!/^\s*(#.*|---\s*)?$/s.test(whole)) {
        this.problems.warn(
          { file, line, col: 1 },
          "this line is not imported: it is not NAME: value",
          "correct it, and import again",
        );
      }
      line += whole.split("\n").length - 1;
    }
    for (const [name, variable] of earlier) this.variables.set(name, variable);
  }

  private async loadEncrypted(file: string, text: string): Promise<void> {
    const documents = leniently(this.problems, (own) => parseYaml(text, file, own)) ?? [];
    const decrypted = await decryptOrWarn(file, documents, this.problems);
    for (const document of decrypted ?? documents) {
      for (const [name, { value }] of document.kind === "map" ? document.entries : []) {
        if (value.kind === "scalar") this.variables.set(name, { value: decrypted && value.text, isSecret: true });
      }
    }
  }

  private find(name: string): Variable | undefined {
    const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
    return this.variables.get(name) ?? (value === undefined ? undefined : { value, isSecret: isSecretName(name) });
  }

  /** Substitutes as talhelper does. A secret becomes a reference; so does another variable, with `keepVariables`. */
  expand(text: string, at: () => Location, keepVariables: boolean): string {
    const marked = (reference: string): string => MARK + reference.slice(1);
    const replace = (whole: string, bare?: string, braced?: string, operator?: string, fallback = ""): string => {
      const name = bare ?? braced;
      if (name === undefined) return whole.slice(1);
      const variable = this.find(name);
      const isFilled = variable !== undefined && variable.value !== "";
      const otherwise = (): string => (fallback.startsWith("$") ? fallback.replace(EXPANSION, replace) : fallback);
      if (fallback && operator?.endsWith("+")) return variable ? otherwise() : "";
      if (fallback && !(operator?.startsWith(":") ? isFilled : variable)) return otherwise();
      if (!isFilled) {
        const hint = isSecretName(name) ? "set it as a secret of the stack" : "fill it in under vars";
        this.problems.warn(at(), `the variable ${name} is not set`, `${hint}, or set it and import again`);
        const unset = isSecretName(name)
          ? this.references.secret(name, undefined)
          : this.references.variable(name, blank(`the value of ${name}`));
        return marked(unset);
      }
      const { value = "", isSecret } = variable;
      if (isSecret) return marked(this.references.secret(name, variable.value));
      return keepVariables && !/\$\{/.test(value) ? marked(this.references.variable(name, value)) : value;
    };
    return this.references.escape(text.replaceAll(MARK, "").replace(EXPANSION, replace)).replaceAll(MARK, "$");
  }

  /** Substitutes in the text of a valid YAML file, but not in its comments. */
  expandYaml(text: string, place: (line: number) => Location): string {
    return editScalars(text, ({ raw, plain, isKey, inFlow, line }) => {
      if (!raw.includes("$")) return raw;
      const at = (): Location => place(line());
      const filled = this.expand(raw, at, false);
      if (isKey && holdsReference(filled))
        this.problems.warn(at(), "a key cannot hold a secret or a blank", "write the key out in the copy");
      // A variable of cluster.yaml is always text, so one that stands for anything else is written out.
      const result = isKey || (plain && !staysText(filled)) ? filled : this.expand(raw, at, true);
      return plain && inFlow && holdsReference(result) ? JSON.stringify(result) : result;
    });
  }

  /** Substitutes in the talconfig itself, apart from its patches, which are YAML of their own. */
  expandTree(tree: Tree): Tree {
    if (tree.kind === "list") return { ...tree, items: tree.items.map((item) => this.expandTree(item)) };
    if (tree.kind === "map") {
      const entries = [...tree.entries].map(([key, { keyAt, value }]) => {
        const entry = { keyAt, value: key === "patches" ? value : this.expandTree(value) };
        return [this.expand(key, () => keyAt, false), entry] as const;
      });
      return { ...tree, entries: new Map(entries) };
    }
    // talhelper writes the file anew before it reads it, which makes 1.3 of an unquoted 1.30.
    if (typeof tree.value === "number") return { ...tree, text: String(tree.value) };
    if (!tree.text.includes("$")) return tree;
    const text = this.expand(tree.text, () => tree.at, false);
    if (tree.plain && !holdsReference(text) && !staysText(text)) {
      const [reread] = leniently(this.problems, (own) => parseYaml(text, tree.at.file, own), tree.at) ?? [];
      if (reread) return { ...reread, at: tree.at };
    }
    const spelling = this.expand(tree.text, () => tree.at, true);
    if (spelling !== text) this.spellings.set(text, spelling);
    return { ...tree, text, value: text };
  }
}
