// A rotation, in two halves. Between them the Machines save the new credentials, and Talos reboots for its new token.
// So whenever a run is killed, the credential that the state names is one that every machine accepts.
import { digestOf } from "../../../base/digest.js";
import type { Bundle } from "../../../base/pki/bundle.js";
import {
  distinct,
  type Generation,
  type Generations,
  keyOf,
  type Rotated,
  raised,
} from "../../../base/pki/generations.js";
import { bundlesOf, type Keyring, newestOf, trusting, withTrustOf } from "../../../base/pki/keyring.js";
import { briefly, NotYet, retry, settle, waitFor } from "../../../base/wait.js";
import {
  restartSystemPods,
  rewriteSecrets,
  waitForBootstrapToken,
  waitForRefusal,
  waitForRootCa,
} from "../../../drivers/kubernetes/credentials.js";
import { retireFormerTrust } from "../../../drivers/kubernetes/trust.js";
import { someOf } from "../../../plan/consequence.js";
import { NAMES } from "../../../plan/rotation.js";
import type { NodeRecord } from "../../../state/records.js";
import type { Fleet } from "../../fleet.js";
import type { Rollout, Task } from "../../rollout.js";
import { Schedule } from "../../schedule.js";
import { onTrial } from "../../steps/health.js";
import { Crew, onEach } from "./crew.js";
import { type Phase, runPhase, type Target } from "./phases.js";
import { stageToken, tokenStateOf } from "./token.js";

/** Only control planes have the keys of the other two kinds. */
const holdersOf = (crew: Crew, kind: Rotated): readonly NodeRecord[] =>
  kind === "talos" || kind === "kubernetes" ? crew.nodes : crew.controlPlanes;

const run = (crew: Crew, nodes: readonly NodeRecord[], phase: Phase, target: Target): Promise<void> =>
  crew.inOrder(nodes, (task) => runPhase(task, phase, target));

/** Throws unless every machine, and each one's API server, works for somebody who has only this fleet's keys. */
async function prove(fleet: Fleet, nodes: readonly NodeRecord[], goal: string): Promise<void> {
  const hint = 'the old keys still work, so find the cause with "firesteel logs", and run "pulumi up" again';
  await onEach(nodes, (node) => waitFor(fleet.operation(node), goal, hint, () => fleet.checkNode(node)));
}

async function withCrew<T>(gathering: Promise<Crew>, work: (crew: Crew) => Promise<T>): Promise<T> {
  const crew = await gathering;
  return work(crew).finally(() => crew.close());
}

export interface Beginning {
  /** The stack's nodes, as their machines last got them. */
  readonly nodes: readonly NodeRecord[];
  /** The edit wipes or removes the node's machine. */
  isReplaced(node: NodeRecord): boolean;
}

/**
 * Has every machine accept the newest keys, and then sign with them. The current credentials work throughout.
 * @returns the nodes that have yet to reboot for the last rotation's token. If there are any, nothing was changed.
 */
export function beginRotation(rollout: Rollout, keyring: Keyring, { nodes, isReplaced }: Beginning): Promise<string[]> {
  const [{ current }, newest] = [keyring, newestOf(keyring)];
  return withCrew(Crew.gather(rollout, nodes, isReplaced), async (crew) => {
    const { fleet } = crew;
    const operation = fleet.clusterOperation();
    if (keyring.all[0] !== current) {
      const states = await onEach(crew.nodes, (node) => tokenStateOf(fleet, node, current.bundle));
      const behind = crew.nodes.filter((_, index) => states[index] === "staged" || states[index] === "absent");
      if (behind.length > 0) return behind.map(({ name }) => name);
    }
    const [first] = crew.controlPlanes;
    if (first) new Schedule(fleet, rollout.gate).checkWindow(first, operation);
    for (const { name } of crew.excused.filter((node) => rollout.fleet.has(node.name) && !isReplaced(node)))
      operation.warn(
        `${name} has no Node and does not answer, so it is not rotated; if it holds a system, reinstall it`,
      );
    let reached = { bundle: current.bundle, clients: keyring.clients };
    for (const kind of raised(current.generations, newest.generations)) {
      const target = { kind, bundle: newest.bundle, known: bundlesOf(keyring) };
      await crew.waitUntilPresent();
      await run(crew, holdersOf(crew, kind), "accept", target);
      if (kind === "talos" || kind === "kubernetes") {
        const clients = { ...reached.clients, [kind]: withTrustOf(keyring, newest.clients)[kind] };
        reached = { bundle: kind === "talos" ? newest.bundle : reached.bundle, clients };
        await prove(crew.as(reached), crew.nodes, `it to accept the new credential of ${NAMES[kind]}`);
      }
      await crew.waitUntilPresent();
      await run(crew, crew.controlPlanes, "swap", target);
      if (kind === "kubernetes") {
        await waitForRootCa(fleet.kubernetes, newest.clients.kubernetes.ca, operation);
        operation.warn("restart your own pods that call the Kubernetes API NOW, since they trust only the old CA");
      }
      if (kind === "kubernetes" || kind === "serviceAccount")
        await restartSystemPods(fleet.kubernetes, kind, digestOf(keyOf(newest.bundle, kind), 8), operation);
      if (kind === "talos" || kind === "kubernetes") await run(crew, crew.workers, "swap", target);
    }
    await prove(crew.as(newest), crew.nodes, "it to work with the new keys alone");
    return [];
  });
}

