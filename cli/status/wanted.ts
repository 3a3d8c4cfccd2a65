import type { NodeRecord, RosterRecord } from "../../components/plan/records.js";
import { UserError } from "../../components/spec/problems.js";
import type { BootEntry } from "../../components/spec/renderer.js";
import type { JsonObject } from "../../components/spec/tree.js";
import {
  ofKind,
  type ResourceState,
  rosterIn,
  type StackOptions,
  type StackState,
  terminal,
  tryPulumi,
} from "../stack.js";

export interface WantedCluster {
  readonly roster: RosterRecord;
  /** By node name. */
  readonly configs: ReadonlyMap<string, JsonObject>;
  readonly bootEntries: ReadonlyMap<string, BootEntry>;
}

interface Preview {
  readonly steps?: readonly { readonly newState?: ResourceState }[];
  readonly diagnostics?: readonly { readonly severity: string; readonly message: string }[];
}

/** What a preview hides or does not know stands as a word in brackets, or as an ID. */
const isReadable = ({ inputs = {} }: ResourceState): boolean =>
  ["node", "config", "nodes", "settings", "entry"].every((key) => inputs[key]?.startsWith("{") ?? true);

function wantedIn(resources: readonly ResourceState[]): WantedCluster | undefined {
  const roster = resources.every(isReadable) ? rosterIn(resources) : undefined;
  const inputsOf = (kind: string) =>
    ofKind(resources, kind).map(({ inputs }) => inputs as Record<"node" | "config" | "name" | "entry", string>);
  return (
    roster && {
      roster,
      configs: new Map(
        inputsOf("Machine").map(({ node, config }) => [(JSON.parse(node) as NodeRecord).name, JSON.parse(config)]),
      ),
      bootEntries: new Map(inputsOf("BootProfile").map(({ name, entry }) => [name, JSON.parse(entry)])),
    }
  );
}

/** What the program wants now. Only a preview can tell, since the program may be TypeScript and not a file. */
export async function readWanted(options: StackOptions, state: Promise<StackState>): Promise<WantedCluster> {
  const { status, stdout, stderr } = await tryPulumi(["preview", "--json", "--show-sames"], options);
  const preview: Preview = stdout.trimStart().startsWith("{") ? JSON.parse(stdout) : {};
  const current = status === 0 ? wantedIn(preview.steps?.flatMap(({ newState }) => newState ?? []) ?? []) : undefined;
  if (current) return current;
  const errors = preview.diagnostics
    ?.filter(({ severity }) => severity === "error")
    .map(({ message }) => message.trim());
  const reason =
    status === 0 ? "it holds secret or unknown values, or no cluster" : errors?.join("\n") || stderr.trim();
  const saved = wantedIn((await state).resources);
  if (!saved) throw new UserError(`the preview does not say what is wanted: ${reason}`);
  terminal.warn(`comparing with the last "pulumi up", since the preview does not say what is wanted: ${reason}`);
  return saved;
}
