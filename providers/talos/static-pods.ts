// Whether a control plane runs the pods that its config asks for. Talos itself judges only those that the kubelet has
// listed so far, and takes the pod of an earlier config for the present one.
import type { Kubernetes } from "../kubernetes/client.js";
import { conditionOf, type PodObject } from "../kubernetes/types.js";
import type { TalosLink } from "./link.js";

const API_SERVER = "kube-apiserver";

/** A disabled component is not among them. Throws until Talos has made them, which it does for all at once. */
export async function wantedPods(link: TalosLink): Promise<PodObject[]> {
  const pods = (await link.ask((client) => client.staticPods())) as unknown as PodObject[];
  if (!pods.some(({ metadata }) => metadata.name === API_SERVER)) throw new Error(`it has no ${API_SERVER} pod yet`);
  return pods;
}

export async function checkStaticPods(link: TalosLink, kubernetes: Kubernetes): Promise<void> {
  const pods = await wantedPods(link);
  const statuses = await link.ask((client) => client.staticPodStatuses());
  // The machine's name may be about to change, so it is taken from the kubelet.
  const prefix = `kube-system/${API_SERVER}-`;
  const names = [...statuses.keys()].filter((id) => id.startsWith(prefix)).map((id) => id.slice(prefix.length));
  const nodeName = names.find((name) => name === link.node.nodeName) ?? names[0];
  for (const { metadata } of pods) {
    const { name, namespace = "default", annotations = {} } = metadata;
    const status = statuses.get(`${namespace}/${name}-${nodeName}`) as PodObject["status"];
    if (!status) throw new Error(`its kubelet has not started ${name} yet`);
    if (status.phase !== "Succeeded" && conditionOf({ status }, "Ready")?.status !== "True")
      throw new Error(`its ${name} is not Ready`);
    // Only the copy in Kubernetes tells which version runs. A user's own pod has no version, and may have no copy.
    const versions = Object.entries(annotations).filter(([key]) => /^talos\.dev\/.*-version$/.test(key));
    if (versions.length === 0) continue;
    const mirror = await kubernetes.get<PodObject>(`/api/v1/namespaces/${namespace}/pods/${name}-${nodeName}`);
    if (!mirror || versions.some(([key, version]) => mirror.metadata.annotations?.[key] !== version))
      throw new Error(`its ${name} does not run the present config yet`);
    if (conditionOf(mirror, "Ready")?.status !== "True") throw new Error(`its ${name} is not Ready`);
  }
}
