// Rebuilds etcd from a snapshot: every old member is erased first, then one control plane founds it and the rest join.
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { writeFileSync } from "atomically";
import { digestOf } from "../../components/plan/digest.js";
import type { NodeRecord } from "../../components/plan/records.js";
import { UserError } from "../../components/spec/problems.js";
import type { JsonObject } from "../../components/spec/tree.js";
import { listNodes } from "../kubernetes/nodes.js";
import type { Fleet } from "../rollout/fleet.js";
import { briefly, messageOf, persist, settle, waitFor } from "../wait.js";
import { type OpenSnapshot, recoveryOf } from "./recovery.js";
import { saveSnapshot } from "./save.js";
import { type Absences, controlPlaneNamed, type Finding, signOfQuorum, survey } from "./survey.js";

export interface RestoreOptions extends Absences {
  readonly fleet: Fleet;
  readonly where: string;
  readonly open: OpenSnapshot;
  configOf(node: NodeRecord): JsonObject;
  /** These machines have just been installed. */
  onInstalled(nodes: readonly NodeRecord[]): Promise<void>;
  /** Throws unless the user agrees. Nothing has been changed before it. */
  confirm(findings: readonly Finding[]): Promise<void>;
}

export interface Restored {
  /** The snapshot that etcd now comes from. */
  readonly where: string;
  /** An earlier run had founded etcd from it, and this one only waited for the rest. */
  readonly wasInterrupted: boolean;
}

const NOTE_FORMAT = 1;

export async function restore(options: RestoreOptions): Promise<Restored> {
  const { fleet, where, open } = options;
  for (const name of [...options.without, ...options.reinstall]) controlPlaneNamed(fleet, name);
  fleet.reporter.progress(`checking ${where}`);
  for await (const _ of open()) {
    // It throws, at its end, if it is damaged.
  }
  const note = resolve(".firesteel", `restore-${digestOf(fleet.keys.bundle.certs.os.crt)}.json`);
  const interrupted = readNote(note);
  let findings = await survey(fleet, options);
  const nodes = findings.filter(({ state }) => state !== "left out").map(({ node }) => node);
  const [founder] = nodes;
  if (!founder) throw new UserError("every control plane is left out; a restore needs at least one");
  const sign = await signOfQuorum(fleet, findings);
  if (sign && !interrupted) throw quorumRefusal(sign);

  if (!sign) {
    await options.confirm(findings);
    const isBlank = ({ node, state }: Finding): boolean => state === "blank" || options.reinstall.includes(node.name);
    const blanks = findings.filter(isBlank).map(({ node }) => node);
    await Promise.all(blanks.map((node) => install(options, node)));
    await options.onInstalled(blanks);
    // An election, or a machine that was only rebooting, may have brought the quorum back since.
    await settle(fleet.clusterOperation());
    findings = await survey(fleet, { without: options.without, reinstall: [] });
    const lateSign = await signOfQuorum(fleet, findings);
    if (lateSign) throw quorumRefusal(lateSign);

    rmSync(note, { force: true });
    for (const { node } of findings.filter(({ state }) => state === "holds data")) await salvage(fleet, node);
    await Promise.all(nodes.map((node) => fleet.with(node, (driver) => recoveryOf(driver).discard())));
    // From here on a quorum can only be the restored one, and a later run has just to wait for the rest.
    mkdirSync(dirname(note), { recursive: true });
    writeFileSync(note, JSON.stringify({ format: NOTE_FORMAT, where }));
    fleet.operation(founder).progress("founding etcd from the snapshot");
    await fleet.with(founder, (driver) => recoveryOf(driver).found(open));
  }
  await waitForCluster(options, nodes);
  rmSync(note);
  return sign && interrupted ? { where: interrupted, wasInterrupted: true } : { where, wasInterrupted: false };
}

function quorumRefusal(sign: string): UserError {
  const hint = "to replace a single control plane, change its `reinstall` or take it out of cluster.yaml";
  return new UserError(`etcd has a quorum (${sign}), so it is left as it is; ${hint}`);
}

function readNote(file: string): string | undefined {
  if (!existsSync(file)) return undefined;
  const { format, where } = JSON.parse(readFileSync(file, "utf8")) as { format: number; where: string };
  if (format > NOTE_FORMAT) throw new UserError(`${file} is from a newer firesteel; finish the restore with that one`);
  return where;
}

async function install({ fleet, configOf }: RestoreOptions, node: NodeRecord): Promise<void> {
  async function setBootState(state: "pending" | "installed"): Promise<void> {
    if (node.netboot) await (await fleet.profiles()).setState(node.macs[0] as string, state);
  }
  await fleet.with(node, async (driver) => {
    if ((await driver.probe()).state !== "ours") await setBootState("pending");
    await driver.provision(fleet.wanted(configOf(node)), () => setBootState("installed"));
  });
}

/** A survivor's data is usually newer than any snapshot, so it is saved before it is erased, if etcd still gives it. */
async function salvage(fleet: Fleet, node: NodeRecord): Promise<void> {
  const operation = fleet.operation(node);
  const { name, backup } = fleet.settings;
  const common = { bundle: fleet.keys.bundle, operation, label: `salvaged-${node.name}` };
  try {
    await fleet.with(node, async (driver) => {
      if (!(await recoveryOf(driver).isRunning())) throw new Error("its etcd is not running");
      const saveTo = (settings: typeof backup): Promise<string> =>
        saveSnapshot({ ...common, cluster: { name, backup: settings }, snapshot: driver.etcd.snapshot() });
      await saveTo(fleet.filled(backup)).catch((error: unknown) => {
        // The bucket may be part of the disaster.
        if (!backup?.s3) throw error;
        return saveTo({ ...backup, s3: undefined });
      });
    });
  } catch (error) {
    operation.warn(`its own etcd data is erased without a copy (${messageOf(error)})`);
  }
}

async function waitForCluster({ fleet, configOf }: RestoreOptions, nodes: readonly NodeRecord[]): Promise<void> {
  const hint = 'see "firesteel status", then run this again';
  for (const node of nodes) {
    await fleet.with(node, (driver) => driver.join(fleet.wanted(configOf(node))));
    await waitFor(fleet.operation(node), "it to be healthy", hint, () => fleet.checkControlPlane(node));
  }
  const operation = fleet.clusterOperation();
  const registered = await persist(briefly(operation), "the list of Nodes", () => listNodes(fleet.kubernetes));
  const names = new Set(registered.map(({ name }) => name));
  const missing = fleet.nodes.filter(({ role, nodeName }) => role === "worker" && !names.has(nodeName));
  if (missing.length === 0) return;
  const list = missing.map(({ name }) => name).join(", ");
  operation.warn(`the snapshot is older than these workers, which register when they are rebooted: ${list}`);
}
