// A Pulumi stack on a simulated site: the real program and providers, under a model of the engine.

import { providersOf } from "../providers/all.js";
import type { Kind } from "../providers/resources.js";
import { Session } from "../providers/session.js";
import { UserError } from "../src/base/problems.js";
import { redact } from "../src/base/redact.js";
import { messageOf } from "../src/base/wait.js";
import { describeCluster, type OpenCluster } from "../src/cli/backup/cluster.js";
import { withRestoreMark } from "../src/cli/backup/restore-mark.js";
import { fleetOf, stackStateOf } from "../src/cli/stack.js";
import { lastApplied } from "../src/cli/status/wanted.js";
import { bundleText, parseBundle } from "../src/config/bundle-file.js";
import { selectionOf } from "../src/plan/selection.js";
import type { ResourceState } from "../src/state/saved.js";
import { TYPE_PREFIX } from "../src/state/saved.js";
import { backUp, restoreOn, withDisrupted, withHostKeys } from "./engine/backup.js";
import { type Checkpoint, EMPTY, integrityError, referencesOf } from "./engine/checkpoint.js";
import { CommandProvider } from "./engine/command-provider.js";
import { Deployment, type EngineStep } from "./engine/deployment.js";
import { sealed } from "./engine/export.js";
import { Invocation } from "./engine/invocation.js";
import { buildFile } from "./engine/load.js";
import { COMMAND_TYPE, type Config, describeUrn, goalsOf, nodeUrn } from "./engine/program.js";
import { dynamicProvider } from "./engine/provider.js";
import { type Order, RebootCommand } from "./engine/reboot.js";
import type { Goal } from "./engine/registrations.js";
import { diffOf, stepsOf } from "./engine/steps.js";
import type { BackupOptions, RestoreOptions, Result, RunOptions, Stack, Stoppable } from "./engine/types.js";
import type { Site } from "./site/types.js";

export type * from "./engine/types.js";

/** Pulumi's default on two cores. */
const PARALLEL = 8;

/** A file to run, or a command that does not run the program. */
type Program = { readonly file: string } | "refresh" | "destroy";

function resultOf(status: Result["status"], { output, errors }: Invocation, steps: readonly EngineStep[]): Result {
  return { status, output, errors: [...errors], steps: stepsOf(steps), diff: diffOf(steps) };
}

function matches(urn: string, target: string): boolean {
  const { kind, node } = describeUrn(urn);
  return target === node || target === kind || target === `${kind}:${node}`;
}

class SimulatedStack implements Stack {
  readonly secrets = new Map<string, string>();
  onProcess: Stack["onProcess"];
  private bundle: string | undefined;
  private checkpoint: Checkpoint = EMPTY;
  private running: Deployment | undefined;

  constructor(private readonly site: Site) {}

  get resources(): readonly ResourceState[] {
    return this.checkpoint.resources as readonly ResourceState[];
  }

  get savedSoFar(): readonly ResourceState[] {
    return (this.running?.checkpoint ?? this.checkpoint).resources as readonly ResourceState[];
  }

  get integrityError(): string | undefined {
    return integrityError(this.checkpoint);
  }

  private get config(): Config {
    return { secrets: Object.fromEntries(this.secrets), bundle: this.bundle };
  }

  async preview(file: string, options: RunOptions = {}): Promise<Result> {
    return (await this.deploy({ file }, options, true)).result;
  }

  up(file: string, options: RunOptions = {}): Promise<Result> {
    return this.previewAndDeploy({ file }, options);
  }

  refresh(options: RunOptions = {}): Promise<Result> {
    return this.previewAndDeploy("refresh", { ...options, refresh: true });
  }

  destroy(options: RunOptions = {}): Promise<Result> {
    return this.previewAndDeploy("destroy", options);
  }

  backup(file: string, options: BackupOptions = {}): Promise<Result> {
    return this.onCluster(file, options, (cluster) => backUp(cluster, options.from));
  }

  restore(file: string, options: RestoreOptions = {}): Promise<Result> {
    return this.onCluster(file, options, (cluster) =>
      restoreOn(
        cluster,
        this.site.snapshots,
        options,
        (nodes) => {
          this.checkpoint = withHostKeys(this.checkpoint, cluster.fleet, nodes);
        },
        () => {
          const marked = withRestoreMark(stackStateOf(this.resources), String(this.site.clock.now()));
          this.checkpoint = withDisrupted(this.checkpoint, marked);
        },
      ),
    );
  }

  reboot(options: Order & Stoppable): Promise<Result> {
    const invocation = new Invocation(this.site, options, this.onProcess);
    const command = new RebootCommand(options);
    const { env } = invocation.open();
    return invocation.run(
      async () => invocation.print("info", await command.run(env, stackStateOf(this.resources), this.config)),
      (status) => {
        this.checkpoint = command.savedIn(this.checkpoint, status === "killed" && this.site.world.random.next() < 0.5);
        return resultOf(status, invocation, []);
      },
      () => command.gate?.interrupt(),
    );
  }

  async exportState(withSecrets: boolean): Promise<readonly ResourceState[]> {
    if (this.site.isStateUnreadable) throw new Error("no answer");
    return withSecrets ? this.resources : (this.checkpoint.resources.map(sealed) as readonly ResourceState[]);
  }

  exportSecrets(): string | undefined {
    const bundle = stackStateOf(this.resources).bundle ?? (this.bundle && JSON.parse(this.bundle));
    return bundle && bundleText(bundle);
  }

