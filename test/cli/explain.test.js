import { expect, test } from "vitest";
import { scratch } from "../support/files.js";
import { firesteel } from "../support/run.js";

const cwd = scratch({
  "cluster.yaml": `name: mercury
endpoint: https://kube.example:6443
kubernetes: {version: 1.34.3}
talos: {version: 1.12.6}
defaults:
  installDisk: /dev/sda
  nodeLabels: {example.com/zone: a, gone: x}
  certSANs: [a.example, b.example]
groups:
  control:
    role: controlplane
    installDisk: /dev/sdb
    nodes:
      cp1: {address: 192.0.2.11, nodeLabels: {example.com/zone: b}}
`,
  "patches/global.yaml": "machine:\n  install:\n    disk: /dev/sdc\n  features: {kubePrism: {port: 7000}}\n",
  "patches/controlPlane.yaml": "machine:\n  nodeLabels:\n    gone: {$patch: delete}\n",
  "patches/cp1.yaml":
    "- op: replace\n  path: /machine/install/disk\n  value: /dev/sdd\n- {op: remove, path: /machine/certSANs/0}\n",
});
const explain = (...args) => firesteel(["explain", "cluster.yaml", ...args], { cwd });

test.each([
  [
    "machine.install.disk",
    'machine.install.disk: "/dev/sdd"  # patches/cp1.yaml:3',
    '    overrode "/dev/sdc"  # patches/global.yaml:3',
    '    overrode "/dev/sdb"  # cluster.yaml:12',
    '    overrode "/dev/sda"  # cluster.yaml:6',
  ],
  [
    "machine.nodeLabels.example.com/zone",
    'machine.nodeLabels["example.com/zone"]: "b"  # cluster.yaml:14',
    '    overrode "a"  # cluster.yaml:7',
  ],
  [
    "/machine/nodeLabels/gone",
    "machine.nodeLabels.gone: (unset)  # patches/controlPlane.yaml:3",
    '    overrode "x"  # cluster.yaml:7',
  ],
  [
    "machine.features.kubePrism",
    "machine.features.kubePrism.enabled: true  # generated",
    "machine.features.kubePrism.port: 7000  # patches/global.yaml:4",
    "    overrode 7445  # generated",
  ],
  [
    "machine.certSANs",
    'machine.certSANs[0]: "b.example"  # cluster.yaml:8',
    "machine.certSANs[0]: (unset)  # patches/cp1.yaml:4",
    '    overrode "a.example"  # cluster.yaml:8',
  ],
  ["cluster.network.dnsDomain", 'cluster.network.dnsDomain: "cluster.local"  # generated'],
])("%s", async (path, ...lines) => {
  expect((await explain("cp1", path)).stdout).toBe(`${lines.join("\n")}\n`);
});

test("--json gives every value", async () => {
  const values = JSON.parse((await explain("cp1", "--json")).stdout);
  expect(values).toContainEqual({
    path: "cluster.clusterName",
    value: "mercury",
    at: { file: "cluster.yaml", line: 1, col: 7 },
    overrode: [],
  });
  expect(values.map(({ path }) => path)).toContain("HostnameConfig.hostname");
});

const DISK_WARNING =
  'patches/cp1.yaml:3:10: warning: this patch chooses the disk that is overwritten, whatever "installDisk" says; ' +
  'choose the disk with "installDisk" or "installDiskSelector" alone\n';

test.each([
  [["cp2"], 'cluster.yaml has no node "cp2"; did you mean "cp1"?\n'],
  [["cp1", "machine.instal"], 'the config of cp1 has no machine.instal; did you mean "machine.install"?\n'],
])("refuses %j", async (args, stderr) => {
  expect(await explain(...args)).toMatchObject({ status: 1, stderr: DISK_WARNING + stderr });
});
