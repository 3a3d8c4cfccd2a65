// What the stubs in resources.ts load inside Pulumi's provider process.
import type { dynamic } from "@pulumi/pulumi";
import { refuseNewerState } from "../components/plan/records.js";
import { UserError } from "../components/spec/problems.js";
import { onCancel } from "./engine/cancel.js";
import { onEngineExit } from "./engine/exit.js";
import { bootProfileProvider } from "./pulumi/boot-profile.js";
import { machineProvider } from "./pulumi/machine.js";
import { manifestsProvider } from "./pulumi/manifests.js";
import { rosterProvider } from "./pulumi/roster.js";
import { flushLog, gate } from "./pulumi/run.js";
import { secretsProvider } from "./pulumi/secrets.js";
import { redact } from "./redact.js";
import { messageOf } from "./wait.js";

// Left alone, this process would outlive a killed engine and go on rolling nodes.
onEngineExit(() => process.exit(1));
onCancel(() => gate.close("the run was interrupted"));

/** Pulumi prints an error's name and stack after some methods, and then its message. */
function presentable(error: unknown, method: string): Error {
  const message = error instanceof UserError ? error.message : ((error as Error).stack ?? messageOf(error));
  return Object.assign(new Error(redact(message)), { stack: `${method} failed`, toString: () => "firesteel" });
}

function guarded(provider: object): dynamic.ResourceProvider {
  const methods = Object.entries(provider).map(([name, method]: [string, (...args: unknown[]) => unknown]) => [
    name,
    async (...args: unknown[]) => {
      try {
        args.forEach(refuseNewerState);
        return await method(...args);
      } catch (error) {
        throw presentable(error, name);
      } finally {
        await flushLog();
      }
    },
  ]);
  return Object.fromEntries(methods) as dynamic.ResourceProvider;
}

export const Secrets = guarded(secretsProvider);
export const Roster = guarded(rosterProvider);
export const BootProfile = guarded(bootProfileProvider);
export const Machine = guarded(machineProvider);
export const Manifests = guarded(manifestsProvider);
