// What `pulumi stack export` shows without `--show-secrets`.
import { SECRET_PREFIX } from "../../src/plan/hooks.js";
import type { Properties, Resource } from "./checkpoint.js";

/** The inputs that the program marks as secrets. */
export const isSecretInput = (key: string): boolean =>
  key === "secrets" || key === "imported" || key.startsWith(SECRET_PREFIX);

/** The `additionalSecretOutputs` of each kind of resource. */
const SECRET_OUTPUTS: Readonly<Record<string, readonly string[]>> = {
  Secrets: ["bundle", "clients", "earlier"],
  BootProfile: ["store"],
  Machine: ["access"],
  Command: ["stdout", "stderr"],
};

const SEALED = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", ciphertext: "v1:sealed" };

/** An output is also a secret where the input of the same name is one. */
function sealedIn(properties: Properties, secrets: readonly string[] = []): Properties {
  return Object.fromEntries(
    Object.entries(properties).map(([key, value]) => {
      if (isSecretInput(key) || secrets.includes(key)) return [key, SEALED];
      return [key, key === "environment" && value ? sealedIn(value as Properties) : value];
    }),
  );
}

export const sealed = (resource: Resource): Resource => ({
  ...resource,
  inputs: sealedIn(resource.inputs),
  outputs: sealedIn(resource.outputs, SECRET_OUTPUTS[resource.type.split(":").at(-1) as string]),
});
