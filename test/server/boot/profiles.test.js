// One contract, over every store.
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { IPXE_TO_DISK } from "../../../src/server/boot/scripts.js";
import { StoredProfiles } from "../../../src/server/boot/stored-profiles.js";
import { Connection } from "../../../src/server/boot/stores/remote.js";
import { StockMatchboxStore } from "../../../src/server/boot/stores/stock-matchbox.js";
import { verifyServed } from "../../../src/server/boot/verify.js";
import { readTls } from "../../../src/server/shell/pem.js";
import { freePort } from "../../support/ports.js";
import { etcd, startEtcd } from "./etcd.js";
import { certificates, MATCHBOX, mac, open, profile, script, serve, startMatchbox } from "./support.js";

async function remote() {
  const tls = await certificates();
  const server = await serve({}, { rpc: { address: "127.0.0.1:0", tls: tls.server } });
  return { server, store: { grpc: { address: server.rpcAddress.replace("127.0.0.1", "localhost"), ...tls.client } } };
}

const stores = {
  async directory() {
    const server = await serve();
    return { server, store: { directory: server.dataPath } };
  },
  remote,
  async etcd() {
    const { endpoints } = await startEtcd();
    return { server: await serve({}, { etcd: { endpoints, tls: {} } }), store: { etcd: { endpoints } } };
  },
  async matchbox() {
    const server = await startMatchbox();
    return { server, store: { grpc: server.grpc } };
  },
};
const isMissing = { etcd: !etcd, matchbox: !MATCHBOX };

