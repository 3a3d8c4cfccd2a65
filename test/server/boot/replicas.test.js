import { Etcd3 } from "etcd3";
import { describe, expect, onTestFinished, test } from "vitest";
import { IPXE_ASK_AGAIN, IPXE_TO_DISK } from "../../../src/server/boot/scripts.js";
import { EtcdReplica } from "../../../src/server/boot/stores/etcd-replica.js";
import { scratch } from "../../support/files.js";
import { freePort } from "../../support/ports.js";
import { etcd, startEtcd } from "./etcd.js";
import { ask, certificates, eventually, mac, open, profile, script, serve, startServe } from "./support.js";

const ipxe = async ({ url }, number) => (await ask(`${url}/ipxe?mac=${mac(number)}`)).text;
const report = ({ url }, number) => ask(`${url}/installed?mac=${mac(number)}`, { method: "POST" });
const LONG = 600_000;

describe.skipIf(!etcd)("replicas on a real etcd", () => {
  test("answer alike, and one goes on when the other is killed", async () => {
    const { client, folder } = await certificates();
    const { endpoints } = await startEtcd(folder);
    const tls = ["--etcd-ca-file=ca.crt", "--etcd-cert-file=server.crt", "--etcd-key-file=server.key"];
    const args = ["--address=127.0.0.1:0", `--etcd-endpoints=${endpoints}`, ...tls];
    const [a, b] = await Promise.all([startServe(args, { cwd: folder }), startServe(args, { cwd: folder })]);
    const profiles = await open({ etcd: { endpoints, ...client } });
    for (const number of [1, 2]) await profiles.put(profile(number), "pending");
    expect([await ipxe(a, 1), await ipxe(b, 1)]).toEqual([script(1), script(1)]);
    await report(a, 1);
    expect([await ipxe(b, 1), await ipxe(a, 1)]).toEqual([IPXE_TO_DISK, IPXE_TO_DISK]);

    await a.stop();
    expect([await ipxe(b, 1), await ipxe(b, 2)]).toEqual([IPXE_TO_DISK, script(2)]);
    expect(await b.stop("SIGTERM")).toBe(0);
  });

  test.each(["killed", "frozen"])("go on serving while etcd is %s, and catch up", async (outage) => {
    const member = await startEtcd();
    const etcd = { endpoints: member.endpoints, tls: {} };
    const profiles = await open({ etcd: { endpoints: member.endpoints } });
    await profiles.put(profile(1), "installed");
    await profiles.put(profile(2, { served: { talos: "config" } }), "pending");
    const brief = await serve({}, { etcd, staleInstallMs: LONG });
    const lasting = await serve({}, { etcd, staleInstallMs: 0 });
    if (outage === "killed") await member.process.stop();
    else member.process.child.kill("SIGSTOP");

    expect(await Promise.all([ipxe(brief, 1), ipxe(lasting, 1)])).toEqual([IPXE_TO_DISK, IPXE_TO_DISK]);
    expect([await ipxe(brief, 2), await ipxe(lasting, 2)]).toEqual([script(2), IPXE_ASK_AGAIN]);
    const statuses = (path) => Promise.all([brief, lasting].map(async (server) => (await server.get(path)).status));
    expect(await statuses(`/generic?mac=${mac(2)}`)).toEqual([200, 503]);
    expect(await statuses("/healthz")).toEqual([200, 503]);
    const [reported] = await Promise.all([
      report(brief, 2),
      expect(profiles.get(profile(1).id)).rejects.toThrow(/etcd at .* failed/),
    ]);
    expect([reported.status, await ipxe(brief, 2)]).toEqual([503, IPXE_TO_DISK]);

    if (outage === "killed") await member.start();
    else member.process.child.kill("SIGCONT");
    await eventually(() => ipxe(lasting, 2)).toBe(IPXE_TO_DISK);
    await eventually(() => profiles.put(profile(3), "pending").then(() => ipxe(lasting, 3))).toBe(script(3));
  });

  test("are not healthy while etcd has no space, and add no revision by being asked", async () => {
    const { endpoints } = await startEtcd();
    const client = new Etcd3({ hosts: endpoints });
    onTestFinished(() => client.close());
    const revision = async () => (await client.kv.range({ key: Buffer.from("a") })).header.revision;
    const server = await serve({}, { etcd: { endpoints, tls: {} } });
    const before = await revision();
    expect([(await server.get("/healthz")).status, await revision()]).toEqual([200, before]);
    const { header } = await client.maintenance.status();
    await client.maintenance.alarm({ action: "Activate", alarm: "Nospace", memberID: header.member_id });
    await eventually(() => server.get("/healthz")).toMatchObject({
      status: 503,
      text: expect.stringContaining("cannot be written"),
    });
  });

  test("follow matchbox groups by a watch, and forget them when etcd comes back empty", async () => {
    const member = await startEtcd();
    const { endpoints } = member;
    const server = await serve({}, { etcd: { endpoints, tls: {} } });
    const { store } = await open({ etcd: { endpoints } });
    const group = Buffer.from(JSON.stringify({ id: "all", profile: "p", metadata: { rack: "r1" } }));
    await store.commit([], [{ key: "groups/all.json", value: group }]);
    await eventually(async () => (await server.get("/metadata")).text).toContain("RACK=r1");
    await member.process.stop();
    member.folder = scratch();
    await member.start();
    await eventually(async () => (await server.get("/metadata")).status).toBe(404);
  });

  test("do not bring a deleted group back when the reply to its write comes late", async () => {
    const { endpoints } = await startEtcd();
    const replica = await EtcdReplica.open(endpoints, {}, { warn() {}, info() {} });
    onTestFinished(() => replica.close());
    const heard = [];
    replica.watch("groups", (_key, value) => heard.push(value?.toString()));
    const { store } = await open({ etcd: { endpoints } });
    const txn = replica.client.kv.txn.bind(replica.client.kv);
    replica.client.kv.txn = async (request) => {
      const reply = await txn(request);
      await eventually(() => heard).toEqual(["a"]);
      await store.commit([], [{ key: "groups/a.json" }]);
      await eventually(() => heard).toEqual(["a", undefined]);
      return reply;
    };
    await replica.commit([], [{ key: "groups/a.json", value: Buffer.from("a") }]);
    expect(heard).toEqual(["a", undefined]);
  });

  test("use the next endpoint when one is down, and do not start without any", async () => {
    const down = `http://127.0.0.1:${await freePort()}`;
    const profiles = await open({ etcd: { endpoints: [down, ...(await startEtcd()).endpoints] } });
    for (let number = 1; number <= 10; number++) await profiles.put(profile(number), "pending");
    expect(await profiles.list(expect.unreachable)).toHaveLength(10);
    await expect(serve({}, { etcd: { endpoints: [down], tls: {} } })).rejects.toThrow(/check that it runs/);
  });
});
