import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../providers/wait.js";
import type { NetBoot } from "./firmware.js";
import type { Machine } from "./machine.js";
import type { Host } from "./network.js";

/** `iso` is the install medium of a node that does not boot from the network, used while its disk is empty. */
export type BootSource = NetBoot | { readonly kind: "disk" } | { readonly kind: "iso" };

/** An operating system of the simulator. */
export type System = (boot: Boot) => Promise<void>;

/** Simulated durations, in milliseconds: short, yet long enough for two outages to overlap in the journal. */
export const DELAY = { step: 40, install: 120, reboot: 300 };

/** A reply takes several turns of the event loop to leave. On a busy host one turn can outlast any of the delays. */
async function repliesSent(): Promise<void> {
  for (let turn = 0; turn < 12; turn++) await nextTurn();
}

/** One run of a system on a machine, from its kernel to the moment it goes down. All that it began ends with it. */
export class Boot implements Host {
  readonly id = randomUUID();
  /** One word for `firesteel lab machines`, until the machine is ready. */
  status = "booting";
  isReady = false;
  /** Where the machine can be reached. Empty means that it is cut off, from etcd and Kubernetes too. */
  addresses: readonly string[] = [];
  private readonly ending = new AbortController();
  private readonly watchers = new Set<() => void>();
  private handler: ((socket: Socket) => void) | undefined;
  private findAddresses: () => readonly string[];

  constructor(
    readonly machine: Machine,
    readonly source: BootSource,
  ) {
    setMaxListeners(0, this.signal);
    this.findAddresses = () => [this.firstAddress()];
  }

  get signal(): AbortSignal {
    return this.ending.signal;
  }

  get isOnline(): boolean {
    return this.addresses.length > 0;
  }

  /** The values of a kernel argument. */
  argument(name: string): string[] {
    const args = this.source.kind === "network" ? this.source.args : [];
    return args.filter((arg) => arg.startsWith(`${name}=`)).map((arg) => arg.slice(name.length + 1));
  }

  /** Rejects once the machine has gone down, which ends the caller. */
  async pause(ms: number): Promise<void> {
    await repliesSent();
    await sleep(ms, undefined, { signal: this.signal });
  }

  /** Calls `watcher` now and after every change of this machine or of a control plane. @returns what stops it */
  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    watcher();
    return () => this.watchers.delete(watcher);
  }

  /** Waits, without polling. Never returns where the machine goes down first. */
  async until(condition: () => unknown): Promise<void> {
    while (!condition()) {
      let stop = () => {};
      await new Promise<void>((resolve) => {
        stop = this.watch(() => condition() && resolve());
      });
      stop();
      this.signal.throwIfAborted();
    }
  }

  /** Runs a task in the background. A failure is journalled as `error`, unless the machine has gone down. */
  spawn(task: () => Promise<void>): void {
    task().catch((error: unknown) => {
      if (this.signal.aborted) return;
      this.status = "failed";
      this.machine.record("error", { message: messageOf(error) });
    });
  }

  /** Breaks all connections, and gives new ones to `handler`. Without one they are reset. */
  serve(handler: ((socket: Socket) => void) | undefined): void {
    this.dropConnections();
    this.handler = handler;
  }

  dropConnections(): void {
    for (const socket of this.machine.world.network.connectionsOf(this)) socket.destroy();
  }

  accept(socket: Socket): void {
    if (this.handler) this.handler(socket);
    else socket.resetAndDestroy();
  }

  /** Sets the network up. `find` is asked again when the machine's DHCP lease (`machine.lease`) moves. */
  hold(find: () => readonly string[]): void {
    this.findAddresses = find;
    this.renewAddresses();
  }

  renewAddresses(): void {
    const { network } = this.machine.world;
    const before = this.addresses;
    this.addresses = this.signal.aborted ? [] : this.findAddresses();
    for (const address of before.filter((each) => !this.addresses.includes(each))) {
      network.release(address, this);
      // Late enough for the reply to the call that took the address away.
      for (const socket of network.connectionsOf(this, address)) void repliesSent().then(() => socket.destroy());
    }
    for (const address of this.addresses) network.claim(address, this);
    if (String(before) !== String(this.addresses)) this.machine.changed();
  }

  /** Journals `ready`, once a boot. Call it before a client can see that the machine is healthy. */
  markReady(): void {
    if (this.isReady || this.signal.aborted) return;
    this.isReady = true;
    this.machine.wasReady = true;
    this.machine.record("ready");
  }

  /** Journals `reboot` and goes down at once. `kexec` skips the firmware, and with it the network boot. */
  reboot({ kexec = false } = {}): void {
    if (!this.signal.aborted) this.machine.restart(kexec);
  }

  powerOff(): void {
    if (!this.signal.aborted) this.machine.powerOff("power-off");
  }

  notify(): void {
    for (const watcher of [...this.watchers]) watcher();
  }

  end(): void {
    this.ending.abort();
    this.watchers.clear();
    this.dropConnections();
    this.renewAddresses();
  }

  /** Where a machine without a config is: as the file says, or else as `ip=` says, or else where DHCP puts it. */
  private firstAddress(): string {
    const [, v6, v4] = /^(?:\[([^\]]+)\]|([\d.]+)):/.exec(this.argument("ip")[0] ?? "") ?? [];
    const { node, lease, spareAddress } = this.machine;
    return node.maintenanceAddress ?? v6 ?? v4 ?? lease ?? spareAddress;
  }
}
