import type * as pulumi from "@pulumi/pulumi";

/**
 * What an `apply` gives to `dependsOn` in place of the resource itself: an empty list that comes from it. Pulumi searches
 * an Output's value for unknowns at each use, and from a resource it would walk the whole cluster for every node.
 */
export const dependencyOn = (resource: pulumi.Resource): pulumi.Output<pulumi.Resource> =>
  resource.urn.apply(() => []) as unknown as pulumi.Output<pulumi.Resource>;
