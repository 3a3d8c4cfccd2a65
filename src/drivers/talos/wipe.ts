// Resetting a machine, and finding out what came of it. Talos stops its API first, wipes some seconds later, and
// reboots whether or not that worked. So silence proves nothing: only what the machine is when it returns does.

import { timing } from "../../base/timings.js";
import { extended, failure, NotYet, retry, Silence, waitFor } from "../../base/wait.js";
import type { WipeOptions } from "../driver.js";
import { TalosError } from "./api/client.js";
import { isLost, type TalosLink } from "./link.js";
import { DATA_LABELS, type DataVolumes, dataVolumesOf } from "./volumes.js";

const NOT_WIPED_HINT = "look at its console and its disk, then run this again";

/** The machine as it was when it was sent its reset. */
interface Before {
  readonly bootId: string;
  readonly macs: readonly string[];
  readonly volumes: DataVolumes;
  /** Only for a reinstall: with `delivery: boot` the machine is never seen in maintenance mode. */
  readonly identity: string | undefined;
}

type Sight = "running" | "silent" | "replaced" | "wiped";

export class TalosWipe {
  private before: Before | undefined;
  private isAccepted = false;
  private shutsDown = false;
  private readonly silence: Silence;

  constructor(private readonly link: TalosLink) {
    this.silence = new Silence(link.operation.clock);
  }

  /** Returns once the machine has been sent its reset and no longer runs as it did. */
  begin(purpose: "removal" | "reinstall", { shutsDown = false }: WipeOptions = {}): Promise<void> {
    const { link } = this;
    this.shutsDown = shutsDown;
    return waitFor(
      extended(link.operation, this.silence.durationMs),
      "it to be reset",
      "look at its console",
      async () => {
        if (this.before) return (await this.isGone(this.before)) ? undefined : new NotYet("it is resetting");
        const presence = await link.probe();
        const { state, detail } = presence;
        if (state === "foreign") throw link.stranger(presence);
        if (state !== "ours") return state === "blank" ? undefined : new NotYet(detail);
        const [bootId, macs, identity] = await link.call((client) =>
          Promise.all([
            client.bootId(),
            client.hardwareAddresses({ physical: true }),
            purpose === "reinstall" && link.node.delivery === "boot" ? client.identity() : undefined,
          ]),
        );
        const volumes = await dataVolumesOf(link);
        if (link.node.netboot && volumes.elsewhere.length > 0) {
          const left = `the wipe of its system disk does not reach ${volumes.elsewhere.join(" and ")} on another disk`;
          link.operation.warn(`${left}; erase that with "talosctl wipe disk" before the disk leaves your hands`);
        }
        await this.reset({ bootId, macs, identity, volumes });
        return new NotYet("it is resetting");
      },
    );
  }

  /** @param willReturn the machine boots Talos again, so it is awaited until the deadline */
  async confirm(willReturn: boolean): Promise<boolean> {
    const { link, before } = this;
    const { operation } = link;
    if (!before) return retry(operation, "its volumes", () => this.confirmBlank(willReturn));
    const windowMs = timing(operation.clock, "wipeWatch");
    let lastHeard = operation.clock.now();
    const hint = willReturn
      ? 'check that it boots Talos again; where DHCP then gives it another address, name that as "maintenanceAddress"'
      : "look at its console";
    return waitFor(extended(operation, windowMs), "it to show that it is wiped", hint, async () => {
      const sight = await this.look(before);
      if (sight === "wiped") return this.checkData();
      if (sight === "running") lastHeard = operation.clock.now();
      const isOver = operation.clock.now() - lastHeard >= windowMs && (sight === "replaced" || !willReturn);
      return isOver ? false : new NotYet(sight === "running" ? "it is resetting" : "it does not answer");
    });
  }

  /** The machine was in maintenance mode before it could be sent anything. */
  private async confirmBlank(willReturn: boolean): Promise<true> {
    const { link } = this;
    const { state, detail } = await link.probe();
    if (state === "blank") return this.checkData();
    if (state !== "ours") throw new Error(detail);
    // With `delivery: boot` it fetches its new config by itself.
    if (willReturn) return true;
    throw failure(link.operation, "it is not wiped: it has come back with its config", NOT_WIPED_HINT);
  }

  private async isGone(before: Before): Promise<boolean> {
    const sight = await this.look(before);
    if (sight === "silent") return this.silence.unanswered();
    return sight !== "running";
  }

  private async look(before: Before): Promise<Sight> {
    const { link } = this;
    // Without its config, a machine with a static address asks DHCP for another.
    const { state } = await link.probe(link.everywhere);
    if (state !== "ours" && state !== "blank") return "silent";
    this.silence.answered();
    if (state === "blank") return this.whichMachine(before, state);
    if ((await link.call((client) => client.bootId())) === before.bootId) {
      if (!this.isAccepted) await this.reset(before);
      return "running";
    }
    if (before.identity) {
      const identity = await link.call((client) => client.identity());
      if (!identity) return "running";
      if (identity !== before.identity) return this.whichMachine(before, state);
    }
    throw failure(link.operation, "its wipe failed: it has come back with its config", NOT_WIPED_HINT);
  }

  /** A machine without the old STATE proves a wipe only if it is the one that was reset. */
  private async whichMachine(before: Before, state: "ours" | "blank"): Promise<Sight> {
    const macs = await this.link.call((client) => client.hardwareAddresses(), state);
    return before.macs.some((mac) => macs.includes(mac)) ? "wiped" : "replaced";
  }

  private async reset(before: Before): Promise<void> {
    const { link } = this;
    const { stage } = await link.call((client) => client.machineStatus());
    if (stage === "rebooting" || stage === "shutting-down" || stage === "upgrading")
      throw new Error(`it is in the stage "${stage}"`);
    // Noted first, since the reply may be lost.
    this.before = before;
    if (stage !== "resetting") {
      // Without the system on its disk, only a machine that can boot from the network comes back.
      const wipe = link.node.netboot ? "system-disk" : ["STATE", ...before.volumes.labels];
      await link
        .call((client) => client.reset({ graceful: false, reboot: !this.shutsDown, wipe }))
        .catch((error: unknown) => {
          if (isLost(error) || !(error instanceof TalosError)) throw error;
          throw failure(link.operation, `it refused to be wiped: ${error.details}`, NOT_WIPED_HINT);
        });
    }
    this.isAccepted = true;
  }

  /** Maintenance mode shows that STATE is gone. The partitions with etcd's data and the kubelet's keys are wiped apart. */
  private async checkData(): Promise<true> {
    const { link } = this;
    if (link.state !== "blank") return true;
    const [disk, volumes] = await link.call(
      (client) => Promise.all([client.systemDisk(), client.discoveredVolumes()]),
      "blank",
    );
    const elsewhere = link.node.netboot ? [] : (this.before?.volumes.elsewhere ?? []);
    const left = volumes.find(({ partitionLabel, parentDevPath, name }) => {
      const labels = parentDevPath === disk ? DATA_LABELS : elsewhere;
      return name && labels.includes(partitionLabel);
    });
    if (!left) return true;
    const fault = `its config is gone, but its ${left.partitionLabel} partition (${left.devPath}) was not wiped`;
    const hint = 'erase it from another system, or from Talos 1.11 with "talosctl wipe disk --insecure"';
    // No reset reaches a machine in maintenance mode, so a later run must be able to go on.
    if (this.before) throw failure(link.operation, fault, `${hint}, then run this again`);
    link.operation.warn(`${fault}; ${hint}`);
    return true;
  }
}
