import { X509Certificate } from "node:crypto";
import type { Bundle, Credential } from "../../components/spec/bundle.js";
import { authorityOf } from "./keys.js";

export interface Clients {
  readonly talos: Credential;
  readonly kubernetes: Credential;
  /** When the first of the two ends, in ISO 8601. */
  readonly notAfter: string;
}

/** Admin certificates for the Talos API and for Kubernetes, good for a year. */
export async function issueClients(bundle: Bundle): Promise<Clients> {
  const { issue } = await import("./x509.js");
  const os = authorityOf(bundle, "os");
  const k8s = authorityOf(bundle, "k8s");
  const year = { usage: "client", days: 365 } as const;
  const talos = { ca: os.crt, ...(await issue(os, { ...year, organization: "os:admin" })) };
  const kubernetes = {
    ca: k8s.crt,
    ...(await issue(k8s, { ...year, commonName: "admin", organization: "system:masters" })),
  };
  return { talos, kubernetes, notAfter: new Date(new X509Certificate(talos.crt).validTo).toISOString() };
}

/** What a worker may hold: the tokens, the cluster's ID and secret, and two CA certificates. The rest is empty. */
export function workerBundle({ cluster, secrets, trustdinfo, certs }: Bundle): Bundle {
  return {
    cluster,
    secrets: { bootstraptoken: secrets.bootstraptoken },
    trustdinfo,
    certs: {
      etcd: { crt: "", key: "" },
      k8s: { crt: certs.k8s.crt, key: "" },
      k8saggregator: { crt: "", key: "" },
      k8sserviceaccount: { key: "" },
      os: { crt: certs.os.crt, key: "" },
    },
  };
}
