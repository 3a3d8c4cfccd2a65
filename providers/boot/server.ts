import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { type DestinationStream, pino } from "pino";
import { UserError } from "../../components/spec/problems.js";
import { Handler } from "./http/handler.js";
import { DirectoryStore } from "./stores/directory.js";

export interface BootServerOptions {
  readonly dataPath: string;
  /** Without it there is no `/assets`. */
  readonly assetsPath?: string | undefined;
  /** `HOST:PORT`; an empty host means every interface. @default 127.0.0.1:8080 */
  readonly address?: string | undefined;
  /** PEM text. HTTPS then replaces HTTP. */
  readonly https?: { readonly cert: string; readonly key: string } | undefined;
  /** Gets one JSON object a line. Without it the server is quiet. */
  readonly log?: DestinationStream | undefined;
  readonly logLevel?: string | undefined;
}

export interface BootServer {
  readonly url: string;
  /** Stops listening, and gives downloads that are under way `graceMs` to end. */
  close(graceMs?: number): Promise<void>;
}

export function splitAddress(address: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([^:/]*)):(\d{1,5})$/.exec(address) ?? [];
  if (port === undefined || Number(port) > 65535) {
    throw new UserError(`${JSON.stringify(address)} is not an address; write HOST:PORT, such as 0.0.0.0:8080`);
  }
  return { host: bracketed ?? plain ?? "", port: Number(port) };
}

export async function startBootServer(options: BootServerOptions): Promise<BootServer> {
  const { host, port } = splitAddress(options.address ?? "127.0.0.1:8080");
  const log = pino(
    { level: options.log ? (options.logLevel ?? "info") : "silent", base: null },
    options.log ?? { write() {} },
  );
  const store = new DirectoryStore(options.dataPath);
  const handler = new Handler({ store, log, assetsPath: options.assetsPath });
  const server = options.https ? createSecureServer(options.https) : createServer();
  server.on("request", (request, response) => void handler.handle(request, response));
  await once(server.listen({ port, ...(host && { host }) }), "listening");
  const bound = server.address() as AddressInfo;
  const url = `${options.https ? "https" : "http"}://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
  return {
    url,
    async close(graceMs = 0) {
      const timer = setTimeout(() => server.closeAllConnections(), graceMs);
      await new Promise((resolve) => server.close(resolve));
      clearTimeout(timer);
      await handler.close();
      await store.close();
    },
  };
}
