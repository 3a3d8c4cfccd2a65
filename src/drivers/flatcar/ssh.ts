// One SSH connection as `core`.
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { Client, utils } from "ssh2";
import { splitHostPort } from "../../config/values.js";

/** The machine answers, but is not the one that we know, or does not know us. */
export class Stranger extends Error {}

export class KeyRefused extends Stranger {}

/** A function, so that a repeated command gets all of it again. */
export type Input = string | (() => AsyncIterable<Uint8Array>);

export interface Reply {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface Running {
  readonly stdout: Readable & { close(): void };
  /** Rejects where the connection ends before the command does. */
  readonly ended: Promise<Omit<Reply, "stdout">>;
}

/** An open connection. The simulation passes one that works in memory. */
export type Ssh = Pick<SshConnection, "isOpen" | "hostKey" | "start" | "run" | "close">;
export type OpenSsh = (address: string, privateKey: string, pinned: string | undefined) => Promise<Ssh>;

export const refusedKey = (): Stranger => new KeyRefused("it refuses the stack's SSH key");

/** @returns the refusal of a host key other than the pinned one */
export function checkHostKey(shown: string, pinned: string | undefined): Stranger | undefined {
  return pinned === undefined || shown === pinned
    ? undefined
    : new Stranger("it shows another SSH host key than before");
}

const CONNECT_MS = 10_000;
/** Flatcar starts an sshd for each connection, which is slow on a busy machine, and the first one waits for its host keys. */
const LOGIN_MS = 60_000;

/** As in known_hosts: the type, and the key in base64. */
function keyText(blob: Buffer): string {
  const key = utils.parseKey(blob);
  return `${key instanceof Error ? "unknown" : key.type} ${blob.toString("base64")}`;
}

export class SshConnection {
  isOpen = true;
  private lastError = "the connection was closed";

  private constructor(
    private readonly client: Client,
    readonly hostKey: string,
  ) {
    client.on("error", (error) => {
      this.lastError = error.message;
      this.close();
    });
    client.on("close", () => this.close());
  }

  /** @param pinned the host key that the machine must show; without it any is taken, and given as `hostKey` */
  static open(address: string, privateKey: string, pinned: string | undefined): Promise<SshConnection> {
    const { host, port = 22 } = splitHostPort(address) ?? { host: address };
    const client = new Client();
    let shown = "";
    return new Promise((resolve, reject) => {
      const silence = setTimeout(() => {
        reject(new Error(`no answer in ${CONNECT_MS / 1000}s`));
        client.destroy();
      }, CONNECT_MS);
      const heard = (): void => clearTimeout(silence);
      client.once("connect", heard).once("close", heard);
      client.on("ready", () => resolve(new SshConnection(client.setNoDelay(true), shown)));
      client.on("close", () => reject(new Error("the connection was closed")));
      client.on("error", (error) => {
        client.destroy();
        const stranger = shown && checkHostKey(shown, pinned);
        if (stranger) reject(stranger);
        else if (error.level === "client-authentication") reject(refusedKey());
        else reject(new Error(error.message || (error as NodeJS.ErrnoException).code));
      });
      client.connect({
        ...{ host, port, username: "core", privateKey },
        ...{ readyTimeout: LOGIN_MS, keepaliveInterval: 5000, keepaliveCountMax: 4 },
        hostVerifier: (blob: Buffer) => {
          shown = keyText(blob);
          return !checkHostKey(shown, pinned);
        },
      });
    });
  }

  start(command: string, input: Input): Promise<Running> {
    return new Promise((resolve, reject) => {
      this.client.exec(command, (error, channel) => {
        if (error) return reject(error);
        const stderr = text(channel.stderr);
        const status = new Promise<number>((done, fail) => {
          const lost = (): void => fail(new Error(this.lastError));
          this.client.once("close", lost);
          channel.once("exit", (code: number | null, signal?: string) => {
            this.client.off("close", lost);
            if (code === null) fail(new Error(`the command was ended by ${signal}`));
            else done(code);
          });
          channel.once("close", lost).on("error", fail);
        });
        const ended = Promise.all([status, stderr]).then(([status, stderr]) => ({ status, stderr }));
        // A caller that stops reading early never awaits this.
        ended.catch(() => {});
        if (typeof input === "string") channel.end(input);
        else pipeline(input(), channel).catch(() => channel.close());
        resolve({ stdout: channel, ended });
      });
    });
  }

  /** Past the deadline the connection is closed; the command itself goes on. */
  async run(command: string, input: Input, timeoutMs: number): Promise<Reply> {
    const timer = setTimeout(() => {
      this.lastError = `no answer in ${Math.round(timeoutMs / 1000)}s`;
      this.close();
    }, timeoutMs);
    try {
      const running = await this.start(command, input);
      const chunks: Buffer[] = [];
      running.stdout.on("data", (chunk: Buffer) => chunks.push(chunk));
      const closed = new Promise((resolve) => running.stdout.once("close", resolve));
      const [ended] = await Promise.all([running.ended, closed]);
      // The status can overtake the output.
      if (!this.isOpen) throw new Error(this.lastError);
      return { ...ended, stdout: Buffer.concat(chunks).toString() };
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.isOpen = false;
    this.client.destroy();
  }
}
