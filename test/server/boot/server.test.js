import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { GRUB_TO_DISK, IPXE_TO_DISK } from "../../../src/server/boot/scripts.js";
import { DirectoryStore } from "../../../src/server/boot/stores/directory.js";
import { MAX_UNKNOWN, readUnknown, UnknownRecorder } from "../../../src/server/boot/unknown.js";
import { verifyServed } from "../../../src/server/boot/verify.js";
import { scratch, writeFiles } from "../../support/files.js";
import { freePort } from "../../support/ports.js";
import { eventually, mac, profile, script, serve } from "./support.js";

const served = { talos: "token: hunter2 {{.mac}}", install: '{"a":"{{"}', system: '{ "b": "hunter2" }\n' };
const CONFIGS = { talos: "/generic?", install: "/ignition?", system: "/ignition?os=installed&" };

describe("install once", () => {
  test("a machine is served until it reports its install, by any of its MACs, and never after", async () => {
    const server = await serve({
      "groups/all.json": { id: "all", profile: "p" },
      "profiles/p.json": { id: "p", boot: { kernel: "wipe" } },
    });
    const { profiles, get } = server;
    await profiles.put(profile(1, { macs: [mac(1), mac(0xab)], served }), "pending");
    await get(`/ipxe?mac=${mac(1)}`, { method: "HEAD" });
    expect((await get(`/metadata?mac=${mac(1)}`)).text).toContain("FIRESTEEL_STATE=pending\n");
    expect((await get(`/installed?mac=${mac(1)}`)).status).toBe(405);
    expect(await profiles.stateOf(mac(1))).toBe("pending");

    expect([await server.ipxe(1), await server.ipxe(0xab)]).toEqual([script(1), script(1)]);
    expect(await profiles.stateOf(mac(1))).toBe("installing");
    for (const [name, path] of Object.entries(CONFIGS))
      expect((await get(`${path}mac=${mac(1)}`)).text).toBe(served[name]);
    expect((await get(`/installed?mac=${mac(0xab)}`, { method: "POST" })).status).toBe(200);

    await server.close();
    const restarted = await serve({}, { dataPath: server.dataPath });
    for (const query of [
      `mac=${mac(1)}`,
      "mac=52-54-00-00-00-AB",
      "MAC=5254.0000.00ab",
      "mac=5254000000ab&os=x&mac=y",
    ]) {
      expect((await restarted.get(`/ipxe?${query}`)).text).toBe(IPXE_TO_DISK);
      expect((await restarted.get(`/grub?${query}`)).text).toBe(GRUB_TO_DISK);
      for (const path of Object.values(CONFIGS)) expect((await restarted.get(path + query)).status).toBe(404);
      expect((await restarted.get(`/metadata?${query}`)).text).not.toContain("hunter2");
    }
    expect(await profiles.stateOf(mac(1))).toBe("installed");
    expect(JSON.stringify([server.logs, restarted.logs])).not.toContain("hunter2");
  });

  test("GRUB gets URLs as its own paths, and arguments as text", async () => {
    const server = await serve();
    const args = ["url=http://b/i?mac=1&os=2", `note="it's $x"`];
    await server.profiles.put(profile(1, { kernel: "http://b:8080/assets/k", args }), "pending");
    expect((await server.get(`/grub?mac=${mac(1)}`)).text).toBe(
      `linux '(http,b:8080)/assets/k' 'url=http://b/i?mac=1&os=2' 'note=it'\\''s $x'\ninitrd '/assets/initrd'\nboot\n`,
    );
  });
});

