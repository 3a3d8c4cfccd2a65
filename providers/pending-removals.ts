// Pulumi deletes last, and asks no provider about a deletion in a preview. So a note on this computer tells the next
// preview that a removal is unfinished, and without one the state is read. Nothing that keeps the cluster safe rests on it.
import { digestOf } from "../src/base/digest.js";
import type { Pairing } from "../src/plan/pairing.js";
import type { Notes } from "../src/rollout/env.js";
import type { Departure, NodeRecord } from "../src/state/records.js";
import type { SavedState } from "./saved-state.js";

/** A node that is `uncreated` has no Machine, so no deletion would ever clear its entry. */
type Entries = Map<string, "uncreated" | "removing">;

/** A Machine that has a node's former name belongs to the last node that had that name or was renamed from it. */
function withoutReusedNames(departed: readonly Departure[], all: readonly NodeRecord[]): Departure[] {
  const owners = new Map(all.flatMap(({ name, renamedFrom = name }) => [name, renamedFrom].map((key) => [key, name])));
  return departed.map((node) =>
    node.renamedFrom && owners.get(node.renamedFrom) !== node.name ? { ...node, renamedFrom: undefined } : node,
  );
}

export class PendingRemovals {
  private entries?: Promise<Entries>;
  private saving: Promise<void> = Promise.resolve();
  private savedText?: string;

  /** @param key tells this stack from the project's others */
  constructor(
    private readonly notes: Notes,
    private readonly key: () => string,
  ) {}

  /** Those whose removal is known to be unfinished. */
  async among<T extends NodeRecord>(departed: readonly T[]): Promise<T[]> {
    if (departed.length === 0) return [];
    const entries = await this.read();
    return departed.filter(({ name }) => entries.get(name) === "removing");
  }

  /**
   * Those that still have a Machine. That none has is noted, which spares the later runs here a read of the state.
   * @param all every node that has departed, oldest first, and then those of the file
   */
  async stillSaved(
    departed: readonly Departure[],
    all: readonly NodeRecord[],
    read: () => Promise<SavedState | undefined>,
  ): Promise<Departure[]> {
    if (departed.length === 0) return [];
    const sought = withoutReusedNames(departed, all);
    // The mark is of what was sought, since the edit that reuses a name may be taken back.
    const [file, mark] = [`removed/${this.key()}`, digestOf(sought)];
    if ((await this.notes.read(file).catch(() => undefined)) === mark) return [];
    const saved = await read();
    const left = departed.filter((_, index) => saved?.machineOf(sought[index] as Departure));
    if (saved && left.length === 0) await this.notes.write(file, mark).catch(() => undefined);
    return left;
  }

  /** Whether the last run in this folder left the node without a Machine. */
  async isUncreated(name: string): Promise<boolean> {
    return (await this.read()).get(name) === "uncreated";
  }

  noteEdit({ kept, added, removed }: Pairing): Promise<void> {
    return this.change((entries) => {
      for (const [old, { name }] of kept)
        if (entries.get(old.name) === "uncreated" && entries.delete(old.name)) entries.set(name, "uncreated");
      for (const { name } of added) {
        if (entries.get(name) === "removing") entries.delete(name);
        else entries.set(name, "uncreated");
      }
      for (const { name } of removed) {
        if (entries.get(name) === "uncreated") entries.delete(name);
        else entries.set(name, "removing");
      }
    });
  }

  noteDeleting(name: string): Promise<void> {
    return this.change((entries) => entries.set(name, "removing"));
  }

  /** The node's Machine has entered the state, or left it. */
  forget(name: string): Promise<void> {
    return this.change((entries) => entries.delete(name));
  }

  private get file(): string {
    return `pending/${this.key()}`;
  }

  private read(): Promise<Entries> {
    this.entries ??= this.notes
      .read(this.file)
      .then((text): Entries => {
        this.savedText = text ?? "[]";
        return new Map(JSON.parse(this.savedText));
      })
      .catch(() => new Map());
    return this.entries;
  }

  /** Changes that come while the note is being written are saved together. A folder that cannot be written is no failure. */
  private async change(edit: (entries: Entries) => void): Promise<void> {
    const entries = await this.read();
    edit(entries);
    const save = async (): Promise<void> => {
      const text = JSON.stringify([...entries]);
      if (text === this.savedText) return;
      this.savedText = text;
      await (entries.size > 0 ? this.notes.write(this.file, text) : this.notes.remove(this.file));
    };
    this.saving = this.saving.then(save).catch(() => undefined);
    await this.saving;
  }
}
