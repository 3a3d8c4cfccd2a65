// What is wrong with a node's finished config, told at the line that caused it.
import type { ClusterSpec, NodeSpec } from "../spec/model.js";
import type { Location, Problems } from "../spec/problems.js";
import type { NodeFacts } from "../spec/renderer.js";
import type { JsonObject, MapTree, Path } from "../spec/tree.js";
import { checkConfig } from "./checks.js";
import { get, objectOf, pathOf, placeOf } from "./config.js";
import { settingAt } from "./draft.js";
import { type Component, componentVersions, hostnamePath, imagePath, installerPath } from "./facts.js";
import { versionAt } from "./node.js";
import type { Patcher } from "./patches.js";
import { holdsSecret } from "./scalars.js";
import { kubernetesFault, minorOf, NEWEST_MINOR, OLDEST_MINOR } from "./versions.js";

const KNOWN = `v1.${OLDEST_MINOR} to v1.${NEWEST_MINOR}`;

/** The minor of the contract that the node's config is written in, or undefined after reporting why there is none. */
export function contractOf(cluster: ClusterSpec, node: NodeSpec, problems: Problems): number | undefined {
  if (!cluster.talos) return undefined;
  const refuse = (at: Location, message: string, hint: string): undefined => void problems.error(at, message, hint);
  const running = minorOf(node.osVersion);
  if (running < OLDEST_MINOR) {
    return refuse(versionAt(cluster, node), `Talos ${node.osVersion} is too old`, `use v1.${OLDEST_MINOR} or later`);
  }
  let contract = minorOf(cluster.talos.contract);
  if (contract < OLDEST_MINOR || contract > NEWEST_MINOR) {
    const at = settingAt(cluster, "talos", "contract");
    if (at.file !== "generated")
      return refuse(at, `the contract ${cluster.talos.contract} is not known`, `use one of ${KNOWN}`);
    contract = Math.min(Math.max(contract, OLDEST_MINOR), NEWEST_MINOR);
  }
  if (contract > running) {
    const at =
      node.osVersion === cluster.talos.version ? cluster.locate("talos", "contract") : versionAt(cluster, node);
    const hint = `set talos.contract to v1.${running} until every node runs v1.${contract}`;
    return refuse(at, `Talos ${node.osVersion} cannot read a config of the newer contract v1.${contract}`, hint);
  }
  if (running > NEWEST_MINOR) {
    const message = `Talos ${node.osVersion} is newer than this firesteel knows (${KNOWN}), and gets a config of contract v1.${contract}`;
    problems.warn(versionAt(cluster, node), message, "check that it runs your Kubernetes version");
  }
  return contract;
}

interface Finished {
  readonly cluster: ClusterSpec;
  readonly node: NodeSpec;
  readonly tree: MapTree;
  readonly config: JsonObject;
  readonly facts: NodeFacts;
  readonly patcher: Patcher;
}

/** The labels of Kubernetes's own namespaces that it lets a kubelet set. */
const KUBELET_LABEL =
  /^((.+\.)?(kubelet|node)\.kubernetes\.io\/|(beta\.)?kubernetes\.io\/(hostname|os|arch|instance-type)$|(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region)$)/;

export function review({ cluster, node, tree, config, facts, patcher: { problems } }: Finished): void {
  const place = (path: Path | string): Location =>
    placeOf(tree, typeof path === "string" ? pathOf(path) : path) ?? node.at;
  checkConfig(config, (path, message, hint) => problems.error(place(path), message, hint));

  if (!facts.nodeName) {
    const hint = 'keep the hostname in its config, and change it with the node\'s "hostname" key';
    problems.error(place(hostnamePath(config)), `the patches leave ${node.name} without a fixed hostname`, hint);
  }
  if (!facts.image) {
    problems.error(node.at, `the patches leave ${node.name} without an installer image`, 'set "installerImage"');
  } else if (facts.osVersion !== node.osVersion) {
    const message = `this installer image is Talos ${facts.osVersion}, but the node's version is ${node.osVersion}`;
    problems.error(
      place(installerPath(config)),
      message,
      'give "installerImage" without a tag, and set "talosVersion"',
    );
  }
  if (holdsSecret(JSON.stringify(facts))) {
    const what = Object.entries(facts).find(([, value]) => holdsSecret(JSON.stringify(value)))?.[0];
    problems.error(node.at, `the ${what} of ${node.name} cannot be a secret, since previews show it`, "write it out");
  }

  const versions = componentVersions(config);
  const needed: Component[] = node.role === "controlplane" ? ["kubelet", "apiServer"] : ["kubelet"];
  for (const component of needed.filter((name) => !versions[name])) {
    const path = imagePath(config, component);
    problems.error(place(path), `${path} must name a version in its tag`, `end it in :${cluster.kubernetes.version}`);
  }
  for (const [component, version] of Object.entries(versions)) {
    const at = (): Location => place(imagePath(config, component as Component));
    const fault = kubernetesFault(node.osVersion, version);
    if (fault) problems.error(at(), fault, "choose versions that go together");
    else if (version !== cluster.kubernetes.version) {
      const message = `this keeps the ${component} at ${version}, whatever kubernetes.version says`;
      problems.warn(at(), message, "change the two together");
    }
  }

  for (const labels of node.role === "worker" ? ["machine.nodeLabels", "KubeNodeConfig.labels"] : []) {
    for (const key of Object.keys(objectOf(get(config, labels)))) {
      if (!/^(.+\.)?(kubernetes|k8s)\.io\//.test(key) || KUBELET_LABEL.test(key)) continue;
      const message = `Kubernetes does not let a worker give itself the label ${key}, and then refuses all its labels`;
      problems.error(place([...pathOf(labels), key]), message, "use a prefix of your own, or set it with kubectl");
    }
  }
}
