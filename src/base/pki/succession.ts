// A new Talos CA carries a signature by the CAs that it replaces. A Machine's credential is saved only after the machine
// has changed its CA, so in between `refresh` and `destroy` recognize the machine by that signature.
import { sign, verify, type X509Certificate } from "node:crypto";
import { type KeyPair, readKey } from "./keys.js";

const PREFIX = "urn:firesteel:succeeds:";

const statementOn = (publicKey: Uint8Array): Buffer => Buffer.concat([Buffer.from(PREFIX), publicKey]);

/** @returns a URI for the successor's certificate, given its public key in SPKI */
export function endorse(predecessor: KeyPair, publicKey: Uint8Array): string {
  return PREFIX + sign(null, statementOn(publicKey), readKey(predecessor.key)).toString("base64url");
}

export const hasPredecessor = (authority: X509Certificate): boolean =>
  authority.subjectAltName?.includes(`URI:${PREFIX}`) === true;

export function succeeds(successor: X509Certificate, predecessor: X509Certificate): boolean {
  const statement = statementOn(successor.publicKey.export({ type: "spki", format: "der" }));
  const names = successor.subjectAltName?.match(new RegExp(`(?<=URI:${PREFIX})[\\w-]+`, "g")) ?? [];
  return names.some((signature) => verify(null, statement, predecessor.publicKey, Buffer.from(signature, "base64url")));
}
