// Puts faults on a site, and lifts them.
import type { Machine } from "../../src/lab/core/model.js";
import type { Referee } from "../invariants/referee.js";
import type { Call, Site, StoreContents } from "../site/types.js";
import { type ClusterFile, nodesOf } from "./file.js";
import type { Fault } from "./moves.js";

/** Long enough that a gate which was asked before the hook has a stale answer after it. */
const HOOK_MS: Readonly<Record<string, number>> = { beforeDisruption: 180_000 };
const POWER_CUT_MS = 30_000;

export class Faults {
  /** The machines that no longer are what the first file said, whatever fault is lifted. */
  readonly replaced = new Map<Machine, "other-disk" | "scrapped">();
  private drops: (Omit<Extract<Fault, { fault: "drops" }>, "calls"> & { calls: number })[] = [];
  private failingHooks: Extract<Fault, { fault: "hook-fails" }>[] = [];
  private readonly copies: StoreContents[] = [];

  constructor(
    private readonly site: Site,
    private readonly referee: Referee,
  ) {
    site.hooks.behave = ({ hook, node, script }) => {
      const fails = this.failingHooks.some((each) => each.hook === hook && (each.nodes?.includes(node) ?? true));
      const secrets = Object.entries(script.env).filter(([key]) => key.startsWith("FIRESTEEL_SECRET"));
      const fault = `failed with status 1: ${secrets.map(([, value]) => value)}`;
      const ms = HOOK_MS[hook] ?? 1000;
      if (fails && hook !== "healthCheck") referee.onStop(ms);
      return { fault: fails ? fault : undefined, ms };
    };
    // Copies are of moments when an installer is armed, since those are the dangerous ones.
    site.onEvent(({ event }) => event === "pxe" && this.copies.push(site.boot.copy()));
  }

  /** The hardware that the last run gave to this node. */
  machineOf(name: string): Machine | undefined {
    return this.site.world.machines.findLast((machine) => machine.name === name);
  }

  inject(fault: Fault): void {
    const { site, referee, copies } = this;
    switch (fault.fault) {
      case "drops":
        this.drops.push({ ...fault });
        break;
      case "hook-fails":
        this.failingHooks.push(fault);
        if (fault.hook === "healthCheck" && !fault.nodes) referee.ledger.checksFailSince = site.clock.now();
        break;
      case "store-down":
        site.boot.setStoreDown(true);
        break;
      case "boot-server-down":
        site.boot.setDown(true);
        break;
      case "images-missing":
        site.boot.setMissingAssets(() => true);
        break;
      case "chart-fails":
        site.charts.fail = true;
        break;
      case "notes-lost":
        site.notes.clear();
        break;
      case "state-unreadable":
        site.isStateUnreadable = true;
        break;
      case "store-lost":
      case "store-old": {
        const copy =
          "copy" in fault ? copies[fault.copy === 0 ? 0 : Math.max(copies.length - fault.copy, 0)] : undefined;
        referee.ledger.isStoreStale = true;
        if (copy) site.boot.putBack(copy);
        else site.boot.lose();
        break;
      }
      default:
        for (const machine of fault.nodes.flatMap((name) => this.machineOf(name) ?? []))
          this.strike(machine, fault.fault);
    }
  }

  strike(machine: Machine, kind: Extract<Fault, { nodes: readonly string[] }>["fault"]): void {
    if (kind === "power-cut") machine.cutPower(POWER_CUT_MS);
    else machine.setFault(kind);
    if (kind === "scrapped" || (kind === "other-disk" && !this.replaced.has(machine))) this.replaced.set(machine, kind);
    if (["power-cut", "dead", "hangs", "blank-disk", "other-disk", "old-system", "scrapped"].includes(kind))
      this.referee.onStrike(machine);
  }

  dropOf({ target }: Call): "before" | "after" | undefined {
    const drop = this.drops.find((each) => each.calls > 0 && (each.target ?? target) === target && target !== "hook");
    if (drop) drop.calls--;
    return drop?.when;
  }

  /** A dead machine stays off where the operator has given it up, or has given its address to another. */
  lift(file: ClusterFile): void {
    const { boot, world } = this.site;
    const { ledger, outcome } = this.referee;
    [this.drops, this.failingHooks] = [[], []];
    ledger.checksFailSince = Number.POSITIVE_INFINITY;
    this.site.charts.fail = false;
    this.site.isStateUnreadable = false;
    boot.setStoreDown(false);
    boot.setDown(false);
    boot.setMissingAssets(() => false);
    for (const machine of world.machines) {
      const isReplaced =
        !ledger.nodeOf(machine, file) && nodesOf(file).some(({ host }) => host === machine.node.address);
      const staysOff = !machine.boot && (isReplaced || outcome.released.get(machine) === "gone");
      if (machine.faults.size > 0 && !staysOff) machine.setFault("none");
    }
  }
}
