// Reads the cluster's subnets from a node's kubeadm documents, and has them judged.
import type { Location, Problems } from "../../base/problems.js";
import type { ClusterSpec, NodeSpec } from "../../config/model.js";
import type { Place } from "../../config/rules.js";
import { address, subnetOf } from "../../config/values.js";
import { checkFamily, checkOverlap, ipsOf } from "../kubernetes/node-addresses.js";
import { allocationIn, checkSizes, checkSubnets, type Sourced } from "../kubernetes/subnets.js";

interface Documents {
  readonly cluster: ClusterSpec;
  readonly node: NodeSpec;
  /** The ClusterConfiguration, which only a control plane has. */
  readonly config: Place;
  readonly flags: { readonly manager: Place; readonly apiServer: Place };
  /** Where a patch set a value. */
  readonly at: (place: Place) => Location | undefined;
  readonly problems: Problems;
}

function listOf({ cluster, config, at }: Documents, key: "podSubnets" | "serviceSubnets"): Sourced<readonly string[]> {
  const place = config.at("networking").at(key.slice(0, -1));
  const patchedAt = at(place);
  if (!patchedAt) {
    const keyAt = cluster.locate("kubernetes", key);
    return { value: cluster.kubernetes[key], at: keyAt === cluster.locate("kubernetes") ? undefined : keyAt };
  }
  const value = place.text.split(",").flatMap((text) => {
    const { host, prefix } = address.safeParse(text).data ?? {};
    if (prefix === undefined || text !== text.trim()) {
      place.refuse("must be subnets with only a comma between them", "write one such as 10.244.0.0/16");
      return [];
    }
    const cidr = `${host}/${prefix}`;
    if (subnetOf(cidr) !== cidr) place.warn("has bits set past its length", `write ${subnetOf(cidr)}`);
    return cidr;
  });
  return { value, at: patchedAt };
}

export function checkNodeSubnets(documents: Documents): void {
  const { cluster, node, config, flags, at, problems } = documents;
  const before = problems.errorCount;
  const subnets = { pods: listOf(documents, "podSubnets"), services: listOf(documents, "serviceSubnets") };
  if (problems.errorCount > before) return;
  checkSubnets(subnets, cluster, node.at, problems);
  const areSound = problems.errorCount === before;
  const statics = node.addresses.flatMap(({ host, prefix }, index) =>
    prefix === undefined ? [] : { value: `${host}/${prefix}`, at: node.locate("address", index) },
  );
  checkOverlap(node, statics, subnets, problems);
  if (!areSound) return;
  // A snippet may set up another link.
  const areAll = node.snippets.length === 0 && node.addresses.every(({ prefix }) => prefix !== undefined);
  if (!flags.apiServer.at("advertise-address").isSet)
    checkFamily(node, { ips: ipsOf(node), areAll }, subnets, problems);
  if (!config.isSet) return;
  const allocation = {
    ...allocationIn(flags.manager, at),
    kubeadm: { checksMasks: flags.manager.at("allocate-node-cidrs").text !== "false" },
    takesAnySize: false,
    hasDns: true,
    nodeCount: cluster.nodes.length,
  };
  checkSizes(subnets, allocation, cluster.locate("kubernetes"), problems);
}
