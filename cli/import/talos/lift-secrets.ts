// Finds the secrets in a Talos config, and puts references in their place.
import { type Location, Problems } from "../../../components/spec/problems.js";
import { isJsonObject, type Json } from "../../../components/spec/tree.js";
import { parseYaml } from "../../../components/spec/yaml.js";
import { slug } from "../draft.js";
import { holdsReference, References } from "../references.js";
import { editScalars } from "../yaml-text.js";

const WORD =
  "pass(?:word|wd|phrase)|secret|token|credentials?|authorization|(?:auth|api|access|private|preshared|setup)[-_]?key";
const SECRET_NAME = new RegExp(`(?:${WORD}|(?:^|[-_])(?<!public.)(?:key|pass|psk|pw))(?:[-_]?(?:id|key))?$`, "i");
/** What a key with such a name may also hold: a switch, a path, another variable. */
const HARMLESS = /^(true|false|(\/[a-z][a-z\d._-]*)+|\$[({]\w+[)}])?$/;
const KEY_TEXT = /PRIVATE KEY-----|AGE-SECRET-KEY-|:\/\/[^\s/:@]{1,200}:[^\s/@]{1,500}@/;
const ASSIGNMENT = new RegExp(
  `(?:${WORD}|\\bauth|_key)["']?[ \\t]{0,40}[:=][ \\t]{0,40}["']?(?!true\\b|false\\b|[/{\\[$])[^\\s"']{3}|^MONITOR( \\S+){5}`,
  "im",
);
const KEY_HOLDERS = new Set(["ca", "aggregatorCA", "serviceAccount", "clientIdentity", "issuingCA"]);

/** Whether the name of a variable says that it holds a secret. */
export const isSecretName = (name: string): boolean => SECRET_NAME.test(name);

interface Site {
  /** The keys that lead to a value, innermost first. */
  readonly keys: readonly string[];
  /** The nearest thing above it that has a name. */
  readonly owner: string;
}

/** Only the values of its Secrets go, each as it is spelled, so that joining them gives the same bytes. */
function liftFromManifest(text: string, owner: string, references: References): string {
  let previous = "";
  return editScalars(text, ({ raw, value, path, isKey, kind }) => {
    if (isKey) return raw;
    const key = String(path.at(-1));
    const isData = kind === "Secret" && path.length === 2 && /^(data|stringData)$/.test(String(path[0]));
    const isVariable = key === "value" && path.at(-2) === "env" && isSecretName(previous);
    const isInside =
      kind === "ConfigMap" && ((isSecretName(key) && !/taint|label/.test(key)) || ASSIGNMENT.test(value));
    const name = isVariable ? previous : key;
    previous = value;
    const isSecret = isData || isVariable || isInside || KEY_TEXT.test(value);
    return isSecret && !HARMLESS.test(value) ? references.lift(slug(`${owner}-${name}`), raw) : references.escape(raw);
  });
}

function liftText(text: string, { keys: [key = "", parent = ""], owner }: Site, references: References): string {
  if (HARMLESS.test(text)) return text;
  if (key === "contents" && /^kind: /m.test(text) && parseYaml(text, owner, new Problems())) {
    return liftFromManifest(text, owner, references);
  }
  const [, name = "", value = ""] = /^([\w.-]+)=(.*)$/.exec(text) ?? [];
  if (isSecretName(name) && !HARMLESS.test(value)) return `${name}=${references.lift(slug(name), value)}`;
  const isSecretKey = key === "key" ? KEY_HOLDERS.has(parent) : key === "auth" || isSecretName(key);
  const isSecret = isSecretKey || KEY_TEXT.test(text) || ASSIGNMENT.test(text) || /\bkind"?: *"?Secret\b/.test(text);
  return isSecret ? references.lift(slug(`${owner || parent}-${key}`), text) : references.escape(text);
}

/** A copy with references in place of its secrets. `isKnown` tells the texts that are references already. */
export function liftSecrets(config: Json, references: References, isKnown: (text: string) => boolean): Json {
  function visit(value: Json, site: Site): Json {
    if (typeof value === "string") return isKnown(value) ? value : liftText(value, site, references);
    if (Array.isArray(value)) return value.map((item) => visit(item, site));
    if (!isJsonObject(value)) return value;
    const name = value.name ?? value.interface ?? value.mountPath ?? value.path;
    const owner = typeof name === "string" ? name.replace(/^.*\//, "") : site.owner;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, visit(item, { keys: [key, ...site.keys], owner })]),
    );
  }
  return visit(config, { keys: [], owner: "" });
}

/** What the source has in the clear stays so, with a warning. */
export function warnOfClearSecrets(value: Json, at: Location, problems: Problems): void {
  const found = new References();
  liftSecrets(value, found, holdsReference);
  const names = [...found.secrets.keys()].filter((name) => name !== "dollar").join(", ");
  if (!names) return;
  problems.warn(
    at,
    `what looks like a secret is in the clear here and in the copy (${names})`,
    "use ${secret:NAME} there",
  );
}
