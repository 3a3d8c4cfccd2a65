// A Talos machine, over its API.

import { status } from "@grpc/grpc-js";
import { logsCommand, RESTORE_HINT } from "../../base/hints.js";
import type { Bundle } from "../../base/pki/bundle.js";
import type { Accepted, Rotated, Trust, Trusts } from "../../base/pki/generations.js";
import { UserError } from "../../base/problems.js";
import { timing } from "../../base/timings.js";
import { messageOf, NotYet, retry, waitFor } from "../../base/wait.js";
import type { JsonObject } from "../../config/tree.js";
import {
  configDifference,
  factsOf,
  resolveSecrets,
  roleOf,
  talosRenderer,
  withEmptiesOf,
} from "../../render/talos/index.js";
import { acceptsOthers, trustsIn } from "../../render/talos/trust.js";
import type { ClusterRecord, NodeRecord } from "../../state/records.js";
import type {
  ControlPlanePart,
  Desired,
  Diff,
  Driver,
  DriverOptions,
  Observation,
  Presence,
  RunningComponent,
  SharedToken,
  WipeOptions,
} from "../driver.js";
import type { AddOns } from "../kubernetes/add-ons.js";
import type { Kubernetes } from "../kubernetes/client.js";
import { getNode } from "../kubernetes/nodes.js";
import { readvertise } from "./api-server.js";
import { applyConfig, tryConfig, withInstallerOf, withNetworkOf } from "./apply.js";
import { pullControlPlane, pullImages, runningComponents, upgradeComponents } from "./components.js";
import { installTargets } from "./disks.js";
import { TalosEtcd } from "./etcd.js";
import { TalosInstall } from "./install.js";
import { prepareInstaller } from "./kernel-args.js";
import { KubeletWatch } from "./kubelet.js";
import { hasCode, TalosLink } from "./link.js";
import { TalosLogs } from "./logs.js";
import { addOnsOf } from "./manifests.js";
import { maskRunning } from "./masking.js";
import { hidesOtherVersion, isUnknownInstaller, namesUnknownKeys } from "./old-system.js";
import { TalosRecovery } from "./recovery.js";
import { reboot, upgrade } from "./restart.js";
import { checkStaticPods } from "./static-pods.js";
import { changeWorkerTaints } from "./taints.js";
import { setTrust, sharedTokenOf, withoutRetiring } from "./trust.js";
import { TalosWipe } from "./wipe.js";

/** A machine tells only the version and schematic of its image, so the rest is taken from its config. */
function hasOtherImage(node: NodeRecord, configured: string | undefined): boolean {
  if (configured === undefined || node.image === undefined) return false;
  if (isUnknownInstaller(configured) && configured !== node.image) return true;
  const withoutVersion = (image: string): string => image.replace(/:v\d+\.\d+\.\d+$/, "");
  return node.schematic
    ? configured.includes("secureboot") !== node.image.includes("secureboot")
    : withoutVersion(configured) !== withoutVersion(node.image);
}

const isReady = (kubernetes: Kubernetes): Promise<boolean> =>
  kubernetes.checkReady().then(
    () => true,
    () => false,
  );

export class TalosDriver implements Driver {
  readonly etcd: TalosEtcd;
  readonly recovery: TalosRecovery;
  readonly logs: TalosLogs;
  readonly token: SharedToken;
  readonly link: TalosLink;
  private readonly kubelet: KubeletWatch;
  private readonly wiping: TalosWipe;
  private hasUpgraded = false;

  constructor(options: DriverOptions, link = new TalosLink(options)) {
    this.link = link;
    this.etcd = new TalosEtcd(this.link);
    this.recovery = new TalosRecovery(this.link, this.etcd);
    this.logs = new TalosLogs(this.link);
    this.token = sharedTokenOf(this.link);
    this.kubelet = new KubeletWatch(this.link);
    this.wiping = new TalosWipe(this.link);
  }

  probe(): Promise<Presence> {
    return this.link.probe();
  }

  acceptsCredential(): Promise<boolean> {
    return this.link.acceptsCredential();
  }

  async provision({ config, joins }: Desired, onInstalled: () => Promise<void>): Promise<boolean> {
    const wasBlank = await new TalosInstall(this.link, resolveSecrets(config, joins)).run();
    // Not earlier: a failed install must boot from the network again, and a network boot does no harm to a finished one.
    await onInstalled();
    return wasBlank;
  }

