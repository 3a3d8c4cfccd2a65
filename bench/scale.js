// `pulumi preview` and `up` with the real engine and the lab, beside a program whose resources do nothing.
// Usage: node bench/scale.js [NODES...]     (default 10 100 1000)
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { text } = require("node:stream/consumers");
const { startLab } = require("../bin/load.js")("lab/index.js");
const { writeProject } = require("./project.js");

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [10, 100, 1000];
/** Past this, a file backend that rewrites the state at every step takes hours, for the floor as well. */
const MOST_WITH_CHECKPOINTS = 100;
const NO_CHECKPOINTS = { PULUMI_EXPERIMENTAL: "1", PULUMI_SKIP_CHECKPOINTS: "1" };
const UP = ["up", "--yes", "--skip-preview"];

/** The largest memory and number of sockets of the lab's provider process, while `done` is pending. */
async function watchProvider(lab, done) {
  const peak = { megabytes: 0, sockets: 0 };
  const look = (pid) => {
    if (!/^[^\0]*node\0.*dynamic-provider/.test(fs.readFileSync(`/proc/${pid}/cmdline`, "utf8"))) return;
    if (!fs.readFileSync(`/proc/${pid}/environ`, "utf8").includes(lab.directory)) return;
    const sockets = fs
      .readdirSync(`/proc/${pid}/fd`)
      .filter((fd) => fs.readlinkSync(`/proc/${pid}/fd/${fd}`).startsWith("socket:"));
    peak.sockets = Math.max(peak.sockets, sockets.length);
    peak.megabytes = Math.max(
      peak.megabytes,
      /VmHWM:\s*(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1] >> 10,
    );
  };
  const timer = setInterval(() => {
    for (const pid of process.platform === "linux" ? fs.readdirSync("/proc").filter(Number) : []) {
      try {
        look(pid);
      } catch {
        // It ended meanwhile.
      }
    }
  }, 500);
  return { ...(await done.finally(() => clearInterval(timer))), ...peak };
}

async function measure(count) {
  const folder = fs.mkdtempSync(join(tmpdir(), "firesteel-bench-"));
  const boot = { url: "http://10.1.0.2:8080", store: { directory: "store" } };
  const file = writeProject(folder, count, { boot, features: { hostsEntries: true } });
  const lab = await startLab({ file });
  const env = {
    ...process.env,
    ...lab.env,
    FLOOR_NODES: String(count),
    ...(count > MOST_WITH_CHECKPOINTS && NO_CHECKPOINTS),
  };
  const pulumi = async (args, cwd = lab.env.FIRESTEEL_LAB_PROJECT) => {
    const started = performance.now();
    const child = spawn("pulumi", ["--cwd", cwd, "--non-interactive", ...args], { env });
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    if (status !== 0) throw new Error(`pulumi ${args.join(" ")} failed:\n${(stdout + stderr).slice(-3000)}`);
    return { seconds: (performance.now() - started) / 1000, stdout };
  };
  const floor = join(folder, "floor");
  fs.mkdirSync(floor);
  fs.writeFileSync(
    join(floor, "Pulumi.yaml"),
    "name: floor\nmain: index.js\nruntime: {name: nodejs, options: {typescript: false}}\n",
  );
  fs.writeFileSync(join(floor, "index.js"), `require(${JSON.stringify(join(__dirname, "floor.js"))});\n`);
  const report = (what, ours, theirs) =>
    console.log(
      `${count} nodes, ${what}: ${ours.seconds.toFixed(1)} s, floor ${theirs.seconds.toFixed(1)} s, ratio ${(ours.seconds / theirs.seconds).toFixed(2)}`,
    );
  try {
    await pulumi(["stack", "init", "floor"], floor);
    const first = await watchProvider(lab, pulumi(UP));
    report("first up, with the machines' own time", first, await pulumi(UP, floor));
    report("preview", await pulumi(["preview"]), await pulumi(["preview"], floor));

    const from = lab.journal.length;
    fs.writeFileSync(join(folder, `patches/n${count - 1}.yaml`), "machine: {nodeLabels: {edited: yes}}\n");
    report("up of a one-node edit", await pulumi(UP), await pulumi(UP, floor));
    const touched = new Set(lab.journal.slice(from).map(({ node }) => node));
    const perNode = (await pulumi(["stack", "export"])).stdout.length / count / 1000;
    console.log(
      `${count} nodes: the edit touched ${touched.size}; state ${perNode.toFixed(1)} KB a node; the provider had at most ${first.megabytes} MB and ${first.sockets} sockets`,
    );
  } finally {
    await lab.close();
    fs.rmSync(folder, { recursive: true });
  }
}

(async () => {
  for (const count of SIZES) await measure(count);
})();
