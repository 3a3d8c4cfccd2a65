import { type Generations, raised } from "../../base/pki/generations.js";
import { newestOf } from "../../base/pki/keyring.js";
import { namesOf } from "../../plan/rotation.js";
import { stored } from "../../state/codec.js";
import { ofKind } from "../../state/saved.js";
import type { StackState } from "../stack.js";

/** Says what is left of a rotation that the file or the state asks for, if anything is. */
export function unfinishedRotation(
  { keyring, resources }: StackState,
  wanted: Generations | undefined,
): string | undefined {
  if (!keyring) return undefined;
  const finished =
    stored.Manifests.rotated.readOptional(ofKind(resources, "Manifests")[0]?.outputs?.rotated) ??
    keyring.all[0]?.generations;
  const kinds = [...new Set([...raised(finished, newestOf(keyring).generations), ...raised(finished, wanted)])];
  if (kinds.length === 0) return undefined;
  return `the rotation of ${namesOf(kinds)} is unfinished, so the old credentials still work; "pulumi up" finishes it`;
}
