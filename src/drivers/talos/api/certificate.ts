import type { X509Certificate } from "node:crypto";
import { connect, createSecureContext } from "node:tls";
import type { Credential } from "../../../base/pki/bundle.js";
import { withStandardLabel } from "../../../base/pki/keys.js";

export const maintenanceName = "maintenance-service.talos.dev";

/** For connections that check no certificate, and so need no authorities loaded. */
export const unverified = createSecureContext({ ca: [] });

function placeOf(hostPort: string): { host: string; port: number } {
  const { hostname, port } = new URL(`tcp://${hostPort}`);
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) };
}

/**
 * The certificate that a server shows, from a bare TLS handshake. Nothing is sent, and nothing is verified: check the
 * result with `isMaintenance` or `isIssuedBy`. Rejects where nothing answers in time.
 */
export function peekCertificate(hostPort: string, timeoutMs = 5000): Promise<X509Certificate> {
  return new Promise((resolve, reject) => {
    // Under TLS 1.3 our side of the handshake is done before the server misses our certificate.
    const tls = { secureContext: unverified, rejectUnauthorized: false, ALPNProtocols: ["h2"] };
    const socket = connect({ ...placeOf(hostPort), ...tls }, () => {
      const certificate = socket.getPeerX509Certificate();
      socket.destroy();
      if (certificate) resolve(certificate);
      else reject(new Error(`${hostPort} showed no certificate`));
    });
    socket.setTimeout(timeoutMs, () => socket.destroy(new Error(`no answer from ${hostPort} in ${timeoutMs} ms`)));
    socket.on("error", reject);
  });
}

const HTTP2_PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/**
 * Whether a server ends the connection once it has seen the client's certificate, where it would otherwise begin
 * HTTP/2. The server is not verified. Rejects where it does neither.
 */
export function isTurnedAway(hostPort: string, { crt, key }: Credential, timeoutMs = 5000): Promise<boolean> {
  return new Promise((resolve, reject) => {
    let isShown = false;
    const tls = { ca: [], cert: crt, key: withStandardLabel(key), rejectUnauthorized: false, ALPNProtocols: ["h2"] };
    const socket = connect({ ...placeOf(hostPort), ...tls }, () => {
      isShown = true;
      socket.write(HTTP2_PREFACE);
    });
    socket.setTimeout(timeoutMs, () => {
      reject(new Error(`no answer from ${hostPort} in ${timeoutMs} ms`));
      socket.destroy();
    });
    socket.once("data", () => {
      resolve(false);
      socket.destroy();
    });
    // Under TLS 1.3 the refusal follows our side of the handshake, and a reset may overtake its alert.
    socket.on("error", (error) => {
      if (isShown || /alert (unknown ca|.*certificate)/.test(error.message)) resolve(true);
      else reject(error);
    });
    socket.on("close", () => (isShown ? resolve(true) : reject(new Error(`${hostPort} closed the connection`))));
  });
}

/** A hint, not a proof: anyone can put this name in a certificate. */
export function isMaintenance(certificate: X509Certificate): boolean {
  return certificate.subject.split("\n").includes(`CN=${maintenanceName}`);
}

/** By the signature, since every Talos CA has the same subject. */
export function isIssuedBy(certificate: X509Certificate, authority: X509Certificate): boolean {
  return certificate.verify(authority.publicKey);
}
