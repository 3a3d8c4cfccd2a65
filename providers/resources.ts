// The resource classes: all that the program sees of the providers.
import * as pulumi from "@pulumi/pulumi";
import { TYPE_PREFIX } from "../src/state/saved.js";

export type Kind = "Secrets" | "Roster" | "BootProfile" | "Machine" | "Manifests";

/**
 * Pulumi stores a provider's text in the state, twice for each resource. So the provider is this one line, and the
 * code comes from the installed package. No `diff` looks at the text, so a new release changes no resource.
 *
 * `pulumi.dynamic.Resource` would make such a text from a function, by parsing it with TypeScript's compiler in every
 * run. The form is safe to write out, since Pulumi has to go on reading the texts that it has stored.
 */
const stubOf = (kind: Kind): string =>
  `exports.handler=()=>require("module").createRequire(process.cwd()+"/")("firesteel/providers").${kind}`;

abstract class Resource extends pulumi.CustomResource {
  constructor(
    kind: Kind,
    name: string,
    props: pulumi.Inputs,
    opts: pulumi.CustomResourceOptions,
    secretOutputs?: string[],
  ) {
    super(
      TYPE_PREFIX + kind,
      name,
      { ...props, __provider: stubOf(kind) },
      { ...opts, ...(secretOutputs && { additionalSecretOutputs: secretOutputs }) },
    );
  }
}

/** `cluster` is the Cluster's resource name, by which its resources find each other. Structured values are JSON text. */
type Props<Key extends string> = { cluster: string } & Record<Key, pulumi.Input<string | undefined>>;

export class Secrets extends Resource {
  declare readonly bundle: pulumi.Output<string>;
  declare readonly clients: pulumi.Output<string>;
  declare readonly generations: pulumi.Output<string | undefined>;
  declare readonly earlier: pulumi.Output<string | undefined>;

  constructor(
    name: string,
    props: Props<"imported"> & Partial<Props<"rotation" | "paused">>,
    opts: pulumi.CustomResourceOptions,
  ) {
    const outputs = { bundle: undefined, clients: undefined, generations: undefined, earlier: undefined };
    super("Secrets", name, { ...props, ...outputs }, opts, [
      "bundle",
      "clients",
      ...(props.rotation ? ["earlier"] : []),
    ]);
  }
}

export class Roster extends Resource {
  declare readonly nodeNames: pulumi.Output<string[] | undefined>;
  declare readonly precedence: pulumi.Output<string | undefined>;
  declare readonly rotated: pulumi.Output<string | undefined>;

  constructor(
    name: string,
    props: Props<"settings" | "nodes" | "revisions" | "controlPlanes" | "secrets" | "joined" | "stack">,
    opts: pulumi.CustomResourceOptions,
  ) {
    super("Roster", name, { ...props, nodeNames: undefined, precedence: undefined, rotated: undefined }, opts);
  }
}

export class BootProfile extends Resource {
  constructor(name: string, props: Props<"name" | "macs" | "entry">, opts: pulumi.CustomResourceOptions) {
    super("BootProfile", name, props, opts, ["store"]);
  }
}

export class Machine extends Resource {
  constructor(name: string, props: Props<"node" | "config">, opts: pulumi.CustomResourceOptions) {
    super("Machine", name, props, opts, ["access"]);
  }
}

export class Manifests extends Resource {
  constructor(name: string, props: Props<"objects">, opts: pulumi.CustomResourceOptions) {
    super("Manifests", name, props, opts);
  }
}
