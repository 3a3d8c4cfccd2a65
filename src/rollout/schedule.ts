// What a node's turn waits for besides the cluster: the maintenance window, earlier groups' soak, and the health checks.
import { timing } from "../base/timings.js";
import { briefly, noAnswer, type Operation } from "../base/wait.js";
import type { GroupSpec } from "../config/model.js";
import type { HealthCheck } from "../config/rollout-schema.js";
import { formatDuration } from "../config/values.js";
import { askKubernetes } from "../drivers/kubernetes/errors.js";
import { listNodes, type NodeStatus, setSoaking } from "../drivers/kubernetes/nodes.js";
import { hookFacts } from "../plan/hooks.js";
import { groupsAhead, wavesOf } from "../plan/waves.js";
import type { NodeRecord } from "../state/records.js";
import type { Fleet } from "./fleet.js";
import type { Gate } from "./gate.js";
import { policy } from "./policy/index.js";
import type { ClusterView, Verdict } from "./policy/rule.js";
import { runCommand } from "./steps/command.js";
import { obey, waitForPolicy } from "./verdicts.js";
import { LOOKS_AT_SUBJECT, observe } from "./view.js";

export type Moment = "before" | "after";

/** Throws where the wait that it is part of must end. */
type Guard = () => void;

/** What is wrong with the nodes that soak, given their Nodes as they were at first. */
function soakFault({ nodes }: ClusterView, first: ReadonlyMap<string, NodeStatus>): string | undefined {
  for (const { node, isExpected, status, machine } of nodes) {
    if (!isExpected || !machine) continue;
    const before = first.get(node.nodeName);
    if (machine.fault) return `${node.name} is not healthy: ${machine.fault}`;
    if (!status || status.down || (!status.ready && nodes.some((each) => each.status?.ready)))
      return `the Node of ${node.name} is not Ready`;
    if (before && before.bootId !== status.bootId) return `${node.name} has rebooted by itself`;
  }
  return undefined;
}

export class Schedule {
  /** The groups whose soak this run has begun since it last changed them. */
  private readonly soaks = new Map<string, Promise<void>>();
  /** The nodes that have had a turn in this run. */
  readonly finished = new Set<string>();

  constructor(
    private readonly fleet: Fleet,
    private readonly gate: Gate,
  ) {}

  /** Ends the run, unless a disruption may begin now. */
  checkWindow(node: NodeRecord, operation: Operation): void {
    const { fleet } = this;
    const window = fleet.settings.rollout?.window;
    if (!window) return;
    const waiting = (): string[] => {
      const waves = [fleet.controlPlanes.filter(({ paused }) => !paused), ...wavesOf(fleet)];
      const own = waves.findIndex((wave) => wave.some(({ name }) => name === node.name));
      const names = own < 0 ? [] : waves.slice(own).flatMap((wave) => wave.map(({ name }) => name));
      return names.filter((name) => name !== node.name && !this.finished.has(name) && fleet.progress.isAhead(name));
    };
    const verdict = policy(fleet.env.rules, "window", { window, date: fleet.env.clock.date(), waiting });
    if (verdict.action !== "allow") this.gate.close({ reason: "the maintenance window is closed" });
    obey(operation, verdict);
  }

  /** Runs each health check once. */
  async tryChecks(node: NodeRecord, operation: Operation): Promise<Verdict> {
    for (const check of this.checks) {
      const verdict = await this.tryCheck(check, "before", node, operation);
      if (verdict.action !== "allow") return verdict;
    }
    return { action: "allow" };
  }

  /** Runs each health check until it passes, or until its deadline. */
  async passChecks(moment: Moment, node: NodeRecord, operation: Operation, guard: Guard): Promise<void> {
    for (const check of this.checks) {
      const timeoutMs = check.timeout ?? operation.timeoutMs;
      operation.progress(`running the health check ${check.name} ${moment} its turn`);
      await waitForPolicy({ ...operation, timeoutMs }, `a health check ${moment} its turn`, async () => {
        guard();
        const verdict = await this.tryCheck(check, moment, node, operation);
        // A wait polls many times in its first second, and a command may be costly.
        if (verdict.action === "wait") await operation.clock.sleep(timing(operation.clock, "settle"));
        return verdict;
      });
    }
  }

  /** Notes on its Node that the group has yet to soak, since the next group's turn may come in a later run. */
  async noteChange(node: NodeRecord, operation: Operation): Promise<void> {
    if (
      !this.fleet.has(node.name) ||
      !this.fleet.settings.groups.some(({ name, soakMs }) => name === node.group && soakMs)
    )
      return;
    this.soaks.delete(node.group);
    await setSoaking(this.fleet.kubernetes, node.nodeName, true, operation);
  }

  /** The groups ahead of the node that have a soak. */
  soakingAhead(node: NodeRecord): GroupSpec[] {
    const { settings } = this.fleet;
    return settings.groups.some(({ soakMs }) => soakMs)
      ? groupsAhead(settings, node).filter(({ soakMs }) => soakMs)
      : [];
  }

  /** Watches a group for the whole of its soak, unless that has been done since its last change. */
  async soak(group: GroupSpec, guard: Guard): Promise<void> {
    const begun = this.soaks.get(group.name);
    const stop = (error: unknown): never => {
      this.gate.close({ reason: `the group ${group.name} did not finish its soak` });
      throw error;
    };
    const watched = begun ?? this.watch(group, guard).catch(stop);
    this.soaks.set(group.name, watched);
    // The node that began the soak tells of its failure.
    await (begun ? watched.catch(noAnswer) : watched);
    guard();
  }

  get checks(): readonly HealthCheck[] {
    return this.fleet.settings.rollout?.healthChecks ?? [];
  }

  private async tryCheck(check: HealthCheck, moment: Moment, node: NodeRecord, operation: Operation): Promise<Verdict> {
    const { fleet } = this;
    const { name, run, timeout = operation.timeoutMs } = check;
    const facts = { ...hookFacts("healthCheck", node), FIRESTEEL_CHECK: name, FIRESTEEL_MOMENT: moment };
    const fault = await runCommand(fleet, run, facts, timeout);
    return policy(fleet.env.rules, "check", { name, fault });
  }

  private async watch({ name: group, soakMs = 0 }: GroupSpec, guard: Guard): Promise<void> {
    const { fleet } = this;
    const { clock } = fleet.env;
    const operation = { ...fleet.clusterOperation(), subject: `the group ${group}` };
    const list = () => askKubernetes(briefly(operation), "list its Nodes", () => listNodes(fleet.kubernetes));
    const dials = (node: NodeRecord): boolean => node.group === group && !node.paused;
    const first = new Map((await list()).map((status) => [status.name, status]));
    const marked = fleet.nodes.filter((node) => dials(node) && first.get(node.nodeName)?.isSoaking);
    if (marked.length === 0) return;
    operation.progress(`${group}: soaking for ${formatDuration(soakMs)}, before the next group begins`);
    const endsAt = clock.now() + soakMs;
    while (true) {
      guard();
      const leftMs = endsAt - clock.now();
      const statuses = await list();
      const view = await observe(fleet, { dials, looks: LOOKS_AT_SUBJECT, list: async () => statuses });
      const verdict = policy(fleet.env.rules, "soak", { group, leftMs, fault: soakFault(view, first) });
      if (verdict.action !== "wait") {
        obey(operation, verdict);
        break;
      }
      await clock.sleep(Math.max(0, Math.min(timing(clock, "silence"), endsAt - clock.now())));
    }
    for (const { nodeName } of marked) await setSoaking(fleet.kubernetes, nodeName, false, operation);
  }
}
