import type { NodeReport, Report } from "./model.js";
import { count } from "./text.js";

type Facts = Omit<Report, "version" | "source" | "stack" | "verdict">;

/** From the gravest to the mildest. `--fail-on` takes one, and fails on it and on all before it. */
export const LEVELS = ["error", "wipe", "reboot", "change"] as const;
export type Level = (typeof LEVELS)[number];

export const isRefusal = (error: string): boolean => error.startsWith("refused: ");

const hasChanges = ({ charts = [], losses, nodes, diffs, secrets, doubtfulSecrets = [], others }: Facts): boolean =>
  [charts, losses, nodes, diffs, secrets, doubtfulSecrets, others].some(({ length }) => length > 0);

/** A `powerOn` hook may well cycle the power, and it runs outside the gate. */
const isPowered = ({ consequence, hooks }: NodeReport): boolean =>
  consequence !== "create" && hooks?.includes("powerOn") === true;

/** The gravest thing in a report; undefined where nothing changes. A node that was not checked may have changed. */
export function levelOf(facts: Facts): Level | undefined {
  const { errors, losses, nodes, unchecked } = facts;
  if (errors.length > 0) return "error";
  if (losses.length > 0 || nodes.some(({ wipes }) => wipes)) return "wipe";
  if (nodes.some((node) => node.reboots || isPowered(node))) return "reboot";
  return hasChanges(facts) || unchecked.length > 0 ? "change" : undefined;
}

/** The most workers of one wave. Without the order that is known only where they are all of one group. */
function mostAtOnce(workers: readonly NodeReport[], order: Facts["order"]): number | undefined {
  if (order) {
    const names = new Set(workers.map(({ name }) => name));
    const waves = order.steps.flatMap((step) => step.waves);
    return Math.max(0, ...waves.map((wave) => wave.filter((name) => names.has(name)).length));
  }
  if (!workers[0]) return 0;
  const { group, maxUnavailable } = workers[0];
  const isOneGroup = workers.every((each) => each.group === group);
  return isOneGroup && maxUnavailable !== undefined ? Math.min(maxUnavailable, workers.length) : undefined;
}

/** How many can be down together. Control planes go singly, and before all workers. */
function pace(rebooting: readonly NodeReport[], order: Facts["order"]): string {
  const most = mostAtOnce(
    rebooting.filter(({ role }) => role !== "controlplane"),
    order,
  );
  if (rebooting.length < 2 || most === undefined) return "";
  return most > 1 ? `, up to ${most} at a time` : ", one at a time";
}

/** Such as "3 nodes reboot, one at a time; nothing is wiped". It holds none of the user's text. */
export function verdictOf(facts: Facts): string {
  const { errors, losses, nodes, secrets, doubtfulSecrets = [], others, unchecked } = facts;
  if (errors.length > 0) {
    return errors.some(isRefusal) ? "Refused: this cannot be applied as it is" : "The preview failed";
  }
  const unknown = unchecked.length > 0 && `${count(unchecked.length, "node")} could not be checked`;
  if (!hasChanges(facts)) return unknown ? `${unknown}; no changes elsewhere` : "No changes";
  const clause = ({ length }: readonly unknown[], one: string, many: string, noun = "node"): string | false =>
    length > 0 && `${count(length, noun)} ${length === 1 ? one : many}`;
  const wiped = nodes.filter(({ wipes }) => wipes);
  const kept = nodes.filter(({ wipes }) => !wipes);
  const rebooting = kept.filter(({ reboots }) => reboots);
  const running = (...kinds: NodeReport["consequence"][]): NodeReport[] =>
    kept.filter(({ consequence, reboots }) => !reboots && kinds.includes(consequence));
  const created = running("create");
  const ofMachines = [
    clause(wiped, "is wiped", "are wiped"),
    clause(rebooting, "reboots", `reboot${pace(rebooting, facts.order)}`),
    clause(
      nodes.filter(isPowered),
      "runs its powerOn hook, and may reboot",
      "run their powerOn hook, and may all reboot at once",
    ),
    clause(
      running("nothing").filter((node) => node.hooks && !isPowered(node)),
      "runs a hook",
      "run a hook",
    ),
    clause(running("kubernetes-upgrade"), "upgrades Kubernetes", "upgrade Kubernetes"),
    clause(running("live"), "changes without a reboot", "change without a reboot"),
    clause(
      created.filter(({ takesOver }) => takesOver),
      "is taken over",
      "are taken over",
    ),
    clause(
      created.filter(({ takesOver }) => !takesOver),
      "is set up",
      "are set up",
    ),
    clause(running("removal"), "is removed", "are removed"),
  ].filter(Boolean);
  const clauses = [
    unknown,
    losses.length > 0 && "the cluster's secrets are lost",
    ...(ofMachines.length > 0 ? ofMachines : [doubtfulSecrets.length === 0 && "no machine is touched"]),
    clause(secrets, "changes", "change", "secret"),
    clause(doubtfulSecrets, "may have changed", "may have changed", "secret"),
    clause(facts.charts ?? [], "is deployed", "are deployed", "chart"),
    clause(others, "changes", "change", "other resource"),
    // Setting a machine up overwrites its install disk.
    ofMachines.length > 0 && wiped.length === 0 && `${created.length > 0 ? "no existing node" : "nothing"} is wiped`,
  ];
  return clauses
    .filter(Boolean)
    .join("; ")
    .replace(/^./, (letter) => letter.toUpperCase());
}
