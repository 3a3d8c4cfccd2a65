// A Talos machine, over its API.
import { status } from "@grpc/grpc-js";
import type { ClusterRecord, NodeRecord } from "../../components/plan/records.js";
import { UserError } from "../../components/spec/problems.js";
import type { JsonObject } from "../../components/spec/tree.js";
import {
  componentVersions,
  configDifference,
  configText,
  factsOf,
  joinConfig,
  roleOf,
  talosRenderer,
  withComponentVersion,
} from "../../components/talos/index.js";
import type { Kubernetes } from "../kubernetes/client.js";
import { getNode, waitForComponent } from "../kubernetes/nodes.js";
import { applyObjects } from "../kubernetes/objects.js";
import type { Driver, DriverOptions, Gap, Observation, Presence, Wanted } from "../rollout/driver.js";
import { failure, NotYet, persist, waitFor } from "../wait.js";
import { applyConfig, isRejection, rejection, tryConfig, withInstallerOf, withNetworkOf } from "./apply.js";
import { TalosEtcd } from "./etcd.js";
import { hasCode, TalosLink } from "./link.js";
import { maskRunning } from "./masking.js";
import { reboot, upgrade } from "./restart.js";
import { changeWorkerTaints } from "./taints.js";

const STRANGER_HINT = "check the node's address and MAC; a machine of another cluster must be reset first";
const COMPONENTS = [
  ["apiServer", "kube-apiserver"],
  ["controllerManager", "kube-controller-manager"],
  ["scheduler", "kube-scheduler"],
] as const;

/** A machine does not say which image it runs, apart from its version and schematic; for the rest its config has to do. */
function hasOtherImage(node: NodeRecord, configured: string | undefined): boolean {
  if (configured === undefined || node.image === undefined) return false;
  const withoutVersion = (image: string): string => image.replace(/:v\d+\.\d+\.\d+$/, "");
  return node.schematic
    ? configured.includes("secureboot") !== node.image.includes("secureboot")
    : withoutVersion(configured) !== withoutVersion(node.image);
}

export class TalosDriver implements Driver {
  readonly etcd: TalosEtcd;
  readonly link: TalosLink;

  constructor(options: DriverOptions) {
    this.link = new TalosLink(options);
    this.etcd = new TalosEtcd(this.link);
  }

  probe(): Promise<Presence> {
    return this.link.probe();
  }

  async provision({ config, joins }: Wanted, onInstalled: () => Promise<void>): Promise<void> {
    const { link } = this;
    const { node, operation } = link;
    const data = configText(joinConfig(config, joins));
    const bootHint = node.netboot
      ? 'check that it is on and boots from the network; "firesteel machines" shows whether the boot server has seen it'
      : "check that it is on, booted from a Talos image, and reachable on port 50000";
    const first = await waitFor(operation, "it to boot", bootHint, async () => {
      const { state, detail } = await this.probe();
      if (state === "foreign") throw this.stranger(detail);
      if (state !== "blank") return state === "ours" ? state : new NotYet(detail);
      operation.progress("applying its config");
      // AUTO is the one mode that maintenance mode takes on every version.
      await link
        .call((client) => client.applyConfiguration({ data, mode: "auto", dryRun: false }), "blank")
        .catch((error: unknown) => {
          throw isRejection(error) ? rejection(link, error) : error;
        });
      return state;
    });
    const installHint = `look at its console: it must reach the registry of ${node.image}${node.role === "worker" ? ", and a control plane on port 50001" : ""}`;
    await waitFor(
      operation,
      first === "blank" ? "it to install and reboot" : "it to finish booting",
      installHint,
      async () => {
        await link.checkSettled();
        // From contract v1.14 the install runs in the stage `booting`. The container runtime needs the installed disk.
        const services = await link.call((client) => client.services());
        return (
          services.some(({ id, state }) => id === "cri" && state === "Running") ||
          new NotYet("its disk is not mounted yet")
        );
      },
    );
    // Only now: a failed install must be able to boot from the network again, and a finished one comes to no harm by it.
    await onInstalled();
  }

  bootstrap(): Promise<void> {
    const { link } = this;
    return waitFor(
      link.operation,
      "it to accept the bootstrap",
      'look at "talosctl dmesg"; its clock must be in sync',
      () =>
        link
          .call((client) => client.bootstrap({ recover: false }))
          .catch((error: unknown) => {
            // The reply to an earlier attempt was lost.
            if (!hasCode(error, status.ALREADY_EXISTS)) throw error;
          }),
    );
  }

  async join({ kubernetes }: Wanted): Promise<void> {
    const { node, operation } = this.link;
    if (node.role === "controlplane") {
      const hint = 'look at "talosctl logs etcd"; etcd takes no new member while one of its own is unreachable';
      await waitFor(operation, "it to join etcd", hint, () => this.etcd.checkHealth());
    }
    const hint = 'look at "talosctl logs kubelet"; the machine must reach the cluster\'s endpoint';
    await waitFor(
      operation,
      "its Node",
      hint,
      async () => (await getNode(kubernetes, node.nodeName)) ?? new NotYet("its kubelet has not registered"),
    );
  }

