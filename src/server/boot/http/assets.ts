import { open } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import send from "send";
import { findBelow } from "../find-below.js";
import { readBlocks } from "./blocks.js";
import { type Answer, refusal } from "./exchange.js";

/** Flatcar machines check their download against it. */
const SYSEXT_CHECKSUM = /^\/?sysext\/\.kubernetes-[\w.+-]+\.raw\.sha256$/;

/** Sends the body that the response's headers announce. */
async function sendBody(path: string, start: number, response: ServerResponse): Promise<void> {
  const { socket } = response.req;
  const file = await open(path);
  // A write to a connection that closes may never call back.
  let goOn = (): void => undefined;
  const onClose = (): void => goOn();
  socket.once("close", onClose);
  try {
    for await (const block of readBlocks(file, start, start + Number(response.getHeader("Content-Length")))) {
      if (socket.destroyed) return;
      await new Promise<void>((resolve, reject) => {
        goOn = resolve;
        response.write(block, (error) => (error ? reject(error) : resolve()));
      });
    }
    response.end();
  } finally {
    socket.off("close", onClose);
    await file.close();
  }
}

/** Streams a file below `root`, with ranges and conditional requests, or gives the refusal to send in its place. */
export async function sendAsset(
  root: string,
  encodedPath: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<Answer | undefined> {
  let path: string;
  try {
    path = decodeURIComponent(encodedPath);
  } catch {
    return refusal(400, "the path is not valid percent-encoding");
  }
  // Hidden files include the downloads that `firesteel assets` has not verified yet.
  const isHidden = path.split(/[/\\]/).some((part) => part.startsWith("."));
  if (isHidden && !SYSEXT_CHECKSUM.test(path)) return refusal(404, "no such asset");
  const found = await findBelow(root, path);
  if (found === "missing") return refusal(404, "no such asset");
  if (found === "outside") return refusal(403, "the asset is a link that leads out of the assets folder");
  if (response.closed) return undefined;
  return new Promise((resolve) => {
    response.on("close", () => resolve(undefined));
    const fail = (error: { status?: number }): void => {
      if (response.headersSent) response.destroy();
      else resolve(refusal(error.status ?? 500, error.status === 416 ? "no such range" : "the asset cannot be sent"));
    };
    const sender = send(request, encodedPath, { root, dotfiles: "allow", index: false, cacheControl: false });
    // `send` calls this method of its own once it has dealt with the headers.
    const stream = (file: string, { start }: { start: number }) => sendBody(file, start, response).catch(fail);
    Object.assign(sender, { stream }).on("error", fail).pipe(response);
  });
}
