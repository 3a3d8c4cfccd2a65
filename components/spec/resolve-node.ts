// From a node's three levels to its NodeSpec, with the checks that concern one node.
import { decode } from "./decode.js";
import { fold, inherit, pick, type Settings } from "./inherit.js";
import { LAYER_KEYS, type Layers, type Levels } from "./layers.js";
import type { DiskEncryption, NodeSpec, Os, Role } from "./model.js";
import { nodeSchema } from "./node-schema.js";
import type { Location, Problems } from "./problems.js";
import { secretNames, substitute, type Vars } from "./references.js";
import type { ClusterSettings } from "./schema.js";
import { child, isNull, isSet, locate, type MapTree, type Path, type Tree } from "./tree.js";
import { type Address, normalizeDnsName } from "./values.js";
import { resolveVars } from "./vars.js";

const { shape } = nodeSchema;
const OS_OF_KEY = new Map(Object.entries(shape).map(([key, schema]) => [key, schema.meta()?.os as Os | undefined]));
const OS_NAME = { talos: "Talos", flatcar: "Flatcar" };

export const isInherited = (key: string): boolean =>
  OS_OF_KEY.has(key) && !(LAYER_KEYS as readonly string[]).includes(key);

export interface NodeSource {
  readonly name: string;
  readonly at: Location;
  readonly group: string;
  readonly role: Role;
  readonly levels: Levels;
  /** `defaults` and the group, merged. */
  readonly inherited: Settings;
}

export interface NodeContext {
  readonly root: MapTree;
  readonly settings: Partial<ClusterSettings>;
  readonly layers: Layers;
  readonly problems: Problems;
}

export function osOf(tree: MapTree, vars: Vars, problems: Problems): Os {
  const written = substitute(
    pick(tree, (key) => key === "os"),
    vars,
    problems,
  ) as MapTree;
  return decode(written, { os: shape.os }, problems).os ?? "talos";
}

/** Reports the keys written at `level` that none of `systems` has. */
export function reportOtherOsKeys(level: MapTree, systems: readonly Os[], owner: string, problems: Problems): void {
  for (const [key, { keyAt, value }] of level.entries) {
    const os = OS_OF_KEY.get(key);
    if (!os || systems.includes(os) || isNull(value)) continue;
    problems.error(
      keyAt,
      `"${key}" is for ${OS_NAME[os]}, but ${owner} runs ${OS_NAME[os === "talos" ? "flatcar" : "talos"]}`,
      'remove it, or change "os"',
    );
  }
}

export function checkEncryption(value: DiskEncryption | false | undefined, at: Location, problems: Problems): void {
  if (!value) return;
  for (const [key, provider] of [
    ["passphrase", "static"],
    ["endpoint", "kms"],
  ] as const) {
    if (value.provider === provider && value[key] === undefined)
      problems.error(at, `the provider ${provider} needs "${key}"`, "add it");
    if (value.provider !== provider && value[key] !== undefined)
      problems.error(at, `"${key}" is only for the provider ${provider}`, "remove it");
  }
  warnOfPlainSecret(value.passphrase, "passphrase", at, problems);
}

export function warnOfPlainSecret(value: string | undefined, key: string, at: Location, problems: Problems): void {
  if (value === undefined || secretNames(value).length > 0) return;
  problems.warn(at, `"${key}" is written in the clear, so previews and the state show it`, "use ${secret:NAME}");
}

