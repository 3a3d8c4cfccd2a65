import type { dynamic } from "@pulumi/pulumi";
import { UserError } from "../src/base/problems.js";
import { redact } from "../src/base/redact.js";
import { messageOf } from "../src/base/wait.js";
import { refuseNewerState } from "../src/state/records.js";
import { announceOrder } from "./announce.js";
import { bootProfileProvider } from "./boot-profile.js";
import { machineProvider } from "./machine.js";
import { manifestsProvider } from "./manifests.js";
import { PartlyDone } from "./partly-done.js";
import type { Kind } from "./resources.js";
import { rosterProvider } from "./roster.js";
import { secretsProvider } from "./secrets.js";
import type { Session } from "./session.js";

/** Pulumi prints an error's name and stack after some methods, and then its message. */
function presentable(error: unknown, method: string): Error {
  const cause = error instanceof PartlyDone ? error.cause : error;
  const message = redact(cause instanceof UserError ? cause.message : ((cause as Error).stack ?? messageOf(cause)));
  const partial = error instanceof PartlyDone && { id: error.id, properties: error.properties, reasons: [message] };
  return Object.assign(new Error(message), { stack: `${method} failed`, toString: () => "firesteel" }, partial);
}

/** It is the name that the node had at its creation. `check` and `create` are given none. */
const machineIdOf = (kind: Kind, [id]: readonly unknown[]): string | undefined =>
  kind === "Machine" && typeof id === "string" ? id : undefined;

/** Names a resource by the inputs or outputs among a method's arguments. */
function subjectOf(kind: Kind, args: readonly unknown[]): string {
  const { name, cluster } = args.at(-1) as { name?: string; cluster?: string };
  if (kind === "BootProfile") return `the boot profile of ${name}`;
  if (kind !== "Machine") return `the ${kind} of ${cluster}`;
  return machineIdOf(kind, args) ?? "a Machine";
}

/** An absent input arrives as null where it was derived from a secret. */
const withoutNulls = (inputs: unknown): object =>
  Object.fromEntries(Object.entries(inputs as object).filter(([, value]) => value !== null));

const CHANGES = ["create", "update", "delete"];

/** @param afterCall is awaited before each call returns */
export function providersOf(
  session: Session,
  afterCall: () => Promise<void> = async () => undefined,
): Record<Kind, dynamic.ResourceProvider> {
  /** Manifests is checked after every Machine, and knows of earlier runs' removals. A `join` stack has none. */
  function afterPlanning(kind: Kind, method: string, inputs: { cluster: string }): void {
    const run = session.runOf(inputs);
    if (run.roster?.settings.join ? kind === "Machine" : kind === "Manifests" && method === "check")
      announceOrder(session, run);
  }

  function guarded(kind: Kind, provider: object): dynamic.ResourceProvider {
    const methods = Object.entries(provider).map(([name, method]: [string, (...args: unknown[]) => unknown]) => [
      name,
      async (...given: unknown[]) => {
        const args = name === "check" ? given.map(withoutNulls) : given;
        const subject = subjectOf(kind, args);
        try {
          for (const arg of args) refuseNewerState(arg, subject);
          if (CHANGES.includes(name)) session.isApplying = true;
          // A Machine asks for itself, as it may have partial state to save.
          if (kind !== "Machine" && CHANGES.includes(name)) session.throwIfStopped(subject);
          const result = await method(...args);
          if ((result as dynamic.CheckResult | undefined)?.failures?.length)
            session.gate.close({ reason: `${subject} was refused` });
          else if (name === "check" || name === "diff") afterPlanning(kind, name, args.at(-1) as { cluster: string });
          return result;
        } catch (error) {
          session.gate.close({ reason: `${subject} failed`, failedNode: machineIdOf(kind, args) });
          const node = kind === "BootProfile" && (args.at(-1) as { name: string }).name;
          throw presentable(node ? session.toldOnce(node, error) : error, name);
        } finally {
          await afterCall();
        }
      },
    ]);
    return Object.fromEntries(methods) as dynamic.ResourceProvider;
  }
  // These two have nothing to delete, but the method keeps them in the state after a failure.
  const deletable = { delete: async () => undefined };
  return {
    Secrets: guarded("Secrets", { ...secretsProvider(session), ...deletable }),
    Roster: guarded("Roster", { ...rosterProvider(session), ...deletable }),
    BootProfile: guarded("BootProfile", bootProfileProvider(session)),
    Machine: guarded("Machine", machineProvider(session)),
    Manifests: guarded("Manifests", manifestsProvider(session)),
  };
}
