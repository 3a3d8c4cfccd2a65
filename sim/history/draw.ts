// Draws a history from a seed. It is a few episodes: an edit, what goes wrong with it, and what the operator does next.

import { Dice } from "./dice.js";
import { withCharts } from "./draw-charts.js";
import { type Drawing, drawChange, namesOf } from "./draw-edits.js";
import { withPartialChanges } from "./draw-partial.js";
import { withPower } from "./draw-power.js";
import { withReboots } from "./draw-reboots.js";
import { withRotation } from "./draw-rotation.js";
import { withUnreadableState } from "./draw-unreadable.js";
import { Editor } from "./edits.js";
import { type ClusterFile, firstFile, HOOK_NAMES, nodesOf } from "./file.js";
import type { Command, Fault, History, Mishap, Moment, Move, Start } from "./moves.js";
import { drawReplacement } from "./replacement.js";

function drawStart(dice: Dice): Start {
  const system = dice.pick(["talos", "talos", "flatcar", "mixed"] as const);
  const workers = dice.pick([[], [], [1], [1], [2], [2], [2], [2], [3], [3], [1, 1], dice.pick([[4], [2, 2]])]);
  return {
    system,
    controlPlanes: dice.weighted([
      [45, 1],
      [6, 2],
      [45, 3],
      [4, 5],
    ]),
    workers: system === "mixed" && workers.length === 0 ? [2] : workers,
    ...(dice.percent(25) && { maxUnavailable: 2 }),
    ...(dice.percent(25) && { netboot: false }),
    ...(dice.percent(35) && { static: false }),
    ...(dice.percent(35) && { hooks: true }),
    ...(dice.percent(30) && { secrets: true }),
    ...(dice.percent(15) && { hostsEntries: true }),
    ...(dice.percent(15) && { bootDelivery: true }),
    ...(dice.percent(40) && { maxRemovals: 1 }),
  };
}

/** Several groups of workers, with some of the keys of `rollout`. A history begins at 09:00. */
function asFleet(start: Start, dice: Dice): Start {
  const workers = dice.pick([
    [1, 1],
    [1, 2],
    [1, 1, 1],
    [2, 2],
  ]);
  const groups = workers.map((_, index) => (index === 0 ? "workers" : `workers${index + 1}`));
  const window = dice.pick([
    { from: "09:00", to: "09:20" },
    { from: "09:00", to: "10:00" },
    { from: "02:00", to: "06:00" },
  ]);
  const rollout = {
    ...(dice.percent(35) && { maxUnavailable: dice.between(1, 3) }),
    ...(dice.percent(60) && { order: dice.some(groups, dice.between(1, groups.length)) }),
    ...(dice.percent(35) && { window }),
    ...(dice.percent(45) && { healthChecks: [{ name: "storage", run: "./storage-ok.sh" }] }),
  };
  return {
    ...start,
    controlPlanes: dice.pick([1, 1, 1, 3]),
    workers,
    rollout,
    ...(dice.percent(45) && { soak: "10m" }),
  };
}

class Story implements Drawing {
  readonly moves: Move[] = [];
  private readonly editor: Editor;
  private counter = 10;

  constructor(
    readonly dice: Dice,
    start: Start,
  ) {
    this.editor = new Editor(firstFile(start));
  }

  get file(): ClusterFile {
    return this.editor.file;
  }

  private get names(): string[] {
    return namesOf(nodesOf(this.file));
  }

  readonly fresh = (): number => ++this.counter;

  /** The first `up`, which mostly goes well. */
  begin(): void {
    if (this.dice.percent(85)) this.add({ run: "up" });
    else this.troubledUp(this.names);
  }

  episode(): void {
    // Otherwise one refused edit would make all that follows void.
    if (this.moves.some((move) => "edit" in move) && this.dice.percent(90)) this.add({ act: "give-in" });
    this.dice.weighted([
      [85, () => this.edit()],
      [5, () => this.loseStore()],
      [4, () => this.loseState()],
      [3, () => this.loseDisk()],
      [3, () => this.loseQuorum()],
    ])();
  }

  replaceHardware(): void {
    this.add({ act: "give-in" });
    const change = drawReplacement(this);
    if (!change) return;
    this.add(...change.moves);
    this.troubledUp(change.nodes);
  }

