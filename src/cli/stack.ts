// The selected Pulumi stack, through the `pulumi` on PATH. Secrets pass through pipes, never through arguments.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import type { Command } from "commander";
import type { Bundle, Clients } from "../base/pki/bundle.js";
import { type Keyring, keyringOf, keysInUse, withTrustOf } from "../base/pki/keyring.js";
import { validityFault } from "../base/pki/validity.js";
import { UserError } from "../base/problems.js";
import { hide, redact } from "../base/redact.js";
import { messageOf, type Reporter } from "../base/wait.js";
import { secretTexts } from "../config/references.js";
import { projectFolder, pulumiFolder } from "../drivers/project.js";
import type { Env } from "../rollout/env.js";
import type { Fleet, KnownMachine } from "../rollout/fleet.js";
import { joinCredentials, stored } from "../state/codec.js";
import {
  type JoinCredentials,
  type NodeRecord,
  type NodeState,
  type RosterRecord,
  refuseNewerState,
} from "../state/records.js";
import { ofKind, type ResourceState, TYPE_PREFIX } from "../state/saved.js";
import { readGenerations } from "../state/stored-keyring.js";
import { readRoster } from "../state/stored-roster.js";
import { clearProgress } from "./progress.js";
import { secretValues } from "./secrets/values.js";

export interface StackOptions {
  /** Default: the selected stack. */
  readonly stack?: string | undefined;
}

export function withStackOption(command: Command): Command {
  return command.option("-s, --stack <name>", "the Pulumi stack (default: the selected stack)");
}

