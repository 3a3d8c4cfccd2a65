// Reads the cluster's subnets from a Talos config, and has them judged.
import { familyOf } from "../../../config/network-checks.js";
import type { Place } from "../../../config/rules.js";
import { subnetOf } from "../../../config/values.js";
import { gateIn } from "../../kubernetes/arguments.js";
import { checkOverlap } from "../../kubernetes/node-addresses.js";
import {
  type Allocation,
  allocationIn,
  checkSizes,
  checkSubnets,
  type Sourced,
  type Subnets,
  takesAnySize,
} from "../../kubernetes/subnets.js";
import { textsOf } from "../config.js";
import { installsFlannel } from "../facts.js";
import { allLinksOf } from "../links.js";
import { readPrefix } from "../scalars.js";
import { minorOf } from "../versions.js";
import { enabled } from "./components.js";
import type { Finished } from "./finished.js";

function listOf(finished: Finished, key: "podSubnets" | "serviceSubnets"): Sourced<string[]> {
  const list = finished.at(`KubeNetworkConfig.${key}`, `cluster.network.${key}`);
  for (const item of list.members) {
    const prefix = readPrefix(item.text);
    if (prefix && subnetOf(prefix) !== prefix) item.warn("has bits set past its length", `write ${subnetOf(prefix)}`);
  }
  return {
    value: finished.rendered.facts[key].flatMap((text) => readPrefix(text) ?? []),
    at: finished.writtenAt(list),
  };
}

function allocationOf(finished: Finished, { pods }: Subnets): Allocation {
  const { cluster, facts, config } = finished.rendered;
  const manager = enabled(finished, "KubeControllerManagerConfig", "controllerManager");
  const flags = manager?.at("extraArgs");
  const at = (place: Place): ReturnType<Finished["writtenAt"]> => finished.writtenAt(place);
  const given = flags ? allocationIn(flags, at) : { masks: {}, allocates: false };
  if (flags && !given.allocates && installsFlannel(config)) {
    flags.warn(
      "leaves the nodes without a pod range, which flannel needs",
      'remove that flag, or set "kubernetes.cni: none"',
    );
  }
  // From v1.14 Talos itself passes the mask of each family that has a pod subnet.
  const masks: Record<string, Sourced<number> | undefined> = { ...given.masks };
  for (const family of minorOf(facts.osVersion) >= 14 ? pods.value.map(familyOf) : []) {
    const size = finished.at("KubeNetworkConfig").at(`nodeCIDRMaskSize${family}`);
    masks[family] ??= { value: Number(size.value) || (family === "IPv4" ? 24 : 64), at: at(size) };
  }
  const serverFlags = finished.at("KubeAPIServerConfig", "cluster.apiServer").at("extraArgs");
  return {
    masks,
    allocates: given.allocates,
    takesAnySize: takesAnySize(minorOf(facts.apiServerVersion ?? ""), (name) => gateIn(serverFlags, name)),
    hasDns: enabled(finished, "KubeCoreDNSConfig", "coreDNS") !== undefined,
    nodeCount: cluster.nodes.length,
  };
}

function staticsOf(finished: Finished): Sourced<string>[] {
  return allLinksOf(finished.rendered.config).flatMap(({ settings, path }) =>
    textsOf(settings.addresses).flatMap((text, index) => {
      const value = readPrefix(text);
      return value ? { value, at: finished.locate([...path, "addresses", index]) } : [];
    }),
  );
}

/** Returns the subnets, where they are sound. */
export function checkClusterSubnets(finished: Finished): Subnets | undefined {
  const { cluster, node, problems } = finished.rendered;
  const subnets = { pods: listOf(finished, "podSubnets"), services: listOf(finished, "serviceSubnets") };
  if (subnets.pods.value.length === 0 || subnets.services.value.length === 0) return undefined;
  const before = problems.errorCount;
  checkSubnets(subnets, cluster, node.at, problems);
  const areSound = problems.errorCount === before;
  if (areSound && node.role === "controlplane")
    checkSizes(subnets, allocationOf(finished, subnets), cluster.locate("kubernetes"), problems);
  checkOverlap(node, staticsOf(finished), subnets, problems);
  return areSound ? subnets : undefined;
}