  destroy(): void {
    const { dice } = this;
    this.add({ act: "give-in" });
    if (dice.percent(85)) this.add({ edit: "merge", changes: { protect: false } }, { run: "up" });
    this.troubled("destroy", this.names);
    if (dice.percent(40)) this.add({ run: "destroy" });
  }

  private add(...moves: Move[]): void {
    for (const move of moves) {
      if ("edit" in move) this.editor.apply(move);
      if ("run" in move && move.run === "up") this.editor.commit();
      this.moves.push(move);
    }
  }

  private edit(): void {
    const nodes: string[] = [];
    do {
      const isForAll = this.file.rollout && this.dice.percent(50);
      const change = isForAll
        ? { moves: [{ edit: "reboot", scope: "all", mark: this.fresh() } as const], nodes: this.names }
        : drawChange(this);
      this.add(...change.moves);
      nodes.push(...change.nodes);
    } while (this.dice.percent(15));
    this.troubledUp(nodes);
  }

  private troubledUp(nodes: readonly string[]): void {
    const { dice } = this;
    if (!this.troubled("up", nodes) && dice.percent(70)) return;
    const up = (): Command => ({ run: "up", ...this.flags() });
    for (let count = dice.pick([0, 1, 1, 2, 2, 3]); count > 0; count--) {
      if (dice.percent(50)) this.add({ act: "wait", minutes: dice.pick([1, 10]) });
      const sequel = dice.weighted<() => Move[]>([
        [8, () => [up()]],
        [2, () => [{ ...up(), mishaps: [this.mishap(nodes)] }]],
        [5, () => [{ edit: "revert", files: 1 }, up()]],
        [4, () => [{ act: "cure" }, up()]],
        [2, () => [{ run: "refresh" }, up()]],
        [2, () => [{ act: "lift" }, up()]],
        [2, () => [{ fault: "power-cut", nodes: this.victims(nodes) }]],
      ]);
      this.add(...sequel());
    }
    if (dice.percent(60)) this.add({ act: "lift" }, ...(dice.percent(60) ? [up()] : []));
  }

  /** A command, mostly with a fault before it or a mishap in it. @returns whether it has either */
  private troubled(run: Command["run"], nodes: readonly string[]): boolean {
    const { dice } = this;
    const faults = Array.from({ length: dice.pick([0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2]) }, () => this.fault(nodes));
    const mishaps = Array.from({ length: dice.pick([0, 0, 0, 0, 0, 1, 1, 1, 1, 2]) }, () => this.mishap(nodes));
    this.add(...faults);
    if (faults.length > 0 && dice.percent(70)) this.add({ act: "wait", minutes: 3 });
    this.add({ run, ...(run !== "restore" && this.flags()), ...(mishaps.length > 0 && { mishaps }) });
    return faults.length + mishaps.length > 0;
  }

  private flags(): Omit<Command, "run"> {
    const { dice } = this;
    const target = () => dice.pick([...this.names, ...this.names.map((name) => `Machine:${name}`), "Roster"]);
    return {
      ...(dice.percent(25) && { parallel: dice.pick([1, 2, 3, 32]) }),
      ...(dice.percent(15) && { continueOnError: true }),
      ...(dice.percent(8) && { skipPreview: true }),
      ...(dice.percent(3) && { targets: [target()] }),
    };
  }

  private victims(preferred: readonly string[]): string[] {
    const { dice } = this;
    const pool = dice.percent(60) && preferred.length > 0 ? [...new Set(preferred)] : this.names;
    return dice.percent(20) ? pool : dice.some(pool, 1);
  }

  private fault(nodes: readonly string[]): Fault {
    const { dice } = this;
    const onMachines = (fault: Extract<Fault, { nodes: unknown }>["fault"]) => (): Fault => ({
      fault,
      nodes: fault === "dead" ? dice.some(this.names, 1) : this.victims(nodes),
    });
    const drops = (): Fault => ({
      fault: "drops",
      calls: dice.pick([1, 1, 1, 3, 20, 2000]),
      when: dice.pick(["before", "after"]),
      ...(dice.percent(50) && { target: dice.pick(["machine", "kubernetes", "store", "snapshots", "factory"]) }),
    });
    return dice.weighted<() => Fault>([
      [16, onMachines("dead")],
      [14, onMachines("stays-down")],
      [8, onMachines("no-cni")],
      [8, onMachines("flaky")],
      [6, onMachines("power-cut")],
      [4, onMachines("rejects-config")],
      [3, onMachines("never-boots")],
      [3, onMachines("rolls-back")],
      [3, onMachines("wipe-fails")],
      [2, onMachines("wrong-mac")],
      [2, onMachines("no-such-disk")],
      [10, drops],
      [4, () => ({ fault: "store-down" })],
      [2, () => ({ fault: "boot-server-down" })],
      [3, () => ({ fault: "images-missing" })],
      [1, () => ({ fault: "notes-lost" })],
      [this.file.defaults?.hooks ? 12 : 0, () => ({ fault: "hook-fails", hook: dice.pick(HOOK_NAMES) })],
      [this.file.rollout?.healthChecks ? 40 : 0, () => ({ fault: "hook-fails", hook: "healthCheck" })],
    ])();
  }

