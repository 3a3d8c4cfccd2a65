// What the boot server answers to one machine's MACs.

import type { dynamic } from "@pulumi/pulumi";
import { digestOf } from "../src/base/digest.js";
import { UserError } from "../src/base/problems.js";
import { hide } from "../src/base/redact.js";
import { messageOf } from "../src/base/wait.js";
import { secretNames } from "../src/config/references.js";
import { consent } from "../src/plan/consequence.js";
import { planNotes } from "../src/plan/refusals.js";
import { isReinstall } from "../src/plan/reinstall.js";
import { formerOwners } from "../src/plan/taken-macs.js";
import { notChecked } from "../src/plan/unchecked.js";
import { rendererFor } from "../src/render/renderers.js";
import { mayInstall, runsOtherSystem } from "../src/rollout/operations/index.js";
import type { BootProfile, StoreSettings } from "../src/server/boot/profiles.js";
import { BrokenData, mapConfigs, profileDigest, publicDigest } from "../src/server/boot/records.js";
import type { Arming } from "../src/server/boot/stored-profiles.js";
import { stored } from "../src/state/codec.js";
import { type NodeRecord, STATE_FORMAT } from "../src/state/records.js";
import type { BootProfileInputs as Inputs, BootProfileOutputs as Outputs } from "../src/state/resources.js";
import { warnOfMissingMachine } from "./announce.js";
import { refuseEarly } from "./early-refusals.js";
import { defined, failures, isKnown, type Run, WHOLE_CLUSTER } from "./run.js";
import type { Session } from "./session.js";

const inputsDigest = ({ name, macs, entry, digests }: Inputs): string => digestOf([name, macs, entry, digests]);

/** Such a node's installer is armed by the first run that may set it up. */
const isHeld = (run: Run, name: string): true | undefined =>
  run.node(name)?.paused ?? (run.leftOut.has(name) || undefined);

function storeOf(olds: Outputs): StoreSettings {
  const store = stored.BootProfile.store.read(olds.store, olds.name);
  hide([store.grpc?.key, store.etcd?.key].filter((key) => key?.includes("-----")));
  return store;
}

function profileOf(run: Run, id: string, news: Inputs): BootProfile {
  const { fleet } = run.rollout;
  const { name, macs, os, delivery } = run.node(news.name) as NodeRecord;
  const { kernel, initrd, args, served } = stored.BootProfile.entry.read(news.entry, news.name);
  const templates = Object.fromEntries(Object.entries(served).map(([key, config]) => [key, JSON.stringify(config)]));
  const texts = mapConfigs(templates, (template) => rendererFor(os).serve(JSON.parse(template), fleet.joins));
  const hasSecrets = delivery === "boot" && (os === "talos" || secretNames(news.entry).length > 0);
  return { id, owner: fleet.owner, name, macs, kernel, initrd, args, served: texts, ...(hasSecrets && { templates }) };
}

/** Reads the profile back as its machine would. */
async function verify(run: Run, profile: BootProfile, news: Inputs, withImages: boolean): Promise<void> {
  const { boot } = run.rollout.fleet.settings;
  const { assets } = stored.BootProfile.entry.read(news.entry, news.name);
  await run.env.verifyServed((boot?.dial ?? boot?.url) as string, profile, withImages ? assets : []);
}

/** Throws unless the machine can boot by its profile. The store may be lost, or a copy from before the profile changed. */
async function checkBoot(run: Run, id: string, news: Inputs): Promise<void> {
  const profile = profileOf(run, id, news);
  const found = await (await run.rollout.fleet.profiles()).get(id);
  if (!found || publicDigest(found.profile) !== publicDigest(profile))
    throw new UserError(
      `${news.name}: its boot profile is ${found ? "outdated in" : "missing from"} the store; "pulumi up --refresh" writes it again`,
    );
  await verify(run, profile, news, true);
}

/** The file has given it the MAC of a node that stays, whose machine may still be at work. */
async function runsAnotherNode(run: Run, node: NodeRecord): Promise<boolean> {
  const owners = node.macs.flatMap((mac) => formerOwners(mac, run.memory.formerMacs ?? []));
  return owners.some((name) => name !== node.name && run.node(name)) && runsOtherSystem(run.rollout, node);
}

