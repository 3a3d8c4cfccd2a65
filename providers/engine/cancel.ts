// At the first Ctrl-C the engine calls the provider's Cancel and waits for running operations. The SDK answers that
// call itself and tells no one, and no signal comes, since a plugin has its own process group. So the call is watched
// for on the HTTP/2 server: that rests on Node's events and the protocol's method name, not on the SDK's insides.
import type { EventEmitter } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http2";

const CANCEL = "/pulumirpc.ResourceProvider/Cancel";

const cancellation = new AbortController();

const servers: EventEmitter = Object.getPrototypeOf(createServer());
const emit = servers.emit;
servers.emit = function (event: string | symbol, ...args: unknown[]): boolean {
  if (event === "stream" && (args[1] as IncomingHttpHeaders)[":path"] === CANCEL) cancellation.abort();
  return emit.call(this, event, ...args);
};

/**
 * Calls `listener` once when the user interrupts the run, or at once if that has happened since this module loaded.
 * Newer engines also cancel their providers at the end of every run, so it must be harmless with nothing running.
 */
export function onCancel(listener: () => void): void {
  if (cancellation.signal.aborted) listener();
  else cancellation.signal.addEventListener("abort", () => listener());
}
