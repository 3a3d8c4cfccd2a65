// The lab's network has no route out. Its downloads go through a Unix socket to the process that started it.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type AddressInfo, connect, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../providers/wait.js";
import { splice } from "./balancer.js";

/** Gives the URL by which a program inside the lab reads `url`. */
export type Uplink = (url: string) => string;

const REQUEST_HEADERS = ["accept", "authorization", "content-type", "if-range", "range"];
const REPLY_HEADERS = [
  "content-length",
  "content-range",
  "content-type",
  "docker-content-digest",
  "etag",
  "last-modified",
  "www-authenticate",
];

const socketOf = (directory: string): string => join(directory, "uplink");

export const forwardedHeaders = ({ headers }: IncomingMessage): Record<string, string> =>
  Object.fromEntries(REQUEST_HEADERS.flatMap((name) => (headers[name] ? [[name, String(headers[name])]] : [])));

/** Passes on what `ask` gets. A server that cannot be reached is a 502. */
export async function relay(response: ServerResponse, ask: () => Promise<Response>): Promise<void> {
  try {
    const { status, headers, body } = await ask();
    // `fetch` unpacks a compressed body, after which the stated length is wrong.
    const isKept = (name: string): boolean =>
      REPLY_HEADERS.includes(name) && !(name === "content-length" && headers.has("content-encoding"));
    response.writeHead(status, Object.fromEntries([...headers].filter(([name]) => isKept(name))));
    await pipeline(body ?? [], response);
  } catch (error) {
    if (response.headersSent) response.destroy();
    else response.writeHead(502).end(messageOf((error as Error).cause ?? error));
  }
}

/** Outside the lab's network. It only reads, apart from registering a schematic, which changes nothing that runs. */
export async function serveUplink(directory: string): Promise<{ close(): void }> {
  const server = createServer((request, response) => {
    const { method = "" } = request;
    const url = request.url?.replace(/^\/(https?)\//, "$1://") ?? "";
    const registers = method === "POST" && /^[^?]*\/schematics$/.test(url);
    if (!registers && method !== "GET" && method !== "HEAD") return void response.writeHead(405).end();
    const headers = { ...forwardedHeaders(request), "accept-encoding": "identity" };
    void relay(response, async () => fetch(url, { method, headers, body: registers ? await buffer(request) : null }));
  });
  await once(server.listen(socketOf(directory)), "listening");
  return { close: () => server.close().closeAllConnections() };
}

/** Inside it. The port is on loopback, where no VM reaches it. */
export async function connectUplink(directory: string): Promise<Uplink> {
  const server = createTcpServer((socket) => splice(socket, connect(socketOf(directory))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  return (url) => `http://127.0.0.1:${port}/${url.replace("://", "/")}`;
}