/** The last generation with each key of the kind that has been replaced. */
function retired({ all, current }: Keyring, kind: Rotated): Generation[] {
  const older = all.slice(0, all.indexOf(current));
  const bundles = distinct(
    older.map(({ bundle }) => bundle),
    kind,
  );
  return older.filter(({ bundle }) => bundles.includes(bundle) && keyOf(bundle, kind) !== keyOf(current.bundle, kind));
}

/** A new worker's config may never have named the old CA, and only a change has it learn that the CA is gone. */
async function askTrustdAgain(
  { fleet, driver, operation }: Task,
  old: Bundle,
  { bundle, known }: Target,
): Promise<void> {
  for (const accepted of [[old], []]) {
    await driver.setTrust("talos", { issuing: bundle, accepted }, fleet.desired({}), known);
    await settle(operation);
  }
}

/** An API that is restarting may hang up on anybody, so a refusal counts only around a call that works with the new keys. */
function isLetIn(outsider: Fleet, { node, driver, operation }: Task): Promise<boolean> {
  const ask = (): Promise<boolean> => outsider.with(node, (old) => old.acceptsCredential());
  return retry(operation, "it to accept or refuse the old credential", async () => {
    if (await ask()) return true;
    const { state, detail } = await driver.probe();
    if (state !== "ours") throw new Error(detail);
    return ask();
  });
}

async function dropTalos(rollout: Rollout, crew: Crew, keyring: Keyring, target: Target): Promise<void> {
  const { fleet } = crew;
  // A worker learns whom to accept from a control plane's trustd, which it can ask only with the new token.
  const states = await onEach(crew.workers, (node) => tokenStateOf(fleet, node, target.bundle));
  const behind = crew.workers.filter((_, index) => states[index] === "staged" || states[index] === "absent");
  const nodes = crew.nodes.filter((node) => !behind.includes(node));
  await run(crew, nodes, "drop", target);
  for (const old of retired(keyring, "talos")) {
    const outsider = crew.as({ bundle: old.bundle, clients: trusting(old.clients, [keyring.current]) });
    await crew.inOrder(
      nodes.filter(({ relay }) => !relay),
      async (task) => {
        if (!(await isLetIn(outsider, task))) return;
        await task.rollout.inTurn(task, "live", () => askTrustdAgain(task, old.bundle, target));
        const hint = "if a patch lists the old CA in acceptedCAs, take it out";
        await waitFor(briefly(task.operation), "it to refuse the old credential", hint, async () =>
          (await isLetIn(outsider, task)) ? new NotYet("it still accepts it") : undefined,
        );
      },
    );
  }
  // The others are about to be wiped.
  const staying = behind.filter(({ relay, onRemove }) => relay || onRemove === "forget").map(({ name }) => name);
  if (staying.length === 0) return;
  await stageToken(rollout, crew);
  fleet.env.reporter.warn(
    `the old talosconfig opens ${someOf(staying, 8)} until the next reboot, which is due within 12 hours; run "pulumi up" in each stack that has joined this one, and restart any other machine by hand`,
  );
}

async function dropKubernetes(crew: Crew, keyring: Keyring, target: Target): Promise<void> {
  const { fleet } = crew;
  const operation = fleet.clusterOperation();
  // A kubelet loses its certificate with the old CA, and gets another with the token. One that still had the old
  // certificate would be locked out by the control planes, so they go last.
  if (fleet.settings.controlPlaneOs === "talos")
    await waitForBootstrapToken(fleet.kubernetes, target.bundle.secrets.bootstraptoken, operation);
  await run(crew, crew.workers, "drop", target);
  await run(crew, crew.controlPlanes, "drop", target);
  for (const { bundle, clients } of retired(keyring, "kubernetes"))
    await waitForRefusal(crew.as({ bundle, clients: trusting(clients, [keyring.current]) }).kubernetes, operation);
  await retireFormerTrust(fleet.kubernetes, target.bundle, operation);
}

/** A kubelet gets new tokens for its pods as it starts, and otherwise only after most of an hour. */
async function dropServiceAccount(crew: Crew, target: Target): Promise<void> {
  await crew.inOrder(crew.nodes, async (task) => {
    const { rollout, driver } = task;
    await rollout.inTurn(task, "live", () => onTrial(task, { keepsKubelet: true }, () => driver.restartKubelet()));
  });
  await run(crew, crew.controlPlanes, "drop", target);
}

/** Has every machine drop the keys that have been replaced since the generations `finished`. */
export function finishRotation(rollout: Rollout, keyring: Keyring, finished: Generations | undefined): Promise<void> {
  const { current } = keyring;
  return withCrew(
    Crew.gather(rollout, rollout.fleet.nodes, () => false),
    async (crew) => {
      for (const kind of raised(finished, current.generations)) {
        const target = { kind, bundle: current.bundle, known: bundlesOf(keyring) };
        await crew.waitUntilPresent();
        if (kind === "talos") await dropTalos(rollout, crew, keyring, target);
        else if (kind === "kubernetes") await dropKubernetes(crew, keyring, target);
        else if (kind === "serviceAccount") await dropServiceAccount(crew, target);
        else await rewriteSecrets(crew.fleet.kubernetes, crew.fleet.clusterOperation());
        crew.fleet.env.reporter.progress(`${NAMES[kind]} is rotated`);
      }
    },
  );
}
