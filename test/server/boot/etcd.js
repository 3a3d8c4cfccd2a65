import { scratch } from "../../support/files.js";
import { judge } from "../../support/judges.js";
import { freePort } from "../../support/ports.js";
import { start } from "./support.js";

export const etcd = judge("etcd");

/** A real etcd of one member. With `tlsFolder`, clients need a certificate. */
export async function startEtcd(tlsFolder) {
  const client = `${tlsFolder ? "https://localhost" : "http://127.0.0.1"}:${await freePort()}`;
  const peer = `http://127.0.0.1:${await freePort()}`;
  const tls = ["--client-cert-auth", "--trusted-ca-file=ca.crt", "--cert-file=server.crt", "--key-file=server.key"];
  const member = {
    endpoints: [client],
    folder: scratch(),
    async start() {
      const args = [
        ...[`--data-dir=${member.folder}`, `--listen-client-urls=${client}`, `--advertise-client-urls=${client}`],
        ...[`--listen-peer-urls=${peer}`, `--initial-advertise-peer-urls=${peer}`, `--initial-cluster=default=${peer}`],
        ...["--heartbeat-interval=20", "--election-timeout=200", ...(tlsFolder ? tls : [])],
      ];
      member.process = start(etcd, args, { cwd: tlsFolder });
      await member.process.until(/ready to serve client requests/);
    },
  };
  await member.start();
  return member;
}
