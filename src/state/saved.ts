// The resources of a stack, as Pulumi exports them.

/** The inputs and outputs of a resource, with its secrets opened. */
export interface ResourceState {
  readonly type: string;
  readonly urn?: string;
  readonly id?: string | undefined;
  readonly inputs?: Readonly<Record<string, string>>;
  readonly outputs?: Readonly<Record<string, string>>;
  /** Set on the old half of a replacement. */
  readonly delete?: boolean;
}

export const TYPE_PREFIX = "pulumi-nodejs:dynamic/firesteel:";

export const ofKind = (resources: readonly ResourceState[], kind: string): ResourceState[] =>
  resources.filter((resource) => resource.type === TYPE_PREFIX + kind && !resource.delete);
