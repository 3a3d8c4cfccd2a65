import * as pulumi from "@pulumi/pulumi";
import { BootProfile, Machine } from "../providers/resources.js";
import type { BuiltNode } from "./plan/build.js";
import { hookCommand, hookFacts, hookSecrets } from "./plan/hooks.js";
import { configuredSecrets } from "./source.js";
import type { Outline } from "./spec/load.js";

/** The output of a hook that has not run yet, because its node is paused. */
const HELD = "firesteel-paused";

export interface NodeArgs {
  /** The Cluster's resource name. */
  readonly cluster: string;
  readonly outline: Outline["nodes"][number];
  readonly built: pulumi.Output<BuiltNode>;
  readonly roster: pulumi.Resource;
  /** What must be done before this node's machine is touched. */
  readonly after: Promise<pulumi.Resource[]>;
}

/** One machine: its boot profile, its config, and its hooks. A Cluster makes these. */
export class Node extends pulumi.ComponentResource {
  readonly machine: Machine;
  /** What lets the machine boot: its profile and its `powerOn` hook. */
  readonly boot: readonly pulumi.Resource[];
  readonly address: pulumi.Output<string>;

  constructor(
    name: string,
    { cluster, outline, built, roster, after }: NodeArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    const { renamedFrom, netboot, hooks } = outline;
    // Children whose names begin with this one's inherit the alias.
    super(
      "firesteel:index:Node",
      name,
      {},
      pulumi.mergeOptions(opts, { aliases: renamedFrom ? [{ name: `${cluster}-${renamedFrom}` }] : [] }),
    );
    const json = (pick: (node: BuiltNode) => unknown): pulumi.Output<string> =>
      built.apply((node) => JSON.stringify(pick(node)));

    const hook = (kind: "powerOn" | "afterReady" | "afterRemove", dependsOn: pulumi.Resource[]): pulumi.Resource[] => {
      if (hooks[kind] === undefined) return [];
      // Loaded only here, so that a stack without hooks does not need the plugin.
      const { local } = require("@pulumi/command") as typeof import("@pulumi/command");
      const written = built.apply(({ spec }) => spec.hooks[kind] ?? "true");
      const command = (ifPaused: string, prefix = ""): pulumi.Output<string> =>
        built.apply(({ spec }) => (spec.paused ? ifPaused : prefix + hookCommand(spec.hooks[kind] ?? "true")));
      const environment = pulumi
        .all([built.apply(({ record }) => hookFacts(kind, record)), written])
        .apply(([facts, text]) => {
          const secrets = Object.entries(hookSecrets(text, configuredSecrets())).map(([key, value]) => [
            key,
            pulumi.secret(value),
          ]);
          return pulumi.output({ ...facts, ...Object.fromEntries(secrets) } as Record<string, string>);
        });
      // An update runs the hook only where a pause held it back; Pulumi would otherwise run `create` at every edit.
      const update = command(
        'printf %s "$PULUMI_COMMAND_STDOUT"',
        `[ "$PULUMI_COMMAND_STDOUT" = ${HELD} ] || exit 0\n`,
      );
      const commands =
        kind === "afterRemove" ? { delete: command("true") } : { create: command(`printf ${HELD}`), update };
      const options = { parent: this, dependsOn, additionalSecretOutputs: ["stdout", "stderr"] };
      return [new local.Command(`${name}-${kind}`, { ...commands, environment, logging: "none" }, options)];
    };

    const props = {
      cluster,
      name: outline.name,
      macs: json(({ record }) => record.macs),
      // Where an asset comes from is no concern of the provider's, and would only fill the state.
      entry: json(({ rendered: { boot } }) => boot && { ...boot, assets: boot.assets.map(({ path }) => ({ path })) }),
    };
    const profile = netboot ? [new BootProfile(name, props, { parent: this, dependsOn: [roster] })] : [];
    this.boot = [...profile, ...hook("powerOn", [roster, ...profile])];
    // Pulumi deletes a resource before those that it depends on, so `afterRemove` runs once the Machine is gone.
    const own = [roster, ...this.boot, ...hook("afterRemove", [roster])];
    this.machine = new Machine(
      name,
      { cluster, node: json(({ record }) => record), config: json(({ rendered }) => rendered.config) },
      { parent: this, dependsOn: after.then<pulumi.Resource[], never>((others) => [...new Set([...own, ...others])]) },
    );
    hook("afterReady", [this.machine]);
    this.address = built.apply(({ record }) => record.addresses[0] as string);
    this.registerOutputs();
  }
}