  async gap({ config, joins }: Wanted): Promise<Gap> {
    const { link } = this;
    const { node } = link;
    await link.checkSettled();
    const wanted = joinConfig(config, joins);
    const [live, saved, { tag }, schematic] = await Promise.all([
      link.config(),
      // It differs during a try, and where a config was staged.
      link.config("persistent").catch((error: unknown) => {
        if (!hasCode(error, status.NOT_FOUND)) throw error;
      }),
      link.call((client) => client.version()),
      link.call((client) => client.schematic()),
    ]);
    const { reboot: needsReboot, network } = talosRenderer.classify(live, wanted);
    const hasOtherSchematic = node.schematic !== undefined && (schematic ?? factsOf(live).schematic) !== node.schematic;
    return {
      paths: [
        ...new Set([
          ...configDifference(live, wanted),
          ...(saved && saved !== live ? configDifference(saved, wanted) : []),
        ]),
      ],
      reboot: needsReboot.length > 0,
      network,
      os: tag !== node.osVersion || hasOtherSchematic || hasOtherImage(node, factsOf(live).image),
    };
  }

  async upgradeControlPlane(_: ClusterRecord, kubernetes: Kubernetes): Promise<void> {
    const { link } = this;
    const { node, operation } = link;
    const version = node.apiServerVersion as string;
    let config = await persist(operation, "its config", () => link.config());
    // A component that a patch holds at another version goes back to it in the node's own turn.
    const from = componentVersions(config);
    for (const [component, pod] of COMPONENTS) {
      if (from[component] !== version) {
        operation.progress(`upgrading ${pod} to ${version}`);
        config = withComponentVersion(config, component, version);
        await applyConfig(link, config, "no-reboot");
      }
      await waitForComponent(kubernetes, node.nodeName, pod, version, operation);
    }
  }

  async apply({ config, joins, kubernetes }: Wanted, gap: Gap): Promise<void> {
    const { link } = this;
    const wanted = joinConfig(config, joins);
    link.operation.progress("applying its config");
    if (link.node.role === "worker") await changeWorkerTaints(link, wanted, kubernetes);
    if (!gap.reboot && !gap.os) return gap.network ? tryConfig(link, wanted) : applyConfig(link, wanted, "no-reboot");
    try {
      const live = await persist(link.operation, "its config", () => link.config());
      if (gap.network) await tryConfig(link, withNetworkOf(live, wanted));
      // The config is the only sign of which custom image runs, so it names the new one only after the upgrade.
      await applyConfig(link, gap.os && !link.node.schematic ? withInstallerOf(live, wanted) : wanted, "staged");
    } catch (error) {
      // The config may use what only the new version knows. It is applied again after the upgrade.
      if (
        !(
          gap.os &&
          error instanceof UserError &&
          /rejected its config.*(unknown keys|not registered|not found in type)/.test(error.message)
        )
      )
        throw error;
    }
  }

  restart(_: Wanted, gap: Gap): Promise<void> {
    return gap.os ? upgrade(this.link) : reboot(this.link);
  }

  async checkHealth(): Promise<void> {
    const { stage, unmetConditions } = await this.link.call((client) => client.machineStatus());
    if (stage !== "running") throw new Error(`it is in the stage "${stage}"`);
    const unmet = unmetConditions.filter(({ name }) => name !== "nodeReady");
    if (unmet.length > 0) throw new Error(unmet.map(({ name, reason }) => `${name}: ${reason}`).join("; "));
  }

  async syncBootstrapManifests(_: ClusterRecord, kubernetes: Kubernetes): Promise<void> {
    const { link } = this;
    const manifests = await persist(link.operation, "its manifests", () =>
      link.call((client) => client.bootstrapManifests()),
    );
    await applyObjects(
      kubernetes,
      manifests.flatMap(({ objects }) => objects),
      link.operation,
      { manager: "talos", holdsSecret: () => true },
    );
  }

  async wipe(): Promise<void> {
    const { link } = this;
    // Without the system on its disk, only a machine that can boot from the network comes back.
    const wipe = link.node.netboot ? "system-disk" : (["STATE", "EPHEMERAL"] as const);
    let isSent = false;
    await waitFor(link.operation, "it to be wiped", "look at its console", async () => {
      const { state, detail } = await this.probe();
      if (state === "foreign" && !isSent) throw this.stranger(detail);
      if (state === "blank") return true;
      if (state === "ours") {
        const { stage } = await link.call((client) => client.machineStatus());
        if (stage !== "resetting" && !isSent)
          await link.call((client) => client.reset({ graceful: false, reboot: true, wipe }));
        isSent = true;
        return new NotYet("it is resetting");
      }
      return isSent || new NotYet(detail);
    });
  }

  async observe(secrets: Readonly<Record<string, string>>, earlier?: string): Promise<Observation> {
    const { link } = this;
    const live: JsonObject = await link.config();
    const [{ tag }, schematic] = await link.call((client) => Promise.all([client.version(), client.schematic()]));
    const { kubeletVersion, apiServerVersion, clusterName, dnsDomain, podSubnets, serviceSubnets, ...stated } =
      factsOf(live);
    const nodeName = stated.nodeName || (await link.call((client) => client.hostname())).hostname.toLowerCase();
    const facts = { role: roleOf(live), nodeName, clusterName, dnsDomain, podSubnets, serviceSubnets };
    return {
      osVersion: tag,
      schematic,
      kubeletVersion,
      apiServerVersion,
      facts,
      ...maskRunning(live, secrets, earlier),
    };
  }

  close(): void {
    this.link.close();
  }

  private stranger(detail: string): UserError {
    return failure(
      this.link.operation,
      `another machine answers there, and is left untouched (${detail})`,
      STRANGER_HINT,
    );
  }
}
