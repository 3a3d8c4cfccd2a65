// How the programs that run inside a lab talk to it: JSON over a Unix socket in the lab's folder.
import { once } from "node:events";
import { createServer, request, type Server } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { UserError } from "../components/spec/problems.js";
import { messageOf } from "../providers/wait.js";
import type { Fault } from "./core/faults.js";
import type { NodeSummary } from "./core/machine.js";
import type { ClusterSummary } from "./core/world.js";

/** What the lab needs of a cluster file. */
export interface Inventory extends ClusterSummary {
  readonly nodes: readonly (NodeSummary & { readonly dial?: string | undefined })[];
  /** The IDs of schematics that the file names outright. */
  readonly schematics: readonly string[];
}

/** Where everything that the file names is in the lab. */
export interface Redirection {
  /** In the order of the inventory's nodes. */
  readonly nodes: readonly { readonly dial: string; readonly maintenanceAddress?: string | undefined }[];
  readonly kubernetes: string;
  readonly bootUrl: string;
  readonly store: string;
  readonly assets: string;
  readonly factory: string;
  readonly s3: {
    readonly endpoint: string;
    readonly bucket: string;
    readonly accessKeyId: string;
    readonly secretAccessKey: string;
  };
  readonly snapshots: string;
  readonly hooks: boolean;
  readonly timeoutMs: number;
}

export interface MachineRow {
  readonly name: string;
  readonly endpoint: string;
  readonly state: string;
}

export interface Control {
  admit(inventory: Inventory): Promise<Redirection>;
  fault(fault: { node: string; kind: Fault }): Promise<void>;
  machines(nothing: null): Promise<MachineRow[]>;
}

const socketIn = (directory: string): string => join(directory, "control");

export async function serveControl(directory: string, control: Control): Promise<Server> {
  const server = createServer(async (incoming, response) => {
    try {
      const result = await control[incoming.url?.slice(1) as keyof Control]((await json(incoming)) as never);
      response.end(JSON.stringify({ result }));
    } catch (error) {
      response.end(JSON.stringify({ error: messageOf(error) }));
    }
  });
  await once(server.listen(socketIn(directory)), "listening");
  return server;
}

/** Calls the lab in which this process runs. */
export async function callLab<Name extends keyof Control>(
  name: Name,
  argument: Parameters<Control[Name]>[0],
): Promise<Awaited<ReturnType<Control[Name]>>> {
  const directory = process.env.FIRESTEEL_LAB;
  if (!directory) throw new UserError("this works only inside a lab; start one with `firesteel lab FILE`");
  const call = request({ socketPath: socketIn(directory), method: "POST", path: `/${name}`, agent: false });
  const [response] = await once(call.end(JSON.stringify(argument)), "response").catch(() => {
    throw new UserError(`the lab in ${directory} has ended; start another with \`firesteel lab FILE\``);
  });
  const { result, error } = (await json(response)) as { result: Awaited<ReturnType<Control[Name]>>; error?: string };
  if (error !== undefined) throw new UserError(error);
  return result;
}
