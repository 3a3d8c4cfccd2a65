// The links of `machine.network.interfaces`.
import ipaddr from "ipaddr.js";
import type { JsonObject, Path } from "../spec/tree.js";
import { normalizeMac } from "../spec/values.js";
import { objectsOf, pathOf, textOf, textsOf } from "./config.js";
import { readPrefix } from "./scalars.js";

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

const subnetsOf = ({ settings }: Link): string[] =>
  [...textsOf(settings.addresses), textOf(settings.cidr)].flatMap((text) => readPrefix(text) ?? []);

export const hasAddress = (link: Link, ip: string): boolean => subnetsOf(link).some((own) => own.startsWith(`${ip}/`));

export const isIpv6 = (ip: string): boolean => ip.includes(":");

export function reaches(link: Link, ip: string): boolean {
  // `ipaddr.parse` finds the family by throwing, which is slow.
  const family = isIpv6(ip) ? ipaddr.IPv6 : ipaddr.IPv4;
  return subnetsOf(link).some((own) => isIpv6(own) === isIpv6(ip) && family.parse(ip).match(family.parseCIDR(own)));
}

export const selects = (selector: JsonObject, mac: string | undefined): boolean =>
  !!mac && [selector.hardwareAddr, selector.permanentAddr].some((text) => normalizeMac(textOf(text)) === mac);

export function hasDefaultRoute({ settings }: Link, gateway: string): boolean {
  return objectsOf(settings.routes).some(
    (route) => /^$|\/0$/.test(textOf(route.network)) && isIpv6(textOf(route.gateway)) === isIpv6(gateway),
  );
}
