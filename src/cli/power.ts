// `firesteel power`. Only what drains or uncordons takes the stack's lock, so the rest works while an `up` waits.
import { UserError } from "../base/problems.js";
import { noAnswer } from "../base/wait.js";
import { controlsPower, outletOf } from "../config/bmc-schema.js";
import { getNode } from "../drivers/kubernetes/nodes.js";
import { enterProject } from "../drivers/project.js";
import { planNotes } from "../plan/refusals.js";
import { type Fleet, operationOn } from "../rollout/fleet.js";
import { cycleNode, switchNodeOff } from "../rollout/operations/power.js";
import { endDisruption } from "../rollout/operations/reboot.js";
import { PowerSwitch, type Wiring } from "../rollout/power-switch.js";
import type { Rollout } from "../rollout/rollout.js";
import { type LooseEnds, nodeNamed, nodeToDial, withTask } from "../rollout/standing.js";
import { isArmed } from "../rollout/steps/armed.js";
import { systemEnv } from "../rollout/system-env.js";
import { stored } from "../state/codec.js";
import type { NodeRecord } from "../state/records.js";
import { ofKind } from "../state/saved.js";
import { withRollout } from "./locked-rollout.js";
import { secretValues } from "./secrets/values.js";
import { readConfig, readStack, redacted, type StackOptions, type StackState, terminal } from "./stack.js";
import { standingFleet } from "./standing.js";
import { readFileOrProgram } from "./status/file.js";

export type PowerAction = "status" | "on" | "off" | "cycle";

export interface PowerFlags extends StackOptions {
  readonly force?: boolean | undefined;
}

function refuseIfUnable({ name, bmc }: NodeRecord, action: PowerAction): void {
  if (!bmc) throw new UserError(`${name} has no "bmc"; add it to the file, and run "pulumi up"`);
  if (!controlsPower(bmc) && (action === "off" || action === "cycle"))
    throw new UserError(`${name} has Wake-on-LAN, which cannot switch a machine off`);
}

/** @param fleet absent where no `up` has saved the node's BMC yet */
export async function switchDirectly(wiring: Wiring, fleet: Fleet | undefined, name: string, action: PowerAction) {
  const node = nodeNamed(wiring, name);
  refuseIfUnable(node, action);
  const power = await PowerSwitch.open(wiring, node, operationOn(node, 0, wiring.env));
  if (action === "status") return power.state();
  if (action !== "on" && (await power.state()) === "on") await power.switchOff();
  if (action !== "off" && (await power.state()) !== "on")
    // A member's installer may be armed by a stale store, and would wipe it.
    await power.switchOn(fleet !== undefined && !fleet.isKnownMember(node) && (await isArmed(fleet, node)));
  return power.state();
}

export function nodeToDisrupt(fleet: Fleet, name: string, action: PowerAction): NodeRecord {
  const node = nodeNamed(fleet, name);
  refuseIfUnable(node, action);
  if (!node.paused && fleet.isKnownMember(node)) return node;
  const why = node.paused ? "is paused" : 'has not been set up by "pulumi up"';
  throw new UserError(`${name} ${why}, so it cannot be drained; --force switches it all the same`);
}

export async function switchInTurn(rollout: Rollout, looseEnds: LooseEnds, name: string, action: "off" | "cycle") {
  const { fleet } = rollout;
  const node = nodeToDisrupt(fleet, name, action);
  const notes = planNotes(node, { consequence: "reboot", summary: "", reboots: true }, fleet.nodes);
  if (action === "cycle") for (const note of notes) fleet.env.reporter.warn(note);
  await withTask(rollout, node, (task) => (action === "off" ? switchNodeOff : cycleNode)(task, looseEnds));
  return action === "off" ? "off" : "on";
}

/** Whether a node that has been switched on is to be awaited and uncordoned. */
export async function isLeftDrained(fleet: Fleet, name: string): Promise<boolean> {
  const node = fleet.nodes.find((each) => each.name === name);
  if (!node || node.paused || !fleet.isKnownMember(node)) return false;
  const isDrained = await getNode(fleet.kubernetes, node.nodeName).then((it) => it?.drainedByUs === true, noAnswer);
  if (isDrained !== undefined) return isDrained;
  // Beside other control planes that are off, it would be awaited in vain.
  if (node.role === "controlplane" && fleet.controlPlanes.length <= 2) return true;
  fleet.operation(node).warn("Kubernetes does not answer; if the node was drained, run this again once it does");
  return false;
}

export const backToWork = (rollout: Rollout, looseEnds: LooseEnds, name: string): Promise<void> =>
  withTask(rollout, nodeToDial(rollout.fleet, name), (task) => endDisruption(task, looseEnds));

/** Either may be meant: the edit may correct an address, or name the machine that is to take this one's place. */
export function refuseIfBmcEdited(saved: NodeRecord, wanted: readonly NodeRecord[]): void {
  const [old, edited] = [saved, wanted.find(({ name }) => name === saved.name)].map((node) => outletOf(node?.bmc));
  if (old === undefined || edited === undefined || old === edited) return;
  throw new UserError(
    `the BMC of ${saved.name} is ${edited} in the file and ${old} in the stack, so nothing was switched; run "pulumi up", or take the edit back`,
  );
}

/** For a node that has left the file and is not removed yet. One that is off must be switched on to be wiped. */
export function wiringOfLeaving(wiring: Wiring, { resources }: StackState, name: string): Wiring {
  if (wiring.nodes.some((node) => node.name === name)) return wiring;
  for (const { id, outputs } of ofKind(resources, "Machine")) {
    const node = stored.Machine.node.readOptional(outputs?.node, id);
    if (node?.name !== name) continue;
    const secrets = stored.Machine.access.readOptional(outputs?.access, name)?.bmcSecrets;
    return { ...wiring, nodes: [...wiring.nodes, node], secrets: { ...secrets, ...wiring.secrets } };
  }
  return wiring;
}

/** @returns the state in which it leaves the machine */
async function switchNode(name: string, action: PowerAction, flags: PowerFlags): Promise<string> {
  enterProject();
  const [state, config] = await Promise.all([readStack(flags), readConfig(flags)]);
  const { nodes: wanted, settings } = (await readFileOrProgram(flags, Promise.resolve(state), config)).roster;
  const saved = state.roster?.nodes.find((node) => node.name === name && node.bmc);
  if (saved) refuseIfBmcEdited(saved, wanted);
  if ((action === "off" || action === "cycle") && !flags.force) {
    const work = (rollout: Rollout, looseEnds: LooseEnds) => switchInTurn(rollout, looseEnds, name, action);
    return withRollout(flags, "power", work, (fleet) => [nodeToDisrupt(fleet, name, action)]);
  }
  const env = systemEnv(terminal);
  const fleet = saved && (await standingFleet(env, state, config));
  try {
    const secrets = fleet?.keys.secrets ?? (await secretValues(config.secrets, settings));
    const wiring = wiringOfLeaving({ env, secrets, nodes: fleet?.nodes ?? wanted }, state, name);
    const result = await redacted(switchDirectly(wiring, fleet, name, action));
    if (action === "on" && fleet && (await isLeftDrained(fleet, name)))
      await withRollout(flags, "power", (rollout, looseEnds) => backToWork(rollout, looseEnds, name));
    return result;
  } finally {
    fleet?.close();
  }
}

export async function powerCommand(name: string, action: PowerAction, flags: PowerFlags): Promise<void> {
  console.log(await switchNode(name, action, flags));
}
