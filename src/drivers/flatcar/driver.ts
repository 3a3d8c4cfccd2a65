// A Flatcar machine, over SSH.

import { createHmac } from "node:crypto";
import { logsCommand, RESTORE_HINT } from "../../base/hints.js";
import type { Bundle } from "../../base/pki/bundle.js";
import type { Rotated, Trust, Trusts } from "../../base/pki/generations.js";
import { failure, Held, isBug, messageOf, NotYet, waitFor } from "../../base/wait.js";
import type { FlatcarConfig } from "../../render/flatcar/config.js";
import { updatesUrl } from "../../render/flatcar/images.js";
import type { ClusterRecord } from "../../state/records.js";
import {
  CRASHES_IN_A_LOOP,
  type Desired,
  type Diff,
  type Driver,
  type DriverOptions,
  LOST_STATE_HINT,
  NotRestarted,
  type Observation,
  type Presence,
  type RunningComponent,
} from "../driver.js";
import type { AddOns } from "../kubernetes/add-ons.js";
import type { Kubernetes } from "../kubernetes/client.js";
import { findNode, getNode, waitForComponent } from "../kubernetes/nodes.js";
import { isMember, runningConfig } from "./changes.js";
import { RECORD } from "./commands.js";
import { componentsOf, imageSettings, kubeadmAddOns } from "./components.js";
import { installFlannel, plan, settle, stage } from "./configure.js";
import { FlatcarEtcd } from "./etcd.js";
import { FlatcarLogs } from "./logs.js";
import { FlatcarRecovery } from "./recovery.js";
import { REACH_HINT, Session, STRANGER_HINT } from "./session.js";
import { KeyRefused, Stranger } from "./ssh.js";
import type { MachineState } from "./state.js";
import { fetchKubernetes } from "./sysext.js";
import { FlatcarTrust, type Issue } from "./trust.js";

export class FlatcarDriver implements Driver {
  readonly etcd: FlatcarEtcd;
  readonly recovery: FlatcarRecovery;
  readonly logs: FlatcarLogs;
  readonly session: Session;
  private readonly trust: FlatcarTrust;
  /** How often systemd had restarted the kubelet when it was first found unhealthy. */
  private restartsAtFirstFault: number | undefined;

  constructor(options: DriverOptions, session = new Session(options), issue?: Issue) {
    this.session = session;
    this.trust = new FlatcarTrust(session, issue);
    this.etcd = new FlatcarEtcd(this.session);
    this.recovery = new FlatcarRecovery(this.session, this.etcd);
    this.logs = new FlatcarLogs(this.session);
  }

  async probe(): Promise<Presence> {
    try {
      const { applied, is, reinstall } = await this.session.look();
      if (applied || is.joined) return { state: "ours", detail: "it is configured", reinstall };
      return {
        state: "blank",
        detail: is.erased ? "its disk is erased" : "it is installed, and has no config yet",
        reinstall,
      };
    } catch (error) {
      if (isBug(error)) throw error;
      if (error instanceof KeyRefused) return { state: "foreign", detail: error.message, hasOtherKeys: true };
      return { state: error instanceof Stranger ? "foreign" : "unreachable", detail: messageOf(error) };
    }
  }

  async acceptsCredential(): Promise<boolean> {
    const { state, detail } = await this.probe();
    if (state === "unreachable") throw new Error(detail);
    return state !== "foreign";
  }

  async provision(desired: Desired, onInstalled: () => Promise<void>): Promise<boolean> {
    const { session } = this;
    const state = await this.waitUntilInstalled();
    await onInstalled();
    // A node that is added again may be running workloads, so any change to it must pass the gate.
    if (isMember(state, desired.config as FlatcarConfig) && state.applied?.pending.length === 0) return false;
    const changes = await stage(session, state, desired);
    // The file may have changed since Ignition ran, and nothing runs here yet that a reboot would disturb.
    if (changes.reboot && !state.is.registered) await this.reboot(state);
    // A kill may have come between kubeadm and flannel, and nothing tells of that once the changes are settled.
    if (state.is.joined && !state.is.bootstrapping) await this.ensureFlannel(desired);
    await settle(session, state, changes, desired.kubernetes);
    // An interrupted bootstrap is finished here, since control planes that join before this one need its API server.
    if (state.is.bootstrapping) await this.bootstrap(desired);
    return !state.applied && !state.is.joined;
  }

  async bootstrap(desired: Desired): Promise<void> {
    const { kubernetesVersion, flannel } = desired.config as FlatcarConfig;
    this.session.operation.progress("bootstrapping the cluster with kubeadm");
    await this.session.run("bootstrap the cluster", "init", [kubernetesVersion]);
    if (flannel) await installFlannel(this.session, desired.kubernetes);
  }