  importSecrets(text: string): void {
    const bundle = parseBundle(text, "secrets.yaml");
    const present = this.exportSecrets();
    if (present === undefined) this.bundle = JSON.stringify(bundle);
    else if (present !== bundleText(bundle))
      throw new UserError("refused: the stack already holds the secrets of another cluster");
  }

  loseState(): void {
    this.checkpoint = EMPTY;
  }

  stateDelete(node: string): boolean {
    const urn = nodeUrn("Machine", node);
    const resources = this.checkpoint.resources.filter((resource) => resource.urn !== urn);
    const isNeeded = resources.some((resource) => referencesOf(resource).includes(urn));
    if (isNeeded || resources.length === this.checkpoint.resources.length) return false;
    this.checkpoint = { ...this.checkpoint, resources };
    return true;
  }

  private async previewAndDeploy(program: Program, options: RunOptions): Promise<Result> {
    if (options.skipPreview) return (await this.deploy(program, options, false)).result;
    const { result: preview } = await this.deploy(program, options, true);
    if (preview.status !== "succeeded") return { ...preview, steps: [], preview };
    options.onPreview?.(preview);
    const { result } = await this.deploy(program, options, false);
    return { ...result, output: `${preview.output}\n${result.output}`, preview };
  }

  private goalsOf(program: Program, invocation: Invocation, isPreview: boolean, only?: string): Goal[] | undefined {
    if (typeof program === "string") return program === "destroy" ? [] : undefined;
    const { config, site } = this;
    const warn = (message: string): void => invocation.print("warning", message);
    const announce = isPreview ? (message: string): void => invocation.print("info", message) : undefined;
    const built = buildFile(program.file, { ...config, adjust: (spec) => site.admit(spec), warn });
    return goalsOf(built, { ...config, announce, selection: selectionOf(only) });
  }

  private urnsOf(targets: readonly string[], goals: readonly Goal[] = []): Set<string> {
    const urns = [...goals, ...this.checkpoint.resources].filter(({ type }) => type !== "apply").map(({ urn }) => urn);
    return new Set(
      targets.flatMap((target) => {
        const found = urns.filter((urn) => matches(urn, target));
        return found.length > 0 ? found : target;
      }),
    );
  }

  /** One run of the engine, with a provider process of its own. */
  private deploy(
    program: Program,
    options: RunOptions,
    isPreview: boolean,
  ): Promise<{ result: Result; steps: readonly EngineStep[] }> {
    const { site } = this;
    const invocation = new Invocation(site, options, this.onProcess);
    const { env } = invocation.open();
    Object.assign(env, { only: options.only });
    const session = new Session(
      env,
      (message) => invocation.print("info", redact(message)),
      (_, withSecrets) => this.exportState(withSecrets),
    );
    const providers = providersOf(session);
    const commands = new CommandProvider(site, () => invocation.open());
    let deployment: Deployment | undefined;
    return invocation.run(
      async () => {
        const goals = this.goalsOf(program, invocation, isPreview, options.only);
        deployment = new Deployment(this.checkpoint, {
          isPreview,
          parallel: options.parallel ?? PARALLEL,
          continueOnError: options.continueOnError,
          targets: options.targets && this.urnsOf(options.targets, goals),
          clock: env.clock,
          random: () => site.world.random.next(),
          providerOf: (type) =>
            type === COMMAND_TYPE ? commands : dynamicProvider(providers[type.slice(TYPE_PREFIX.length) as Kind]),
          print: (severity, message) => invocation.print(severity, message),
        });
        this.running = deployment;
        await deployment.run(goals, options);
      },
      (status) => {
        deployment?.stop();
        this.running = undefined;
        this.checkpoint = deployment?.checkpoint ?? this.checkpoint;
        const steps = deployment?.steps ?? [];
        return { result: resultOf(status, invocation, steps), steps };
      },
      () => {
        deployment?.stop();
        session.gate.interrupt();
        commands.cancel();
      },
    );
  }

  /** Runs a command of firesteel's own, which reaches the machines by what the state says. */
  private async onCluster(
    file: string,
    signals: Stoppable,
    work: (cluster: OpenCluster) => Promise<string>,
  ): Promise<Result> {
    const state = stackStateOf(this.resources);
    const described = describeCluster(state, async () => {
      const { result, steps } = await this.deploy({ file }, {}, true);
      const resources = steps.flatMap(({ op, resource }) => (op === "delete" ? [] : { ...resource, outputs: {} }));
      const wanted = result.status === "succeeded" && lastApplied({ resources: resources as ResourceState[] });
      const found = wanted || lastApplied(state);
      if (!found) throw new UserError(`"pulumi preview" fails: ${result.errors.join("\n")}`);
      return found;
    });
    // The preview needs the clock for itself, and its failure is reported below.
    await described.catch(() => undefined);
    const invocation = new Invocation(this.site, signals, this.onProcess);
    return invocation.run(
      async () => {
        const { roster, configs } = await described;
        const fleet = await fleetOf(invocation.open().env, state, roster, this.config);
        const { name, backup } = roster.settings;
        try {
          invocation.print("info", await work({ fleet, configs, settings: { name, backup: fleet.filled(backup) } }));
        } catch (error) {
          invocation.print("error", redact(messageOf(error)));
        } finally {
          fleet.close();
        }
      },
      (status) => resultOf(status, invocation, []),
    );
  }
}

/** The site's seed decides the order of the engine's steps too. */
export const openStack = (site: Site): Stack => new SimulatedStack(site);
