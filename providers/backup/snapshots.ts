import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { ReadableStream as WebStream } from "node:stream/web";
import { Decrypter, Encrypter } from "age-encryption";
import type { Bundle } from "../../components/spec/bundle.js";
import { UserError } from "../../components/spec/problems.js";
import { failure, messageOf, type Operation } from "../wait.js";
import { type BackupSettings, recipientOf, snapshotName, timeOf } from "./location.js";
import { shelfOf } from "./shelf.js";

export interface SaveOptions {
  /** With its secrets filled in. A relative folder is taken from the working directory. */
  readonly cluster: BackupSettings;
  readonly bundle: Bundle;
  readonly snapshot: AsyncIterable<Uint8Array>;
  readonly operation: Operation;
}

export interface Snapshot {
  readonly name: string;
  /** A path or an `s3://` URL. */
  readonly where: string;
  readonly time: Date;
  /** As stored. */
  readonly size: number;
}

const DIGEST_BYTES = 32;
const SECTOR_BYTES = 512;
const streamOf = (chunks: AsyncIterable<Uint8Array>): ReadableStream<Uint8Array> =>
  WebStream.from(chunks) as ReadableStream<Uint8Array>;

/** Checks, encrypts and stores a snapshot as it arrives, and says where it is. A bad one leaves nothing behind. */
export async function saveSnapshot({ cluster, bundle, snapshot, operation }: SaveOptions): Promise<string> {
  const shelf = shelfOf(cluster);
  const name = snapshotName(cluster.name, new Date());
  const where = `${shelf.place}/${name}`;
  operation.progress(`saving a snapshot of etcd to ${where}`);
  try {
    const encrypter = new Encrypter();
    encrypter.addRecipient(recipientOf(cluster, bundle));
    await shelf.put(name, await encrypter.encrypt(streamOf(verified(snapshot))));
  } catch (error) {
    throw failure(
      operation,
      `no snapshot of etcd was saved: ${messageOf(error)}`,
      "run this again once that is mended",
    );
  }
  if (!cluster.backup?.s3) {
    operation.warn(`the snapshot is only at ${where}, and a CI runner's disk does not last; set features.backup.s3`);
  }
  return where;
}

/** Oldest first, those of the job in the cluster included. */
export async function listSnapshots(cluster: BackupSettings): Promise<Snapshot[]> {
  const shelf = shelfOf(cluster);
  const snapshots = (await shelf.list()).flatMap(({ name, size }) => {
    const time = timeOf(cluster.name, name);
    return time ? [{ name, where: `${shelf.place}/${name}`, time, size }] : [];
  });
  return snapshots.sort((a, b) => a.time.getTime() - b.time.getTime());
}

/** Where the snapshot that a user means is: a file, a listed name or place, or by default the newest. */
export async function findSnapshot(cluster: BackupSettings, wanted?: string): Promise<string> {
  if (wanted !== undefined && existsSync(wanted)) return wanted;
  const all = await listSnapshots(cluster);
  const found = wanted === undefined ? all.at(-1) : all.find(({ name, where }) => wanted === name || wanted === where);
  if (found) return found.where;
  const { place } = shelfOf(cluster);
  if (wanted === undefined)
    throw new UserError(`${place} holds no snapshot of ${cluster.name}; name a snapshot's file`);
  throw new UserError(`${wanted} is neither a file nor a snapshot in ${place}; see \`firesteel backup --list\``);
}

/**
 * The snapshot as etcd gave it. Damage may show only at its end, so read it through once before acting on it.
 * @param identities age identities, for a name that ends in `.age`
 */
export async function* openSnapshot(
  cluster: BackupSettings,
  where: string,
  identities: readonly string[],
): AsyncIterable<Uint8Array> {
  if (/\.zst(\.age)?$/.test(where)) {
    throw new UserError(`${where} is compressed; unpack it with \`age -d\` and \`zstd -d\`, and name that file`);
  }
  const shelf = shelfOf(cluster);
  try {
    const isOnShelf = where.startsWith(`${shelf.place}/`);
    const stored = isOnShelf ? shelf.get(where.slice(shelf.place.length + 1)) : createReadStream(where);
    const decrypter = new Decrypter();
    for (const identity of identities) decrypter.addIdentity(identity);
    yield* verified(where.endsWith(".age") ? await decrypter.decrypt(streamOf(stored)) : stored);
  } catch (error) {
    if (error instanceof UserError) throw error;
    if (messageOf(error).includes("no identity matched")) {
      throw new UserError(`${where} is encrypted to another key; give that key's file with --identity`);
    }
    throw new UserError(`${where} cannot be used: ${messageOf(error)}; choose another snapshot`);
  }
}

/** Passes a snapshot on, and throws at its end unless it is whole sectors followed by their SHA-256. */
async function* verified(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  const hash = createHash("sha256");
  let tail = Buffer.alloc(0);
  let size = 0;
  for await (const chunk of chunks) {
    const joined = Buffer.concat([tail, chunk]);
    hash.update(joined.subarray(0, -DIGEST_BYTES));
    tail = joined.subarray(-DIGEST_BYTES);
    size += chunk.length;
    yield chunk;
  }
  if (size <= DIGEST_BYTES || size % SECTOR_BYTES !== DIGEST_BYTES) {
    throw new Error(`its ${size} bytes are not a whole etcd snapshot`);
  }
  if (!hash.digest().equals(tail)) throw new Error("it does not match its checksum");
}
