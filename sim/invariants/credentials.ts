// That a rotation never locks the stack out, and that in the end it locks the old credentials out.
import { type ParsedKey, utils } from "ssh2";
import { memoize } from "../../src/base/memoize.js";
import type { Clients, Credential } from "../../src/base/pki/bundle.js";
import { raised } from "../../src/base/pki/generations.js";
import { type Keyring, newestOf } from "../../src/base/pki/keyring.js";
import { sshKeyOf } from "../../src/base/pki/ssh.js";
import { stackStateOf } from "../../src/cli/stack.js";
import type { JournalEntry } from "../../src/lab/core/journal.js";
import type { Machine } from "../../src/lab/core/model.js";
import { installationOf as flatcarOn } from "../../src/lab/flatcar/node.js";
import { Config } from "../../src/lab/talos/config.js";
import { TalosListener } from "../../src/lab/talos/listener.js";
import { installationOf } from "../../src/lab/talos/node.js";
import { stored } from "../../src/state/codec.js";
import { ofKind } from "../../src/state/saved.js";
import { nodesOf } from "../history/file.js";
import { isWhole } from "../history/moves.js";
import { groupsOf } from "../site/identities.js";
import type { Result, Stack } from "../stack.js";
import type { Ledger, Run } from "./ledger.js";

/** A server on a machine: the CAs whose clients it lets in, and a certificate that its own CA has signed. */
interface Door {
  readonly api: keyof Omit<Clients, "notAfter">;
  readonly clientsOf: string;
  readonly shows: string;
}

const publicKeyOf = memoize((key) => (utils.parseKey(key) as ParsedKey).getPublicSSH().toString("base64"));

const letsIn = ({ clientsOf }: Door, { crt }: Credential): boolean => groupsOf(crt, clientsOf) !== undefined;
const opens = (door: Door, credential: Credential): boolean =>
  letsIn(door, credential) && groupsOf(door.shows, credential.ca) !== undefined;

function doorsOf({ boot, world }: Machine): Door[] {
  if (!boot?.isOnline) return [];
  const { listener } = boot;
  const talos = listener instanceof TalosListener && listener.door.isMutual ? listener.certificate : undefined;
  const own = [...world.clusters.values()].map((cluster) => cluster.controlPlaneOf(boot)).find(Boolean);
  const doors: Door[] = talos ? [{ api: "talos", clientsOf: talos.ca, shows: talos.crt }] : [];
  if (!own) return doors;
  const { authority, accepted = [] } = own;
  return [...doors, { api: "kubernetes", clientsOf: [authority.crt, ...accepted].join(""), shows: authority.crt }];
}

/** Undefined where no Flatcar is installed. Only the public half of the key is compared, as sshd does first. */
function sshdLetsIn(machine: Machine, privateKey: string): boolean | undefined {
  return flatcarOn(machine)?.authorizedKeys.includes(publicKeyOf(privateKey));
}

function nextTokenOf(machine: Machine): string | undefined {
  const text = installationOf(machine)?.config;
  return text && new Config(text, 0).token;
}

export class Credentials {
  /** They were at work when the last rotation was asked for, and have been reachable ever since. */
  private members = new Set<Machine>();
  /** Dead for a while and still in the file, as a run began that was to begin a rotation. */
  private missing: Machine[] = [];

  constructor(
    private readonly ledger: Ledger,
    private readonly stack: Stack,
  ) {}

  onBegin({ command, file }: Run): void {
    const { ledger } = this;
    this.missing = [];
    const keyring = file.rotation && stackStateOf(this.stack.resources).keyring;
    if (!keyring || command.run !== "up" || raised(keyring.current.generations, file.rotation).length === 0) return;
    const { cluster, applied } = ledger;
    for (const machine of ledger.machines) if (!ledger.ailmentOf(machine, cluster)) this.members.add(machine);
    const staysAsItIs = (machine: Machine): boolean => {
      const [old, node] = [applied && ledger.nodeOf(machine, applied), ledger.nodeOf(machine, file)];
      return node !== undefined && old !== undefined && old.reinstall === node.reinstall;
    };
    const dead = cluster.nodes.flatMap(({ machine, isReady }) =>
      machine?.faults.has("dead") && !isReady ? machine : [],
    );
    if (isWhole(command)) this.missing = dead.filter(staysAsItIs);
  }

