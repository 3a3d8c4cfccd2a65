import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { inventoryOf, redirect, writeAssets } from "../../src/lab/adjust.js";
import { Factory } from "../../src/lab/factory.js";
import { cluster, load, writeCluster } from "../support/cluster.js";
import { scratch } from "../support/files.js";
import { judge } from "../support/judges.js";
import { eventually, openLab } from "../support/lab.js";
import { FIRESTEEL, firesteel } from "../support/run.js";

test("nothing of a production file's own world is left in what Pulumi gets", async () => {
  const data = cluster({
    boot: { store: { directory: undefined, etcd: { endpoints: ["https://etcd.real.example"] } } },
    talos: { factoryDial: "https://factory.real.example" },
    kubernetes: { dial: "kube.real.example", manifests: [{ name: "cni", url: "https://cni.real.example/cni.yaml" }] },
    features: {
      backup: {
        directory: "/real.example",
        s3: { bucket: "real.example", accessKeyId: "real.example", secretAccessKey: "${secret:s3}" },
      },
    },
    defaults: { hooks: { powerOn: "ipmitool -H bmc.real.example power on" } },
    groups: {
      control: { rollout: { timeout: "7s" } },
      workers: {
        nodes: { w1: { netboot: false, dial: "w1.real.example", maintenanceAddress: "lease.real.example:50000" } },
      },
    },
  });
  const { spec, errors } = load(data);
  expect(errors).toEqual([]);
  const { lab } = await openLab(data, { pulumi: false });
  const to = await lab.admit(inventoryOf(spec));
  const adjusted = redirect(spec, to);
  expect(JSON.stringify(adjusted)).not.toMatch(/real\.example|10\.1\.0\.2:/);
  expect(adjusted.features.backup.s3.endpoint).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(adjusted.nodes.map(({ dial }) => dial)).toEqual(Array(2).fill(expect.stringMatching(/^127\.0\.0\.1:\d+$/)));
  expect(lab.machines()[1].endpoint).toBe(adjusted.nodes[1].maintenanceAddress);
  expect(adjusted.groups.map(({ timeoutMs }) => timeoutMs)).toEqual([7000, 45_000]);
  expect(await lab.admit(inventoryOf(adjusted))).toEqual(to);
  expect(redirect(spec, { ...to, hooks: true }).nodes[0].hooks.powerOn).toContain("ipmitool");
});

// The IDs are those of the public Image Factory.
test.each([
  ["{}", "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"],
  [
    "customization: {extraKernelArgs: [], systemExtensions: {officialExtensions: [siderolabs/iscsi-tools, siderolabs/util-linux-tools]}}",
    "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245",
  ],
  [
    '{"customization": {"meta": [{"value": "foo", "key": 10}]}}',
    "d308a2a5ee2277bed5fbaa104fcbc8d59122abfa737df987a95b4ca763459a7f",
  ],
])("the factory's stand-in names the schematic %s as the real one does", (text, id) => {
  expect(new Factory().register(text).id).toBe(id);
});

describe("firesteel lab", () => {
  const file = () => writeCluster(cluster({ boot: undefined }));

  test.each([
    { args: () => [file(), "--fault", "cp1:ded"], status: 2, words: "dead" },
    { args: () => [file(), "--fault", "cp7:dead", "--", "true"], status: 1, words: "no node cp7" },
    {
      args: () => [writeCluster(cluster({ nmae: "x" })), "--", "true"],
      status: 1,
      words: /cluster\.yaml:\d+:1: .*nmae/,
    },
    { args: () => [file(), "--journal", `${file()}/journal`], status: 1, words: "cannot write the journal" },
    { args: () => ["fault", "cp1:dead"], status: 1, words: "only inside a lab" },
  ])("refuses with $words", async ({ args, status, words }) => {
    expect(await firesteel(["lab", ...args()])).toMatchObject({ status, stderr: expect.stringMatching(words) });
  });

  describe.skipIf(!judge("pulumi"))("with a command", () => {
    test("runs it where it was called, journals, and exits with its status", async () => {
      const cwd = dirname(file());
      const script = "firesteel lab fault w1:dead && firesteel lab machines && ls && exit 7";
      const args = ["lab", "cluster.yaml", "--journal", "journal", "--fault", "cp1:flaky", "--", "sh", "-c", script];
      const { status, stdout } = await firesteel(args, { cwd });
      expect(stdout).toMatch(
        /^cp1 +127\.0\.0\.1:\d+ +maintenance\nw1 +127\.0\.0\.1:\d+ +down\ncluster\.yaml\njournal\n$/,
      );
      expect(status).toBe(7);
      const entries = readFileSync(join(cwd, "journal"), "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
      expect(entries.map(({ node, event }) => `${node} ${event}`)).toEqual([
        "cp1 listening",
        "w1 listening",
        "cp1 fault",
        "w1 fault",
        "w1 down",
      ]);
      expect(entries[0]).toMatchObject({ time: expect.stringMatching(/^\d{4}-.*Z$/), endpoint: stdout.split(/ +/)[1] });
    });

    test("warns where the shell has left the lab's backend", async () => {
      const both = `pulumi version; firesteel machines "$FIRESTEEL_LAB_FILE"`;
      const script = `${both}; echo moved >&2; export PULUMI_BACKEND_URL="file://$FIRESTEEL_LAB/other"; ${both}`;
      const { stderr } = await firesteel(["lab", writeCluster(cluster()), "--", "sh", "-c", script]);
      const warnings = stderr.split("moved").map((part) => part.split("is no longer the lab's").length - 1);
      expect(warnings).toEqual([0, 2]);
    });

    test.skipIf(process.platform !== "linux").each(["SIGTERM", "SIGKILL"])(
      "leaves nothing behind after %s",
      async (signal) => {
        const script = 'setsid sleep 600 & echo "$$ $! $FIRESTEEL_LAB"; exec sleep 600';
        const child = spawn(process.execPath, [FIRESTEEL, "lab", file(), "--", "sh", "-c", script]);
        const [command, orphan, directory] = String(await once(child.stdout, "data"))
          .trim()
          .split(" ");
        const isRunning = (pid) =>
          existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
        const remains = () => [isRunning(command), isRunning(orphan), existsSync(directory)];
        expect(remains()).toEqual([true, true, true]);
        child.kill(signal);
        expect(await once(child, "exit")).toEqual(signal === "SIGTERM" ? [143, null] : [null, signal]);
        await eventually(() => expect(remains()).toEqual([false, false, false]));
      },
    );
  });
});

test("there are boot images for each release that a shared patch installs", () => {
  const schematic = "a".repeat(64);
  const image = `factory.talos.dev/metal-installer/${schematic}:\${var:release}`;
  const nodes = { w1: { vars: { release: "v1.12.4" } }, w2: { vars: { release: "v1.12.5" } } };
  const workers = { patches: [{ machine: { install: { image } } }], nodes };
  const { spec, errors } = load(cluster({ workers: 2, groups: { workers } }));
  expect(errors).toEqual([]);
  const assets = scratch();
  writeAssets(spec, assets);
  expect(readdirSync(join(assets, "talos", schematic))).toEqual(["v1.12.4", "v1.12.5"]);
});
