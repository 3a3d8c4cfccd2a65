import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { createAuthority, issue } from "../../../src/base/pki/x509.js";
import { openProfiles } from "../../../src/server/boot/profiles.js";
import { startBootServer } from "../../../src/server/boot/server.js";
import { scratch } from "../../support/files.js";
import { freePort } from "../../support/ports.js";
import { FIRESTEEL } from "../../support/run.js";

export const mac = (number) => `52:54:00:00:${(0x10000 + number).toString(16).slice(1).replace(/^../, "$&:")}`;

export const profile = (number, changes = {}) => ({
  id: `prod/mercury/node${number}`,
  owner: "prod/mercury",
  name: `node${number}`,
  macs: [mac(number)],
  kernel: "/assets/kernel",
  initrd: ["/assets/initrd"],
  args: [`node=${number}`],
  served: {},
  ...changes,
});

export const script = (number) =>
  `#!ipxe\nimgfree\nkernel /assets/kernel node=${number}\ninitrd /assets/initrd\nboot\n`;

/** Polls with a deadline that only a hang reaches. */
export const eventually = (probe) => expect.poll(probe, { timeout: 60_000, interval: 50 });

export async function ask(url, init) {
  const response = await fetch(url, init);
  return { status: response.status, text: await response.text() };
}

export async function open(store) {
  const profiles = await openProfiles(store);
  onTestFinished(() => profiles.close());
  return profiles;
}

/** A server in this process, on a new data directory that holds `files`. */
export async function serve(files = {}, options = {}) {
  const dataPath = options.dataPath ?? scratch(files);
  const logs = [];
  const log = { write: (line) => logs.push(JSON.parse(line)) };
  const assetsPath = join(dataPath, "assets");
  const server = await startBootServer({ dataPath, assetsPath, address: "127.0.0.1:0", log, ...options });
  onTestFinished(() => server.close());
  const get = (path, init) => ask(server.url + path, init);
  return {
    ...server,
    dataPath,
    logs,
    get,
    ipxe: async (number) => (await get(`/ipxe?mac=${mac(number)}`)).text,
    profiles: await open({ directory: dataPath }),
  };
}

/** Starts a program that ends with the test. `until` waits for its output to match, and fails if it exits first. */
export function start(program, args, options = {}) {
  const child = spawn(program, args, { ...options, env: { ...process.env, ...options.env } });
  const ended = once(child, "close");
  const running = {
    child,
    ended,
    output: "",
    async stop(signal = "SIGKILL") {
      child.kill(signal);
      return (await ended)[0];
    },
    async until(pattern, timeoutMs = 240_000) {
      const deadline = Date.now() + timeoutMs;
      for (let isOver = false; !pattern.test(running.output); ) {
        if (isOver || Date.now() > deadline) throw new Error(`${program} never printed ${pattern}:\n${running.output}`);
        isOver = await Promise.race([ended, new Promise((resolve) => setTimeout(resolve, 20))]);
      }
      return pattern.exec(running.output);
    },
  };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (running.output += text));
  onTestFinished(() => running.stop());
  return running;
}

/** `firesteel serve` as a process of its own. */
export async function startServe(args, options) {
  const running = start(process.execPath, [FIRESTEEL, "serve", ...args], options);
  const [line] = await running.until(/^.*"listening"\}$/m);
  const { url, rpcAddress } = JSON.parse(line);
  return Object.assign(running, { url, rpcAddress });
}

/** For programs that cannot say which port they took. */
/** As PEM text, and as files in `folder`. */
export async function certificates() {
  const authority = await createAuthority({ subject: "CN=test", algorithm: "ecdsa" });
  const server = await issue(authority, {
    commonName: "server",
    usage: ["server", "client"],
    sans: ["localhost", "127.0.0.1"],
    days: 1,
  });
  const client = await issue(authority, { commonName: "client", usage: "client", days: 1 });
  return {
    server: { ca: Buffer.from(authority.crt), cert: Buffer.from(server.crt), key: Buffer.from(server.key) },
    client: { ca: authority.crt, cert: client.crt, key: client.key },
    folder: scratch({ "ca.crt": authority.crt, "server.crt": server.crt, "server.key": server.key }),
  };
}

/** The binary of a stock matchbox, to compare with. No distribution packages it, so CI has none. */
export const MATCHBOX = process.env.MATCHBOX;

export async function startMatchbox(files = {}) {
  const [dataPath, tls] = [scratch({ "groups/.keep": "", "assets/kernel": "k", ...files }), await certificates()];
  const [address, rpcAddress] = [`127.0.0.1:${await freePort()}`, `localhost:${await freePort()}`];
  const flags = {
    address,
    "rpc-address": rpcAddress,
    "data-path": dataPath,
    "assets-path": join(dataPath, "assets"),
    "ca-file": "ca.crt",
    "cert-file": "server.crt",
    "key-file": "server.key",
  };
  start(
    MATCHBOX,
    Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`),
    { cwd: tls.folder },
  );
  await eventually(() => ask(`http://${address}/`)).toMatchObject({ text: "matchbox\n" });
  const get = (path, init) => ask(`http://${address}${path}`, init);
  return { url: `http://${address}`, dataPath, get, grpc: { address: rpcAddress, ...tls.client } };
}
