// Pulumi deletes last, and asks no provider about a deletion in a preview. So a note on this computer tells the next
// preview that a removal is unfinished, and without one the state is read. Nothing that keeps the cluster safe rests on it.
import { digestOf } from "../src/base/digest.js";
import type { Pairing } from "../src/plan/pairing.js";
import type { Notes } from "../src/rollout/env.js";
import type { Departure, NodeRecord } from "../src/state/records.js";
import type { SavedState } from "./saved-state.js";

/** A node that is `uncreated` has no Machine, so no deletion would ever clear its entry. */
type Entries = Map<string, "uncreated" | "removing">;

const namesOf = ({ name, renamedFrom = name }: NodeRecord): string[] => [name, renamedFrom];

/** The departed nodes whose Machine the engine will delete. Where several had its name, it is the last one's. */
function withMachine(
  saved: SavedState,
  departed: readonly Departure[],
  staying: readonly NodeRecord[],
): Set<Departure> {
  const taken = new Set(staying.map(saved.machineOf));
  const owners = new Set<Departure>();
  for (const key of ["name", "renamedFrom"] as const) {
    for (const node of departed.toReversed()) {
      const machine = saved.machineNamed(node[key]);
      if (!machine || taken.has(machine) || owners.has(node)) continue;
      taken.add(machine);
      owners.add(node);
    }
  }
  return owners;
}

/** The engine would give a renamed node the Machine that still has its new name, and with it a removed node's machine. */
export async function refusalsOfRenames(
  { kept }: Pairing,
  departed: readonly Departure[],
  read: () => Promise<SavedState | undefined>,
): Promise<string[]> {
  const names = new Set(departed.flatMap(namesOf));
  const renames = kept.filter(([old, { name }]) => name !== old.name && names.has(name));
  const saved = renames.length > 0 ? await read() : undefined;
  return renames.flatMap(([old, { name }]) => {
    const [namesake, own] = [saved?.machineNamed(name), saved?.machineOf(old)];
    if (!namesake || !own || namesake === own) return [];
    return `refused: ${old.name}: it cannot be renamed to ${name} while the removal of ${name} is unfinished; finish that in an up without the rename`;
  });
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
   * @param all `departed` is every node that has left, oldest first, and `staying` those of the file
   */
  async stillSaved(
    sought: readonly Departure[],
    all: { readonly departed: readonly Departure[]; readonly staying: readonly NodeRecord[] },
    read: () => Promise<SavedState | undefined>,
  ): Promise<Departure[]> {
    if (sought.length === 0) return [];
    // The mark covers who else has these names, since the edit that reuses one may be taken back.
    const names = new Set(sought.flatMap(namesOf));
    const namesakes = [...all.departed, ...all.staying].map(namesOf).filter((own) => own.some((is) => names.has(is)));
    const [file, mark] = [`removed/${this.key()}`, digestOf([sought, namesakes])];
    if ((await this.notes.read(file).catch(() => undefined)) === mark) return [];
    const saved = await read();
    const owners = saved && withMachine(saved, all.departed, all.staying);
    const left = sought.filter((node) => owners?.has(node));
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
