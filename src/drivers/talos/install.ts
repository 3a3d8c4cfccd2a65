// From maintenance mode to a machine that runs from its disk with a config.

import type { UserError } from "../../base/problems.js";
import { redact } from "../../base/redact.js";
import { timing } from "../../base/timings.js";
import { failure, NotYet, retry, waitFor } from "../../base/wait.js";
import type { JsonObject } from "../../config/tree.js";
import { configDifference } from "../../render/talos/index.js";
import { upgradeFault } from "../../render/talos/versions.js";
import type { TalosClient } from "./api/client.js";
import { applyConfig, isRejection, reasonOf, rejection } from "./apply.js";
import { describeDisks, installTargets } from "./disks.js";
import type { TalosLink } from "./link.js";
import {
  hasBootedFromNetwork,
  namesUnknownKeys,
  olderConfigs,
  oldSystemHint,
  withUnknownInstaller,
} from "./old-system.js";

const DISK_HINT = 'correct "installDisk", "installDiskSelector" or the patch that chooses the disk';
const FIRST_EVENTS_MS = 15_000;
const EVENTS_MS = 30_000;

export class TalosInstall {
  /** When the machine last took a config from us. */
  private sentAt: number | undefined;
  private systemDisk: string | undefined;
  private disklessSince: number | undefined;

  constructor(
    private readonly link: TalosLink,
    private readonly config: JsonObject,
  ) {}

  /** @returns whether the machine got its first config here */
  async run(): Promise<boolean> {
    const { link } = this;
    const { node, operation } = link;
    const bootHint = node.netboot
      ? 'check that it is on and boots from the network; "firesteel machines" shows whether the boot server has seen it, and is still to install it'
      : "check that it is on, booted from a Talos image, and reachable on port 50000";
    const wasBlank = await waitFor(operation, "it to boot", bootHint, async () => {
      const presence = await link.probe();
      const { state, detail } = presence;
      if (state === "foreign") throw link.stranger(presence);
      if (state !== "blank") return state === "ours" ? false : new NotYet(detail);
      await this.checkDisk();
      await this.configure();
      return true;
    });
    const hint = `look at its console: it must have its install disk, and reach the registry of ${node.image}${node.role === "worker" ? " and a control plane on port 50001" : ""}`;
    await waitFor(operation, wasBlank ? "it to install and reboot" : "it to finish booting", hint, () => this.look());
    if (this.systemDisk) await this.checkUpgradable();
    if (!wasBlank && node.delivery === "boot") await retry(operation, "its command line", () => this.proveInstall());
    return wasBlank;
  }

  /**
   * A machine that fetches its config itself is never seen in maintenance mode. After an install it runs from its disk,
   * so one that still runs what the network gave it has found a Talos there, of whichever version.
   */
  private async proveInstall(): Promise<void> {
    const { link } = this;
    if (await hasBootedFromNetwork(link))
      await applyConfig(link, withUnknownInstaller(await link.config()), "no-reboot");
  }

  private async checkDisk(): Promise<void> {
    const { link } = this;
    const [disks, systemDisk] = await link.call(
      (client) => Promise.all([client.disks(), client.systemDisk()]),
      "blank",
    );
    this.systemDisk = systemDisk;
    const targets = installTargets(this.config, disks);
    if (!targets) return;
    if (systemDisk) {
      if (targets.found.some(({ devPath }) => devPath === systemDisk)) return;
      link.operation.warn(`Talos is installed on ${systemDisk} already, and stays there whichever disk the file names`);
    } else if (targets.found.length === 0) {
      const fault = `it has no disk ${targets.asked}, and was sent no config: ${describeDisks(disks)}`;
      // A controller may show its disks only after the API has come up.
      this.disklessSince ??= this.link.operation.clock.now();
      const isFinal = this.link.operation.clock.now() - this.disklessSince >= timing(link.operation.clock, "patience");
      throw isFinal ? failure(link.operation, fault, DISK_HINT) : new Error(fault);
    }
  }

  private async configure(): Promise<void> {
    const { link, systemDisk } = this;
    const { node, operation } = link;
    operation.progress("applying its config");
    const hidesItsSystem = systemDisk !== undefined && node.netboot;
    const config = hidesItsSystem ? withUnknownInstaller(this.config) : this.config;
    const refusal = await this.offer(config);
    if (refusal && namesUnknownKeys(refusal.details)) {
      for (const older of systemDisk ? olderConfigs(config, node.osVersion) : []) {
        if (!(await this.offer(older))) return;
      }
      throw failure(
        operation,
        `it rejected its config, and may run an older Talos than ${node.osVersion}${systemDisk ? ` from ${systemDisk}` : ""}: ${reasonOf(refusal)}`,
        systemDisk ? oldSystemHint(node.osVersion) : `boot it from an image of Talos ${node.osVersion}`,
      );
    }
    if (refusal?.details.includes("no disks matched")) {
      const disks = await link.call((client) => client.disks(), "blank");
      throw failure(operation, `it has no disk that matches its selector: ${describeDisks(disks)}`, DISK_HINT);
    }
    if (refusal) throw rejection(link, refusal);
  }

