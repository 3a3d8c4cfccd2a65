import { once } from "node:events";
import { connect } from "node:net";
import type { NodeRecord } from "../../components/plan/records.js";
import { splitHostPort, withPort } from "../../components/spec/values.js";
import type { Presence } from "../../providers/rollout/driver.js";
import { isMaintenance, peekCertificate } from "../../providers/talos/api/certificate.js";
import { messageOf } from "../../providers/wait.js";
import { type Finding, fault, note, ok } from "./finding.js";

/** `answers`: without the stack's keys, whose machine it is cannot be told. */
export type Sighting = Presence | { readonly state: "answers"; readonly detail: string };

const PORTS = { talos: 50_000, flatcar: 22 };

async function lookAt(place: string, os: NodeRecord["os"]): Promise<Sighting> {
  if (os === "talos") {
    return isMaintenance(await peekCertificate(withPort(place, PORTS.talos)))
      ? { state: "blank", detail: "it is in maintenance mode" }
      : { state: "answers", detail: "it runs a configured Talos" };
  }
  const { host, port = PORTS.flatcar } = splitHostPort(place) ?? { host: place };
  const socket = connect({ host, port });
  const [greeting] = await once(socket, "data", { signal: AbortSignal.timeout(10_000) }).finally(() =>
    socket.destroy(),
  );
  return String(greeting).startsWith("SSH-")
    ? { state: "answers", detail: "it answers SSH" }
    : { state: "foreign", detail: "what answers is not SSH" };
}

/** One look that needs no credentials. */
export function glance({ dial, addresses, maintenanceAddress, os }: NodeRecord): Promise<Sighting> {
  return lookAt(dial ?? (addresses[0] as string), os)
    .catch((error: unknown) => (maintenanceAddress ? lookAt(maintenanceAddress, os) : Promise.reject(error)))
    .catch((error: unknown) => ({ state: "unreachable", detail: messageOf(error) }));
}

/** @param isInstalled the stack or the boot store says so */
export function judgeMachine(node: NodeRecord, { state, detail }: Sighting, isInstalled: boolean): Finding {
  const { name } = node;
  if (state === "ours") return ok(name, "it is configured for this cluster");
  if (state === "answers")
    return note(name, `${detail}; only a stack with its keys can tell whether it is this cluster's`);
  if (state === "foreign") return fault(name, detail, "check its address and MAC, or reset the machine");
  if (state === "blank") {
    return isInstalled
      ? fault(
          name,
          `${detail}, though it was installed`,
          'run "pulumi refresh", then "pulumi preview" to see the repair',
        )
      : ok(name, `${detail}, and awaits "pulumi up"`);
  }
  if (node.netboot && !isInstalled) return note(name, "it does not answer, as is normal before its first network boot");
  return fault(name, `it does not answer (${detail})`, `check that it is on, and that port ${PORTS[node.os]} is open`);
}