describe("an unknown MAC", () => {
  test("gets no script, and is recorded with what it sent", async () => {
    const { get, profiles } = await serve();
    expect((await get(`/installed?mac=${mac(7)}`, { method: "POST" })).status).toBe(404);
    expect((await get(`/ipxe?mac=${mac(7)}&uuid=u-1&serial=A%0AB${"c".repeat(200)}&arch=i386`)).status).toBe(404);
    await eventually(() => readUnknown(profiles.store)).toMatchObject([
      { mac: mac(7), address: "127.0.0.1", uuid: "u-1", serial: `A?B${"c".repeat(61)}` },
    ]);
    const metrics = (await get("/metrics")).text;
    expect(metrics).toContain('firesteel_http_requests_total{route="/ipxe",status="404"} 1');
    expect(metrics).toContain("firesteel_unknown_requests_total 1");
  });

  test("pushes out the oldest once there are too many", async () => {
    const store = new DirectoryStore(scratch());
    const recorder = new UnknownRecorder(store, expect.unreachable);
    for (let number = 0; number < 3 * MAX_UNKNOWN; number++) recorder.note(mac(number), "127.0.0.1", new Map());
    await recorder.close();
    const kept = await readUnknown(store);
    expect([kept.length, kept[0].mac]).toEqual([MAX_UNKNOWN, mac(2 * MAX_UNKNOWN)]);
  });

  test("stays on the list through another client's flood, saved or not", async () => {
    const store = new DirectoryStore(scratch());
    for (const real of [1, 2]) {
      const recorder = new UnknownRecorder(store, expect.unreachable);
      recorder.note(mac(real), `127.0.1.${real}`, new Map());
      for (let number = 0; number < 3 * MAX_UNKNOWN; number++)
        recorder.note(mac(real * 10_000 + number), "127.0.0.1", new Map());
      await recorder.close();
    }
    const kept = (await readUnknown(store)).map((machine) => machine.mac);
    expect([kept.length, ...kept.slice(0, 2)]).toEqual([MAX_UNKNOWN, mac(1), mac(2)]);
  });
});

test("/healthz fails while the store cannot be written, and leaves no file", async () => {
  const { get, dataPath, logs } = await serve({ "firesteel/machines": "a file in the folder's place" });
  expect((await get("/healthz")).status).toBe(503);
  expect(logs).toContainEqual(expect.objectContaining({ error: expect.stringContaining("ENOTDIR") }));
  rmSync(join(dataPath, "firesteel/machines"));
  await eventually(() => get("/healthz")).toEqual({ status: 200, text: "ok\n" });
  expect(readdirSync(join(dataPath, "firesteel/machines"))).toEqual([]);
});

test.each([
  ["sends nothing", ""],
  ["stops within its request", "GET /ipxe HTTP/1.1\r\n"],
  ["stops reading a download", "GET /assets/image HTTP/1.1\r\nHost: boot\r\n\r\n"],
])("a client that %s is closed", async (_name, request) => {
  const size = 32 * 2 ** 20;
  const server = await serve({ "assets/image": Buffer.alloc(size) }, { stalledMs: 200 });
  const socket = connect(new URL(server.url).port, "127.0.0.1").on("error", () => {});
  socket.write(request);
  // Before the server has logged the download, this client reads nothing.
  if (request.includes("assets")) await eventually(() => server.logs.at(-1).url).toBe("/assets/image");
  await new Promise((resolve) => socket.on("close", resolve).resume());
  expect(socket.bytesRead).toBeLessThan(size);
});

