import { stored } from "../../state/codec.js";
import { RESTORED } from "../../state/resources.js";
import { ofKind } from "../../state/saved.js";
import type { StackState } from "../stack.js";

/** The `disrupted` of the Secrets that has the next `up` look at every chart again. Nothing where there is no chart. */
export function withRestoreMark({ resources }: Pick<StackState, "resources">, mark: string): string | undefined {
  if (!ofKind(resources, "Manifests")[0]?.outputs?.releases) return undefined;
  const noted = stored.Secrets.disrupted.readOptional(ofKind(resources, "Secrets")[0]?.outputs?.disrupted);
  return stored.Secrets.disrupted.write({ ...noted, [RESTORED]: mark });
}
