// Finds a Talos machine, and tells whether it is the right one.

import type { X509Certificate } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { memoize } from "../../base/memoize.js";
import { certificatesIn } from "../../base/pki/authorities.js";
import type { Credential } from "../../base/pki/bundle.js";
import { readCertificate } from "../../base/pki/keys.js";
import { hasPredecessor, succeeds } from "../../base/pki/succession.js";
import { RENEWAL_HINT, validityFault } from "../../base/pki/validity.js";
import type { UserError } from "../../base/problems.js";
import { failure, isBug, messageOf, noAnswer, type Operation } from "../../base/wait.js";
import type { JsonObject } from "../../config/tree.js";
import { withPort } from "../../config/values.js";
import { configText, factsOf, parseConfig, roleOf } from "../../render/talos/index.js";
import { talosAuthoritiesIn } from "../../render/talos/trust.js";
import { minorOf } from "../../render/talos/versions.js";
import type { NodeRecord } from "../../state/records.js";
import type { DriverOptions, Identity, Presence } from "../driver.js";
import { LOST_STATE_HINT, MISSED_ROTATION_HINT } from "../driver.js";
import { isIssuedBy, isMaintenance, TalosClient, TalosError } from "./api/client.js";
import { grpcTransport } from "./api/transport.js";

const PORT = 50_000;
const FIRST_WITH_PERSISTENT = 10;

export const hasCode = (error: unknown, ...codes: status[]): error is TalosError =>
  error instanceof TalosError && codes.includes(error.code);

/** The call may or may not have reached the machine. */
export const isLost = (error: unknown): boolean =>
  hasCode(error, status.UNAVAILABLE, status.DEADLINE_EXCEEDED, status.CANCELLED);

export const isMissingFile = (error: unknown): boolean =>
  hasCode(error, status.UNKNOWN, status.NOT_FOUND) && error.details.includes("no such file");

/** Parsing costs more than the call, and a wait sees the same config on every new connection. */
const parseOnce = memoize(parseConfig, 64);

export function identityIn(config: JsonObject): Omit<Identity, "macs"> {
  const { nodeName, clusterName } = factsOf(config);
  return { nodeName: nodeName || undefined, role: roleOf(config), clusterName: clusterName || undefined };
}

export class TalosLink {
  readonly node: NodeRecord;
  readonly operation: Operation;
  /** Where the machine is once it has the desired config. */
  readonly home: string;
  /** Every place where it may be, also once it has lost its config. */
  readonly everywhere: readonly string[];
  protected credential: Credential;
  private places: readonly string[];
  private found?: { readonly client: TalosClient; readonly state: "ours" | "blank" } | undefined;

  constructor(
    private readonly options: DriverOptions,
    private readonly transport = grpcTransport,
  ) {
    const { node, formerly, access, operation } = options;
    this.node = node;
    this.operation = operation;
    this.credential = access.talos as Credential;
    this.home = withPort(node.relay ?? node.dial ?? (node.addresses[0] as string), PORT);
    // The old place first: a machine that still runs there is the node, whatever waits at the new one.
    this.everywhere = [
      ...new Set(
        [formerly, this.home, node.maintenanceAddress].flatMap((place) => (place ? withPort(place, PORT) : [])),
      ),
    ];
    this.places = this.everywhere;
  }

  /** What the last probe found, while that connection lasts. */
  get state(): "ours" | "blank" | undefined {
    return this.found?.state;
  }

  /** Always over a new connection. With several places to look, the most promising answer counts. */
  async probe(places = this.places): Promise<Presence> {
    this.close();
    const answers: Presence[] = [];
    for (const place of places) {
      const presence = await this.probeAt(place).catch((error: unknown): Presence => {
        if (isBug(error)) throw error;
        return { state: "unreachable", detail: messageOf(error) };
      });
      if (presence.state === "ours" && place === this.home) this.places = [this.home];
      if (this.found) return presence;
      // A maintenance address is often a lease, which another machine may hold by now.
      answers.push(
        presence.state === "foreign" && places.length > 1 && place !== this.home
          ? { ...presence, state: "unreachable" }
          : presence,
      );
    }
    const detail = answers
      .map((answer, index) => (answers.length > 1 ? `${places[index]}: ${answer.detail}` : answer.detail))
      .join("; ");
    return { state: "unreachable", ...answers.find(({ state }) => state === "foreign"), detail };
  }

  /** To gRPC a refusal is a lost connection like any other, so TLS itself is asked. */
  async acceptsCredential(): Promise<boolean> {
    const { state, detail } = await this.probe();
    if (state === "ours") return true;
    if (await this.transport.isTurnedAway(this.home, this.credential)) return false;
    throw new Error(detail);
  }

  /** Calls the machine that the last probe identified. After a lost connection it is identified anew. */
  async call<T>(work: (client: TalosClient) => Promise<T>, state: "ours" | "blank" = "ours"): Promise<T> {
    if (this.found?.state !== state) {
      const presence = await this.probe();
      if (presence.state !== state) throw new Error(presence.detail);
    }
    try {
      return await work((this.found as { client: TalosClient }).client);
    } catch (error) {
      if (isLost(error)) this.close();
      throw error;
    }
  }

  /** A call that only reads, repeated once if the connection drops: a check of many calls must outlast that. */
  ask<T>(work: (client: TalosClient) => Promise<T>): Promise<T> {
    return this.call(work).catch((error: unknown) => {
      if (!hasCode(error, status.UNAVAILABLE)) throw error;
      return this.call(work);
    });
  }

