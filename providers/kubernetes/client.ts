/** An admin's connection to the cluster's API server. */
export type Kubernetes = unknown;
