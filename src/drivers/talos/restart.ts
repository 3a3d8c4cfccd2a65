// Reboots and upgrades. Talos answers these calls before it acts, so each is proved by a new boot ID.
import { status } from "@grpc/grpc-js";
import { failure, NotYet, retry, waitFor } from "../../base/wait.js";
import { minorOf } from "../../render/talos/versions.js";
import { NotRestarted } from "../driver.js";
import type { TalosClient } from "./api/client.js";
import { applyConfig } from "./apply.js";
import { installerArgsOf, warnOfMissingArgs } from "./kernel-args.js";
import { hasCode, isLost, type TalosLink } from "./link.js";
import { unstagedConfig } from "./trust.js";

const FIRST_WITH_LIFECYCLE = 13;

/** Sends `action` until the machine has taken it, and never again once it has. */
async function untilRebooted(link: TalosLink, action: (client: TalosClient) => Promise<void>): Promise<void> {
  const { operation } = link;
  const before = await retry(operation, "it to answer", () => link.call((client) => client.bootId()));
  let isSent = false;
  await waitFor(
    operation,
    "it to come back",
    "look at its console; no further node is taken down while it is away",
    async () => {
      const { state, detail } = await link.probe();
      if (state !== "ours") return new NotYet(detail);
      await link.checkSettled();
      if ((await link.call((client) => client.bootId())) !== before) return true;
      if (!isSent) await link.call(action);
      isSent = true;
      return new NotYet("it is going down");
    },
  );
}

/** Or the machine's next reboot, planned or not, would take the staged config outside the gate. */
async function unstage(link: TalosLink): Promise<void> {
  await applyConfig(link, await unstagedConfig(link), "staged");
}

async function askFirst(link: TalosLink, beforeReboot?: () => Promise<void>): Promise<void> {
  await beforeReboot?.().catch(async (error: unknown) => {
    await unstage(link);
    throw error;
  });
}

export async function reboot(link: TalosLink, beforeReboot?: () => Promise<void>): Promise<void> {
  await askFirst(link, beforeReboot);
  link.operation.progress("rebooting");
  return untilRebooted(link, (client) => client.reboot({ mode: "default" }));
}

export async function upgrade(link: TalosLink, beforeReboot?: () => Promise<void>): Promise<void> {
  const { node, operation } = link;
  const image = node.image as string;
  const args = installerArgsOf(await retry(operation, "its config", () => link.config()));
  const refused = async (error: unknown): Promise<never> => {
    if (args.length > 0 && hasCode(error, status.UNIMPLEMENTED)) {
      await unstage(link);
      const hint = 'set "talos.contract" to v1.12 or later, and write the arguments as "kernelArgs"';
      throw new NotRestarted(failure(operation, "an upgrade would lose its extraKernelArgs", hint).message);
    }
    // Another upgrade may be running: that of a killed run.
    if (
      isLost(error) ||
      hasCode(error, status.FAILED_PRECONDITION) ||
      !hasCode(error, status.UNKNOWN, status.NOT_FOUND, status.INTERNAL, status.INVALID_ARGUMENT)
    )
      throw error;
    await unstage(link);
    const hint = "check the version, the extensions, and that the machine reaches the registry";
    throw new NotRestarted(failure(operation, `it refused the upgrade to ${image}: ${error.details}`, hint).message);
  };
  const running = (await retry(operation, "its version", () => link.call((client) => client.version()))).tag;
  operation.progress(`upgrading from ${running} to ${node.osVersion}`);
  // The newer API hands the installer no kernel arguments. The older one is there until Talos 1.18.
  if (minorOf(running) >= FIRST_WITH_LIFECYCLE && args.length === 0) {
    await retry(operation, "the upgrade to be installed", () =>
      link.call(async (client) => client.lifecycleUpgrade(await client.imagePull(image))).catch(refused),
    );
    await reboot(link, beforeReboot);
  } else {
    await askFirst(link, beforeReboot);
    await untilRebooted(link, async (client) => {
      // Talos refuses with two members, since etcd stops meanwhile. The preview has announced that outage.
      const force = node.role === "controlplane" && (await client.etcdMembers()).length === 2;
      await client.upgrade({ image, force }).catch(refused);
    });
  }
  if (running === node.osVersion && !node.schematic) {
    operation.warn(`a machine cannot tell whether it runs ${image} or has rolled back to another image of ${running}`);
  }
  const [{ tag }, schematic] = await retry(operation, "its version", () =>
    link.call((client) => Promise.all([client.version(), client.schematic()])),
  );
  if (tag !== node.osVersion || (node.schematic !== undefined && schematic !== node.schematic)) {
    const seen = tag === node.osVersion ? `the schematic ${schematic ?? "none"}` : tag;
    throw failure(
      operation,
      `it came back with ${seen}: the upgrade to ${node.osVersion} failed or was rolled back`,
      "watch its console during the next attempt",
    );
  }
  await warnOfMissingArgs(link, args);
}