export interface PulumiResult {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

interface PulumiOptions extends StackOptions {
  readonly input?: string;
  readonly cwd?: string;
  /** The command is killed then, so this is only for one that takes no lock. */
  readonly timeoutMs?: number;
}

export async function tryPulumi(
  args: readonly string[],
  { stack, input = "", cwd = pulumiFolder(), timeoutMs }: PulumiOptions = {},
): Promise<PulumiResult> {
  const child = spawn("pulumi", [...args, "--non-interactive", ...(stack ? ["--stack", stack] : [])], {
    cwd,
    // It would hide the edits of the other nodes from a preview.
    env: { ...process.env, FIRESTEEL_ONLY: undefined },
  });
  child.stdin.on("error", () => undefined).end(input);
  let fault = "pulumi cannot be run; install the Pulumi CLI and put it on PATH";
  const deadline =
    timeoutMs &&
    setTimeout(() => {
      fault = `pulumi ${args.slice(0, 2).join(" ")} did not end within ${timeoutMs / 1000} seconds`;
      child.kill("SIGKILL");
      // A process that it has started may keep the pipes open.
      for (const pipe of [child.stdout, child.stderr]) pipe.destroy(new Error(fault));
    }, timeoutMs);
  try {
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    return { status, stdout, stderr };
  } catch {
    throw new UserError(fault);
  } finally {
    clearTimeout(deadline);
  }
}

/** The standard output of a Pulumi command that must succeed. */
export async function pulumi(args: readonly string[], options: PulumiOptions = {}): Promise<string> {
  const { status, stdout, stderr } = await tryPulumi(args, options);
  if (status === 0) return stdout;
  // Pulumi's own advice is `pulumi new`.
  if (stderr.includes("no Pulumi.yaml project file found"))
    throw new UserError(`there is no Pulumi.yaml in ${process.cwd()} or above it; run this in the project's folder`);
  throw new UserError(`pulumi ${args.slice(0, 2).join(" ")} failed: ${stderr.trim().replace(/^error: /, "")}`);
}

export const stackOutputs = async (options: StackOptions): Promise<Readonly<Record<string, unknown>>> =>
  JSON.parse(await pulumi(["stack", "output", "--json", "--show-secrets"], options));

/** What the stack that a pool has joined hands over. */
export async function readJoinCredentials(stack: string): Promise<JoinCredentials> {
  const refuse = (fault: string): never => {
    throw new UserError(`the owning stack "${stack}" ${fault}`);
  };
  const { joinCredentials: exported } = await stackOutputs({ stack }).catch(({ message }: Error) =>
    refuse(`cannot be read; with passphrases, both stacks need the same one (${message})`),
  );
  if (typeof exported === "string") return joinCredentials.read(exported);
  return refuse('exports no joinCredentials that can be read; set "allowJoin: true" and run "pulumi up" there');
}

export function rosterIn(resources: readonly ResourceState[]): RosterRecord | undefined {
  const { settings, nodes, shared } = ofKind(resources, "Roster")[0]?.inputs ?? {};
  return settings && nodes ? readRoster({ settings, nodes, shared }) : undefined;
}

export interface StackState {
  readonly resources: readonly ResourceState[];
  /** Absent before the first `up`. */
  readonly keyring?: Keyring | undefined;
  /** What every machine accepts. In the first half of a rotation that is not the newest. */
  readonly bundle?: Bundle | undefined;
  readonly clients?: Clients | undefined;
  readonly roster?: RosterRecord | undefined;
}

/** How Pulumi marks a secret, and its other special values. Any resource may have a property named `plaintext`. */
const SIGNATURE_KEY = "4dabf18193072939515e22adb298388d";

export async function readResources(options: PulumiOptions, withSecrets: boolean): Promise<ResourceState[]> {
  const opened = (_: string, value: Record<string, string> | null): unknown =>
    value?.[SIGNATURE_KEY] && value.plaintext ? JSON.parse(value.plaintext) : value;
  const exported = await pulumi(["stack", "export", ...(withSecrets ? ["--show-secrets"] : [])], options);
  try {
    return JSON.parse(exported, withSecrets ? opened : undefined).deployment?.resources ?? [];
  } catch {
    // The parser's own message quotes the text.
    throw new UserError("pulumi stack export did not print JSON");
  }
}

const EXPORT_TIMEOUT_MS = 120_000;

/**
 * For the providers, which run in the program's folder. A relative backend is found from the folder in which Pulumi was
 * started, and that is usually the project's.
 */
export const readDuringRun = (stack: string, withSecrets: boolean): Promise<ResourceState[]> =>
  readResources({ stack, cwd: projectFolder(), timeoutMs: EXPORT_TIMEOUT_MS }, withSecrets);

export const readStack = async (options: StackOptions = {}): Promise<StackState> =>
  stackStateOf(await readResources(options, true));

export function stackStateOf(resources: readonly ResourceState[]): StackState {
  for (const { type, inputs, outputs } of resources.filter(({ type }) => type.startsWith(TYPE_PREFIX)))
    for (const side of [inputs, outputs]) refuseNewerState(side, `the stack's ${type.slice(TYPE_PREFIX.length)}`);
  const [secrets, ...more] = ofKind(resources, "Secrets");
  if (more.length > 0) throw new UserError("the stack holds several clusters; these commands need a stack for each");
  const { bundle, clients, generations, earlier } = secrets?.outputs ?? {};
  const rotated = stored.Roster.rotated.readOptional(ofKind(resources, "Roster")[0]?.outputs?.rotated);
  const keyring =
    bundle && clients ? keyringOf(readGenerations({ bundle, clients, generations, earlier }), rotated) : undefined;
  return {
    resources,
    keyring,
    bundle: keyring?.current.bundle ?? stored.Secrets.bundle.readOptional(bundle),
    clients: keyring?.clients ?? stored.Secrets.clients.readOptional(clients),
    roster: rosterIn(resources),
  };
}

/** The stack's `firesteel:secrets`, and the bundle that `firesteel secrets import` put there. */
export interface StackConfig {
  readonly secrets: Record<string, string>;
  readonly bundle?: string | undefined;
  /** `firesteel:cluster`. */
  readonly file?: string | undefined;
}

export async function readConfig(options: StackOptions = {}): Promise<StackConfig> {
  const config: Record<string, { value?: string }> = JSON.parse(
    await pulumi(["config", "--json", "--show-secrets"], options),
  );
  return {
    secrets: secretTexts(JSON.parse(config["firesteel:secrets"]?.value ?? "{}")),
    bundle: config["firesteel:bundle"]?.value,
    file: config["firesteel:cluster"]?.value,
  };
}

function say(message: string): void {
  clearProgress();
  console.error(redact(message));
}

export const terminal: Reporter = { progress: say, warn: (message) => say(`warning: ${message}`) };

/** A machine's refusal may quote its config. */
export function redacted<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    const message = redact(messageOf(error));
    throw message === messageOf(error) ? error : new UserError(message);
  });
}

