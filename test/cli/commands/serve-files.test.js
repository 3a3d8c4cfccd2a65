import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { create } from "tar";
import { expect, test } from "vitest";
import { fetchIpxe } from "../../../src/cli/serve/fetch-assets.js";
import { publisher, sum } from "../../server/boot/publisher.js";
import { ask, mac, open, profile, script, startServe } from "../../server/boot/support.js";
import { cluster, writeCluster } from "../../support/cluster.js";
import { scratch } from "../../support/files.js";
import { freePort } from "../../support/ports.js";
import { firesteel } from "../../support/run.js";

const PACKAGE = { "undionly.kpxe": "packaged", "snponly.efi": "packaged" };

test("one command makes the store, listens at boot.url, fetches images and iPXE, and boots unknown machines", async () => {
  const url = `http://127.0.0.1:${await freePort()}`;
  const defaults = { kernelArgs: ["of=nodes"] };
  const groups = { workers: { nodes: { iso1: { address: "10.1.60.99", netboot: false } } } };
  const file = writeCluster(cluster({ boot: { url, store: { directory: "new/store" } }, defaults, groups }));
  const mirror = await publisher((path) => path.split("/").at(-1));
  const flags = [`--mirror=${mirror.url}`, `--ipxe-path=${scratch(PACKAGE)}`, "--boot-unknown=blank"];
  // The systemd unit sets the first two.
  const env = {
    MATCHBOX_ADDRESS: "127.0.0.1:0",
    MATCHBOX_DATA_PATH: scratch(),
    MATCHBOX_ETCD_ENDPOINTS: "http://127.0.0.1:1",
  };
  const server = await startServe([file, ...flags], { env });
  await server.until(/"ready"/);
  expect([server.url, (await ask(`${url}/healthz`)).status, mirror.requests.length]).toEqual([url, 200, 2]);
  expect((await ask(`${url}/assets/tftp/snponly.efi`)).text).toBe("packaged");
  expect(server.output).toMatch(/for an unknown machine, .* of iso1"/);
  await (await open({ directory: join(dirname(file), "new/store") })).put(profile(1), "pending");
  expect((await ask(`${url}/ipxe?mac=${mac(1)}`)).text).toBe(script(1));

  const { text } = await ask(`${url}/ipxe?ports=&mac=${mac(2)}&arch=x86_64`);
  const [, kernel, ...args] = text.split("\n")[2].split(" ");
  expect((await ask(kernel)).text).toBe("kernel-amd64");
  expect(args.filter((arg) => /^(talos|of)\b/.test(arg))).toEqual([
    "talos.platform=metal",
    "talos.halt_if_installed=1",
  ]);
  expect((await ask(`${url}/ipxe?ports=&mac=52:54:00:01:00:01&arch=x86_64`)).status).toBe(404);
  expect(await server.stop("SIGTERM")).toBe(0);
  expect((await firesteel(["machines", file])).stdout).toMatch(/address: "127.0.0.1" \} # sent into maintenance mode/);
});

test("a first rack lists itself from a file that has no node yet", async () => {
  const boot = { url: `http://127.0.0.1:${await freePort()}`, store: { directory: "store" } };
  const file = writeCluster(cluster({ controlPlanes: 0, workers: 0, boot }));
  const mirror = await publisher((path) => path.split("/").at(-1));
  const flags = [`--mirror=${mirror.url}`, `--ipxe-path=${scratch(PACKAGE)}`, "--boot-unknown=all"];
  await (await startServe([file, ...flags])).until(/"ready"/);
  const { text } = await ask(`${boot.url}/ipxe?ports=&mac=${mac(1)}&arch=i386`);
  expect((await ask(/^initrd (.*)/m.exec(text)[1])).text).toBe("initramfs-amd64.xz");
  expect((await ask(`${boot.url}/assets/tftp/undionly.kpxe`)).text).toBe("packaged");
});

test("a download of iPXE that is not the pinned one is discarded, and the server runs but is not healthy", async () => {
  const directory = scratch();
  const mirror = await publisher(() => "something else");
  const file = writeCluster(cluster({ boot: { store: { directory } } }));
  const server = await startServe([file, "--address=127.0.0.1:0", `--mirror=${mirror.url}`, "--ipxe-path="]);
  await server.until(/tftp\/snponly\.efi: \S+\/github\.com\/\S+ does not match its pinned checksum/);
  expect(server.output).toContain("this host does not have that address");
  expect(existsSync(join(directory, "assets/tftp"))).toBe(false);
  expect(await ask(`${server.url}/healthz`)).toMatchObject({ status: 503, text: expect.stringContaining("assets") });
  expect(await server.stop("SIGTERM")).toBe(0);
});

test("builds that the system lacks are unpacked from one download of the release", async () => {
  const members = ["x86_64/undionly.kpxe", "x86_64/snponly.efi", "x86_64-sb/snponly.efi", "arm64/snponly.efi"];
  const cwd = scratch(Object.fromEntries(members.map((name) => [`ipxeboot/${name}`, name])));
  const archive = await create({ cwd, gzip: true }, ["ipxeboot"]).concat();
  const site = await publisher(() => archive);
  const release = { path: "ipxe/release.tar.gz", url: `${site.url}/release.tar.gz`, sha256: sum("sha256", archive) };
  const assetsPath = scratch();
  const ipxePath = scratch({ "undionly.kpxe": "packaged" });
  const fetching = { assetsPath, ipxePath, report() {}, withProgress: (_title, work) => work(() => {}) };
  expect(await fetchIpxe(new Set(["amd64", "arm64"]), fetching, release)).toEqual([]);
  const builds = ["undionly.kpxe", "snponly.efi", "snponly-arm64.efi"];
  expect(builds.map((name) => readFileSync(join(assetsPath, "tftp", name), "utf8"))).toEqual([
    "packaged",
    "x86_64/snponly.efi",
    "arm64/snponly.efi",
  ]);
  expect(site.requests).toHaveLength(1);
});

const local = (boot) => cluster({ boot: { url: "http://127.0.0.1:1", store: { directory: "store" }, ...boot } });
const etcd = { endpoints: ["https://127.0.0.1:1"], key: "${secret:key}" };

test.each([
  ["a file without boot", [cluster({ boot: undefined })], [], 1, /has no boot section/],
  ["files of two servers", [local(), local({ url: "http://127.0.0.1:2" })], [], 1, /differ in boot.url or boot.store/],
  ["HTTPS that it does not speak", [local({ url: "https://127.0.0.1:1" })], [], 1, /speaks plain HTTP.*--address/],
  [
    "a key that only Pulumi has",
    [local({ store: { directory: undefined, etcd } })],
    [],
    1,
    /give it by --etcd-key-file/,
  ],
  ["--boot-unknown without a file", [], ["--boot-unknown=all"], 2, /needs a cluster file/],
  ["--boot-unknown with a file as its value", [], ["--boot-unknown", "cluster.yaml"], 2, /takes blank or all/],
  ["--dhcp-all alone", [], ["--dhcp-all"], 2, /needs --dhcp-proxy/],
])("refuses %s", async (_name, files, flags, status, message) => {
  const result = await firesteel(["serve", ...files.map((data) => writeCluster(data)), ...flags]);
  expect(result).toMatchObject({ status, stderr: expect.stringMatching(message) });
});