  private mishap(nodes: readonly string[]): Mishap {
    const { dice } = this;
    const events = ["drain", "leave-etcd", "reset", "reboot", "install", "apply", "bootstrap", "snapshot", "ready"];
    const at = dice.weighted<() => Moment>([
      [5, () => ({ event: "touch", nth: dice.between(1, 6), call: dice.between(1, 6) })],
      [4, () => ({ event: dice.pick(events), nth: dice.pick([1, 1, 2]), call: dice.between(1, 3) })],
      [4, () => ({ call: dice.between(1, 2 ** dice.between(3, 9)) })],
      [this.file.defaults?.hooks ? 6 : 0, () => ({ hook: "beforeDisruption", nth: dice.pick([1, 1, 2]) })],
    ])();
    const strike = dice.weighted<() => Mishap["strike"]>([
      [9, () => "kill"],
      [2, () => "interrupt"],
      [9, () => this.fault(nodes)],
    ])();
    return { at, strike };
  }

  private loseStore(): void {
    const { dice } = this;
    this.add(dice.percent(70) ? { fault: "store-old", copy: dice.pick([0, 0, 1, 2, 3]) } : { fault: "store-lost" });
    if (dice.percent(40)) this.add({ run: "refresh" }, { run: "up" });
    this.add({ fault: "power-cut", nodes: this.names }, { act: "wait", minutes: 15 });
  }

  private loseState(): void {
    this.add({ act: "lose-state", importSecrets: this.dice.percent(65) });
    this.troubledUp(this.names);
  }

  private loseDisk(): void {
    const { dice } = this;
    const nodes = dice.some(this.names, 1);
    this.add({ run: "backup" }, { fault: dice.pick(["blank-disk", "blank-disk", "old-system"]), nodes });
    this.add(dice.percent(50) ? { run: "refresh" } : { edit: "set", nodes, keys: { reinstall: `r${this.fresh()}` } });
    this.troubledUp(nodes);
  }

  private loseQuorum(): void {
    const { dice } = this;
    const all = namesOf(nodesOf(this.file).filter(({ role }) => role === "controlplane"));
    // Now and then the quorum stands, and the restore must refuse.
    const nodes = dice.some(all, dice.percent(15) ? 0 : dice.between(Math.ceil(all.length / 2), all.length));
    this.add({ run: "backup" }, { fault: "blank-disk", nodes }, { act: "wait", minutes: 5 });
    if (dice.percent(30)) this.add({ run: "refresh" }, { run: "up" });
    if (this.troubled("restore", all) && dice.percent(60)) this.add({ act: "lift" }, { run: "restore" });
  }
}

export function drawHistory(seed: number): History {
  const dice = new Dice(seed);
  const tier = dice.percent(2) ? "full" : "light";
  const fleetDice = new Dice(-seed);
  const drawn = fleetDice.percent(4) ? asFleet(drawStart(dice), fleetDice) : drawStart(dice);
  const start = drawn.system === "talos" && new Dice(seed + 2 ** 43 + 21).percent(8) ? { ...drawn, kms: true } : drawn;
  const story = new Story(dice, start);
  story.begin();
  for (let count = dice.pick([1, 1, 1, 1, 1, 1, 2, 2, 2, 3]); count > 0; count--) story.episode();
  if (new Dice(seed + 2 ** 40).percent(2)) story.replaceHardware();
  if (dice.percent(6)) story.destroy();
  const history = withPartialChanges(withPower(withCharts({ seed, tier, start, moves: story.moves })));
  return withUnreadableState(withRotation(withReboots(history)));
}
