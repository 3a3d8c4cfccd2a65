// What an owning stack hands to those that join it.
import * as pulumi from "@pulumi/pulumi";
import type { BuiltCluster } from "./plan/build.js";
import { JOIN_FORMAT, type JoinCredentials } from "./plan/records.js";
import { type Bundle, type Clients, workerBundle } from "./spec/bundle.js";
import type { Owner } from "./spec/model.js";
import { ownerOf } from "./spec/owner.js";

export function joinCredentialsOf({ spec, roster }: BuiltCluster, bundle: Bundle, clients: Clients): string {
  const owner = ownerOf({ ...spec, kubernetes: { ...spec.kubernetes, cni: roster.settings.cni } });
  const credentials: JoinCredentials = { format: JOIN_FORMAT, owner, bundle: workerBundle(bundle), clients };
  return JSON.stringify(credentials);
}

/** The owner's settings are no secret, and the configs made from them must stay readable in a preview. */
export function ownerIn(joinCredentials: pulumi.Output<string>): pulumi.Output<Owner> {
  const owner = joinCredentials.apply((text) => {
    const { format, owner }: JoinCredentials = JSON.parse(text);
    if (format > JOIN_FORMAT)
      throw new pulumi.RunError(
        `the owning stack exports format ${format}, and this firesteel knows ${JOIN_FORMAT}; upgrade it here`,
      );
    return owner;
  });
  return pulumi.unsecret(owner);
}
