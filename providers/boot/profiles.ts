import { UserError } from "../../components/spec/problems.js";
import type { ClusterSettings } from "../../components/spec/schema.js";
import type { Profiles } from "./records.js";
import { StoredProfiles } from "./stored-profiles.js";
import { DirectoryStore } from "./stores/directory.js";

export type { BootProfile, InstallState, MachineRecord, Profiles } from "./records.js";
export type StoreSettings = NonNullable<ClusterSettings["boot"]>["store"];

/** Secrets must be filled in already, and paths made absolute. `ca`, `cert` and `key` are each a path or PEM text. */
export async function openProfiles({ directory }: StoreSettings): Promise<Profiles> {
  if (directory !== undefined) return new StoredProfiles(new DirectoryStore(directory));
  throw new UserError("boot.store: only a directory can be opened");
}