  async join(desired: Desired): Promise<void> {
    const { session } = this;
    const { node, operation } = session;
    const { kubernetesVersion, talosControlPlane } = desired.config as FlatcarConfig;
    const { kubernetes } = desired;
    const before = await session.state();
    plan(session, before, desired);
    if (before.is.bootstrapping) await this.bootstrap(desired);
    else if (!talosControlPlane && !before.is.joined) {
      const hint = `look at the control planes; ${RESTORE_HINT}`;
      await waitFor(operation, "the Kubernetes API", hint, () => kubernetes.checkReady());
      if (!before.is.registered) await this.waitForName(kubernetes);
      operation.progress("joining with kubeadm");
      await session.run("join the cluster", "join", [kubernetesVersion, node.role]);
    } else if (before.is.registered) {
      // A kubelet registers only when it starts.
      const isKnown = await findNode(kubernetes, node.nodeName, operation);
      if (!isKnown) await this.restartKubelet();
    }
    await waitFor(operation, "its Node", `look at ${logsCommand(node.name, "kubelet")}`, async () =>
      (await getNode(kubernetes, node.nodeName)) ? true : new NotYet("the kubelet has not registered"),
    );
    const state = await session.state();
    if (!state.applied?.pending.length) return;
    await this.ensureFlannel(desired);
    await settle(session, state, await stage(session, state, desired), kubernetes);
  }

  async diff(desired: Desired): Promise<Diff> {
    const { node } = this.session;
    const state = await this.session.state();
    const { paths, reboot, network, restartsEtcd } = plan(this.session, state, desired);
    const isBehind = state.is.joined && this.needsUpgrade(state);
    return {
      paths: isBehind ? [...new Set([...paths, "ClusterConfiguration.kubernetesVersion"])] : paths,
      reboot,
      network: network !== undefined,
      os: state.osVersion !== node.osVersion,
      restartsEtcd: restartsEtcd || undefined,
    };
  }

  async pull({ cluster, config }: Desired, { paths }: Diff): Promise<void> {
    if (paths.includes("kubernetesVersion"))
      await fetchKubernetes(this.session, cluster, (config as FlatcarConfig).kubernetesVersion);
  }

  async pullControlPlane(cluster: ClusterRecord): Promise<void> {
    const { session } = this;
    const version = session.node.apiServerVersion as string;
    await fetchKubernetes(session, cluster, version);
    session.operation.progress(`pulling the images of Kubernetes ${version}`);
    const settings = imageSettings(await session.state(), version);
    await session.run(`pull the images of Kubernetes ${version}`, "pull-images", [version], settings);
  }

  async components(): Promise<RunningComponent[]> {
    return componentsOf(await this.session.state());
  }

  async upgradeControlPlane(cluster: ClusterRecord, kubernetes: Kubernetes): Promise<void> {
    const { session } = this;
    const { node, operation } = session;
    const version = node.apiServerVersion;
    if (!version) return;
    if (this.needsUpgrade(await session.state())) {
      await fetchKubernetes(session, cluster, version);
      operation.progress(`upgrading the control plane to ${version} with kubeadm`);
      await session.run(`upgrade the control plane to ${version}`, "upgrade", [version]);
    }
    for (const component of ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const) {
      await waitForComponent(kubernetes, node.nodeName, component, version, operation);
    }
  }

  async apply(desired: Desired): Promise<void> {
    const { session } = this;
    let state = await session.state();
    if (state.is.joined && this.needsUpgrade(state)) {
      await this.upgradeControlPlane(desired.cluster, desired.kubernetes);
      state = await session.state();
    }
    await settle(session, state, await stage(session, state, desired), desired.kubernetes);
  }

  async restart({ cluster }: Desired, diff: Diff, beforeReboot?: () => Promise<void>): Promise<void> {
    const { session } = this;
    const { osVersion } = session.node;
    const before = await session.state();
    if (diff.os && before.osVersion !== osVersion) {
      session.operation.progress(`downloading Flatcar ${osVersion}`);
      const mirrored = cluster.flatcarMirror ? [updatesUrl(cluster.flatcarMirror, session.node)] : [];
      await session
        .run(`update to Flatcar ${osVersion}`, "update-os", [osVersion, ...mirrored])
        .catch((error: unknown) => {
          throw new NotRestarted(messageOf(error));
        });
    }
    await beforeReboot?.();
    const after = await this.reboot(before);
    if (diff.os && after.osVersion !== osVersion) {
      throw failure(
        session.operation,
        `it came back with Flatcar ${after.osVersion}, so ${osVersion} did not boot and was rolled back`,
        "look at the machine's console during the next attempt",
      );
    }
  }

  async checkHealth(): Promise<void> {
    const { node, operation } = this.session;
    try {
      await this.session.attempt("health", [node.role]);
      this.restartsAtFirstFault = undefined;
    } catch (error) {
      const [, restarts, lastWords = ""] = /^restarts: (\d+)\n?(.*)/m.exec(messageOf(error)) ?? [];
      if (!restarts) throw error;
      this.restartsAtFirstFault ??= Number(restarts);
      if (Number(restarts) - this.restartsAtFirstFault < CRASHES_IN_A_LOOP) throw error;
      throw failure(
        operation,
        `its kubelet exits as soon as it starts: ${lastWords}`,
        `correct the setting or take the edit back, then run "pulumi up"; ${logsCommand(node.name, "kubelet")} says more`,
      );
    }
  }

