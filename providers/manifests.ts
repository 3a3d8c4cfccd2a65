// The objects inside the cluster. It comes after every Machine, so it also applies the bootstrap manifests again.

import type { dynamic } from "@pulumi/pulumi";
import { digestOf } from "../src/base/digest.js";
import { secretNames } from "../src/config/references.js";
import { waitForRollout } from "../src/drivers/kubernetes/workloads.js";
import { describeBounds } from "../src/plan/charts.js";
import { lastRemoval } from "../src/plan/removals.js";
import { refusalOfRemoval } from "../src/plan/selection.js";
import { inClusterTurn } from "../src/rollout/cluster-turn.js";
import { syncAddOns } from "../src/rollout/operations/sync-add-ons.js";
import { stored } from "../src/state/codec.js";
import { type ManifestsRecord, type NodeRecord, STATE_FORMAT } from "../src/state/records.js";
import type { ManifestsInputs as Inputs, ManifestsOutputs as Outputs } from "../src/state/resources.js";
import { announceRemoval, announceSync } from "./announce.js";
import { announceCharts, applyCharts, changesCharts, checkCharts } from "./charts.js";
import { tellWhatIsLeft } from "./left-out.js";
import { end, planEnd } from "./rotation.js";
import { defined, failures, isKnown, type Run, refuseIfProtected, refuseIfSelecting, WHOLE_CLUSTER } from "./run.js";
import type { Session } from "./session.js";

const inputsDigest = ({ objects, digests }: Inputs): string => digestOf([objects, digests]);

const recordOf = ({ objects, cluster }: Inputs): ManifestsRecord => stored.Manifests.objects.read(objects, cluster);

const hasObjects = ({ manifests, backup }: ManifestsRecord): boolean =>
  manifests.length > 0 || Boolean(backup?.interval);

function syncDigestOf(inputs: Inputs): string | undefined {
  const entries = recordOf(inputs).manifests.filter(({ mode }) => mode === "sync");
  const digests = stored.Manifests.digests.readOptional(inputs.digests, inputs.cluster) ?? {};
  const secrets = secretNames(JSON.stringify(entries)).map((name) => digests[`secret:${name}`]);
  return entries.length > 0 ? digestOf([entries, secrets]) : undefined;
}

/** Only a `sync` entry changes or deletes what runs. */
const changesRunning = (olds: Outputs | undefined, news: Inputs): boolean =>
  olds !== undefined && olds.digest !== inputsDigest(news) && olds.syncDigest !== syncDigestOf(news);

function announceBackupJob(session: Session, old: string, { objects, cluster }: Inputs): void {
  const [from, to] = [old, objects].map((text) => stored.Manifests.objects.read(text, cluster));
  if (from?.backup?.interval && to?.backup?.interval && from.backupJobRevision !== to.backupJobRevision)
    session.announce("the CronJob etcd-backup is replaced by this release's, and the manifests are applied again");
}

const syncedOf = (olds: Outputs | undefined) => stored.Manifests.synced.readOptional(olds?.synced, olds?.cluster) ?? {};

/** The control planes that have had a change which the bootstrap manifests have not followed yet. */
function unsynced(run: Run, olds: Outputs | undefined): NodeRecord[] {
  // By value, since a node may be renamed.
  const synced = Object.values(syncedOf(olds));
  return [...run.addOnMarks].flatMap(([name, mark]) => {
    const node = run.node(name);
    return node && !node.paused && !synced.includes(mark) ? node : [];
  });
}

/** Without a new mark, as where an earlier release has upgraded the machines, only this shows that a sync is due. */
function movesVersion(olds: Outputs | undefined, { objects, cluster }: Inputs): boolean {
  if (!olds || !isKnown(objects)) return false;
  return olds.kubernetesVersion !== stored.Manifests.objects.read(objects, cluster).kubernetesVersion;
}

const isActiveControlPlane = ({ role, paused }: NodeRecord): boolean => role === "controlplane" && !paused;

/** What a node had saved stays until its new mark has been acted on. */
function syncedAfter(run: Run, olds: Outputs | undefined, sources: readonly string[]): Record<string, string> {
  const marks = [...run.addOnMarks.values()];
  const kept = Object.entries(syncedOf(olds)).filter(([name, mark]) => run.node(name) || marks.includes(mark));
  return Object.fromEntries([...kept, ...[...run.addOnMarks].filter(([name]) => sources.includes(name))]);
}

/** With FIRESTEEL_ONLY all of it waits, since its pods run on any node. No inputs have the digest of a new one. */
function unchanged(news: Inputs, olds: Outputs | undefined): Outputs {
  const { cluster, protect } = news;
  const { kubernetesVersion } = recordOf(news);
  return defined({ format: STATE_FORMAT, cluster, digest: "", kubernetesVersion, ...olds, protect });
}