  /** Always asks the machine. The same text gives the same object, which must not be changed. */
  async config(id: "v1alpha1" | "persistent" = "v1alpha1"): Promise<JsonObject> {
    return this.parse(await this.call((client) => client.machineConfig(id)));
  }

  /** What the next boot gets. It differs from the running config during a try, and where one was staged. */
  async savedConfig(version: string): Promise<JsonObject | undefined> {
    try {
      if (minorOf(version) >= FIRST_WITH_PERSISTENT) return await this.config("persistent");
      return this.parse(await this.call((client) => client.readFile("/system/state/config.yaml")));
    } catch (error) {
      if (hasCode(error, status.NOT_FOUND) || isMissingFile(error)) return undefined;
      throw error;
    }
  }

  /** What is sent to the machine. */
  textOf(config: JsonObject): string {
    return configText(config);
  }

  stranger({ detail, hasOtherKeys }: Presence): UserError {
    const hints = ["check the node's address and MAC", LOST_STATE_HINT];
    if (hasOtherKeys && certificatesIn(this.credential.ca).some(hasPredecessor)) hints.push(MISSED_ROTATION_HINT);
    const hint = `${hints.join("; ")}; a machine of another cluster must be reset first`;
    return failure(this.operation, `another machine answers there, and is left untouched (${detail})`, hint);
  }

  /** Throws while the machine is installing, upgrading or on its way down: what it says then is about to change. */
  async checkSettled(): Promise<void> {
    const { stage } = await this.call((client) => client.machineStatus());
    if (stage !== "booting" && stage !== "running") throw new Error(`it is in the stage "${stage}"`);
  }

  close(): void {
    this.found?.client.close();
    this.found = undefined;
  }

  private async probeAt(place: string): Promise<Presence> {
    const certificate = await this.transport.peekCertificate(place);
    if (this.options.mayBeRotated && !this.isOurs(certificate) && !isMaintenance(certificate))
      await this.followRotation(place).catch(noAnswer);
    const isOurs = this.isOurs(certificate);
    if (!isOurs && !isMaintenance(certificate))
      return {
        state: "foreign",
        detail: "it belongs to another cluster: its certificate is from another CA",
        hasOtherKeys: true,
      };
    const client = this.clientAt(place, isOurs ? this.credential : undefined);
    try {
      const mismatch = this.options.identify(await this.identityOf(client, isOurs));
      if (mismatch) return { state: "foreign", detail: mismatch };
      this.found = { client, state: isOurs ? "ours" : "blank" };
      if (!isOurs) return { state: "blank", detail: "it is in maintenance mode" };
      return {
        state: "ours",
        detail: "it is configured",
        ...(this.credential !== this.options.access.talos && { isRotated: true }),
      };
    } catch (error) {
      const detail = isOurs && !isBug(error) && this.certificateFault(certificate);
      if (!detail) throw error;
      return { state: "unreachable", detail };
    } finally {
      if (this.found?.client !== client) client.close();
    }
  }

  /** Asks a machine that is not verified for its CAs, and from then on trusts those that our own has signed for. */
  private async followRotation(place: string): Promise<void> {
    const client = this.clientAt(place, { ...this.credential, ca: "" });
    const text = await client.machineConfig("v1alpha1").finally(() => client.close());
    const ours = certificatesIn(this.credential.ca);
    const successors = talosAuthoritiesIn(this.parse(text)).filter((pem) =>
      ours.some((authority) => succeeds(readCertificate(pem), authority)),
    );
    if (successors.length > 0)
      this.credential = { ...this.credential, ca: [this.credential.ca, ...successors].join("\n") };
  }

  /** TLS tells a client little of why it is turned away, and gRPC passes on less. */
  private certificateFault(shown: X509Certificate): string | undefined {
    const now = this.operation.clock.date();
    const [ours, theirs] = [this.credential.crt, shown].map((certificate) => validityFault(certificate, now));
    if (ours) return `it answers, but the stack's client certificate ${ours}; ${RENEWAL_HINT}`;
    // A worker renews its certificate with the token, and takes a staged token only at a boot.
    const isStranded = this.node.role === "worker" && now > new Date(shown.validTo);
    const cure = isStranded ? ", and if it has missed the reboot of a rotation, drain it and restart it by hand" : "";
    return theirs && `it answers, but its certificate ${theirs}; check its clock and this computer's${cure}`;
  }

  protected isOurs(certificate: X509Certificate): boolean {
    return certificatesIn(this.credential.ca).some((authority) => isIssuedBy(certificate, authority));
  }

  protected clientAt(place: string, credential: Credential | undefined): TalosClient {
    const { relay, addresses } = this.node;
    return new TalosClient(place, credential, undefined, relay && addresses[0], this.transport);
  }

  protected async identityOf(client: TalosClient, isConfigured: boolean): Promise<Identity> {
    const [macs, text] = await Promise.all([
      client.hardwareAddresses(),
      isConfigured ? client.machineConfig("v1alpha1") : undefined,
    ]);
    if (macs.length === 0) throw new Error("it lists no network link yet");
    return { macs, ...(text !== undefined && identityIn(this.parse(text))) };
  }

  protected parse(text: string): JsonObject {
    return parseOnce(text);
  }
}
