import * as pulumi from "@pulumi/pulumi";
import { Manifests, Roster, Secrets } from "../providers/resources.js";
import type { Role } from "../src/config/model.js";
import { kubeconfigOf, talosconfigOf } from "../src/plan/client-configs.js";
import {
  byName,
  CLUSTER_DEPENDENCIES,
  CONTROL_PLANE_DEPENDENCIES,
  childName,
  jsonInputs,
  MANIFESTS_INPUTS,
  ROSTER_INPUTS,
  secretsInputs,
} from "../src/plan/resources.js";
import { refuseUncheckedRemoval } from "../src/plan/targets.js";
import type { ClusterArgs } from "./args.js";
import { ClusterReference } from "./cluster-reference.js";
import { joinCredentialsOf, keysInUse, ownerIn, readJoinCredentials } from "./credentials.js";
import { dependencyOn } from "./dependency.js";
import type { Node, NodeArgs } from "./node.js";
import { NodeGroup } from "./node-group.js";
import { type NodeOutputs, OUTPUTS_VERSION, type StackOutputs } from "./outputs.js";
import { secretValuesOf } from "./secret-values.js";
import { type Built, derive, sourceOf } from "./source.js";
import { untraced } from "./untraced.js";
import { waveStarts } from "./waves.js";

function stackName(): string {
  try {
    return `${pulumi.getOrganization()}/${pulumi.getProject()}/${pulumi.getStack()}`;
  } catch {
    // There is no organization under mocks, or on a file backend in the old layout.
    return pulumi.getStack();
  }
}

/** A Kubernetes cluster on bare metal, from a cluster.yaml or from arguments of the same shape. */
export class Cluster extends pulumi.ComponentResource {
  /** What a stack exports, for `ClusterReference` and the `firesteel` commands. */
  readonly outputs: StackOutputs;
  readonly endpoint: pulumi.Output<string>;
  /** A secret. It resolves once the control planes are up. */
  readonly kubeconfig: pulumi.Output<string>;
  /** A secret. Undefined where no node runs Talos. */
  readonly talosconfig: pulumi.Output<string | undefined>;
  readonly groups: Readonly<Record<string, NodeGroup>>;
  readonly nodes: Readonly<Record<string, Node>>;

  /** @param name part of every child's name, so it must never change; the cluster's own name is in the arguments */
  constructor(name: string, args: ClusterArgs, opts?: pulumi.ComponentResourceOptions) {
    // First, so that a faulty file registers nothing.
    const { outline, build } = sourceOf(name, args);
    super("firesteel:index:Cluster", name, {}, opts);
    const joined =
      outline.join && new ClusterReference(`${name}-owner`, outline.join, { parent: this }).joinCredentials;
    const credentials = joined && derive(joined, readJoinCredentials);
    const values = secretValuesOf(outline.sops, outline.directory);
    const rendered = build(credentials && ownerIn(credentials));
    const cluster = values.after(rendered.cluster);
    const apply = (input: (built: Built) => string): pulumi.Output<string> => derive(cluster, input);

    const imported = new pulumi.Config("firesteel").getSecret("bundle");
    const secrets = new Secrets(
      name,
      { cluster: name, imported, ...secretsInputs(outline) },
      { parent: this, protect: outline.protect },
    );
    const roster = new Roster(
      name,
      {
        cluster: name,
        ...jsonInputs(ROSTER_INPUTS, apply),
        secrets: pulumi.secret(values.after(pulumi.output(null)).apply(() => JSON.stringify(values.read()))),
        joined,
        stack: stackName(),
      },
      { parent: this, dependsOn: CLUSTER_DEPENDENCIES.Roster.map((kind) => ({ Secrets: secrets })[kind]) },
    );

    const checked = derive(roster.nodeNames, (saved) => refuseUncheckedRemoval(saved, outline.nodes));
    const checkedRoster = checked.apply(() => dependencyOn(roster));

    // Deferred, since the Nodes do not exist yet.
    const controlPlanes = Promise.resolve().then(() =>
      outline.nodes.filter(({ role }) => role === "controlplane").map((each) => this.nodes[each.name] as Node),
    );
    const awaitedBy = (role: Role): NodeArgs["after"] =>
      controlPlanes.then((all) => [
        checkedRoster,
        ...all.flatMap((each) => each.ofKinds(CONTROL_PLANE_DEPENDENCIES[role])),
      ]);
    const after = { controlplane: awaitedBy("controlplane"), worker: awaitedBy("worker") };
    const startOf = waveStarts(cluster, roster, (each) => (this.nodes[each] as Node).machine);
    const groups = outline.groups.map(({ name: group, role }): [string, NodeGroup] => {
      const members = outline.nodes.filter((each) => each.group === group);
      const nodes = members.map((each) => ({
        cluster: name,
        outline: each,
        built: values.after(rendered.node(each.name)),
        secrets: values.read,
        roster,
        after: startOf(each.name).then(() => after[role]),
      }));
      return [group, untraced(() => new NodeGroup(childName(name, group), { role, nodes }, { parent: this }))];
    });
    this.groups = Object.fromEntries(groups);
    this.nodes = Object.fromEntries(groups.flatMap(([, group]) => Object.entries(group.nodes)));
    const byKind = { Roster: [roster], Machine: Object.values(this.nodes).map(({ machine }) => machine) };
    if (!outline.join)
      new Manifests(
        name,
        { cluster: name, ...jsonInputs(MANIFESTS_INPUTS, apply) },
        { parent: this, dependsOn: CLUSTER_DEPENDENCIES.Manifests.flatMap<pulumi.Resource>((kind) => byKind[kind]) },
      );

    const keys = keysInUse(name, secrets, outline.rotation && roster);
    const clients = credentials ? credentials.apply((known) => known.clients) : keys.apply((known) => known.clients);
    // An ID stays known in a preview while its resource changes, which other outputs do not.
    const isUp = pulumi.output(
      controlPlanes.then((all) => pulumi.all(all.map(({ machine }) => machine.id)).apply(() => true)),
    );
    const secret = <T>(value: pulumi.Output<T>): pulumi.Output<T> =>
      pulumi.secret(isUp.apply(() => value)) as pulumi.Output<T>;
    this.endpoint = cluster.apply((built) => built.roster.settings.endpoint);
    this.kubeconfig = secret(cluster.apply((built) => derive(clients, (known) => kubeconfigOf(built.roster, known))));
    this.talosconfig = secret(cluster.apply((built) => derive(clients, (known) => talosconfigOf(built.roster, known))));
    const handOver = (built: Built) => derive(keys, (known) => joinCredentialsOf(built, known));
    const nodeOutputs = ({
      record: { group, role, os, addresses, macs, osVersion },
    }: Built["nodes"][number]): NodeOutputs => ({
      ...{ group, role, os },
      ...{ address: addresses[0] as string, mac: macs[0], version: osVersion },
    });
    this.outputs = {
      firesteel: { outputsVersion: OUTPUTS_VERSION },
      name: cluster.apply(({ spec }) => spec.name),
      endpoint: this.endpoint,
      labels: cluster.apply(({ spec }) => spec.labels),
      annotations: cluster.apply(({ spec }) => spec.annotations),
      kubernetesVersion: cluster.apply((built) => built.roster.settings.kubernetesVersion),
      nodes: cluster.apply((built) => byName(built, nodeOutputs)),
      kubeconfig: this.kubeconfig,
      ...(outline.nodes.some(({ os }) => os === "talos") && { talosconfig: this.talosconfig }),
      ...(outline.allowJoin && { joinCredentials: secret(cluster.apply(handOver)) }),
    };
    this.registerOutputs();
  }
}
