import type { X509Certificate } from "node:crypto";
import { type ChannelCredentials, credentials } from "@grpc/grpc-js";
import { GrpcClient } from "../../../base/grpc/client.js";
import type { Credential } from "../../../base/pki/bundle.js";
import { withStandardLabel } from "../../../base/pki/keys.js";
import { isTurnedAway, peekCertificate, unverified } from "./certificate.js";

export type Channel = Pick<GrpcClient, "unary" | "serverStream" | "clientStream" | "close">;

/** How calls get to a Talos machine. The simulation passes one that works in memory. */
export interface TalosTransport {
  peekCertificate(hostPort: string): Promise<X509Certificate>;
  isTurnedAway(hostPort: string, credential: Credential): Promise<boolean>;
  /** With a credential, only a server whose certificate is from the credential's CA is called. An empty `ca` lifts that. */
  open(hostPort: string, credential: Credential | undefined): Channel;
}

/** Setting TLS up costs more than a handshake, so it is done once for each credential. */
const prepared = new WeakMap<Credential, ChannelCredentials>();

function channelCredentials(credential: Credential | undefined): ChannelCredentials {
  if (!credential) return credentials.createFromSecureContext(unverified, { rejectUnauthorized: false });
  const { ca, crt, key } = credential;
  const made =
    prepared.get(credential) ??
    credentials.createSsl(ca ? Buffer.from(ca) : null, Buffer.from(withStandardLabel(key)), Buffer.from(crt), {
      // A machine may be dialled at an address that it does not know of. The CA is the cluster's own.
      checkServerIdentity: () => undefined,
      rejectUnauthorized: ca !== "",
    });
  prepared.set(credential, made);
  return made;
}

export const grpcTransport: TalosTransport = {
  peekCertificate,
  isTurnedAway,
  // TLS forbids an IP address as the server name, and Node warns of it.
  open: (hostPort, credential) =>
    new GrpcClient(hostPort, channelCredentials(credential), { "grpc.ssl_target_name_override": "talos" }),
};
