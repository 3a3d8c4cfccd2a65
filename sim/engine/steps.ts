// The engine's steps, as the readers of a run see them.
import type { ResourceKind } from "../../src/plan/resources.js";
import { planOf } from "../../src/report/from-preview.js";
import type { Resource } from "./checkpoint.js";
import type { EngineStep } from "./deployment.js";
import { isSecretInput } from "./export.js";
import { describeUrn } from "./program.js";
import type { Step } from "./types.js";

export function diffOf(steps: readonly EngineStep[]): string {
  const shown = (inputs: object = {}): string[] =>
    Object.entries(inputs).flatMap(([key, value]) =>
      typeof value === "object" ? shown(value) : `${key}: ${isSecretInput(key) ? "[secret]" : value}`,
    );
  return steps
    .filter(({ op }) => op !== "same")
    .flatMap(({ resource, old }) => [resource.urn, ...shown(old?.inputs), ...shown(resource.inputs)])
    .join("\n");
}

/** Those of components are left out. */
export function stepsOf(steps: readonly EngineStep[]): Step[] {
  const roster = steps.find(({ op, resource }) => op !== "refresh" && describeUrn(resource.urn).kind === "Roster");
  const { acknowledge = [] } = JSON.parse((roster?.resource.inputs.settings as string | undefined) ?? "{}");
  const stateOf = (resource: Resource | undefined) =>
    resource && { inputs: resource.inputs, outputs: resource.outputs };
  return steps
    .filter(({ resource }) => !resource.type.startsWith("firesteel:index:"))
    .map(({ op, resource, old, status }) => {
      const { kind, node } = describeUrn(resource.urn);
      const hasPlan = kind === "Machine" && op !== "same" && op !== "refresh";
      const states = { oldState: stateOf(old), newState: op === "delete" ? undefined : stateOf(resource) };
      const plan = hasPlan ? planOf({ op, urn: resource.urn, ...states }, acknowledge) : undefined;
      return { op, kind: kind as ResourceKind, node, plan, status };
    });
}