/** A node with faults is still returned where it can be, so that the checks across nodes see it. */
export function resolveNode(source: NodeSource, { root, settings, layers, problems }: NodeContext): NodeSpec {
  const { name, at, group, role, levels } = source;
  const inherited = fold(inherit(source.inherited, pick(levels[2], isInherited), problems));
  const vars = resolveVars(inherited, problems);
  const os = osOf(inherited, vars, problems);
  const applies = (key: string): boolean => (OS_OF_KEY.get(key) ?? os) === os;
  const merged = substitute(
    pick(inherited, (key) => key !== "vars" && applies(key)),
    vars,
    problems,
  ) as MapTree;
  const values = decode(merged, shape, problems);
  reportOtherOsKeys(levels[2], [os], name, problems);

  const place = (...path: Path): Location => (merged.entries.has(String(path[0])) ? locate(merged, path) : at);
  const hostname = values.hostname ?? normalizeDnsName(name);
  if (!hostname && !merged.entries.has("hostname"))
    problems.error(at, `"${name}" cannot be a hostname`, 'set "hostname", or rename the node');
  const list = (key: (typeof LAYER_KEYS)[number], from: readonly MapTree[] = levels) =>
    applies(key) ? layers.listed(from, key, vars) : [];
  const encryption = values.diskEncryption ?? settings.features?.diskEncryption;
  checkEncryption(values.diskEncryption, place("diskEncryption"), problems);

  const node: NodeSpec = {
    name,
    group,
    role,
    os,
    at,
    arch: values.arch ?? "amd64",
    macs: [...new Set(values.mac)],
    addresses: (values.address ?? []) as [Address, ...Address[]],
    dial: values.dial,
    maintenanceAddress: values.maintenanceAddress,
    hostname: hostname ?? name,
    fqdn:
      values.domain && !hostname?.endsWith(`.${values.domain}`) ? `${hostname}.${values.domain}` : (hostname ?? name),
    domain: values.domain,
    renamedFrom: values.renamedFrom,
    reinstall: values.reinstall,
    installDisk: values.installDisk,
    installDiskSelector: values.installDiskSelector as Record<string, string> | undefined,
    wipe: values.wipe ?? false,
    interface: values.interface,
    gateways: values.gateway ?? [],
    nameservers: values.nameservers ?? [],
    timeServers: values.timeServers ?? [],
    vip: role === "controlplane" ? values.vip : undefined,
    netboot: values.netboot ?? isSet(child(root, "boot")),
    paused: values.paused ?? false,
    nodeLabels: (values.nodeLabels ?? {}) as Record<string, string>,
    nodeAnnotations: (values.nodeAnnotations ?? {}) as Record<string, string>,
    nodeTaints: (values.nodeTaints ?? {}) as Record<string, string>,
    kernelArgs: values.kernelArgs ?? [],
    kernelModules: values.kernelModules ?? [],
    certSANs: [...new Set(values.certSANs)],
    networkInterfaces: values.networkInterfaces && child(merged, "networkInterfaces"),
    systemExtensions: [...new Set(values.systemExtensions)],
    overlay: values.overlay,
    secureBoot: values.secureBoot ?? false,
    installerImage: values.installerImage,
    osVersion: (os === "talos" ? (values.talosVersion ?? settings.talos?.version) : settings.flatcar?.version) ?? "",
    diskEncryption: (os === "talos" && encryption) || undefined,
    patches:
      os === "talos"
        ? layers.patches(levels, { name, group, role, override: values.overridePatches ?? false }, vars)
        : [],
    extraManifests: list("extraManifests", values.overrideExtraManifests ? [levels[0], levels[2]] : levels),
    snippets: list("snippets"),
    installSnippets: list("installSnippets"),
    kubeadmPatches: list("kubeadmPatches"),
    sshAuthorizedKeys: values.sshAuthorizedKeys ?? [],
    oem: values.oem,
    delivery: values.delivery ?? "api",
    onRemove: values.onRemove ?? "reset",
    hooks: (values.hooks ?? {}) as NodeSpec["hooks"],
    locate: place,
    overridden: (...path) => {
      const written = levels.flatMap((level) => path.reduce<Tree | undefined>(child, level) ?? []);
      return written.filter((tree) => tree.at !== place(...path)).reverse();
    },
  };
  checkNode(node, source, merged, root, problems);
  return node;
}

function checkNode(node: NodeSpec, { levels }: NodeSource, merged: MapTree, root: MapTree, problems: Problems): void {
  // A key with a faulty value has been reported already, so these checks ask what is written.
  const has = (key: string): boolean => {
    const value = child(merged, key);
    return (
      value !== undefined &&
      (value.kind === "scalar" || (value.kind === "list" ? value.items.length : value.entries.size) > 0)
    );
  };
  const { name, at } = node;
  if (!has("address")) problems.error(at, `${name} has no "address"`, "add the address at which it is reached");
  if (!isSet(child(root, node.os)))
    problems.error(node.locate("os"), `"${node.os}.version" is not set`, `add "${node.os}: {version: ...}" at the top`);
  if (has("installDisk") && has("installDiskSelector")) {
    problems.error(
      node.locate("installDiskSelector"),
      '"installDisk" and "installDiskSelector" are both set',
      "keep one",
    );
  } else if (!has("installDisk") && !has("installDiskSelector")) {
    const keys = node.os === "talos" ? '"installDisk" or "installDiskSelector"' : '"installDisk"';
    problems.error(at, `${name} has no install disk`, `set ${keys}: that disk is overwritten, so there is no default`);
  }
  if (node.netboot && !isSet(child(root, "boot")))
    problems.error(node.locate("netboot"), 'netboot needs "boot"', "add the boot server at the top");
  else if (node.netboot && !has("mac"))
    problems.error(at, `${name} has no "mac"`, 'add it, or set "netboot: false" for a machine that boots from an ISO');
  else if (node.addresses.some(({ prefix }) => prefix !== undefined) && !has("mac") && !has("interface")) {
    problems.error(
      node.locate("address"),
      `nothing says which link of ${name} gets this address`,
      'add "mac" or "interface"',
    );
  }
  if (node.delivery === "boot" && !node.netboot) {
    problems.error(
      node.locate("delivery"),
      `${name} does not boot from the network, so its config cannot be served`,
      'use "delivery: api"',
    );
  }
  const vip = [child(levels[2], "vip"), child(levels[1], "vip")].find(Boolean);
  if (node.role === "worker" && vip && !isNull(vip))
    problems.error(vip.at, "only control planes hold a vip", "move it to their group");
  if (new Set(node.gateways.map((gateway) => gateway.includes(":"))).size < node.gateways.length) {
    problems.error(
      node.locate("gateway"),
      "two gateways of one address family",
      "keep one; further routes go into a patch",
    );
  }
}
