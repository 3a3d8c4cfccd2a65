// Puts a node's static addresses, default routes and VIP on the right links. Every contract takes
// `machine.network.interfaces`, so `networkInterfaces` is never converted, and nothing of it can get lost.
import ipaddr from "ipaddr.js";
import type { NodeSpec } from "../spec/model.js";
import { type JsonObject, type MapTree, type Path, type Tree, toJson } from "../spec/tree.js";
import { normalizeIp, normalizeMac } from "../spec/values.js";
import { objectOf, objectsOf, pathOf, textOf, textsOf, treeAt, withValue } from "./config.js";
import { decode } from "./decode.js";
import { type Draft, treeOf } from "./draft.js";
import { onceEach, type Patcher } from "./patches.js";
import { readPrefix } from "./scalars.js";
import { memberType, structType } from "./schema.js";

export const INTERFACES = pathOf("machine.network.interfaces");

/** A device or one of its VLANs. */
export interface Link {
  readonly path: Path;
  readonly name: string;
  readonly settings: JsonObject;
  /** A bond, a bridge or a VLAN, which a machine without its config does not have. */
  readonly isVirtual: boolean;
}

export function linksOf(devices: readonly JsonObject[]): Link[] {
  return devices.flatMap((settings, index) => {
    const name = textOf(settings.interface);
    const vlans = objectsOf(settings.vlans).map((vlan, position) => ({
      path: [...INTERFACES, index, "vlans", position],
      name: `${name}.${vlan.vlanId}`,
      settings: vlan,
      isVirtual: true,
    }));
    return [
      { path: [...INTERFACES, index], name, settings, isVirtual: !!(settings.bond ?? settings.bridge) },
      ...vlans,
    ];
  });
}

export const subnetsOf = ({ settings }: Link): string[] =>
  [...textsOf(settings.addresses), textOf(settings.cidr)].flatMap((text) => readPrefix(text) ?? []);

export const hasAddress = (link: Link, ip: string): boolean => subnetsOf(link).some((own) => own.startsWith(`${ip}/`));

export const isIpv6 = (ip: string): boolean => ip.includes(":");

function reaches(link: Link, ip: string): boolean {
  // `ipaddr.parse` finds the family by throwing, which is slow.
  const family = isIpv6(ip) ? ipaddr.IPv6 : ipaddr.IPv4;
  return subnetsOf(link).some((own) => isIpv6(own) === isIpv6(ip) && family.parse(ip).match(family.parseCIDR(own)));
}

const selects = (selector: JsonObject, mac: string | undefined): boolean =>
  !!mac && [selector.hardwareAddr, selector.permanentAddr].some((text) => normalizeMac(textOf(text)) === mac);

const decodeInterfaces = onceEach((tree: Tree, reader) =>
  decode(tree, memberType(structType("NetworkConfig"), "interfaces"), ["networkInterfaces"], reader),
);

