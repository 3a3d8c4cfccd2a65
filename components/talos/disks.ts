// The install disk as the CEL expression that contract v1.14 takes, and that Talos makes of an older selector.
import type { JsonObject } from "../spec/tree.js";
import { textOf } from "./config.js";
import { readSizeCondition } from "./scalars.js";

export const DISK_TYPES: Readonly<Record<string, string>> = {
  nvme: 'disk.transport == "nvme"',
  sd: 'disk.transport == "mmc"',
  hdd: "disk.rotational",
  ssd: "!disk.rotational",
};
const PATTERNS = {
  uuid: "uuid",
  wwid: "wwid",
  model: "model",
  serial: "serial",
  modalias: "modalias",
  busPath: "bus_path",
};

export function diskExpression(disk: string): string {
  // `dev_path` is the kernel's name alone, so a stable name would match nothing.
  const path = JSON.stringify(disk);
  return disk.startsWith("/dev/disk/") ? `${path} in disk.symlinks` : `disk.dev_path == ${path}`;
}

export function selectorExpression(selector: JsonObject): string {
  const size = readSizeCondition(textOf(selector.size));
  const patterns = Object.entries(PATTERNS).map(
    ([key, field]) => selector[key] && `glob(${JSON.stringify(selector[key])}, disk.${field})`,
  );
  return [
    size && `disk.size ${size.operator} ${BigInt(size.bytes)}u`,
    ...patterns,
    DISK_TYPES[textOf(selector.type)],
    'disk.transport != "" && !disk.readonly && !disk.cdrom',
  ]
    .filter(Boolean)
    .join(" && ");
}