  bootstrap(): Promise<void> {
    const { link } = this;
    return waitFor(
      link.operation,
      "it to accept the bootstrap",
      `look at ${logsCommand(this.link.node.name)}; its clock must be in sync`,
      () =>
        link
          .call((client) => client.bootstrap({ recover: false }))
          .catch((error: unknown) => {
            // The reply to an earlier attempt was lost.
            if (!hasCode(error, status.ALREADY_EXISTS)) throw error;
          }),
    );
  }

  async join({ kubernetes }: Desired): Promise<void> {
    const { node, operation } = this.link;
    if (node.role === "controlplane") {
      const hint = `look at ${logsCommand(node.name, "etcd")}; etcd takes no new member while one of its own is unreachable; ${RESTORE_HINT}`;
      await waitFor(operation, "it to join etcd", hint, () => this.etcd.checkHealth());
    }
    const hint = `look at ${logsCommand(node.name, "kubelet")}; the machine must reach the cluster's endpoint; ${RESTORE_HINT}`;
    await waitFor(operation, "its Node", hint, async () => {
      const status = await getNode(kubernetes, node.nodeName).catch((error: unknown) => new NotYet(messageOf(error)));
      if (status && !(status instanceof NotYet)) return true;
      await this.kubelet.throwIfCrashing();
      return status ?? new NotYet("its kubelet has not registered");
    });
  }

  async diff({ config, joins }: Desired): Promise<Diff> {
    const { link } = this;
    const { node } = link;
    await link.checkSettled();
    const desired = resolveSecrets(config, joins);
    const [live, { tag }, schematic] = await Promise.all([
      link.config(),
      link.call((client) => client.version()),
      link.call((client) => client.schematic()),
    ]);
    const saved = await link.savedConfig(tag);
    const {
      reboot: needsReboot,
      network,
      synced,
      restarts,
    } = talosRenderer.classify(live, desired, { osVersion: tag });
    const isStranded = await this.etcd.isStranded(live);
    const hasOtherSchematic = node.schematic !== undefined && (schematic ?? factsOf(live).schematic) !== node.schematic;
    const isOtherSystem = tag !== node.osVersion || hasOtherSchematic || hasOtherImage(node, factsOf(live).image);
    return {
      paths: [
        ...new Set([
          ...configDifference(live, desired),
          ...(saved && saved !== live ? configDifference(saved, desired) : []),
          ...(isStranded ? ["etcd's address"] : []),
        ]),
      ],
      reboot: needsReboot.length > 0 || isStranded,
      network,
      synced,
      outdatesDns: restarts?.includes("CoreDNS") || undefined,
      os: isOtherSystem || (await hidesOtherVersion(link, live)),
    };
  }

  pull(desired: Desired, diff: Diff): Promise<void> {
    return pullImages(this.link, desired, diff);
  }

  pullControlPlane(): Promise<void> {
    return pullControlPlane(this.link);
  }

  components(): Promise<RunningComponent[]> {
    return runningComponents(this.link);
  }

  upgradeControlPlane(_: ClusterRecord, kubernetes: Kubernetes, part: ControlPlanePart): Promise<void> {
    return upgradeComponents(this.link, part, kubernetes);
  }

  async apply({ config, joins, kubernetes }: Desired, diff: Diff): Promise<void> {
    const { link } = this;
    const { node, operation } = link;
    operation.progress("applying its config");
    const live = await retry(operation, "its config", () => link.config());
    let desired = withEmptiesOf(live, resolveSecrets(config, joins));
    // Where the config is the only sign of which image is on the disk, it names the new one only after the upgrade.
    const isHidden =
      (isUnknownInstaller(factsOf(live).image) && !this.hasUpgraded) ||
      (await retry(operation, "its kernel's arguments", () => hidesOtherVersion(link, live)));
    if ((diff.os && !node.schematic) || isHidden) desired = withInstallerOf(live, desired);
    if (node.role === "worker") await changeWorkerTaints(link, desired, kubernetes);
    try {
      if (!diff.reboot && !diff.os) {
        const { restarts } = talosRenderer.classify(live, desired, { osVersion: node.osVersion, withVersions: true });
        const repairsApi = restarts?.includes("kube-apiserver") === true && !(await isReady(kubernetes));
        await this.kubelet.across(restarts?.includes("kubelet") === true, () =>
          diff.network ? tryConfig(link, desired) : applyConfig(link, desired, "no-reboot"),
        );
        if (repairsApi && !diff.network) await this.unblockStaticPods(kubernetes);
        return;
      }
      const inEffect = diff.network ? withNetworkOf(live, desired) : live;
      if (diff.network) await tryConfig(link, inEffect);
      if (diff.os) await prepareInstaller(link, inEffect, desired);
      await applyConfig(link, desired, "staged");
    } catch (error) {
      if (!(error instanceof UserError && namesUnknownKeys(error.message))) throw error;
      // The config may use what only the new version knows. It is applied again after the upgrade.
      const { tag } = await retry(operation, "its version", () => link.call((client) => client.version()));
      if (!diff.os && tag === node.osVersion) throw error;
    }
  }

