// The kubelet and the static pods, as the config in effect describes them.
import { DELAY } from "../core/boot.js";
import type { Cluster } from "../core/cluster.js";
import { COMPONENTS, type Component, type Config, dig, tagOf } from "./config.js";
import { bootstrapManifests } from "./manifests.js";
import type { TalosNode } from "./node.js";

const components = Object.keys(COMPONENTS) as Component[];

export function runKubernetes(node: TalosNode, cluster: Cluster): void {
  const { boot } = node;
  let running: Config | undefined;
  boot.watch(() => {
    const { config } = node;
    if (config && config !== running) {
      running = config;
      restartOutdated(node, cluster, config);
    }
    if (node.stage === "booting" && (!node.isControlPlane || node.isEtcdHealthy)) node.stage = "running";
    const hasPods = !node.isControlPlane || (node.pods.size === components.length && node.isEtcdHealthy);
    if (node.stage === "running" && node.hasApi && hasPods && cluster.isRegistered(boot)) boot.markReady();
  });
}

function restartOutdated(node: TalosNode, cluster: Cluster, config: Config): void {
  const { boot } = node;
  for (const [component, image] of node.pods)
    if (image !== config.componentImage(component)) node.pods.delete(component);
  if (node.kubeletVersion !== config.kubeletVersion) node.kubeletVersion = undefined;
  if (!node.pods.has("kube-apiserver")) cluster.stopControlPlane(boot);
  boot.spawn(async () => {
    if (node.isControlPlane) boot.spawn(() => startPods(node, cluster, config));
    if (!node.kubeletVersion) await boot.pause(DELAY.step);
    if (node.config !== config) return;
    node.kubeletVersion = config.kubeletVersion;
    noteVersion(node, "kubelet", config.kubeletVersion);
    cluster.runKubelet(boot, { name: node.nodeName, version: config.kubeletVersion, ...config.node });
  });
}

async function startPods(node: TalosNode, cluster: Cluster, config: Config): Promise<void> {
  await node.boot.until(() => node.isEtcdHealthy);
  if (node.pods.size < components.length) await node.boot.pause(DELAY.step * 2);
  if (node.config !== config) return;
  const images = Object.fromEntries(components.map((component) => [component, config.componentImage(component)]));
  for (const [component, image] of Object.entries(images)) noteVersion(node, component, tagOf(image) ?? image);
  await cluster.runControlPlane(node.boot, {
    authority: config.kubernetesAuthority,
    endpoint: config.endpoint,
    images,
    talosApiAccess: config.hasTalosApiAccess,
    bootstrapToken: String(dig(config.v1alpha1, "cluster.token")),
    objects: bootstrapManifests(config).flatMap((manifest) => manifest.objects),
  });
  if (node.config !== config) return;
  for (const component of components) node.pods.set(component, config.componentImage(component));
  node.machine.changed();
}

/** Journals `kubernetes` when a component runs at another version than it last did. */
function noteVersion({ installation, machine }: TalosNode, component: string, version: string): void {
  if (!installation) return;
  const before = installation.ran[component];
  installation.ran[component] = version;
  if (before !== undefined && before !== version) machine.record("kubernetes", { component, version });
}
