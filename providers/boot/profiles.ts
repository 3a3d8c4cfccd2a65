import { UserError } from "../../components/spec/problems.js";
import type { ClusterSettings } from "../../components/spec/schema.js";
import { withPort } from "../../components/spec/values.js";
import { readTls } from "./pem.js";
import { StoredProfiles } from "./stored-profiles.js";
import { DirectoryStore } from "./stores/directory.js";

export type { BootProfile, InstallState, MachineRecord } from "./records.js";
export type Profiles = StoredProfiles;
export type StoreSettings = NonNullable<ClusterSettings["boot"]>["store"];

/** Matchbox's custom for `--rpc-address`. */
const RPC_PORT = 8081;

/** Secrets must be filled in already. `ca`, `cert` and `key` are each a path or PEM text. */
export async function openProfiles({ directory, grpc, etcd }: StoreSettings): Promise<Profiles> {
  if (directory !== undefined) return new StoredProfiles(new DirectoryStore(directory));
  if (etcd) {
    const { EtcdStore } = await import("./stores/etcd.js");
    return new StoredProfiles(
      new EtcdStore(
        etcd.endpoints,
        readTls(etcd, (name) => `boot.store.etcd.${name}`),
      ),
    );
  }
  if (!grpc) throw new UserError("boot.store names no store; give one of directory, grpc and etcd");
  const { Connection, RemoteStore } = await import("./stores/remote.js");
  const address = withPort(grpc.address, RPC_PORT);
  const connection = new Connection(
    address,
    readTls(grpc, (name) => `boot.store.grpc.${name}`),
  );
  const remote = new RemoteStore(connection);
  const isFiresteel = await remote.isServed().catch((error: unknown) => {
    connection.close();
    throw error;
  });
  if (isFiresteel) return new StoredProfiles(remote);
  const { StockMatchboxStore } = await import("./stores/stock-matchbox.js");
  return new StoredProfiles(new StockMatchboxStore(connection), false);
}