  /** A kubelet that has met no API server since it started ends no static pod, so it never starts the repaired one. */
  private async unblockStaticPods(kubernetes: Kubernetes): Promise<void> {
    const { operation } = this.link;
    await operation.clock.sleep(timing(operation.clock, "staticPods"));
    if (await isReady(kubernetes)) return;
    operation.progress("restarting its kubelet, so that it starts the new API server");
    await this.restartKubelet();
  }

  readvertise(kubernetes: Kubernetes): Promise<void> {
    return readvertise(this.link, this.kubelet, kubernetes);
  }

  async restart(_: Desired, diff: Diff, beforeReboot?: () => Promise<void>): Promise<void> {
    await (diff.os ? upgrade(this.link, beforeReboot) : reboot(this.link, beforeReboot));
    this.hasUpgraded ||= diff.os;
  }

  async checkHealth(kubernetes: Kubernetes): Promise<void> {
    const { link } = this;
    const { stage, unmetConditions } = await link.ask((client) => client.machineStatus());
    // A machine whose kubelet cannot start never leaves the stage `booting`.
    if (stage === "booting" || stage === "running") await this.kubelet.check();
    if (stage !== "running") throw new Error(`it is in the stage "${stage}"`);
    const unmet = unmetConditions.filter(({ name }) => name !== "nodeReady");
    if (unmet.length > 0) throw new Error(unmet.map(({ name, reason }) => `${name}: ${reason}`).join("; "));
    if (link.node.role === "controlplane") await checkStaticPods(link, kubernetes);
  }

  addOns(): Promise<AddOns> {
    return addOnsOf(this.link);
  }

  async runsFromOtherDisk({ config }: Desired): Promise<boolean> {
    const { link } = this;
    const [disks, systemDisk] = await link.call((client) => Promise.all([client.disks(), client.systemDisk()]));
    const targets = installTargets(config, disks);
    if (targets) return !targets.found.some(({ devPath }) => devPath === systemDisk);
    // Only Talos can tell what this selector matches, so the one that the machine has must do.
    return factsOf(await link.config()).installOnly.installDisk !== link.node.installOnly.installDisk;
  }

  wipe(purpose: "removal" | "reinstall", options?: WipeOptions): Promise<void> {
    return this.wiping.begin(purpose, options);
  }

  confirmWipe(purpose: "removal" | "reinstall"): Promise<boolean> {
    return this.wiping.confirm(purpose === "reinstall");
  }

  async readTrust(known: readonly Bundle[]): Promise<Trusts> {
    return trustsIn(await this.link.config(), known);
  }

  setTrust(kind: Rotated, trust: Trust, _: unknown, known: readonly Bundle[]): Promise<void> {
    return setTrust(this.link, this.kubelet, kind, trust, known);
  }

  restartKubelet(): Promise<void> {
    const { link } = this;
    const restart = () => link.call((client) => client.restartService("kubelet"));
    return this.kubelet.across(true, () => retry(link.operation, "its kubelet to stop", restart));
  }

  async observe(
    secrets: Readonly<Record<string, string>>,
    earlier?: string,
    retiring?: Accepted,
  ): Promise<Observation> {
    const { link } = this;
    const live: JsonObject = await link.config();
    const [{ tag }, schematic] = await link.call((client) => Promise.all([client.version(), client.schematic()]));
    const { kubeletVersion, apiServerVersion, clusterName, dnsDomain, podSubnets, serviceSubnets, ...stated } =
      factsOf(live);
    const nodeName = stated.nodeName || (await link.call((client) => client.hostname())).hostname.toLowerCase();
    const facts = { role: roleOf(live), nodeName, clusterName, dnsDomain, podSubnets, serviceSubnets };
    const saved = await link.savedConfig(tag);
    const lasting = withoutRetiring(live, earlier, retiring);
    const { digest, config } = maskRunning(lasting.config, secrets, earlier);
    return {
      staged: saved && saved !== live ? configDifference(live, saved) : [],
      osVersion: tag,
      // So that a preview after a refresh names the upgrade that is due.
      schematic: isUnknownInstaller(stated.image) ? "unknown" : schematic,
      kubeletVersion,
      apiServerVersion,
      facts,
      acceptsOthers: acceptsOthers(lasting.config),
      digest: [digest, ...lasting.marks].join("."),
      config,
    };
  }

  close(): void {
    this.link.close();
  }
}
