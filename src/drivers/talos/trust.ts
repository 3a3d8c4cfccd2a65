// A Talos machine's part in a rotation. Each step edits the running config, and so brings no other edit along.
import { digestOf } from "../../base/digest.js";
import type { Bundle } from "../../base/pki/bundle.js";
import type { Accepted, Rotated, Trust } from "../../base/pki/generations.js";
import { retry } from "../../base/wait.js";
import type { JsonObject } from "../../config/tree.js";
import { get, objectOf } from "../../render/talos/config.js";
import { configDifference } from "../../render/talos/index.js";
import { acceptedTextsOf, setTrustIn, withoutAccepted } from "../../render/talos/trust.js";
import type { SharedToken } from "../driver.js";
import { applyConfig } from "./apply.js";
import type { KubeletWatch } from "./kubelet.js";
import type { TalosLink } from "./link.js";

const tokenIn = (config: JsonObject | undefined) => config && get(config, "machine.token");

/** The running config, and that of the next boot. */
function configsOf(link: TalosLink): Promise<{ live: JsonObject; saved: JsonObject }> {
  return retry(link.operation, "its config", async () => {
    const live = await link.config();
    const { tag } = await link.call((client) => client.version());
    return { live, saved: (await link.savedConfig(tag)) ?? live };
  });
}

export async function setTrust(
  link: TalosLink,
  kubelet: KubeletWatch,
  kind: Rotated,
  trust: Trust,
  known: readonly Bundle[],
): Promise<void> {
  const { live, saved } = await configsOf(link);
  const [next, nextBoot] = [structuredClone(live), structuredClone(saved)];
  for (const config of [next, nextBoot]) setTrustIn(config, kind, trust, known);
  if (configDifference(live, next).length === 0) return;
  await kubelet.across(kind === "kubernetes", () => applyConfig(link, next, "no-reboot"));
  // That has replaced what was staged.
  if (configDifference(next, nextBoot).length > 0) await applyConfig(link, nextBoot, "staged");
}

export const sharedTokenOf = (link: TalosLink): SharedToken => ({
  async stateOf({ trustdinfo: { token } }) {
    const { live, saved } = await configsOf(link);
    if (tokenIn(live) === token) return "running";
    return tokenIn(saved) === token ? "staged" : "absent";
  },
  async stage({ trustdinfo: { token } }) {
    const nextBoot = structuredClone((await configsOf(link)).saved);
    objectOf(get(nextBoot, "machine")).token = token;
    await applyConfig(link, nextBoot, "staged");
  },
});

/** The running config. A worker keeps a token that is staged, since the control planes may already take no other. */
export async function unstagedConfig(link: TalosLink): Promise<JsonObject> {
  if (link.node.role !== "worker") return retry(link.operation, "its config", () => link.config());
  const { live, saved } = await configsOf(link);
  const [config, token] = [structuredClone(live), tokenIn(saved)];
  if (token) objectOf(get(config, "machine")).token = token;
  return config;
}

const MARK = "retiring-";

/**
 * The last phase of a rotation comes after the Machine has saved its digest. So what that phase takes out is left out
 * of the digest, which keeps a mark of it for later looks.
 */
export function withoutRetiring(
  live: JsonObject,
  earlier: string | undefined,
  retiring: Accepted = {},
): { config: JsonObject; marks: string[] } {
  const markOf = (text: string): string => MARK + digestOf(text.trim(), 8);
  const kept = earlier?.split(".").filter((part) => part.startsWith(MARK)) ?? [];
  const marks = [...kept, ...acceptedTextsOf(live, retiring).map(markOf)];
  return { config: marks.length > 0 ? withoutAccepted(live, (text) => marks.includes(markOf(text))) : live, marks };
}