  async certificatesEnd(): Promise<Date | undefined> {
    if (this.session.node.role !== "controlplane") return undefined;
    const ends = (await this.session.attempt("certificates")).match(/(?<=^notAfter=).*/gm);
    return ends ? new Date(Math.min(...ends.map((end) => Date.parse(end)))) : undefined;
  }

  async addOns(cluster: ClusterRecord): Promise<AddOns> {
    return kubeadmAddOns(cluster, this.session.node);
  }

  /** After a removal the erased system goes on running from memory, with nothing of the cluster, until it is reset. */
  async wipe(purpose: "removal" | "reinstall"): Promise<void> {
    const { session } = this;
    const state = await session.state();
    if (!state.is.erased) await session.run("erase its disk", "erase");
    if (purpose === "reinstall") await session.reboot(state.bootId);
    this.forget();
  }

  /** `erase` has ended well before `wipe` returns, and a machine that is `blank` has none of the cluster's secrets. */
  async confirmWipe(): Promise<boolean> {
    return true;
  }

  readTrust(known: readonly Bundle[]): Promise<Trusts> {
    return this.trust.read(known);
  }

  setTrust(
    kind: Rotated,
    trust: Trust,
    { kubernetes }: Omit<Desired, "config">,
    known: readonly Bundle[],
  ): Promise<void> {
    return this.trust.set(kind, trust, kubernetes, known);
  }

  async restartKubelet(): Promise<void> {
    await this.session.run("restart the kubelet", "reload", ["kubelet"]);
  }

  async observe(): Promise<Observation> {
    const { access } = this.session;
    const state = await this.session.look();
    const config = runningConfig(state) ?? { editedFiles: [RECORD] };
    // The end of a rotation comes after a Machine's update, and must not look like drift.
    const files = Object.entries(state.applied?.digests ?? {}).map(
      ([path, written]) => (state.digests[path] === written && state.applied?.settled?.[path]) || state.digests[path],
    );
    return {
      osVersion: state.osVersion,
      kubeletVersion: state.sysextVersion ?? "",
      apiServerVersion: state.apiServerVersion,
      digest: createHmac("sha256", access.sshKey ?? "")
        .update(JSON.stringify([config, files]))
        .digest("hex")
        .slice(0, 32),
      config,
      acceptsOthers: state.applied?.settled && true,
      installedWith: state.installedWith,
    };
  }

  close(): void {
    this.session.close();
  }

  private needsUpgrade({ apiServerVersion, is }: MachineState): boolean {
    const desired = this.session.node.apiServerVersion;
    // Where the manifest was deleted by hand there is no version to move from, and `reconfigure` writes it again.
    return desired !== undefined && (is.upgrading || (apiServerVersion ?? desired) !== desired);
  }

  private forget(): void {
    this.session.access.hostKey = undefined;
    this.session.addresses = [this.session.home];
    this.session.close();
  }

  /** kubeadm refuses the name of a Ready Node, and that of a machine which is gone stays Ready for a while. */
  private waitForName(kubernetes: Kubernetes): Promise<void> {
    const { node, operation } = this.session;
    return waitFor<void>(operation, "its name to be free", "give this node another hostname", async () => {
      const isTaken = (await getNode(kubernetes, node.nodeName))?.ready && !(await this.session.look()).is.registered;
      return isTaken ? new Held(`another machine is Ready as ${node.nodeName}`) : undefined;
    });
  }

  private async ensureFlannel({ config, kubernetes }: Desired): Promise<void> {
    const { session } = this;
    if ((config as FlatcarConfig).flannel && session.node.role === "controlplane")
      await installFlannel(session, kubernetes);
  }

  private waitUntilInstalled(): Promise<MachineState> {
    const { session } = this;
    const { node, operation, access } = session;
    const hint = node.netboot
      ? "check that it boots from the network; while it installs, SSH answers on port 2222"
      : `install Flatcar on it with the ${node.name}.ign that "firesteel render --secrets" writes`;
    return waitFor(operation, "Flatcar to be installed", `${hint}; ${LOST_STATE_HINT}`, async () => {
      const state = await session.look().catch((error: unknown) => {
        // Until a key is pinned, this may be the machine's former system, or a lease that is about to change hands.
        if (error instanceof Stranger && access.hostKey) throw failure(operation, error.message, STRANGER_HINT);
        throw error;
      });
      if (!state.is.erased) return state;
      await session.reboot(state.bootId);
      this.forget();
      return new NotYet("it is leaving its erased system");
    });
  }

  private async reboot({ bootId }: MachineState): Promise<MachineState> {
    const { session } = this;
    session.operation.progress("rebooting");
    return waitFor(session.operation, "it to come back", REACH_HINT, async () => {
      const state = await session.look();
      if (state.bootId !== bootId) return state;
      await session.reboot(bootId);
      return new NotYet("it has gone down");
    });
  }
}
