// The way from the real Talos client to the simulated machines. Messages are encoded as on the wire, and both sides
// check the other's certificate by its signature. Nobody checks a certificate's dates.
import { X509Certificate } from "node:crypto";
import type { PeerCertificate } from "node:tls";
import { Metadata, status } from "@grpc/grpc-js";
import type { CallOptions } from "../../../src/base/grpc/client.js";
import type { Call } from "../../../src/base/grpc/server.js";
import { GrpcError, type Method, type Shape } from "../../../src/base/grpc/service.js";
import type { Credential } from "../../../src/base/pki/bundle.js";
import { messageOf } from "../../../src/base/wait.js";
import type { Channel, TalosTransport } from "../../../src/drivers/talos/api/transport.js";
import type { ServerCertificate } from "../../../src/lab/talos/certificates.js";
import { TalosListener } from "../../../src/lab/talos/listener.js";
import { groupsOf } from "../identities.js";
import { Dropped, hostIn } from "../process.js";
import type { Caller } from "../types.js";
import { TimedOut, Wire } from "./wire.js";

const PEEK_MS = 5000;

type AnyMethod<In, Out> = Method<Shape, unknown, In, Out, never>;

const sent = <In>({ request }: AnyMethod<In, unknown>, value: In) => request.decode(request.encode(value));
const received = <Out>({ reply }: AnyMethod<never, Out>, value: unknown) => reply.decode(reply.encode(value as never));

export function asStatus(error: unknown, otherwise: status): GrpcError {
  if (error instanceof GrpcError) return error;
  if (error instanceof TimedOut) return new GrpcError(status.DEADLINE_EXCEEDED, "Deadline exceeded");
  return new GrpcError(error instanceof Dropped ? status.UNAVAILABLE : otherwise, messageOf(error));
}

/** Like a gRPC channel, it dials again after a broken connection, and then reaches whoever has the address. */
export class MemoryChannel implements Channel {
  private wire: Wire<TalosListener> | undefined;
  /** The client's, as the machine has accepted it. */
  protected certificate: PeerCertificate | undefined;
  private isClosed = false;

  constructor(
    protected readonly caller: Caller,
    protected readonly host: string,
    private readonly credential: Credential | undefined,
  ) {}

  async unary<In, Out>(method: Method<"unary", unknown, In, Out, never>, request: In, options: CallOptions) {
    return received(method, await this.begin(method, sent(method, request), options, (reply) => reply));
  }

  async *serverStream<In, Out>(
    method: Method<"serverStream", unknown, In, Out, never>,
    request: In,
    options: CallOptions,
  ): AsyncGenerator<Out> {
    const { clock } = this.caller;
    const deadline = clock.now() + options.timeoutMs;
    let cancel = () => {};
    const cancelled = new Promise<never>((_, reject) => {
      cancel = () => reject(new GrpcError(status.CANCELLED, "Cancelled on client"));
    });
    cancelled.catch(() => {});
    options.signal?.addEventListener("abort", cancel, { once: true });
    const ending = new AbortController();
    try {
      const opened = this.begin(
        method,
        sent(method, request),
        { ...options, signal: ending.signal },
        async (stream, wire) => {
          const replies = stream as AsyncIterator<unknown> | Iterator<unknown>;
          return { replies, wire, first: await replies.next() };
        },
      );
      const { replies, wire, first } = await Promise.race([opened, cancelled]);
      for (let step = first; !step.done; ) {
        yield received(method, step.value);
        const next = wire.carry(() => replies.next(), deadline - clock.now());
        step = await clock.whileAlive(Promise.race([next, cancelled]));
      }
    } catch (error) {
      throw asStatus(error, status.UNKNOWN);
    } finally {
      options.signal?.removeEventListener("abort", cancel);
      ending.abort(null);
    }
  }

  async clientStream<In, Out>(
    method: Method<"clientStream", unknown, In, Out, never>,
    requests: AsyncIterable<In> | Iterable<In>,
    options: CallOptions,
  ) {
    const messages: unknown[] = [];
    for await (const request of requests) messages.push(sent(method, request));
    return received(method, await this.begin(method, messages, options, (reply) => reply));
  }

  close(): void {
    this.isClosed = true;
    this.wire?.destroy();
  }

  /** @param take gets what the handler returns, still on the machine's side */
  private begin<T>(
    { path }: { readonly path: string },
    request: unknown,
    { timeoutMs, metadata = {}, signal }: CallOptions,
    take: (result: unknown, wire: Wire<TalosListener>) => T | Promise<T>,
  ): Promise<T> {
    const act = async (): Promise<T> => {
      const wire = await this.connect(timeoutMs);
      const handler = wire.listener.routes.handlerOf(path);
      if (!handler) throw new GrpcError(status.UNIMPLEMENTED, `unknown method ${path}`);
      const call: Call = {
        metadata: new Metadata(),
        certificate: this.certificate,
        address: "",
        signal: signal as AbortSignal,
      };
      for (const [key, value] of Object.entries(metadata)) call.metadata.set(key, value);
      return wire.carry(() => take(handler(request, call), wire), timeoutMs);
    };
    const call = this.caller.callTo(this.host, path.slice(path.lastIndexOf("/") + 1));
    return this.caller.call(call, act).catch((error: unknown) => {
      throw asStatus(error, status.UNKNOWN);
    });
  }

  protected connect(timeoutMs: number): Wire<TalosListener> | Promise<Wire<TalosListener>> {
    if (this.wire?.isOpen && !this.isClosed) return this.wire;
    return this.dial(timeoutMs).catch((error: unknown) => {
      throw asStatus(error, status.UNAVAILABLE);
    });
  }

  private async dial(timeoutMs: number): Promise<Wire<TalosListener>> {
    if (this.isClosed) throw new Error("Channel has been shut down");
    const wire = await Wire.open(this.caller, this.host, TalosListener, timeoutMs);
    const { credential } = this;
    const { certificate, door } = wire.listener;
    const groups = door.isMutual && credential ? groupsOf(credential.crt, certificate.ca) : undefined;
    const fault =
      (credential?.ca && !groupsOf(certificate.crt, credential.ca) && "unable to verify the first certificate") ||
      (door.isMutual && !groups && "tlsv13 alert certificate required");
    if (fault) {
      wire.destroy();
      throw new Error(fault);
    }
    this.certificate = groups && ({ subject: { O: groups } } as unknown as PeerCertificate);
    this.wire = wire;
    return wire;
  }
}

const parsed = new WeakMap<ServerCertificate, X509Certificate>();

export function talosTransport(caller: Caller): TalosTransport {
  return {
    open: (hostPort, credential) => new MemoryChannel(caller, hostIn(hostPort), credential),
    isTurnedAway(hostPort, { crt }) {
      const host = hostIn(hostPort);
      return caller.call(caller.callTo(host, "handshake"), async () => {
        const wire = await Wire.open(caller, host, TalosListener, PEEK_MS);
        wire.destroy();
        const { certificate, door } = wire.listener;
        return door.isMutual && !groupsOf(crt, certificate.ca);
      });
    },
    peekCertificate(hostPort) {
      const host = hostIn(hostPort);
      return caller.call(caller.callTo(host, "handshake"), async () => {
        const wire = await Wire.open(caller, host, TalosListener, PEEK_MS);
        wire.destroy();
        const { certificate } = wire.listener;
        const shown = parsed.get(certificate) ?? new X509Certificate(certificate.crt);
        parsed.set(certificate, shown);
        return shown;
      });
    },
  };
}