async function sync(session: Session, news: Inputs, olds?: Outputs): Promise<Outputs> {
  const run = session.runOf(news);
  if (run.selection) return unchanged(news, olds);
  const { fleet } = run.rollout;
  const record = recordOf(news);
  const operation = fleet.clusterOperation();
  // With `--target`, a machine may have been checked and not updated.
  const changed = unsynced(run, olds).filter(({ name }) => run.finished.has(name));
  const nodes = changed.length === 0 && movesVersion(olds, news) ? fleet.nodes.filter(isActiveControlPlane) : changed;
  const synced = nodes.length > 0 ? await syncAddOns(fleet, nodes) : undefined;
  const charts = await applyCharts(run, olds, news);
  // An entry may set a field of a bootstrap manifest, which has just been set back.
  if ((olds && olds.digest !== inputsDigest(news)) || (hasObjects(record) && (!olds || synced))) {
    const { syncClusterObjects } = await import("../src/drivers/kubernetes/cluster-objects.js");
    const apply = () => syncClusterObjects(fleet.kubernetes, record, fleet.settings, fleet.keys, operation);
    const subject = `${operation.subject}: manifests`;
    await (changesRunning(olds, news) ? inClusterTurn(run.rollout, { ...operation, subject }, apply) : apply());
  }
  for (const workload of synced?.workloads ?? []) await waitForRollout(fleet.kubernetes, workload, operation);
  const rotated = await end(run, olds);
  return defined({
    format: STATE_FORMAT,
    cluster: news.cluster,
    digest: inputsDigest(news),
    kubernetesVersion: record.kubernetesVersion,
    synced: stored.Manifests.synced.writeOptional(syncedAfter(run, olds, synced?.sources ?? [])),
    ...charts,
    syncDigest: syncDigestOf(news),
    protect: news.protect,
    rotated,
  });
}

/** The removals that no run has got to. Without old inputs nothing is known of them here, and the Roster names them. */
const notBegun = (run: Run, { cluster, removals = 0 }: Partial<Inputs>): NodeRecord[] =>
  cluster === undefined ? [] : run.departed.filter(({ edit = 0 }) => edit > removals);

export function refusalsOfRemovals(
  run: Run,
  olds: Partial<Inputs>,
  isMember?: (node: NodeRecord) => boolean,
): string[] {
  const unremoved = notBegun(run, olds);
  const waiting = unremoved.filter(({ name }) => run.leftOut.has(name));
  if (run.selection && waiting.length > 0) return [refusalOfRemoval(run.selection, waiting)];
  return run.reviewRemovals(unremoved, isMember);
}

export const manifestsProvider = (session: Session): dynamic.ResourceProvider<Inputs, Outputs> => ({
  async check(olds: Partial<Inputs>, news) {
    const run = session.runOf(news);
    if (!run.isChecked) return { inputs: news, failures: failures([WHOLE_CLUSTER]) };
    const before = stored.Manifests.digests.readOptional(olds.digests, news.cluster) ?? {};
    const digests = isKnown(news.objects)
      ? stored.Manifests.digests.writeOptional(run.digestsFor(news.objects, before, false))
      : olds.digests;
    const waits = run.selection !== undefined && olds.objects !== undefined;
    run.postponesManifests = waits && inputsDigest({ ...news, digests }) !== inputsDigest(olds as Inputs);
    // Where no `up` has got this far there is no `diff`, and the creation drops the old keys.
    if (olds.objects === undefined && run.own) planEnd(session, run, { cluster: news.cluster });
    if (olds.objects === undefined)
      tellWhatIsLeft(run, news.charts !== undefined || (isKnown(news.objects) && hasObjects(recordOf(news))));
    else if (!waits && isKnown(olds.objects, news.objects)) announceBackupJob(session, olds.objects, news);
    const refusals = refusalsOfRemovals(run, olds);
    if (refusals.length > 0) return { inputs: news, failures: failures(refusals) };
    for (const node of notBegun(run, olds)) announceRemoval(session, run, node);
    return {
      inputs: defined({
        ...news,
        digests,
        ...checkCharts(session, run, olds, news),
        ...(waits && { objects: olds.objects, digests: olds.digests }),
        protect: run.roster?.settings.protect ?? olds.protect,
        removals: Math.max(olds.removals ?? 0, lastRemoval(run.departed)) || undefined,
      }),
    };
  },

  async diff(_, olds, news) {
    const run = session.runOf(news);
    const [changed] = unsynced(run, olds);
    const rotates = run.isChecked && planEnd(session, run, olds);
    if (run.selection && run.isChecked) {
      const isUnapplied = inputsDigest(news) !== olds.digest && hasObjects(recordOf(news));
      tellWhatIsLeft(
        run,
        run.postponesManifests || isUnapplied || changed !== undefined || changesCharts(run, olds, news),
      );
      return { changes: news.protect !== olds.protect };
    }
    const source = changed ?? (movesVersion(olds, news) && run.roster?.nodes.find(isActiveControlPlane));
    if (source) announceSync(session, source);
    announceCharts(session, run, olds);
    const bounds = describeBounds(run.roster?.settings.rollout);
    if (bounds && isKnown(news.objects) && changesRunning(olds, news))
      session.announce(`the manifests with mode sync are applied${bounds}`);
    if (changesCharts(run, olds, news)) return { changes: true };
    return {
      changes: rotates || changed !== undefined || inputsDigest(news) !== olds.digest || news.protect !== olds.protect,
    };
  },

  create: async (news) => ({ id: news.cluster, outs: await sync(session, news) }),
  update: async (_, olds, news) => ({ outs: await sync(session, news, olds) }),

  /** The objects go with the machines. */
  async delete(_, olds) {
    const run = session.runOf(olds);
    if (run.isChecked) return;
    refuseIfSelecting(run);
    refuseIfProtected(olds.protect, "all of it");
  },
});
