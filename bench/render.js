// How long `firesteel render` and `validate` take, from the process's start to the last file, beside a loop of
// `talosctl gen config` and, where TALHELPER names its binary, talhelper.
// Usage: node bench/render.js [NODES]     (default 1000; ten times as many are rendered too)
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { stringify } = require("yaml");
const { installTool } = require("../bin/load.js")("src/lab/tools.js");
const { ENDPOINT, GLOBAL, ROLE, machines, writeProject } = require("./project.js");

const NODES = Number(process.argv[2] ?? 1000);
/** Each call of talosctl costs the same, so its loop is timed on this many nodes and scaled. */
const LOOP = Math.min(NODES, 50);
const FIRESTEEL = join(__dirname, "../bin/firesteel.js");
const root = fs.mkdtempSync(join(tmpdir(), "firesteel-bench-"));

function project(count) {
  const folder = join(root, String(count));
  writeProject(folder, count);
  return folder;
}

function timed(program, args, cwd) {
  const start = performance.now();
  const { status, stderr, error } = spawnSync(program, args, { cwd, encoding: "utf8", maxBuffer: 1 << 28 });
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} failed: ${error ?? stderr}`);
  return { seconds: (performance.now() - start) / 1000, stderr };
}

function median(times, measure) {
  const runs = Array.from({ length: times }, measure).sort((a, b) => a.seconds - b.seconds);
  return runs[Math.floor(times / 2)];
}

function render(count) {
  const folder = project(count);
  const probe = join(root, "peak-memory.js");
  fs.writeFileSync(probe, 'process.on("exit", () => console.error(process.resourceUsage().maxRSS));');
  const args = ["-r", probe, FIRESTEEL, "render", "cluster.yaml", "--secrets", "../secrets.yaml", "--out"];
  const { seconds, stderr } = median(3, (_, run) => timed(process.execPath, [...args, `out${run}`], folder));
  if (fs.readdirSync(join(folder, "out0")).length !== count) throw new Error("render did not write every node");
  const megabytes = Math.round(Number(stderr.trim().split("\n").at(-1)) / 1024);
  console.log(`render, ${count} nodes: ${seconds.toFixed(2)} s, ${megabytes} MB`);
  return seconds;
}

function floor() {
  const args = [join(__dirname, "render-floor.js"), `out0/n${NODES - 1}.yaml`];
  return median(3, (_, run) => timed(process.execPath, [...args, `floor${run}`], join(root, String(NODES)))).seconds;
}

const deviceOf = ({ mac, ip }) => ({
  deviceSelector: { hardwareAddr: mac },
  addresses: [`${ip}/16`],
  routes: [{ network: "0.0.0.0/0", gateway: "10.1.0.1" }],
});

function talosctlLoop(talosctl) {
  let seconds = 0;
  for (const node of machines(LOOP)) {
    const own = [
      { machine: { ...node.patch.machine, network: { interfaces: [deviceOf(node)] } } },
      { apiVersion: "v1alpha1", kind: "HostnameConfig", auto: "off", hostname: node.name },
    ];
    const args = [
      ...["gen", "config", "bench", ENDPOINT, "--with-secrets", "secrets.yaml", "--kubernetes-version", "1.34.3"],
      ...["--with-docs=false", "--with-examples=false", "--output-types", node.role, "--output", `${node.name}.yaml`],
      ...[GLOBAL, ROLE, ...own].flatMap((patch) => ["--config-patch", JSON.stringify(patch)]),
    ];
    seconds += timed(talosctl, args, root).seconds;
  }
  return (seconds / LOOP) * NODES;
}

function talhelper(program) {
  const folder = join(root, String(NODES));
  const talconfig = {
    clusterName: "bench",
    endpoint: ENDPOINT,
    talosVersion: "v1.12.6",
    kubernetesVersion: "v1.34.3",
    patches: ["@./patches/global.yaml"],
    controlPlane: { patches: ["@./patches/controlPlane.yaml"] },
    worker: { patches: ["@./patches/worker.yaml"] },
    nodes: machines(NODES).map((node) => ({
      hostname: node.name,
      ipAddress: node.ip,
      controlPlane: node.role === "controlplane",
      installDisk: "/dev/sda",
      networkInterfaces: [deviceOf(node)],
      patches: [`@./patches/${node.name}.yaml`],
    })),
  };
  fs.writeFileSync(join(folder, "talconfig.yaml"), stringify(talconfig));
  const args = ["genconfig", "--offline-mode", "--no-gitignore", "--secret-file", "../secrets.yaml"];
  return median(3, (_, run) => timed(program, [...args, "--out-dir", `theirs${run}`], folder)).seconds;
}

try {
  const talosctl = installTool("talosctl");
  if (!talosctl) throw new Error("this benchmark needs talosctl, or micromamba to install it");
  timed(talosctl, ["gen", "secrets"], root);
  const small = project(5);
  const validate = median(5, () => timed(process.execPath, [FIRESTEEL, "validate", "cluster.yaml"], small));
  console.log(`validate, 5 nodes: ${validate.seconds.toFixed(2)} s`);
  const ours = render(NODES);
  const compare = (name, seconds) =>
    console.log(`${name}: ${seconds.toFixed(2)} s, ${(seconds / ours).toFixed(1)} times as long`);
  compare("only parsing the files and writing the results", floor());
  compare(`talosctl gen config for ${NODES} nodes, scaled from ${LOOP} calls`, talosctlLoop(talosctl));
  if (process.env.TALHELPER) compare(`talhelper, ${NODES} nodes`, talhelper(process.env.TALHELPER));
  console.log(`ten times the nodes take ${(render(10 * NODES) / ours).toFixed(1)} times as long`);
} finally {
  fs.rmSync(root, { recursive: true, force: true });
}
