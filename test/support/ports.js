import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

// The system may give a port of its own range to any connection before the test uses it. So these lie below that range,
// in a block for each of Vitest's workers.
const BLOCK = 500;
const first = 20_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 24) * BLOCK;
let offset = randomInt(BLOCK);

/** A port of 127.0.0.1 on which nothing listens, for a program that cannot choose its own. */
export async function freePort() {
  for (let tries = 0; tries < BLOCK; tries++) {
    const port = first + (offset++ % BLOCK);
    const server = createServer().listen(port, "127.0.0.1");
    const isFree = await once(server, "listening").then(Boolean, () => false);
    if (isFree) return once(server.close(), "close").then(() => port);
  }
  throw new Error(`the ${BLOCK} ports from ${first} are all in use`);
}