/** Installing Flatcar erases the disk. */
async function mayHoldNode({ rollout }: Run, node: NodeRecord): Promise<boolean> {
  if (node.os !== "flatcar" || rollout.isAcknowledged(consent.install(node.name))) return false;
  return runsOtherSystem(rollout, node);
}

/** A reinstall that an earlier run began may have erased the disk, and arms or disarms the profile itself. */
function disarmIfInstalled(run: Run, node: NodeRecord): Promise<void> {
  return run.members.onceConfirmed(node.name, async (before) => {
    if (isReinstall(before, node)) return;
    await run.rollout.fleet.setBootState(node, "installed");
    run.env.reporter.progress(`${node.name}: it is installed, so its installer is disarmed`);
  });
}

/** @param arming for a machine that is yet to be installed, where the store does not know better */
async function write(run: Run, id: string, news: Inputs, arming?: Arming): Promise<Outputs> {
  const { fleet } = run.rollout;
  const node = run.node(news.name) as NodeRecord;
  const mac = node.macs[0] as string;
  const profile = profileOf(run, id, news);
  const profiles = await fleet.profiles();
  if (!profiles.keepsState && !run.hasWarnedOfStore) {
    run.hasWarnedOfStore = true;
    run.env.reporter.warn(
      "boot.store is a stock matchbox, which cannot tell an installed machine from a new one: put the disk first in every machine's boot order, or it may be installed again",
    );
  }
  await profiles.put(profile, arming ? "pending" : "installed", arming);
  if (await profiles.isArmed(mac)) await disarmIfInstalled(run, node);
  // A machine that is installed needs its images only when it is installed again.
  await verify(run, profile, news, await profiles.isArmed(mac));
  const storedDigest = profileDigest((await profiles.get(id))?.profile ?? profile);
  return {
    format: STATE_FORMAT,
    cluster: news.cluster,
    name: news.name,
    digest: inputsDigest(news),
    stored: storedDigest,
    store: stored.BootProfile.store.write(fleet.bootStore),
  };
}

/** Ignition runs once, and a node's record has digests of its snippets but not of the secrets in them. */
function warnOfChangedSecrets(run: Run, { name, entry }: Inputs, changed: readonly string[]): void {
  const [before, node] = [run.before.get(name), run.node(name)];
  if (!before || node?.os !== "flatcar" || isReinstall(before, node)) return;
  const waiting = secretNames(entry)
    .filter((secret) => changed.includes(`secret:${secret}`))
    .map((secret) => `the secret ${secret} in its snippets`);
  if (waiting.length === 0) return;
  for (const note of planNotes(node, { consequence: "nothing", summary: "", waiting }, [])) run.env.reporter.warn(note);
}

