import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, openSync, readFileSync, statSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ask, eventually, mac, open, profile, script, serve, startServe } from "../../server/boot/support.js";
import { scratch } from "../../support/files.js";
import { freePort } from "../../support/ports.js";
import { FIRESTEEL, firesteel } from "../../support/run.js";

test("takes matchbox's flags and variables, logs JSON, and stops on SIGTERM", async () => {
  const data = scratch({ "assets/kernel": "k" });
  await (await open({ directory: data })).put(profile(1), "pending");
  const env = { MATCHBOX_DATA_PATH: data, MATCHBOX_ADDRESS: "not this one", MATCHBOX_LOG_LEVEL: "" };
  const server = await startServe(["-address=127.0.0.1:0", "-assets-path", "", "-web-ssl=false"], { env });
  expect((await ask(`${server.url}/ipxe?mac=${mac(1)}`)).text).toBe(script(1));
  expect((await ask(`${server.url}/assets/kernel`)).status).toBe(404);
  expect(await ask(`${server.url}/healthz`)).toEqual({ status: 200, text: "ok\n" });
  expect(await server.stop("SIGTERM")).toBe(0);
  const logs = server.output
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(logs).toContainEqual(expect.objectContaining({ level: "info", match: "node1", status: 200, msg: "install" }));
  expect(logs.at(-1).msg).toBe("stopping");
});

test.for(["on a full disk", "closed", "never read"])(
  "serves, and stops on SIGTERM, with a log that is %s",
  async (kind, { skip }) => {
    const isFull = kind === "on a full disk";
    if (isFull && !existsSync("/dev/full")) skip();
    const address = `127.0.0.1:${await freePort()}`;
    const args = [FIRESTEEL, "serve", `-address=${address}`, `-data-path=${scratch()}`];
    const child = spawn(process.execPath, args, {
      stdio: ["ignore", "ignore", isFull ? openSync("/dev/full", "w") : "pipe"],
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    const exited = once(child, "exit");
    if (kind === "closed") child.stderr.destroy();
    await eventually(() => ask(`http://${address}/`)).toMatchObject({ status: 200 });
    // More lines than a pipe holds.
    for (let count = 0; count < 100; count++)
      expect((await ask(`http://${address}/?${"a".repeat(10_000)}`)).status).toBe(200);
    child.kill("SIGTERM");
    expect(await exited).toEqual([0, null]);
  },
);

test("serves HTTPS and gRPC with what `firesteel certs` made, also after a renewal", async () => {
  const cwd = join(scratch(), "tls");
  const certs = (...more) => firesteel(["certs", cwd, "--san", "localhost,127.0.0.1", ...more]);
  const read = (name) => readFileSync(join(cwd, name), "utf8");
  expect((await certs()).stdout).toContain('address: "localhost:8081"');
  expect(["ca", "server", "client"].map((name) => statSync(join(cwd, `${name}.key`)).mode & 0o077)).toEqual([0, 0, 0]);
  const client = { ca: read("ca.crt"), cert: read("client.crt"), key: read("client.key") };
  expect(await certs()).toMatchObject({ status: 1, stderr: expect.stringContaining("--renew") });
  expect((await certs("--renew")).status).toBe(0);
  expect(read("client.crt")).not.toBe(client.cert);

  const rpc = ["-rpc-address=localhost:0", "-ca-file=ca.crt", "-cert-file=server.crt", "-key-file=server.key"];
  const web = ["-web-ssl", "-web-cert-file=server.crt", "-web-key-file=server.key"];
  const server = await startServe(["-address=127.0.0.1:0", `-data-path=${scratch()}`, ...rpc, ...web], { cwd });
  const profiles = await open({ grpc: { address: server.rpcAddress, ...client, ca: join(cwd, "ca.crt") } });
  await profiles.put(profile(1), "pending");
  const [response] = await once(get(`${server.url}/ipxe?mac=${mac(1)}`, { ca: client.ca }), "response");
  expect([response.resume().statusCode, await profiles.stateOf(mac(1))]).toEqual([200, "installing"]);
  expect(await server.stop("SIGINT")).toBe(0);
});

test.each([
  [["-data-path=absent"], 1, /--data-path: "absent" is not a directory/],
  [["-assets-path=."], 1, /--assets-path holds the --data-path/],
  [["-rpc-address=127.0.0.1:0", "-ca-file=ca.crt"], 1, /--ca-file: cannot read ca.crt \(ENOENT\)/],
  [["-key-ring-path=ring.gpg"], 1, /serves no .sig/],
  [["-address=8080"], 2, /write HOST:PORT/],
  [["-log-level=loud"], 2, /takes one of/],
  [["-adress", "127.0.0.1:0"], 2, /Did you mean --address/],
])("refuses %s", async (args, status, message) => {
  const result = await firesteel(["serve", "-address=127.0.0.1:0", "-data-path=.", ...args], { cwd: scratch() });
  expect(result).toMatchObject({ status, stdout: "", stderr: expect.stringMatching(message) });
});

test("says so when its port is taken", async () => {
  const { url, dataPath } = await serve();
  const result = await firesteel(["serve", "--address", new URL(url).host, "--data-path", dataPath]);
  expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/cannot listen on .*EADDRINUSE/) });
});
