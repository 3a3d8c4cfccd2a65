// A lock between processes that survives `kill -9`. The holder owns a folder inside the lock's folder and makes every
// change by a rename from or into it, so once a lock is broken its holder, dead or merely slow, can change nothing more.
import { randomUUID } from "node:crypto";
import { readdir, rm } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { StoreUnavailable } from "./store.js";

const BREAK_AFTER_MS = 10_000;
const GIVE_UP_AFTER_MS = 60_000;
const HOST = encodeURIComponent(hostname());

function hasEnded(holder: string): boolean {
  const [host, pid] = holder.split("+");
  if (host !== HOST) return false;
  try {
    process.kill(Number(pid), 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}

const discard = (path: string): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 3 });

export async function withLock<T>(
  folder: string,
  makeFolder: (path: string) => Promise<void>,
  body: (ownFolder: string) => Promise<T>,
): Promise<T> {
  const started = performance.now();
  const firstSeen = new Map<string, number>();
  for (let attempt = 1; performance.now() - started < GIVE_UP_AFTER_MS; attempt++) {
    const own = `${HOST}+${process.pid}+${randomUUID()}`;
    let others: string[];
    try {
      await makeFolder(join(folder, own));
      others = (await readdir(folder)).filter((holder) => holder !== own);
      if (others.length === 0) return await body(join(folder, own));
    } finally {
      await discard(join(folder, own));
    }
    for (const holder of others) {
      const since = firstSeen.get(holder) ?? performance.now();
      firstSeen.set(holder, since);
      if (hasEnded(holder) || performance.now() - since > BREAK_AFTER_MS) await discard(join(folder, holder));
    }
    await sleep(Math.random() * Math.min(attempt * 4, 40));
  }
  throw new StoreUnavailable(`${folder}: other writers held this lock for a minute; try again`);
}
