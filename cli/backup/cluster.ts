import type { RosterRecord } from "../../components/plan/records.js";
import { UserError } from "../../components/spec/problems.js";
import type { JsonObject } from "../../components/spec/tree.js";
import type { BackupSettings } from "../../providers/backup/location.js";
import type { Fleet } from "../../providers/rollout/fleet.js";
import { enterProject, ofKind, openFleet, readStack, type StackOptions, type StackState } from "../stack.js";
import { readWanted } from "../status/wanted.js";

interface Described {
  readonly roster: RosterRecord;
  /** By node name. */
  readonly configs: ReadonlyMap<string, JsonObject>;
}

export interface OpenCluster extends Pick<Described, "configs"> {
  readonly fleet: Fleet;
  readonly settings: BackupSettings;
}

/** The cluster as the last `up` left it, unless the state is lost or a refresh has overwritten a control plane's config. */
function lastApplied({ roster, resources }: StackState): Described | undefined {
  const configs = new Map<string, JsonObject>();
  for (const { inputs, outputs } of ofKind(resources, "Machine")) {
    if (inputs?.node && inputs.config && !outputs?.drift)
      configs.set(JSON.parse(inputs.node).name, JSON.parse(inputs.config));
  }
  const isWhole = roster?.nodes.every(({ name, role }) => role === "worker" || configs.has(name));
  return roster && isWhole ? { roster, configs } : undefined;
}

/** Runs `work` in the project's folder. An edit that no `up` has applied yet counts only where the state does not say. */
export async function withCluster(options: StackOptions, work: (cluster: OpenCluster) => Promise<void>): Promise<void> {
  const state = await readStack(options);
  const { roster, configs } = lastApplied(state) ?? (await readWanted(options, Promise.resolve(state)));
  const { name, join, backup } = roster.settings;
  if (join) throw new UserError(`this stack only adds workers to ${name}; run this with --stack ${join}`);
  enterProject();
  const fleet = await openFleet(options, state, roster);
  try {
    await work({ fleet, configs, settings: { name, backup: fleet.filled(backup) } });
  } finally {
    fleet.close();
  }
}
