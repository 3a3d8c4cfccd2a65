import { UserError } from "../../base/problems.js";
import type { BootEntry } from "../../config/renderer.js";
import type { JsonObject } from "../../config/tree.js";
import { stored } from "../../state/codec.js";
import type { RosterRecord } from "../../state/records.js";
import { ofKind, type ResourceState } from "../../state/saved.js";
import { withProgress } from "../progress.js";
import { rosterIn, type StackOptions, type StackState, terminal, tryPulumi } from "../stack.js";

export interface WantedCluster {
  readonly roster: RosterRecord;
  /** By node name. A saved state has none for a node that has drifted. */
  readonly configs: ReadonlyMap<string, JsonObject>;
  readonly bootEntries: ReadonlyMap<string, BootEntry>;
}

interface Preview {
  readonly steps?: readonly { readonly newState?: ResourceState }[];
  readonly diagnostics?: readonly { readonly severity: string; readonly message: string }[];
}

/** What a preview hides or does not know stands as a word in brackets, or as an ID. */
const isReadable = ({ inputs = {} }: ResourceState): boolean =>
  ["node", "config", "nodes", "settings", "entry"].every(
    (key) => inputs[key] === undefined || String(inputs[key]).startsWith("{"),
  );

function wantedIn(resources: readonly ResourceState[]): WantedCluster | undefined {
  const ours = ["Roster", "Machine", "BootProfile"].flatMap((kind) => ofKind(resources, kind));
  const roster = ours.every(isReadable) ? rosterIn(resources) : undefined;
  const inputsOf = (kind: string) =>
    ofKind(resources, kind).map(({ inputs }) => inputs as Record<"node" | "config" | "name" | "entry", string>);
  return (
    roster && {
      roster,
      configs: new Map(
        inputsOf("Machine").map(({ node, config }) => [
          stored.Machine.node.read(node).name,
          stored.Machine.config.read(config),
        ]),
      ),
      bootEntries: new Map(
        inputsOf("BootProfile").map(({ name, entry }) => [name, stored.BootProfile.entry.read(entry, name)]),
      ),
    }
  );
}

/** As the last `up` left it. A refresh replaces a drifted machine's config by what it runs, with its secrets masked. */
export function lastApplied({ resources }: StackState): WantedCluster | undefined {
  const drifted = new Set(ofKind(resources, "Machine").filter(({ outputs }) => outputs?.drift));
  return wantedIn(resources.filter((resource) => !drifted.has(resource)));
}

const warnOfFallback = (reason: string, hasFailed: boolean): void =>
  terminal.warn(`going by the last "pulumi up", since "pulumi preview" ${hasFailed ? "fails: " : ""}${reason}`);

/**
 * What the program wants now. Only a preview can tell, since the program may be TypeScript and not a file.
 * @param onFallback told why the saved state is given instead
 */
export async function readWanted(
  options: StackOptions,
  state: Promise<StackState>,
  onFallback = warnOfFallback,
): Promise<WantedCluster> {
  const { status, stdout, stderr } = await withProgress('running "pulumi preview"', () =>
    tryPulumi(["preview", "--json", "--show-sames"], options),
  );
  const preview: Preview = stdout.trimStart().startsWith("{") ? JSON.parse(stdout) : {};
  const hasFailed = status !== 0;
  const current = hasFailed ? undefined : wantedIn(preview.steps?.flatMap(({ newState }) => newState ?? []) ?? []);
  if (current) return current;
  const errors = preview.diagnostics
    ?.filter(({ severity }) => severity === "error")
    .map(({ message }) => message.trim());
  const reason = hasFailed ? errors?.join("\n") || stderr.trim() : "shows secret or unknown values, or no cluster";
  const saved = lastApplied(await state);
  if (!saved) throw new UserError(`"pulumi preview" ${hasFailed ? "fails: " : ""}${reason}`);
  onFallback(reason, hasFailed);
  return saved;
}
