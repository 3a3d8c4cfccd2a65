// The hooks that are `@pulumi/command` resources.
import type { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import type { BuiltNode } from "../src/plan/build.js";
import {
  announcementOf,
  HELD,
  HELD_HOOK,
  type HookKind,
  type HookResource,
  hookEnvironment,
  hookInputs,
  hookName,
  leftOutHook,
  ONE_TIME_HOOK,
  REMOVAL_HOOK,
} from "../src/plan/hook-resources.js";
import { dependencyOn } from "./dependency.js";
import type { Secrets } from "./secret-values.js";

export interface HookArgs {
  /** The Node's resource name. */
  readonly name: string;
  /** That before a rename. */
  readonly formerName: string | undefined;
  readonly parent: pulumi.Resource;
  readonly built: pulumi.Output<BuiltNode>;
  readonly secrets: () => Secrets;
  readonly dependsOn: pulumi.Resource[];
  readonly isLeftOut: boolean;
}

function command(kind: HookKind, hook: HookResource, args: HookArgs): local.Command {
  const { name, formerName, parent, built, dependsOn } = args;
  // Loaded only here, so that a stack without hooks does not need the plugin.
  const { Command } = (require("@pulumi/command") as typeof import("@pulumi/command")).local;
  const environment = built.apply((node) =>
    pulumi.output<Record<string, pulumi.Input<string>>>(
      hookEnvironment(kind, node, args.secrets(), (value) => pulumi.secret(value)),
    ),
  );
  const inputs = hookInputs(kind, hook).map(([key, input]) => [key, built.apply(input)]);
  return new Command(
    hookName(name, kind, hook),
    { ...Object.fromEntries(inputs), environment, logging: "none" },
    {
      parent,
      dependsOn,
      aliases: formerName ? [{ name: hookName(formerName, kind, hook) }] : [],
      ignoreChanges: [...hook.ignoreChanges],
      additionalSecretOutputs: ["stdout", "stderr"],
    },
  );
}

export interface OneTimeHook {
  readonly resource: pulumi.Resource;
  /** The resource that runs the hook: that one, or its successor after a pause. */
  readonly runner: pulumi.Output<pulumi.Resource>;
}

/** Only the program sees that a preview plans a `command` resource, by an output that is not known yet. */
function announceIfPlanned(
  output: pulumi.Output<unknown>,
  kind: HookKind,
  hook: HookResource,
  { built }: HookArgs,
): void {
  if (!pulumi.runtime.isDryRun()) return;
  const { isKnown } = output as unknown as { isKnown: Promise<boolean> };
  built.apply(async (node) => {
    const announcement = announcementOf(kind, hook, node);
    if (announcement && !(await isKnown)) await pulumi.log.info(announcement);
  });
}

export function oneTimeHook(kind: "powerOn" | "afterReady", args: HookArgs): OneTimeHook {
  const declare = (hook: HookResource, dependsOn: pulumi.Resource[]): local.Command => {
    const made = command(kind, args.isLeftOut ? leftOutHook(hook) : hook, { ...args, dependsOn });
    if (!args.isLeftOut) announceIfPlanned(made.stdout, kind, hook, args);
    return made;
  };
  const resource = declare(ONE_TIME_HOOK, args.dependsOn);
  const successor = (): pulumi.Resource => declare(HELD_HOOK, [...args.dependsOn, resource]);
  const runner = resource.stdout.apply((output) => dependencyOn(output === HELD ? successor() : resource));
  return { resource, runner };
}

export const removalHook = (args: HookArgs): pulumi.Resource => command("afterRemove", REMOVAL_HOOK, args);
