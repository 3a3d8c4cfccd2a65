// Whether the machines can reach their KMS when they start, as far as this host can tell.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect as connectPlain, isIP, type Socket } from "node:net";
import { connect, rootCertificates, TLSSocket } from "node:tls";
import { manual } from "../../base/manual.js";
import { messageOf } from "../../base/wait.js";
import type { JsonObject } from "../../config/tree.js";
import { normalizeIp } from "../../config/values.js";
import { objectOf, textOf } from "../../render/talos/config.js";
import { type KmsKey, kmsKeysOf, readEndpoint, vipsOf } from "../../render/talos/kms-keys.js";
import type { NodeRecord } from "../../state/records.js";
import { type Finding, fault, note, ok } from "./finding.js";

const SUBJECT = "KMS";
/** As long as Talos gives a call. */
const TIMEOUT_MS = 10_000;
const RENEW_DAYS = 14;

type Server = NonNullable<ReturnType<typeof readEndpoint>>;

interface Handshake {
  /** Why the certificate is not trusted. */
  readonly distrust?: string | undefined;
  readonly expires?: number;
  readonly speaksGrpc: boolean;
}

/** In a lab of VMs every name is the lab's own address, and only the VMs have a resolver that says so. */
function dialled(host: string): string {
  const { FIRESTEEL_LAB_VM, FIRESTEEL_LAB_BOOT_URL } = process.env;
  return FIRESTEEL_LAB_VM && FIRESTEEL_LAB_BOOT_URL && !isIP(host) ? new URL(FIRESTEEL_LAB_BOOT_URL).hostname : host;
}

/** @param roots in the place of this host's own, which may hold CAs that Talos does not have */
async function shakeHands({ host, port, hasTls }: Server, roots: readonly string[]): Promise<Handshake> {
  const tls = {
    ca: [...roots],
    ALPNProtocols: ["h2"],
    rejectUnauthorized: false,
    ...(!isIP(host) && { servername: host }),
  };
  const place = { host: dialled(host), port };
  const socket: Socket = hasTls ? connect({ ...place, ...tls }) : connectPlain(place);
  try {
    await once(socket, hasTls ? "secureConnect" : "connect", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!(socket instanceof TLSSocket)) return { speaksGrpc: true };
    return {
      distrust: socket.authorized ? undefined : String(socket.authorizationError),
      expires: Date.parse(socket.getPeerCertificate().valid_to),
      speaksGrpc: socket.alpnProtocol === "h2",
    };
  } finally {
    socket.on("error", () => {}).destroy();
  }
}

interface Cluster {
  /** The CAs that the configs add. */
  readonly roots: readonly string[];
  /** What each address of the cluster is. */
  readonly parts: ReadonlyMap<string, string>;
}

async function checkServer(endpoint: string, server: Server, keys: KmsKey[], cluster: Cluster): Promise<Finding> {
  const coldStart = `see ${manual("guides/kms.md#the-cold-start")}`;
  const needed = keys.filter(({ isNeeded }) => isNeeded).map(({ volume }) => volume);
  const found = await lookup(dialled(server.host), { all: true });
  const part = found.map(({ address }) => cluster.parts.get(normalizeIp(address) ?? "")).find(Boolean);
  if (part && (needed.includes("STATE") || needed.includes("EPHEMERAL")))
    return fault(SUBJECT, `${endpoint} is ${part}, so it depends on the cluster`, `move it outside; ${coldStart}`);

  const { distrust, expires, speaksGrpc } = await shakeHands(server, [...rootCertificates, ...cluster.roots]);
  if (!server.hasTls)
    return note(SUBJECT, `${endpoint} has no TLS, so the disks' keys cross the network in the clear; use https://`);
  if (!speaksGrpc) return fault(SUBJECT, `${endpoint} does not offer HTTP/2, as gRPC needs`, "check the port");
  const publicOnly = cluster.roots.length > 0 && !distrust ? await shakeHands(server, rootCertificates) : { distrust };
  if (publicOnly.distrust && needed.includes("STATE")) {
    return fault(
      SUBJECT,
      `the certificate of ${endpoint} is not trusted by the public CAs (${publicOnly.distrust}), and Talos has no others when it unlocks STATE`,
      `serve one for that name from a public CA, with its chain, or set "stateProvider"; ${coldStart}`,
    );
  }
  if (distrust) {
    const fix = "serve a valid one for that name, and add a private CA to the nodes with a TrustedRootsConfig patch";
    return fault(SUBJECT, `the nodes do not trust the certificate of ${endpoint} (${distrust})`, fix);
  }
  const days = Math.floor(((expires as number) - Date.now()) / 86_400_000);
  const text = `${endpoint} answers, and its certificate is trusted for ${days} more days`;
  return days < RENEW_DAYS ? note(SUBJECT, `${text}; renew it, and restart the server`) : ok(SUBJECT, text);
}

export function checkKeyServers(configs: readonly JsonObject[], nodes: readonly NodeRecord[]): Promise<Finding[]> {
  const keys = configs.flatMap(kmsKeysOf);
  const roots = configs.flatMap((config) =>
    Object.keys(config).flatMap((id) =>
      id.startsWith("TrustedRootsConfig") ? textOf(objectOf(config[id]).certificates) : [],
    ),
  );
  const parts = new Map([
    ...nodes.flatMap(({ name, addresses }) => addresses.map((address) => [address, `the node ${name}`] as const)),
    ...configs.flatMap(vipsOf).map((vip) => [vip, "the cluster's VIP"] as const),
  ]);
  const cluster = { roots: [...new Set(roots)], parts };
  const check = async (endpoint: string): Promise<Finding> => {
    if (endpoint.includes("${")) return note(SUBJECT, "not checked, since its endpoint takes a secret of the stack");
    const server = readEndpoint(endpoint);
    if (!server) return fault(SUBJECT, `${endpoint} names no host`, "write one such as https://kms.example:4050");
    const own = keys.filter((key) => key.endpoint === endpoint);
    return checkServer(endpoint, server, own, cluster).catch((error: unknown) =>
      fault(SUBJECT, `${endpoint} does not answer (${messageOf(error)})`, "start it before any node reboots"),
    );
  };
  return Promise.all([...new Set(keys.map(({ endpoint }) => endpoint))].map(check));
}
