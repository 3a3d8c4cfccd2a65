// The checks of `firesteel doctor`, in order. None changes anything.
import pLimit from "p-limit";
import { buildCluster } from "../../components/plan/build.js";
import type { RosterRecord } from "../../components/plan/records.js";
import { Problems, UserError } from "../../components/spec/problems.js";
import type { BootEntry } from "../../components/spec/renderer.js";
import type { Fleet } from "../../providers/rollout/fleet.js";
import { loadOrFail } from "../load.js";
import { enterProject, openFleet, readStack, type StackOptions } from "../stack.js";
import { readWanted } from "../status/wanted.js";
import { checkServer, checkStore } from "./boot.js";
import { type Finding, fault, note } from "./finding.js";
import { glance, judgeMachine } from "./machines.js";
import { checkNode, checkPulumi } from "./tools.js";

interface Patient {
  readonly roster: RosterRecord;
  readonly entries: Iterable<BootEntry>;
  /** Only for a stack that has its keys. */
  readonly fleet?: Fleet | undefined;
}

function fromFile(file: string): Patient {
  const written = loadOrFail(file);
  // As in the Pulumi program: inside a lab, this points every address at the lab.
  const hook = process.env.FIRESTEEL_ADJUST;
  const problems = new Problems();
  const { roster, nodes } = hook ? buildCluster(require(hook).adjust(written.spec), problems) : written;
  problems.throwIfErrors();
  return { roster, entries: nodes.flatMap(({ rendered }) => rendered.boot ?? []) };
}

async function fromStack(options: StackOptions): Promise<Patient> {
  enterProject();
  const saved = readStack(options);
  const [state, { roster, bootEntries }] = await Promise.all([saved, readWanted(options, saved)]);
  return { roster, entries: bootEntries.values(), fleet: state.bundle && (await openFleet(options, state, roster)) };
}

async function* checkCluster({ roster, entries, fleet }: Patient): AsyncGenerator<Finding> {
  const { boot } = roster.settings;
  const store = boot && (await checkStore(fleet?.bootStore ?? boot.store));
  if (store) yield store.finding;
  if (boot) yield* await checkServer(boot.dial ?? boot.url, entries);
  const limit = pLimit(32);
  yield* roster.nodes.map((node) =>
    limit(async () => {
      if (node.paused) return note(node.name, "it is paused, and is not dialled");
      const sighting = await (fleet ? fleet.with(node, (driver) => driver.probe()) : glance(node));
      const isInstalled = fleet?.known.get(node.name)?.isMember ?? node.macs.some((mac) => store?.installed.has(mac));
      return judgeMachine(node, sighting, isInstalled);
    }),
  );
}

export async function* examine(file: string | undefined, options: StackOptions): AsyncGenerator<Finding> {
  yield checkNode();
  yield* await checkPulumi();
  let patient: Patient;
  try {
    patient = file === undefined ? await fromStack(options) : fromFile(file);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    yield fault(file ?? "stack", error.message, "the boot server and the machines can be checked after that");
    return;
  }
  try {
    yield* checkCluster(patient);
  } finally {
    patient.fleet?.close();
  }
}
