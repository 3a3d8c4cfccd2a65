// The S3 and GitHub clients behind a proxy. The proxy and every server are the test's own, on loopback.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { createRequire } from "node:module";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { SimulatedS3 } from "../../src/lab/s3/index.js";
import { startGitHub } from "../report/github/stand-in.js";

const require = createRequire(import.meta.url);

/** The variables are read once by each copy of outbound.js. */
function loadAfresh(file) {
  for (const each of ["base/outbound.js", file]) delete require.cache[require.resolve(`../../dist/src/${each}`)];
  return require(`../../dist/src/${file}`);
}

beforeEach(() => {
  for (const name of ["http_proxy", "https_proxy", "no_proxy"]) {
    vi.stubEnv(name, undefined);
    vi.stubEnv(name.toUpperCase(), undefined);
  }
});
afterEach(() => vi.unstubAllEnvs());

/** It passes plain requests on to `target`, and notes and refuses each tunnel. */
async function startProxy(target) {
  const seen = [];
  const server = createServer((incoming, response) => {
    const { method, url, headers } = incoming;
    seen.push(method);
    const { pathname, search } = new URL(url);
    const onward = request(target + pathname + search, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward);
  });
  server.on("connect", ({ url }, socket) => {
    seen.push(`CONNECT ${url}`);
    socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { seen, url: `http://127.0.0.1:${server.address().port}` };
}

test.each([
  ["other.example", ["PUT", "GET"]],
  ["other.example,127.0.0.1", []],
])("with NO_PROXY=%s the proxy sees %j of a bucket's requests", async (exempt, seen) => {
  const keys = { bucket: "etcd", accessKeyId: "a", secretAccessKey: "b", region: "us-east-1" };
  const s3 = await SimulatedS3.start(keys);
  onTestFinished(() => s3.close());
  const proxy = await startProxy(s3.endpoint);
  vi.stubEnv("HTTP_PROXY", proxy.url);
  vi.stubEnv("NO_PROXY", exempt);
  const { Bucket } = loadAfresh("drivers/backup/s3.js");
  const bucket = new Bucket({ ...keys, endpoint: s3.endpoint });
  await bucket.put("a b", [Buffer.from("contents")]);
  expect([await bucket.list(""), proxy.seen]).toEqual([[{ key: "a b", size: 8 }], seen]);
});

test("GitHub is asked through a tunnel of HTTPS_PROXY, which plain HTTP does not use", async () => {
  const github = await startGitHub();
  const proxy = await startProxy(github.url);
  vi.stubEnv("HTTPS_PROXY", proxy.url);
  const { GitHub } = loadAfresh("report/github/api.js");
  const { host } = new URL(github.url);
  await new GitHub(github.url, "personal").request("GET", "/user");
  await expect(new GitHub(`https://${host}`, "personal").request("GET", "/user")).rejects.toThrow("did not answer");
  expect([proxy.seen, github.requests]).toEqual([[`CONNECT ${host}`], ["GET"]]);
});

test("a proxy that is no URL is named, and its password is not", async () => {
  const github = await startGitHub();
  vi.stubEnv("HTTPS_PROXY", "user:hunter2@127.0.0.1");
  const { fetchOutside } = loadAfresh("base/outbound.js");
  await expect(fetchOutside(github.url)).rejects.toThrow(/^HTTPS_PROXY or HTTP_PROXY is not a URL; [^@]*$/);
});