  onStrike(machine: Machine): void {
    this.members.delete(machine);
  }

  onEvent({ event }: JournalEntry, machine: Machine): void {
    if (this.members.size === 0) return;
    if (event === "reset") this.members.delete(machine);
    if (event === "locked-out" && this.members.has(machine))
      this.ledger.violate("credentials", `the API servers no longer let the kubelet of ${machine.name} in`);
    const dead = this.missing.find(({ faults }) => faults.has("dead"));
    if (event === "apply" && dead)
      this.ledger.violate("credentials", `${machine.name} was changed for a rotation that ${dead.name} must miss`);
    if (event === "apply" || event === "ready") this.check();
  }

  onEnd({ command, file }: Run, { status }: Result): void {
    if (command.run === "destroy") this.members.clear();
    const keyring = this.check();
    const isDone = command.run === "up" && status === "succeeded" && isWhole(command);
    if (!keyring || !isDone || nodesOf(file).some(({ isPaused }) => isPaused)) return;
    for (const machine of this.members) {
      if (!this.ledger.nodeOf(machine, file)) continue;
      const keys = new Set(keyring.all.map(({ bundle }) => sshKeyOf(bundle).privateKey));
      if ([...keys].slice(0, -1).some((key) => sshdLetsIn(machine, key)))
        this.ledger.violate("exit-0", `up succeeded, but ${machine.name} takes an old SSH key`);
      for (const door of doorsOf(machine)) {
        const { ca } = newestOf(keyring).clients[door.api];
        if (keyring.all.some(({ clients }) => clients[door.api].ca !== ca && letsIn(door, clients[door.api])))
          this.ledger.violate(
            "exit-0",
            `up succeeded, but the ${door.api} API of ${machine.name} takes an old credential`,
          );
      }
    }
  }

  /** Against the state as a kill at this moment would leave it. */
  private check(): Keyring | undefined {
    if (this.members.size === 0 || this.ledger.areSecretsLost) return undefined;
    const { ledger } = this;
    const resources = this.stack.savedSoFar;
    const { keyring, roster } = stackStateOf(resources);
    if (!keyring) return undefined;
    const machines = new Map(ofKind(resources, "Machine").map(({ id, outputs }) => [id, outputs?.access]));
    const tokens = ledger.machines.filter((each) => doorsOf(each).length > 0 && each.node.role === "controlplane");
    const stackKey = sshKeyOf(keyring.current.bundle).privateKey;
    const served = [keyring.current.bundle.trustdinfo.token, ...tokens.map(nextTokenOf)];
    for (const machine of this.members) {
      if (!roster?.nodes.some(({ name }) => ledger.namesOf(machine).includes(name))) continue;
      const { talos: own, sshKey } = stored.Machine.access.readOptional(machines.get(machine.name)) ?? {};
      if ([stackKey, sshKey ?? stackKey].some((key) => sshdLetsIn(machine, key) === false))
        ledger.violate("credentials", `${machine.name} refuses an SSH key that the state has for it`);
      for (const door of doorsOf(machine)) {
        if (!opens(door, keyring.clients[door.api]))
          ledger.violate("credentials", `the state has no credential for the ${door.api} API of ${machine.name}`);
        if (door.api === "talos" && own && !letsIn(door, own))
          ledger.violate("credentials", `${machine.name} refuses the credential of its Machine`);
      }
      const token = machine.node.role === "worker" && nextTokenOf(machine);
      if (token && tokens.length > 0 && !served.includes(token) && tokens.length === this.controlPlaneCount)
        ledger.violate("credentials", `${machine.name} would boot with a token that no control plane takes`);
    }
    return keyring;
  }

  private get controlPlaneCount(): number {
    return this.ledger.cluster.etcds.at(-1)?.voters.length ?? 0;
  }
}