describe.each(Object.keys(stores))("the %s store", (kind) => {
  const check = (name, body) =>
    test.skipIf(isMissing[kind])(name, async () => {
      const { server, store } = await stores[kind]();
      const ipxe = (number) => server.get(`/ipxe?mac=${mac(number)}`);
      await body({ server, store, ipxe, profiles: await open(store) });
    });

  check("creates, reads, updates and removes a profile", async ({ server, profiles, ipxe }) => {
    expect(profiles.keepsState).toBe(kind !== "matchbox");
    expect(await profiles.get(profile(1).id)).toBeUndefined();
    const first = profile(1, { macs: [mac(1), mac(2)], served: { talos: "a: '{{ .Values.b }}' {{{ é\r\n" } });
    await profiles.put(first, "pending");
    await verifyServed(server.url, first, []);
    expect(await profiles.get(first.id)).toEqual({ profile: first, state: "pending" });
    expect((await ipxe(2)).text).toBe(script(1));
    expect((await server.get(`/generic?mac=${mac(1)}`)).text).toBe(first.served.talos);

    const second = profile(1, { name: "renamed", macs: [mac(2), mac(3)], args: ["node=9"] });
    await profiles.put(second, "pending");
    await verifyServed(server.url, second, []);
    expect([(await ipxe(1)).status, (await ipxe(3)).text]).toEqual([404, script(9)]);
    expect((await server.get(`/generic?mac=${mac(2)}`)).status).toBe(404);
    expect((await profiles.list(expect.unreachable)).map((record) => record.profile)).toEqual([second]);

    await profiles.remove(first.id);
    await profiles.remove(first.id);
    expect([await profiles.get(first.id), (await ipxe(2)).status]).toEqual([undefined, 404]);
    await expect(profiles.setState(mac(2), "installed")).rejects.toThrow(/no profile with the MAC/);
  });

  check("keeps a machine installed through every edit, until it is re-armed", async ({ server, profiles, ipxe }) => {
    const ignition = (name) => JSON.stringify({ ignition: { version: "3.4.0" }, passwd: { users: [{ name }] } });
    const served = { install: ignition("first"), system: ignition("second") };
    const configs = () => Promise.all(["", "&os=installed"].map((os) => server.get(`/ignition?mac=${mac(1)}${os}`)));
    await profiles.put(profile(1, { served }), "pending");
    expect((await configs()).map(({ text }) => JSON.parse(text).passwd.users[0].name)).toEqual(["first", "second"]);
    await profiles.setState(mac(1).toUpperCase(), "installed");
    expect((await configs()).map(({ status }) => status)).toEqual([404, 404]);

    await profiles.put(profile(1, { served, macs: [mac(2)], args: ["node=2"] }), "pending");
    expect(await profiles.stateOf(mac(2))).toBe("installed");
    expect((await ipxe(2)).text).toContain("sanboot");

    await profiles.put(profile(3, { macs: [mac(2)] }), "pending");
    expect(await profiles.get(profile(1).id)).toMatchObject({ profile: { macs: [] } });
    await profiles.remove(profile(1).id);
    expect(await profiles.stateOf(mac(2))).toBe("installed");

    await profiles.put(profile(4), "pending");
    await profiles.put(profile(4, { macs: [mac(2)] }), "pending");
    expect((await ipxe(2)).text).toContain("sanboot");

    await profiles.setState(mac(2), "pending");
    expect((await ipxe(2)).text).toBe(script(4));
  });

  check("gives a MAC to one of several owners that race for it, until it is released", async ({ store, profiles }) => {
    const rivals = [1, 2, 3, 4].map((number) =>
      profile(number, { owner: `stack${number}`, macs: [mac(number), mac(9)] }),
    );
    // A stock matchbox cannot keep separate clients apart.
    const clients = await Promise.all(rivals.map(() => (kind === "matchbox" ? profiles : open(store))));
    const results = await Promise.allSettled(rivals.map((rival, index) => clients[index].put(rival, "installed")));
    const [winner, ...more] = rivals.filter((_rival, index) => results[index].status === "fulfilled");
    expect(more).toEqual([]);
    const loser = rivals.find((rival) => rival !== winner);
    expect(results[rivals.indexOf(loser)].reason.message).toMatch(
      new RegExp(`${mac(9)} belongs to ${winner.name} of ${winner.owner}.*firesteel machines release ${mac(9)}`),
    );
    expect([await profiles.get(loser.id), await profiles.stateOf(loser.macs[0])]).toEqual([undefined, undefined]);
    await expect(profiles.put({ ...winner, owner: "other" }, "pending")).rejects.toThrow(/belongs to/);

    expect([await profiles.release(mac(9)), await profiles.release(mac(9))]).toEqual([true, false]);
    await profiles.put(loser, "pending");
    expect([await profiles.stateOf(mac(9)), await profiles.stateOf(winner.macs[0])]).toEqual([
      "installed",
      "installed",
    ]);
  });

  check("a released machine that was installed stays so, unless it is re-armed", async ({ profiles, ipxe }) => {
    const heir = (number) => profile(number + 10, { owner: "new secrets", macs: [mac(number)] });
    for (const number of [1, 2]) await profiles.put(profile(number), "installed");
    await profiles.put(profile(3), "pending");
    await expect(profiles.put(heir(1), "pending")).rejects.toThrow(/firesteel secrets import.*machines release/);
    for (const number of [1, 2, 3]) await profiles.release(mac(number));
    expect((await ipxe(1)).text).toContain("sanboot");
    await profiles.arm(mac(2), { now: new Date() });

    for (const number of [1, 2, 3]) await profiles.put(heir(number), "pending");
    const records = await profiles.list(expect.unreachable);
    expect(records.map(({ profile, state }) => `${profile.name} ${state}`).sort()).toEqual([
      "node11 installed",
      "node12 pending",
      "node13 pending",
    ]);
  });

  check("holds a config's secrets only while its machine is armed", async ({ server, profiles, ipxe }) => {
    const given = profile(1, { served: { talos: "key: SECRET" }, templates: { talos: "key: ?" } });
    const stored = async () => JSON.stringify(await profiles.get(given.id));
    await profiles.put(given, "pending");
    await profiles.advance(mac(1), "installed");
    expect(await stored()).not.toContain("SECRET");
    await profiles.put(given, "installed");
    expect(await stored()).not.toContain("SECRET");
    await verifyServed(server.url, given, []);

    await profiles.arm(mac(1), { now: new Date() });
    expect((await ipxe(1)).text).toContain("sanboot");
    await profiles.arm(mac(1), { now: new Date(), fill: (text) => text.replace("?", "SECRET") });
    expect([(await ipxe(1)).text, (await server.get(`/generic?mac=${mac(1)}`)).text]).toEqual([
      script(1),
      "key: SECRET",
    ]);
  });
});

test.each([
  ["a newline in an argument", { args: ["a", "b\nshell"] }, /kernel argument 2 holds a line break/],
  ["a carriage return in the kernel", { kernel: "k\rshell" }, /the kernel holds a line break/],
  ["a final backslash", { initrd: ["i\\"] }, /initrd 1 .* backslash/],
  ["a second command", { args: ["quiet ; shell"] }, /ends an iPXE command/],
  ["a comment", { args: ["#quiet"] }, /ends an iPXE command/],
  ["a newline in the name", { name: "a\nshell" }, /"a\\nshell": its name holds a control character/],
  ["a bad MAC", { macs: ["../../x"] }, /not a MAC address/],
  ["no MAC", { macs: [] }, /from 1 to 32 MACs/],
])("refuses %s, and stores nothing", async (_name, changes, message) => {
  const { profiles, dataPath } = await serve();
  await expect(profiles.put(profile(1, changes), "pending")).rejects.toThrow(message);
  expect(readdirSync(dataPath)).toEqual([]);
});

