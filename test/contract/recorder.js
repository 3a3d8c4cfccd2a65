// Looks at the machine again and again, and writes what it sees to the file that CONTRACT_TRACE names. A run on a VM is
// slow, and the trace is what the simulator is then corrected by.
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { getNode, isMaintenance, isVm, peekCertificate, TalosClient } from "./machine.js";

export const DEADLINE_MS = isVm ? 20 * 60_000 : 60_000;
const POLL_MS = isVm ? 1000 : 30;
const CALL_MS = 60_000;

const toLine = (entry) => JSON.stringify(entry, (_, value) => (typeof value === "bigint" ? String(value) : value));

/** `{ value }`, or `{ code, details }` for a failure. */
const outcomeOf = (promise) =>
  promise.then(
    (value) => ({ value }),
    (error) => ({ code: error.code ?? "none", details: error.details ?? error.message }),
  );

const byId = (services) => Object.fromEntries(services.map((service) => [service.id, service]));
const isPodReady = ({ conditions = [] }) =>
  conditions.some(({ type, status }) => type === "Ready" && status === "True");

/** Asked in this order. The services stand on both sides of the status, to tell whether they changed meanwhile. */
const QUESTIONS = {
  bootId: (client) => client.bootId(),
  servicesBefore: async (client) => byId(await client.services()),
  status: (client) => client.machineStatus(),
  services: async (client) => byId(await client.services()),
  version: async (client) => (await client.version()).tag,
  /** The annotations of each pod that Talos has rendered. */
  pods: async (client) =>
    Object.fromEntries((await client.staticPods()).map(({ metadata }) => [metadata.name, metadata.annotations])),
  /** Whether each pod that Talos lists is Ready. */
  listed: async (client) =>
    Object.fromEntries([...(await client.staticPodStatuses())].map(([id, status]) => [id, isPodReady(status)])),
};

export class Recorder {
  /** Each has `time`, `chapter` and `port`: `maintenance`, `configured` or `silent`. A failed call ends it, as `failure`. */
  looks = [];
  chapter = "";
  /** Also look at the machine's Node. */
  asksKubernetes = false;
  #isOpen = true;
  #lastLine = "";

  constructor(machine) {
    this.machine = machine;
    this.polling = this.#poll();
  }

  async close() {
    this.#isOpen = false;
    await this.polling;
  }

  /** The looks that began in a chapter. */
  of(chapter) {
    return this.looks.filter((look) => look.chapter === chapter);
  }

  /** The first look from now on that `accepts` takes, or undefined after the deadline. */
  async next(what, accepts) {
    const since = Date.now();
    for (let at = this.looks.length; Date.now() < since + DEADLINE_MS; await sleep(POLL_MS / 2)) {
      const found = this.looks.slice(at).find((look) => look.time >= since && accepts(look));
      at = this.looks.length;
      if (found) return this.#write({ reached: what }) ?? found;
    }
    this.#write({ missed: what });
    return undefined;
  }

  /** One call over a new connection. It never throws: see `outcomeOf`. */
  async call(what, work, { maintenance = false } = {}) {
    const client = this.#dial(maintenance);
    const started = Date.now();
    const outcome = await outcomeOf(work(client));
    client.close();
    this.#write({ call: what, ms: Date.now() - started, ...outcome });
    return outcome;
  }

  /** Repeats a call until `accepts` takes its outcome. @returns the last one */
  async repeat(what, work, accepts, options) {
    for (const since = Date.now(); ; await sleep(POLL_MS * 2)) {
      const outcome = await this.call(what, work, options);
      if (accepts(outcome) || Date.now() > since + DEADLINE_MS) return outcome;
    }
  }

  #dial(maintenance) {
    return new TalosClient(this.machine.endpoint, maintenance ? undefined : this.machine.credential, CALL_MS);
  }

  async #poll() {
    while (this.#isOpen) {
      const [time, chapter] = [Date.now(), this.chapter];
      const seen = await this.#look();
      this.looks.push({ time, chapter, ...seen });
      const { servicesBefore: _, ...told } = seen;
      if (toLine(told) !== this.#lastLine) this.#write({ chapter, began: new Date(time), look: told });
      this.#lastLine = toLine(told);
      await sleep(POLL_MS);
    }
  }

  async #look() {
    const { value: certificate, ...silence } = await outcomeOf(peekCertificate(this.machine.endpoint, 10_000));
    if (!certificate) return { port: "silent", failure: silence };
    const maintenance = isMaintenance(certificate);
    const look = { port: maintenance ? "maintenance" : "configured", certificate: certificate.fingerprint };
    const client = this.#dial(maintenance);
    for (const key of maintenance ? ["status"] : Object.keys(QUESTIONS)) {
      const { value, ...failure } = await outcomeOf(QUESTIONS[key](client));
      Object.assign(look, value === undefined ? { failure: { call: key, ...failure } } : { [key]: value });
      if (look.failure) break;
    }
    client.close();
    if (this.asksKubernetes)
      look.node = (await outcomeOf(getNode(this.machine.kubernetes, this.machine.node.name))).value;
    return look;
  }

  #write(entry) {
    const file = process.env.CONTRACT_TRACE;
    const { osVersion: talos } = this.machine.node;
    if (file) appendFileSync(file, `${toLine({ time: new Date(), talos, chapter: this.chapter, ...entry })}\n`);
  }
}
