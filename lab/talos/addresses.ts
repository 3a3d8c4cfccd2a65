// Where a config leaves a machine on the network. The lab does not know a real machine's link names, so every link
// that a config names exists, unless it is selected by a MAC that the machine lacks.
import type { Json, JsonObject } from "../../components/spec/tree.js";
import { normalizeIp, normalizeMac } from "../../components/spec/values.js";
import type { Machine } from "../core/machine.js";
import { type Config, dig, listOf } from "./config.js";

const API_PORT = 50000;
const LINK_KINDS = ["LinkConfig", "BondConfig", "BridgeConfig", "VLANConfig", "DummyLinkConfig", "WireguardConfig"];

interface Link {
  readonly addresses: readonly string[];
  readonly usesDhcp: boolean;
  readonly isUp: boolean;
  /** It is known to be the link that the machine is reached on. */
  readonly isMain: boolean;
}

function macsIn(value: Json | undefined): string[] {
  const found = JSON.stringify(value ?? "").match(/(?:[\da-f]{2}:){5}[\da-f]{2}/gi) ?? [];
  return found.flatMap((mac) => normalizeMac(mac) ?? []);
}

function hostsOf(cidrs: readonly (Json | undefined)[]): string[] {
  return cidrs.flatMap((cidr) => normalizeIp(String(cidr).split("/")[0] ?? "") ?? []);
}

function select(selector: Json | undefined, name: Json | undefined, machine: Machine) {
  const macs = macsIn(selector);
  const isOurs = macs.some((mac) => machine.macs.includes(mac));
  return {
    exists: macs.length === 0 || isOurs,
    isMain: isOurs || name === "eth0" || dig(selector, "physical") === true,
  };
}

function linksOfInterfaces(config: Config, machine: Machine): Link[] {
  return listOf(dig(config.v1alpha1, "machine.network.interfaces")).flatMap((entry) => {
    const selector = dig(entry, "deviceSelector") ?? dig(entry, "bond.deviceSelectors");
    const { exists, isMain } = select(selector, dig(entry, "interface"), machine);
    const parts = [entry, ...listOf(dig(entry, "vlans"))];
    const addresses = hostsOf(parts.flatMap((part) => [...listOf(dig(part, "addresses")), dig(part, "cidr")]));
    const usesDhcp = parts.some((part) => dig(part, "dhcp") === true);
    return exists ? [{ addresses, usesDhcp, isUp: dig(entry, "ignore") !== true, isMain }] : [];
  });
}

function linksOfDocuments(config: Config, machine: Machine): Link[] {
  const documents = config.all(...LINK_KINDS);
  const isUp = (name: Json | undefined, depth = 0): boolean => {
    const alias = config.all("LinkAliasConfig").find((each) => each.name === name);
    const link = documents.find((each) => each.name === name);
    const below = link?.parent ? [link.parent] : listOf(link?.links);
    const hasCarrier = below.length === 0 || (depth < 4 && below.some((each) => isUp(each, depth + 1)));
    return select(alias?.selector, name, machine).exists && link?.up !== false && hasCarrier;
  };
  return [...documents, ...config.all("DHCPv4Config", "DHCPv6Config")].map((document) => ({
    addresses: hostsOf(listOf(document.addresses).map((each) => dig(each, "address"))),
    usesDhcp: String(document.kind).startsWith("DHCP"),
    isUp: isUp(document.name),
    // Any of these documents turns off the DHCP that Talos runs by default.
    isMain: true,
  }));
}

function coversApi(rule: JsonObject): boolean {
  return (
    dig(rule, "portSelector.protocol") === "tcp" &&
    listOf(dig(rule, "portSelector.ports")).some((range) => {
      const [low = 0, high = low] = String(range).split("-").map(Number);
      return low <= API_PORT && API_PORT <= high;
    })
  );
}

/** The lab's clients have no address, so a rule that admits any subnet admits them. */
function blocksApi(config: Config): boolean {
  const rules = config.all("NetworkRuleConfig").filter(coversApi);
  if (rules.length > 0) return rules.every((rule) => listOf(rule.ingress).length === 0);
  return config.all("NetworkDefaultActionConfig")[0]?.ingress === "block";
}

export function addressesOf(config: Config, machine: Machine): string[] {
  if (blocksApi(config)) return [];
  const links = [...linksOfInterfaces(config, machine), ...linksOfDocuments(config, machine)];
  const up = links.filter((link) => link.isUp);
  const fixed = up.flatMap((link) => link.addresses);
  const { address, isStatic } = machine.node;
  // The file's own static address stands for the main link too, whatever that link is called.
  const isClaimed = links.some((link) => link.isMain || !link.isUp) || (isStatic && fixed.length > 0);
  const leased = up.some((link) => link.usesDhcp) || !isClaimed ? [machine.lease ?? machine.spareAddress] : [];
  const held = [...fixed, ...leased];
  // A DNS name is taken to follow the machine.
  return [...new Set(held.length > 0 && !normalizeIp(address) ? [...held, address] : held)];
}