describe("a remote store", () => {
  test("refuses a client of another CA", async () => {
    const { store } = await remote();
    const { cert, key } = (await certificates()).client;
    await expect(open({ grpc: { ...store.grpc, cert, key } })).rejects.toThrow(/come from the server's CA/);
  });

  test("takes an outage for an error, not for a missing profile", async () => {
    const { server, store } = await remote();
    const profiles = await open(store);
    await profiles.put(profile(1), "installed");
    expect(await server.ipxe(1)).toBe(IPXE_TO_DISK);
    await server.close();
    await expect(profiles.get(profile(1).id)).rejects.toThrow(/the boot store at localhost/);
  });

  test("has a bounded number of calls under way, however many nodes ask at once", async () => {
    const profiles = await open((await remote()).store);
    let [now, most] = [0, 0];
    const call = vi.spyOn(Connection.prototype, "call").mockImplementation(async () => {
      most = Math.max(most, ++now);
      await new Promise(setImmediate);
      now--;
      return { committed: true };
    });
    onTestFinished(() => call.mockRestore());
    await Promise.all(Array.from({ length: 200 }, (_, number) => profiles.put(profile(number), "pending")));
    expect([most, call.mock.calls.length]).toEqual([32, 200 * 3]);
  });

  test("names a bad key without quoting it", async () => {
    const { client } = await certificates();
    const grpc = { address: `localhost:${await freePort()}`, ...client };
    const bare = client.key.split("\n")[1];
    await expect(open({ grpc: { ...grpc, key: bare } })).rejects.toThrow(/^boot.store.grpc.key: cannot read the file /);
    const { key } = (await certificates()).client;
    await expect(open({ grpc: { ...grpc, key } })).rejects.toThrow("key is not the key of boot.store.grpc.cert");
  });
});

test("through matchbox's API, a machine counts as installed only once nothing installs it, wherever a write breaks off", async () => {
  const { server, store } = await remote();
  const connection = new Connection(store.grpc.address, readTls(store.grpc, String));
  onTestFinished(() => connection.close());
  let writesLeft = Infinity;
  const call = async (method, request) =>
    /(Put|Delete)$/.test(method.path) && writesLeft-- <= 0 ? Promise.reject("cut") : connection.call(method, request);
  const profiles = new StoredProfiles(new StockMatchboxStore({ call }), false);
  await profiles.put(profile(1, { served: { talos: "secret" } }), "pending");
  let writes = 0;
  for (let isCut = true; isCut; writes++) {
    writesLeft = writes;
    isCut = await profiles.setState(mac(1), "installed").then(
      () => false,
      (error) => error === "cut" || Promise.reject(error),
    );
    writesLeft = Infinity;
    await profiles.setState(mac(1), "installed");
    expect(await server.ipxe(1)).toContain("sanboot");
    expect((await server.get(`/generic?mac=${mac(1)}`)).status).toBe(404);
    await profiles.setState(mac(1), "pending");
  }
  expect(writes).toBeGreaterThan(5);
});

describe.skipIf(!MATCHBOX)("a stock matchbox", () => {
  test("keeps the MAC of a group that is not ours", async () => {
    const { grpc } = await startMatchbox({ "groups/a.json": { id: "a", profile: "p", selector: { mac: mac(1) } } });
    await expect((await open({ grpc })).put(profile(1), "pending")).rejects.toThrow(/belongs to the group "a"/);
  });

  test("shows an outside deletion as drift, and has no secret left once the profile is removed", async () => {
    const { grpc, dataPath, get } = await startMatchbox();
    const profiles = await open({ grpc });
    const wanted = profile(1, { served: { talos: "hunter2" } });
    await profiles.put(wanted, "pending");
    rmSync(join(dataPath, "profiles"), { recursive: true });
    expect((await profiles.get(wanted.id)).profile.kernel).toBe("");
    await profiles.put(wanted, "pending");
    expect((await get(`/ipxe?mac=${mac(1)}`)).text).toBe(script(1));
    await profiles.remove(wanted.id);
    const files = readdirSync(dataPath, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    expect(files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8")).sort()).toEqual(["", "k"]);
  });
});
