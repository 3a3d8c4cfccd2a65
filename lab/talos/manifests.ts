// Stand-ins for the objects that Talos installs with a cluster: the right names and images, and little else.
import type { Config } from "./config.js";

function workload(kind: "DaemonSet" | "Deployment", name: string, image: string) {
  const labels = { "k8s-app": name };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name, namespace: "kube-system", labels },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name, image }] } },
    },
  };
}

export function bootstrapManifests(config: Config) {
  const { flannel, proxyImage, coreDns } = config.addOns;
  const manifests = {
    "05-flannel": flannel && workload("DaemonSet", "kube-flannel", "ghcr.io/siderolabs/flannel:simulated"),
    "10-kube-proxy": proxyImage && workload("DaemonSet", "kube-proxy", proxyImage),
    "11-core-dns": coreDns && workload("Deployment", "coredns", "registry.k8s.io/coredns/coredns:simulated"),
  };
  return Object.entries(manifests).flatMap(([id, object]) => (object ? [{ id, objects: [object] }] : []));
}
