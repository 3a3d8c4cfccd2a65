// An operator who does no more than the errors and the manual say.
import type { StoredProfiles } from "../../src/server/boot/stored-profiles.js";
import { mentions } from "../invariants/announcement.js";
import type { Ledger } from "../invariants/ledger.js";
import type { Outcome, Scenario } from "../scenario.js";
import { type ClusterFile, type FileNode, isSameEdit, nodesOf, toYaml } from "./file.js";
import type { Mishap } from "./moves.js";

/** Only a shared MAC shows that two nodes are one machine. */
const RENAME = /takes its (?:\w\w:){5}.*put "renamedFrom: (\S+)" on (\S+)/;
const DOUBTS_THE_FILE =
  /check (the|its|the node's) address|check "(bmc\.)?address"|its (MAC|hostname) |not running in it|for it to boot|add "mac-/;

const matches = (text: string, pattern: RegExp): string[] => [...text.matchAll(pattern)].map(([, name = ""]) => name);
const namesOf = (nodes: readonly FileNode[]): string[] => nodes.map(({ name }) => name);

export class Operator {
  private readonly ledger: Ledger;
  private readonly tried = new Set<string>();
  private readonly refused: ClusterFile[] = [];
  private readonly takenBackTo: ClusterFile[] = [];
  private reinstalls = 0;

  constructor(private readonly scenario: Scenario) {
    this.ledger = scenario.referee.ledger;
  }

  /**
   * Follows the cure that the last command's errors name, if there is one.
   * @param isCareful an error that doubts the file makes the operator look at the machines, and not acknowledge it
   */
  async cure(isCareful = false): Promise<void> {
    const { scenario } = this;
    const last = scenario.outcomes.at(-1);
    if (scenario.outcomes.findLast(({ status }) => status === "succeeded")?.file === this.takenBackTo[0])
      this.takenBackTo.length = 0;
    if (last?.status !== "failed") return;
    const text = last.errors.join("\n");
    // While the cluster is half built, no machine can tell that a swap of MACs is a slip.
    const acknowledgements = matches(text, /add "([^"]+)" to acknowledge/g).filter(
      (name) => isCareful || this.ledger.applied || !name.startsWith("mac-"),
    );
    const [, renamed, node] = RENAME.exec(text) ?? [];
    const [reached] = matches(text, /Kubernetes (\S+) to \S+ is a downgrade, which Kubernetes does not support/g);
    const [first] = matches(text, /begin with "FIRESTEEL_ONLY=(\S+) pulumi up"/g);
    const [outdated] = matches(text, /^(\S+) .*has missed a rotation/gm);
    const [halfBuilt] = matches(last.output, /(\S+): it has not joined yet, .* leave it out of the file for one up/g);
    const [wider] = matches(text, /(?:too with|use) FIRESTEEL_ONLY=(\S+)/g);
    const isRefusal = last.preview?.status === "failed" || /refused: /.test(text);
    const needsRestore = !this.hasQuorum && (scenario.site.snapshots.length > 0 || (isCareful && this.survivor));
    const toReinstall = this.ailing().filter(({ name }) =>
      last.errors.some((error) => error.startsWith(`${name} `) && /"reinstall"/.test(error)),
    );

    const lowered = [...text.matchAll(/rotation\.(\w+) goes down from (\d+)/g)].map(([, kind, to]) => [
      kind,
      Number(to),
    ]);

    if (lowered.length > 0) scenario.change({ rotation: Object.fromEntries(lowered) });
    else if (/secrets import/.test(text) && scenario.savedSecrets && this.isNew("import", scenario.savedSecrets))
      scenario.loseState({ importSecrets: true });
    else if (/machines release/.test(text)) await this.release(matches(text, /machines release ([\da-f:]+)/g));
    else if (/remove the dead member first/.test(text)) this.removeWipedMembers();
    else if (last.command.run === "destroy") this.dropFromState(last);
    else if (isCareful && DOUBTS_THE_FILE.test(text) && !this.fitsTheRack(scenario.file)) this.takeBack();
    else if (renamed && node && this.isNew("rename", renamed))
      scenario.edit({ edit: "set", nodes: [node], keys: { renamedFrom: renamed } });
    else if (isCareful && /afterRemove hook out would run it/.test(text))
      scenario.change({ defaults: { hooks: { afterRemove: "true" } } });
    else if (isCareful && /cut it off, and was rolled back/.test(text)) this.takeBack();
    else if (isCareful && /take that removal back/.test(text) && this.isEtcdOnOthers) this.takeBack();
    else if (isCareful && reached) scenario.edit({ edit: "version", of: "kubernetes", to: reached });
    else if (isCareful && wider && this.isNew("only", wider, toYaml(scenario.file))) await this.beginWith(wider);
    else if (isRefusal && acknowledgements.length === 0) this.takeBack();
    else if (/firesteel restore/.test(text) && needsRestore) await this.restore();
    else if (acknowledgements.length > 0) for (const name of acknowledgements) this.acknowledge(name);
    else if (/pulumi (up --)?refresh/.test(text) && this.isNew("refresh", text)) await scenario.refresh();
    else if (isCareful && outdated && this.isNew("wipe", outdated))
      scenario.fault({ fault: "blank-disk", nodes: [outdated] });
    else if (isCareful && halfBuilt && this.isNew("afresh", halfBuilt)) await this.leaveOutOnce(halfBuilt);
    else if (isCareful && first && /its setup is unfinished/.test(text) && this.isNew("unfinished", first))
      await this.beginWith(first);
    else if (toReinstall.length > 0 && !(isCareful && needsRestore)) this.reinstall(toReinstall);
    else if (isCareful && first && this.isNew("only", first, toYaml(scenario.file))) await this.beginWith(first);
    else if (isCareful) await this.replaceLostDisks();
    else if (/"paused: true"/.test(text))
      scenario.edit({ edit: "set", nodes: namesOf(this.ailing()), keys: { paused: true } });
  }

  /** Goes back to the last file that a preview accepted. */
  giveIn(): void {
    const { outcomes, editor } = this.scenario;
    const ups = outcomes.filter(({ command }) => command.run === "up" && !command.targets);
    const accepted = ups.findLast(({ preview }) => preview?.status === "succeeded");
    if (accepted && accepted !== ups.at(-1)) editor.file = accepted.file;
  }

  /** What is done at the rack during the next run: a machine that the last one waited for is made to boot anew. */
  helpFor(run: "up" | "restore"): Mishap[] {
    const errors = this.scenario.outcomes.findLast(({ command }) => command.run === run)?.errors ?? [];
    const isAskedFor = (name: string) =>
      errors.some(
        (error) => error.startsWith(`${name} `) && /boots? from the network|boot it from its install/.test(error),
      );
    const nodes = namesOf(this.ailing()).filter(isAskedFor);
    return nodes.length > 0 ? [{ at: { minutes: 5 }, strike: { fault: "power-cut", nodes } }] : [];
  }

  /** No error need name a disk that was swapped, since `up` dials only what it changes. The manual's cures are these. */
  async replaceLostDisks(): Promise<void> {
    const { ledger, scenario } = this;
    const lost = this.ailing().filter((node) => {
      const machine = ledger.machineOf(node);
      return machine && ledger.struck.has(machine) && !ledger.held.has(machine);
    });
    if (lost.length === 0) {
      if (ledger.isStoreStale && this.isNew("refresh")) await scenario.refresh();
    } else if (!this.hasQuorum) await this.restore();
    else if (this.isNew("refresh", ...namesOf(lost))) await scenario.refresh();
    else this.reinstall(lost);
  }

  async restore(): Promise<void> {
    const { scenario, survivor } = this;
    if (survivor && scenario.site.snapshots.length === 0) await scenario.backup({ from: survivor.name });
    const { errors, output } = await scenario.restore({ mishaps: this.helpFor("restore") });
    const leftovers = matches(errors.join("\n"), /^(\S+) .*wipe it or switch it off/gm);
    scenario.fault({ fault: "blank-disk", nodes: leftovers });
    const discard = matches(errors.join("\n"), /--discard ([\w.-]+)/g);
    const said = discard.length > 0 ? (await scenario.restore({ discard })).output : output;
    const late = /register when they are rebooted: (.*)/.exec(said)?.[1]?.split(", ");
    if (late) scenario.fault({ fault: "power-cut", nodes: late });
    await scenario.refresh();
  }

  private async beginWith(only: string): Promise<void> {
    const { status } = await this.scenario.up({ only });
    await (status === "succeeded" ? this.replaceLostDisks() : this.cure(true));
  }

  private get hasQuorum(): boolean {
    return this.ledger.cluster.etcds.some(({ hasQuorum }) => hasQuorum);
  }

  /** etcd has a quorum, and no control plane of the file is part of it. */
  private get isEtcdOnOthers(): boolean {
    return this.hasQuorum && !this.survivor;
  }

  /** A control plane whose etcd still runs. */
  private get survivor(): FileNode | undefined {
    const up = this.ledger.cluster.etcds.flatMap((etcd) => etcd.up);
    return nodesOf(this.scenario.file).find((node) => up.some((machine) => this.ledger.machineOf(node) === machine));
  }

  private ailing(): FileNode[] {
    const { ledger } = this;
    const { cluster } = ledger;
    return nodesOf(this.scenario.file).filter((node) => {
      const machine = ledger.machineOf(node);
      return machine && ledger.ailmentOf(machine, cluster);
    });
  }

  /** No node has the MAC or the address of a machine that holds another, and each can be found. */
  private fitsTheRack(file: ClusterFile): boolean {
    const { ledger } = this;
    return nodesOf(file).every((node) =>
      [...ledger.held.keys()].every((machine) => {
        const isThere = ledger.machineOf(node) === machine || machine.boot?.addresses.includes(node.host ?? "");
        if (!ledger.namesOf(machine).includes(node.name)) return !isThere;
        // Only the state tells where a machine was before its address changed.
        const isKnown = ledger.applied && ledger.nodeOf(machine, ledger.applied);
        return isKnown || !machine.boot?.isOnline || machine.boot.addresses.includes(node.host ?? "");
      }),
    );
  }

  private isNew(...what: string[]): boolean {
    const { size } = this.tried;
    return this.tried.add(String(what)).size > size;
  }

  /** An entry that has been used up is given again under a new spelling. */
  private acknowledge(name: string): void {
    const given = this.scenario.file.acknowledge ?? [];
    this.scenario.edit({ edit: "acknowledge", name: given.includes(name) ? `${name}#${given.length}` : name });
  }

  private async leaveOutOnce(name: string): Promise<void> {
    const { scenario } = this;
    scenario.edit({ edit: "remove", nodes: [name] });
    const { errors } = await scenario.up({ mishaps: this.helpFor("up") });
    const isDead = errors.some((error) => error.includes(`add "dead-${name}" to acknowledge`));
    if (isDead) {
      this.acknowledge(`dead-${name}`);
      await scenario.up({ mishaps: this.helpFor("up") });
    }
    scenario.edit({ edit: "revert", files: isDead ? 2 : 1 });
  }

  private reinstall(nodes: readonly FileNode[]): void {
    this.scenario.edit({ edit: "set", nodes: namesOf(nodes), keys: { reinstall: `cure${++this.reinstalls}` } });
  }

  /** Goes back to the newest file that has not been refused, and if possible to one that fits the machines. */
  private takeBack(): void {
    const { editor } = this.scenario;
    // It may have been edited since it was last gone back to, as when a pause was ended.
    this.refused.push(editor.file, ...this.takenBackTo.splice(0));
    const files = editor.earlier.filter((file) => !this.refused.some((other) => isSameEdit(file, other)));
    editor.file =
      files.findLast((file) => this.fitsTheRack(file)) ??
      files.at(-1) ??
      this.ledger.applied ??
      editor.earlier[0] ??
      editor.file;
    this.takenBackTo.push(editor.file);
  }

  private async release(macs: readonly string[]): Promise<void> {
    const { site } = this.scenario;
    const { env } = site.open({ progress() {}, warn() {} });
    const releaseAll = async () => {
      for (const mac of macs) await ((await env.bootStore({})) as StoredProfiles).release(mac);
    };
    // The store may be down, and the next run then says so.
    await site.clock.run(releaseAll().catch(() => undefined));
  }

  /** As `talosctl etcd remove-member` would. */
  private removeWipedMembers(): void {
    for (const machine of this.ledger.machines) {
      const { etcd, member: own } = machine.disk.etcd ?? {};
      if (!etcd || !own || !etcd.isHealthy(own)) continue;
      for (const member of etcd.members.filter((each) => each.machine.disk.etcd?.member !== each))
        etcd.remove(member.id, machine);
    }
  }

  private dropFromState({ errors }: Outcome): void {
    const { stack, referee } = this.scenario;
    for (const machine of this.ledger.machines) {
      if (!errors.some((error) => /pulumi state delete/.test(error) && mentions(error, machine.name))) continue;
      if (stack.stateDelete(machine.name)) referee.outcome.released.set(machine, "gone");
    }
  }
}
