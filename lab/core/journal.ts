import { closeSync, openSync, writeSync } from "node:fs";
import type { Json } from "../../components/spec/tree.js";

export type Details = Readonly<Record<string, Json | undefined>>;

export interface JournalEntry extends Details {
  readonly time: string;
  readonly node: string;
  readonly event: string;
}

/** What happened to the machines, in order. An entry is on disk before a client can see its effect. */
export class Journal {
  readonly entries: JournalEntry[] = [];
  private descriptor: number | undefined;

  constructor(file?: string) {
    this.descriptor = file === undefined ? undefined : openSync(file, "a");
  }

  record(node: string, event: string, details: Details = {}): void {
    const entry = { time: new Date().toISOString(), node, event, ...details };
    this.entries.push(entry);
    if (this.descriptor !== undefined) writeSync(this.descriptor, `${JSON.stringify(entry)}\n`);
  }

  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
  }
}