/**
 * The ways to reach the stack's cluster. Close it when done.
 * @param roster what the file wants; default: what the last `up` saved
 */
export async function openFleet(
  options: StackOptions,
  state: StackState,
  roster = state.roster,
  reporter = terminal,
): Promise<Fleet> {
  const { systemEnv } = await import("../rollout/system-env.js");
  return fleetOf(systemEnv(reporter), state, roster, await readConfig(options));
}

/** Longer than any command runs. */
const VALID_FOR_MS = 30 * 86_400_000;

interface FleetOptions {
  /** The machines that a failed run may have left elsewhere than the roster says. */
  readonly departed?: readonly NodeRecord[];
  readonly strayed?: ReadonlyMap<string, string>;
  /** Where the caller has read them already. */
  readonly credentials?: JoinCredentials | undefined;
}

export async function fleetOf(
  env: Env,
  state: StackState,
  roster: RosterRecord | undefined,
  config: StackConfig,
  { departed, strayed, credentials }: FleetOptions = {},
): Promise<Fleet> {
  const [{ Fleet }, { parseBundle }, { hasJoined }] = await Promise.all([
    import("../rollout/fleet.js"),
    import("../config/bundle-file.js"),
    import("../plan/consequence.js"),
  ]);
  const bundle =
    state.bundle ?? (config.bundle === undefined ? undefined : parseBundle(config.bundle, "firesteel:bundle"));
  if (!bundle || !roster)
    throw new UserError(
      'the stack has no cluster yet; run "pulumi up", or "firesteel secrets import" for one that is running',
    );
  const owner = roster.settings.join;
  const joined = owner ? (credentials ?? (await readJoinCredentials(owner))) : undefined;
  const known = new Map<string, KnownMachine>();
  for (const { id, outputs } of ofKind(state.resources, "Machine")) {
    if (!outputs?.node || !outputs.access) continue;
    const node = stored.Machine.node.read(outputs.node, id);
    const { hostKey, secrets } = stored.Machine.access.read(outputs.access, node.name);
    // The machine may still have values that the stack's config has since replaced.
    hide(secrets);
    known.set(node.name, {
      node,
      hostKey,
      isMember: hasJoined(outputs.absent as NodeState["absent"]),
    });
  }
  const secrets = await secretValues(config.secrets, roster.settings);
  hide([bundle, state.keyring?.all.map((each) => each.bundle), secrets, joined?.bundle]);
  // New certificates where need be, so that these commands work on a stack that has not seen an `up` for a year.
  const times = [0, VALID_FOR_MS].map((ms) => new Date(env.clock.date().getTime() + ms));
  const isValid = ({ talos }: Clients): boolean => times.every((time) => !validityFault(talos.crt, time));
  const issued = state.clients && isValid(state.clients) ? state.clients : await env.issueClients(bundle);
  const clients = state.keyring ? withTrustOf(state.keyring, issued) : issued;
  hide([clients.talos.key, clients.kubernetes.key]);
  const finished = stored.Manifests.rotated.readOptional(ofKind(state.resources, "Manifests")[0]?.outputs?.rotated);
  const inUse = state.keyring && keysInUse(state.keyring, finished);
  return new Fleet(roster, { bundle, clients, secrets, joined, inUse }, env, known, departed, strayed);
}