describe("assets", () => {
  /** Sends the path as it is, which `fetch` would tidy. */
  async function raw(url, path) {
    const [response] = await once(get(url, { path }), "response");
    return { status: response.statusCode, text: await text(response) };
  }

  test("are served whole, by range, and through links that stay inside", async () => {
    const { get, dataPath } = await serve({ "assets/v1/a b": "0123456789" });
    symlinkSync("v1", join(dataPath, "assets/current"));
    expect(await get("/assets/current/a%20b")).toEqual({ status: 200, text: "0123456789" });
    expect(await get("/assets/v1/a%20b", { headers: { range: "bytes=2-4" } })).toEqual({ status: 206, text: "234" });
    expect((await get("/assets/v1/a%20b", { headers: { range: "bytes=20-" } })).status).toBe(416);
  });

  test("arrive unchanged where they are empty, or span several blocks", async () => {
    const image = randomBytes(9_000_001);
    const { url } = await serve({ "assets/image": image, "assets/empty": "" });
    const pull = async (name, headers) =>
      Buffer.from(await (await fetch(`${url}/assets/${name}`, { headers })).arrayBuffer());
    const [whole, part] = await Promise.all([pull("image"), pull("image", { range: "bytes=7-2000000" })]);
    expect(whole.equals(image)).toBe(true);
    expect(part.equals(image.subarray(7, 2_000_001))).toBe(true);
    expect(await pull("empty")).toHaveLength(0);
  });

  test("are not served from memory once the file has been overwritten", async () => {
    const { get, dataPath } = await serve({ "assets/image": "older" });
    expect((await get("/assets/image")).text).toBe("older");
    // A file's times advance only with the kernel's tick.
    await sleep(20);
    writeFiles(dataPath, { "assets/image": "newer" });
    expect((await get("/assets/image")).text).toBe("newer");
  });

  test("fail where the file gets shorter meanwhile", async () => {
    const { url, dataPath } = await serve({ "assets/image": Buffer.alloc(32 * 2 ** 20) });
    const response = await fetch(`${url}/assets/image`);
    writeFiles(dataPath, { "assets/image": "" });
    await expect(response.arrayBuffer()).rejects.toThrow();
  });

  test.runIf(process.platform === "linux")("are closed when their client leaves", async () => {
    const { url, dataPath } = await serve({ "assets/image": Buffer.alloc(32 * 2 ** 20) });
    const { ino } = statSync(join(dataPath, "assets/image"));
    const isOpen = () =>
      readdirSync("/proc/self/fd").some(
        (fd) => statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false })?.ino === ino,
      );
    const socket = connect(new URL(url).port, "127.0.0.1");
    // The second answer waits for the first.
    socket.write("GET /assets/image HTTP/1.1\r\nHost: boot\r\n\r\n".repeat(2));
    await once(socket, "readable");
    expect(isOpen()).toBe(true);
    socket.destroy();
    await eventually(isOpen).toBe(false);
  });

  test("include the checksum that was noted for a sysext", async () => {
    const path = "assets/sysext/.kubernetes-v1.34.3-x86-64.raw.sha256";
    const { get } = await serve({ [path]: "the sum", [path.replace(/sha256$/, "part")]: "unverified" });
    expect(await get(`/${path}`)).toEqual({ status: 200, text: "the sum" });
    expect((await get(`/${path.replace(/sha256$/, "part")}`)).status).toBe(404);
  });

  test("are all that a path can reach", async () => {
    const { url, dataPath } = await serve({ private: "hunter2", "assets/v1/.k.part": "hunter2" });
    symlinkSync("../private", join(dataPath, "assets/link"));
    const paths = ["../private", "%2e%2e/private", "v1/..%2f..%2fprivate", "..%5cprivate", `/${dataPath}/private`];
    for (const path of [...paths, "link", "v1/.k.part", "v1", "", "%", "a%00b"]) {
      const { status, text } = await raw(url, `/assets/${path}`);
      expect([400, 403, 404], path).toContain(status);
      expect(text).not.toContain("hunter2");
    }
  });

  test("that are under way finish before the server stops", async () => {
    const size = 32 * 2 ** 20;
    const server = await serve({ "assets/image": Buffer.alloc(size) });
    const response = await fetch(`${server.url}/assets/image`);
    const closed = server.close(600_000);
    expect((await response.arrayBuffer()).byteLength).toBe(size);
    await closed;
    await expect(fetch(`${server.url}/healthz`)).rejects.toThrow();
  });
});

describe("reading a profile back", () => {
  const assets = [{ path: "v1/kernel" }];

  test("changes no state, waits for a lagging server, and asks for each asset once", async () => {
    const server = await serve({ "assets/v1/kernel": "k" });
    const numbers = [1, 2, 3];
    const checks = numbers.map((number) => verifyServed(`${server.url}/`, profile(number), assets, 600_000));
    await eventually(() => server.logs.some(({ status }) => status === 404)).toBe(true);
    for (const number of numbers) await server.profiles.put(profile(number), "pending");
    await Promise.all(checks);
    expect(await server.profiles.stateOf(mac(1))).toBe("pending");
    expect(server.logs.filter(({ url }) => url === "/assets/v1/kernel")).toHaveLength(1);
  });

  test("tells a wrong store, a missing asset and a silent server apart", async () => {
    const { url, profiles, dataPath } = await serve();
    await expect(verifyServed(url, profile(1), [], 0)).rejects.toThrow(/^node1: .* answers 404 .* own store/);
    await profiles.put(profile(1), "installed");
    await expect(verifyServed(url, profile(1, { args: [] }), [], 0)).rejects.toThrow(/serves another one/);
    await expect(verifyServed(url, profile(1), assets, 0)).rejects.toThrow(/lacks .*v1\/kernel.*firesteel assets/);
    writeFiles(dataPath, { "assets/v1/kernel": "k" });
    await verifyServed(url, profile(1), assets, 0);
    const silent = `http://127.0.0.1:${await freePort()}`;
    await expect(verifyServed(silent, profile(1), [], 0)).rejects.toThrow(/does not answer \(.*ECONNREFUSED/);
  });
});