export const bootProfileProvider = (session: Session): dynamic.ResourceProvider<Inputs, Outputs> => ({
  async check(olds: Partial<Inputs>, news) {
    const run = session.runOf(news);
    if (!run.isChecked) return { inputs: news, failures: failures([WHOLE_CLUSTER]) };
    if (run.leftOut.has(news.name) && olds.entry !== undefined)
      return { inputs: { ...(olds as Inputs), name: news.name } };
    if (!isKnown(news.entry) || !run.roster) return { inputs: defined({ ...news, digests: olds.digests }) };
    const store = JSON.stringify(run.roster.settings.boot?.store);
    const before = (stored.BootProfile.digests.readOptional(olds.digests, news.name) ?? {}) as Record<string, string>;
    const digests = run.digestsFor(news.entry + store, before, run.node(news.name)?.delivery === "boot");
    const changed = Object.keys(before).filter((key) => before[key] !== digests[key]);
    warnOfChangedSecrets(run, news, changed);
    return {
      inputs: {
        ...news,
        digests: stored.BootProfile.digests.write({
          ...digests,
          store: digestOf(store),
          paused: isHeld(run, news.name),
        }),
      },
    };
  },

  async diff(id, olds, news) {
    const run = session.runOf(news);
    run.profiled.add(news.name);
    run.bootChecks.set(news.name, () => checkBoot(run, id, news));
    if (run.leftOut.has(news.name)) return { changes: false };
    return { changes: inputsDigest(news) !== olds.digest || olds.drift !== undefined };
  },

  async create(news) {
    // Where an earlier run has saved the Roster, a refresh may since have found what a Machine refuses.
    await refuseEarly(session, news);
    const run = session.runOf(news);
    const { rollout } = run;
    const node = run.node(news.name) as NodeRecord;
    let id = `${rollout.fleet.settings.name}-${node.name}-${node.macs[0]?.replaceAll(":", "")}`;
    // A renamed node keeps its ID, which may be the one that this node's name gives.
    const profiles = await rollout.fleet.profiles();
    while (((await profiles.get(id))?.profile.name ?? node.name) !== node.name) id += "-2";
    const before = run.before.get(node.name) ?? run.before.get(node.renamedFrom ?? "");
    const mayHaveMachine = run.mayPredateProfile(node.name);
    const isRunning = !(await mayInstall(rollout, node, mayHaveMachine || (await runsAnotherNode(run, node))));
    const held = isHeld(run, node.name);
    const wasInstalled = held && (await profiles.stateOf(node.macs[0] as string)) === "installed";
    // A node that an earlier run knew may be a member that is switched off.
    const spares = before?.nodeName ?? (!isRunning && (await mayHoldNode(run, node)) ? node.nodeName : undefined);
    const arming = { now: run.env.clock.date(), reinstall: node.reinstall, spares };
    // Reading the state and probing the machine take long enough for the run to be stopped meanwhile.
    session.throwIfStopped(`the boot profile of ${news.name}`);
    const outs = await write(run, id, news, isRunning ? undefined : arming);
    // The store may be a copy from before the machine was installed.
    if (isRunning) await rollout.fleet.setBootState(node, "installed");
    if (!isRunning) run.armed.add(node.name);
    run.bootChecks.set(node.name, () => checkBoot(run, id, news));
    return { id, outs: defined({ ...outs, held: wasInstalled || mayHaveMachine ? undefined : held }) };
  },

  async update(id, olds, news) {
    const run = session.runOf(news);
    const isMoved = olds.store !== stored.BootProfile.store.write(run.rollout.fleet.bootStore);
    // A profile that is gone is of a machine that may be running, or merely off: only its own `reinstall` arms it.
    const outs = await write(run, id, news);
    const node = run.node(news.name) as NodeRecord;
    if (olds.held && (await mayInstall(run.rollout, node, false))) {
      await verify(run, profileOf(run, id, news), news, true);
      session.throwIfStopped(`the boot profile of ${news.name}`);
      await run.rollout.fleet.setBootState(node, "pending", { spares: node.nodeName });
      run.armed.add(node.name);
      await disarmIfInstalled(run, node);
    }
    if (isMoved)
      run.env.reporter.progress(
        `${news.name}: its profile is now in the new store; the old store's copy is left as it is`,
      );
    return { outs: defined({ ...outs, held: olds.held && node.paused }) };
  },

  async read(id, olds) {
    const outputs = olds as Outputs;
    const run = session.runOf(outputs);
    try {
      const found = await (await session.env.bootStore(storeOf(outputs))).get(id);
      let drift: string | undefined;
      if (!found) drift = "is missing from the store";
      else if (profileDigest(found.profile) !== outputs.stored) drift = "was changed in the store";
      if (drift) run.env.reporter.warn(`${outputs.name}: its boot profile ${drift}; "pulumi up" writes it again`);
      const isArmed = found !== undefined && found.state !== "installed";
      if (isArmed)
        await run.members.onceConfirmed(outputs.name, () =>
          run.env.reporter.warn(`${outputs.name}: it is installed, but its installer is armed; "pulumi up" disarms it`),
        );
      return { id, props: defined({ ...outputs, drift: drift ?? (isArmed ? "is armed" : undefined) }) };
    } catch (error) {
      run.env.reporter.warn(
        `${outputs.name}: ${notChecked(`its boot profile could not be read (${messageOf(error)})`)}`,
      );
      // A file that is damaged is written again; a store that is away says nothing about the profile.
      return { id, props: error instanceof BrokenData ? { ...outputs, drift: "is damaged" } : outputs };
    }
  },

  async delete(id, olds) {
    const run = session.runOf(olds);
    const node = run.node(olds.name);
    // With `--replace`, the new resource has just written the same record.
    if (node?.netboot) return;
    // A Machine is deleted before its profile, so one that this run was not asked to delete is not in the state.
    if (!node && run.isChecked && !run.deleted.has(olds.name)) {
      if (run.before.has(olds.name)) warnOfMissingMachine(run, olds.name);
      await run.pendingRemovals.forget(olds.name);
    }
    await (await session.env.bootStore(storeOf(olds))).remove(id);
  },
});