export function addNetwork(draft: Draft, node: NodeSpec, patcher: Patcher): void {
  const { problems } = patcher;
  const written = node.networkInterfaces && decodeInterfaces(node.networkInterfaces, patcher);
  if (written) draft.setTree(INTERFACES, written);
  const links = (): Link[] => {
    const devices = treeAt(draft.config, INTERFACES);
    return linksOf(objectsOf(devices && toJson(devices)));
  };

  /** The link that `interface` or the first MAC names, which is added where it is not listed. */
  function mainLink(key: string): Path | undefined {
    const [mac] = node.macs;
    const all = links();
    const found = all.find(({ name, settings }) => {
      if (node.interface) return name === node.interface;
      const selectors = [objectOf(settings.deviceSelector), ...objectsOf(objectOf(settings.bond).deviceSelectors)];
      return selectors.some((selector) => selects(selector, mac));
    });
    if (found) return found.path;
    // A listed link could be the very one with the MAC, and two settings for one link cut the machine off.
    const isUnclear = all.some(({ settings }) => settings.bond ?? settings.bridge);
    if (!node.interface && (!mac || isUnclear)) {
      const hint = mac ? 'name it with "interface", such as bond0' : 'give the node its "mac", or name the "interface"';
      return void problems.error(node.locate(key), `nothing says which link of ${node.name} gets its ${key}`, hint);
    }
    if (node.interface && /^(bond\d+|.*\.\d+)$/.test(node.interface)) {
      problems.warn(
        node.locate("interface"),
        `networkInterfaces does not define ${node.interface}`,
        "define it there, or in a patch",
      );
    }
    const device = node.interface ? { interface: node.interface } : { deviceSelector: { hardwareAddr: mac } };
    draft.append(INTERFACES, [device], () => draft.nodeKey(node, node.interface ? "interface" : "mac"));
    return links().at(-1)?.path;
  }

  const statics = node.addresses.filter(({ prefix }) => prefix !== undefined);
  let main: Path | undefined;
  for (const [index, { host, prefix }] of node.addresses.entries()) {
    if (prefix === undefined || (written && links().some((link) => hasAddress(link, host)))) continue;
    main ??= mainLink("address");
    if (!main) return;
    draft.append([...main, "addresses"], [`${host}/${prefix}`], () => node.locate("address", index));
  }
  // Talos stops asking DHCP on a link that has settings.
  const leased = node.addresses.some(({ host, prefix }) => prefix === undefined && !isIpv6(host) && normalizeIp(host));
  if (main && leased && statics.every(({ host }) => isIpv6(host))) draft.set([...main, "dhcp"], true);

  for (const [index, gateway] of node.gateways.entries()) {
    const own = statics.find(({ host }) => isIpv6(host) === isIpv6(gateway));
    const all = own ? links() : [];
    if (!own || all.some((link) => hasDefaultRoute(link, gateway))) continue;
    const link = all.find((other) => reaches(other, gateway)) ?? all.find((other) => hasAddress(other, own.host));
    if (!link) continue;
    const at = draft.nodeKey(node, "gateway", index);
    // A gateway outside the subnet needs a route of its own, or the kernel refuses the default route.
    const isOnLink = reaches(link, gateway) || /^fe[89ab].:/.test(gateway);
    const toGateway = isOnLink ? [] : [{ network: `${gateway}/${isIpv6(gateway) ? 128 : 32}` }];
    const network = isIpv6(gateway) ? "::/0" : "0.0.0.0/0";
    draft.append([...link.path, "routes"], [...toGateway, { network, gateway }], () => at);
  }

  const { vip } = node;
  if (!vip) return;
  const at = draft.nodeKey(node, "vip");
  const listed = links().length;
  let path = links().find((link) => reaches(link, vip))?.path;
  if (!path && statics.some(({ host }) => isIpv6(host) === isIpv6(vip))) {
    problems.error(at, `no link of ${node.name} has a subnet that holds the VIP ${vip}`, "choose one from its subnet");
    return;
  }
  path ??= mainLink("vip");
  if (!path) return;
  if (links().length > listed) draft.set([...path, "dhcp"], true);
  const other = treeAt(draft.config, [...path, "vip", "ip"]);
  if (other?.kind === "scalar" && other.value !== vip) {
    problems.error(other.at, `this link also gets the vip ${vip}, and can hold only one`, "remove one of them");
  }
  draft.set([...path, "vip", "ip"], vip, at);
}

function hasDefaultRoute({ settings }: Link, gateway: string): boolean {
  return objectsOf(settings.routes).some(
    (route) => /^$|\/0$/.test(textOf(route.network)) && isIpv6(textOf(route.gateway)) === isIpv6(gateway),
  );
}

/**
 * A VLAN has its parent's MAC, so a selector by MAC alone would give it the parent's addresses too. This comes after the
 * patches, because Talos merges nothing into a device whose selector has `physical`.
 */
export function selectPhysicalLinks(config: MapTree): MapTree {
  const devices = treeAt(config, INTERFACES);
  if (devices?.kind !== "list") return config;
  const hasVlanDocument = [...config.entries.keys()].some((id) => id.startsWith("VLANConfig/"));
  let result = config;
  for (const [index, device] of devices.items.entries()) {
    const selector = treeAt(device, ["deviceSelector"]);
    const isByMacAlone =
      selector?.kind === "map" && selector.entries.size === 1 && selector.entries.has("hardwareAddr");
    if (isByMacAlone && (hasVlanDocument || treeAt(device, ["vlans", 0]))) {
      result = withValue(result, [...INTERFACES, index, "deviceSelector", "physical"], treeOf(true));
    }
  }
  return result;
}