  /** @returns the machine's refusal, if any */
  private async offer(config: JsonObject) {
    const data = this.link.textOf(config);
    try {
      const cause = await this.link.call((client) => this.send(client, data), "blank");
      if (cause) throw this.failed(cause);
    } catch (error) {
      if (isRejection(error)) return error;
      throw error;
    }
    return undefined;
  }

  /**
   * An install that fails at once takes the API down before a client can connect anew. From 1.13 maintenance mode serves
   * events, and a stream that is open when the config arrives is left open for 10 s more.
   * @returns why the install failed, if it did so in that time
   */
  private async send(client: TalosClient, data: string): Promise<string | undefined> {
    const listening = new AbortController();
    const cause =
      this.systemDisk || this.config.UnattendedInstallConfig
        ? undefined
        : client.sequenceFailure("install", FIRST_EVENTS_MS, listening.signal).catch(() => undefined);
    try {
      // AUTO is the one mode that maintenance mode takes on every version.
      await client.applyConfiguration({ data, mode: "auto", dryRun: false });
      this.sentAt = this.link.operation.clock.now();
      return await cause;
    } finally {
      listening.abort();
    }
  }

  /** Whether the machine has had the time to act on the config that it was sent. */
  private get hasActed(): boolean {
    return (
      this.sentAt === undefined ||
      this.link.operation.clock.now() - this.sentAt >= timing(this.link.operation.clock, "patience")
    );
  }

  private async look(): Promise<true | NotYet> {
    const { link } = this;
    const { state, detail } = link.state === "ours" ? { state: link.state, detail: "" } : await link.probe();
    if (state !== "ours" && state !== "blank") return new NotYet(detail);
    // From 1.13 the API answers throughout, and may keep the certificate of maintenance mode for a while.
    const { stage } = await link.call((client) => client.machineStatus(), state);
    if (state === "blank" && stage === "maintenance" && this.hasActed) throw await this.backInMaintenance();
    if (stage === "installing" || stage === "rebooting") {
      link.operation.progress("installing");
      const cause = await link
        .call((client) => client.sequenceFailure("install", EVENTS_MS), state)
        .catch(() => undefined);
      if (cause) throw this.failed(cause);
    }
    if (state === "blank" || (stage !== "booting" && stage !== "running"))
      return new NotYet(`it is in the stage "${stage}"`);
    // From contract v1.14 the install runs in the stage `booting`. The container runtime needs the installed disk.
    const services = await link.call((client) => client.services());
    if (services.some(({ id, state }) => id === "cri" && state === "Running")) return true;
    if (this.config.UnattendedInstallConfig) await this.checkUnattended();
    return new NotYet("its disk is not mounted yet");
  }

  /** Such an install does not reboot when it fails: the machine keeps its config, and tries again with the next. */
  private async checkUnattended(): Promise<void> {
    const { link } = this;
    const install = await link.call((client) => client.unattendedInstall());
    if (!install?.error) return;
    if (this.sentAt === undefined) {
      if (configDifference(await link.config(), this.config).length > 0)
        await applyConfig(link, this.config, "no-reboot");
      this.sentAt = this.link.operation.clock.now();
    }
    if (!this.hasActed) return;
    if (install.phase === "failed") throw this.failed(install.error);
    const disks = await link.call((client) => client.disks());
    throw failure(link.operation, `it cannot install (${redact(install.error)}): ${describeDisks(disks)}`, DISK_HINT);
  }

  private failed(cause: string): UserError {
    const hint = 'correct the cause, then run "pulumi up" again';
    return failure(
      this.link.operation,
      `its install failed: ${redact(cause).replace(/\s+/g, " ").slice(0, 600)}`,
      hint,
    );
  }

  private async backInMaintenance(): Promise<UserError> {
    const { link } = this;
    const disks = describeDisks(await link.call((client) => client.disks(), "blank"));
    return failure(
      link.operation,
      `its install failed, and it is back in maintenance mode (${disks})`,
      `only its console has the cause: check the install disk, and that it can pull ${link.node.image}`,
    );
  }

  private async checkUpgradable(): Promise<void> {
    const { link } = this;
    const { node, operation } = link;
    const { tag } = await retry(operation, "its version", () => link.call((client) => client.version()));
    const fault = upgradeFault(tag, node.osVersion);
    if (fault)
      throw failure(operation, `it runs the Talos that was on its disk, and ${fault}`, oldSystemHint(node.osVersion));
  }
}
