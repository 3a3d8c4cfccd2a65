// Also the package's `firesteel/reference`, so it loads nothing of firesteel's but the outputs' version and its errors.
import * as pulumi from "@pulumi/pulumi";
import { failure } from "./failure.js";
import { type ClusterOutputs, OUTPUTS_VERSION, type PublicOutputs, type SecretOutputs } from "./outputs.js";

export type { ClusterOutputs, NodeOutputs } from "./outputs.js";

export interface ClusterReferenceArgs {
  /**
   * The stack, as `organization/project/stack`. On a file or bucket backend the first part is the word `organization`.
   * @default the reference's own name
   */
  readonly stack?: string;
}

const REQUIRED = ["name", "endpoint", "labels", "annotations", "kubernetesVersion", "nodes"] as const;
const SECRETS = ["kubeconfig", "talosconfig", "joinCredentials"] as const;

/** A typed view of the outputs of a firesteel stack, for use in another Pulumi project. */
export class ClusterReference extends pulumi.ComponentResource {
  /** All outputs as plain values, for choosing what to create. Nothing marks the secrets among them as secret. */
  readonly values: Promise<ClusterOutputs>;
  readonly name: pulumi.Output<string>;
  readonly endpoint: pulumi.Output<string>;
  readonly labels: pulumi.Output<PublicOutputs["labels"]>;
  readonly annotations: pulumi.Output<PublicOutputs["annotations"]>;
  readonly kubernetesVersion: pulumi.Output<string>;
  readonly nodes: pulumi.Output<PublicOutputs["nodes"]>;
  private readonly stack: string;

  constructor(name: string, args: ClusterReferenceArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    super("firesteel:index:ClusterReference", name, {}, opts);
    this.stack = args.stack ?? name;
    const { outputs } = new pulumi.StackReference(name, { name: this.stack }, { parent: this });
    this.values = new Promise<Partial<ClusterOutputs>>((resolve) => outputs.apply(resolve)).then((found) =>
      checkOutputs(this.stack, found),
    );
    const all = pulumi.output(this.values);
    this.name = all.name;
    this.endpoint = all.endpoint;
    this.labels = all.labels;
    this.annotations = all.annotations;
    this.kubernetesVersion = all.kubernetesVersion;
    this.nodes = all.nodes;
    this.registerOutputs();
  }

  /** A secret: an administrator's kubeconfig. */
  get kubeconfig(): pulumi.Output<string> {
    return this.secret("kubeconfig", "refer to the stack that has the control planes, and finish `pulumi up` there");
  }

  /** A secret: an administrator's talosconfig. Reading it fails where no node runs Talos. */
  get talosconfig(): pulumi.Output<string> {
    return this.secret("talosconfig", "only a cluster with Talos nodes has one");
  }

  /** A secret: what a `join` stack needs. Reading it fails unless the owner allows joining. */
  get joinCredentials(): pulumi.Output<string> {
    return this.secret("joinCredentials", "its owner must set `allowJoin: true` and run `pulumi up`");
  }

  private secret(key: keyof SecretOutputs, hint: string): pulumi.Output<string> {
    const value = this.values.then((values) => values[key] || refuse(this.stack, `exports no ${key}`, hint));
    return pulumi.secret(value);
  }
}

function checkOutputs(stack: string, found: Partial<ClusterOutputs> = {}): ClusterOutputs {
  const version = found.firesteel?.outputsVersion;
  if (Object.keys(found).length === 0) refuse(stack, "has no outputs: it is not deployed", "run `pulumi up` on it");
  if (typeof version !== "number") {
    refuse(stack, "is not a firesteel stack", "check the name, and that its program exports the cluster's outputs");
  }
  if (version > OUTPUTS_VERSION) {
    refuse(stack, `has outputs of version ${version}, and this firesteel reads ${OUTPUTS_VERSION}`, "upgrade it here");
  }
  const missing = REQUIRED.filter((key) => found[key] === undefined);
  if (missing.length > 0) refuse(stack, `lacks the outputs ${missing.join(", ")}`, "finish `pulumi up` on it");
  // In place of a secret that it cannot decrypt, the engine gives an empty object, and goes on.
  const isSealed = (key: keyof ClusterOutputs): boolean => typeof found[key] === "object";
  const refuseSealed = (key: string): never =>
    refuse(
      stack,
      `has a secret output, ${key}, that cannot be decrypted here`,
      "both stacks need the same passphrase, or this one needs access to the other's key",
    );
  // A secret among a Cluster's arguments makes all of its outputs secret.
  for (const key of (["name", "endpoint", "kubernetesVersion"] as const).filter(isSealed)) refuseSealed(key);
  const outputs = { ...found };
  // Only their readers fail. Left undefined, a kubeconfig would send a Kubernetes provider to the default cluster.
  for (const key of SECRETS.filter(isSealed))
    Object.defineProperty(outputs, key, { enumerable: false, get: () => refuseSealed(key) });
  return outputs as ClusterOutputs;
}

function refuse(stack: string, fault: string, hint: string): never {
  throw failure(`the stack "${stack}" ${fault}; ${hint}`);
}
