// What Talos refuses in a config whose every key and type is right.
import type { JsonObject, Path } from "../spec/tree.js";

export type Refuse = (path: Path, message: string, hint?: string) => void;

export function selectorFaults(selector: JsonObject, refuse: Refuse): void {
  if (selector.name) refuse(["name"], "Talos cannot select a disk by name", "use installDisk, or its model or serial");
}

export function checkConfig(config: JsonObject, refuse: Refuse): void {
  if (config.v1alpha1 && !(config.v1alpha1 as JsonObject).machine) refuse(["v1alpha1"], "machine is required");
}
