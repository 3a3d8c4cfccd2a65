// `pulumi preview` and `up` with the real engine and the lab, beside a program whose resources do nothing.
// Usage: node bench/scale.js [NODES...]     (default 10 100 1000)
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { dirname, join } = require("node:path");
const { text } = require("node:stream/consumers");
const load = require("../bin/load.js");
const { GLOBAL, median, writeProject } = require("./project.js");
const { watchProvider } = require("./watch.js");

const { startLab } = load("src/lab/index.js");
// The machines wait for nothing. What they compute still shares the cores with what is measured.
Object.assign(load("src/lab/core/surroundings.js").LAB_DURATIONS, { step: 0, install: 0, reboot: 0, kexec: 0 });

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [10, 100, 1000];
/** Past this, a run that changes every node is too slow with checkpoints, for the floor as well. */
const MOST_WITH_CHECKPOINTS = 200;
const NO_CHECKPOINTS = { PULUMI_EXPERIMENTAL: "1", PULUMI_SKIP_CHECKPOINTS: "1" };
const UP = ["up", "--yes", "--skip-preview"];
const SETTINGS = { boot: { url: "http://10.1.0.2:8080", store: { directory: "store" } } };

async function pulumi(cwd, args, env) {
  const started = performance.now();
  const child = spawn("pulumi", ["--cwd", cwd, "--non-interactive", ...args], { env: { ...process.env, ...env } });
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  if (status !== 0) throw new Error(`pulumi ${args.join(" ")} failed:\n${(stdout + stderr).slice(-3000)}`);
  return { seconds: (performance.now() - started) / 1000, stdout };
}

function writeFloor(folder) {
  fs.mkdirSync(folder);
  // Above the project, as in the lab.
  const scope = join(folder, "../node_modules/@pulumi");
  fs.mkdirSync(scope, { recursive: true });
  fs.symlinkSync(dirname(require.resolve("@pulumi/pulumi/package.json")), join(scope, "pulumi"));
  fs.writeFileSync(
    join(folder, "Pulumi.yaml"),
    "name: floor\nmain: index.js\nruntime: {name: nodejs, options: {typescript: false}}\n",
  );
  fs.writeFileSync(join(folder, "index.js"), `require(${JSON.stringify(join(__dirname, "floor.js"))});\n`);
  return folder;
}

async function measure(count, folder, lab) {
  const [ours, floor] = [lab.env.FIRESTEEL_LAB_PROJECT, writeFloor(join(folder, "floor"))];
  const say = (line) => console.log(`${count} nodes, ${line}`);
  const revisions = Array(count).fill(0);

  /** Each round begins with `edit`, which says how many nodes it has changed: the last ones. */
  async function compare(what, args, { edit = () => 0, rounds = 1, env = {} }) {
    const times = new Map([ours, floor].map((project) => [project, []]));
    const cpu = process.cpuUsage();
    for (let round = 1; round <= rounds; round++) {
      const [from, changed] = [lab.journal.length, edit(round)];
      for (let index = count - changed; index < count; index++) revisions[index]++;
      fs.writeFileSync(join(floor, "revisions.json"), JSON.stringify(revisions));
      for (const [project, seconds] of times)
        seconds.push((await pulumi(project, args, { ...lab.env, ...env })).seconds);
      const touched = new Set(
        lab.journal.slice(from).flatMap(({ node, event }) => (event === "listening" ? [] : node)),
      );
      if (touched.size !== changed) throw new Error(`${what} touched ${touched.size} machines, not ${changed}`);
    }
    const [own, least] = [...times.values()].map(median);
    const { user, system } = process.cpuUsage(cpu);
    say(
      `${what}${env === NO_CHECKPOINTS ? ", no checkpoints" : ""}: ${own.toFixed(1)} s, floor ${least.toFixed(1)} s, ` +
        `ratio ${(own / least).toFixed(2)}; the lab computed for ${((user + system) / 1e6 / rounds).toFixed(1)} s`,
    );
  }

  /** Mostly the search for an RSA key of 4096 bits, whose time is a matter of luck. */
  async function reportKeys() {
    const { resources } = JSON.parse((await pulumi(ours, ["stack", "export"], lab.env)).stdout).deployment;
    const madeAt = (kind) => Date.parse(resources.find(({ type }) => type.endsWith(kind)).created);
    say(`of that, making the cluster's keys: ${((madeAt(":Secrets") - madeAt(":pulumi-nodejs")) / 1000).toFixed(1)} s`);
  }

  async function reportState(what) {
    const { stdout } = await pulumi(ours, ["stack", "export"], lab.env);
    const { deployment } = JSON.parse(stdout);
    const own = deployment.resources.filter(({ urn }) => /::cluster-n\d+$/.test(urn));
    const perNode = (bytes) => (bytes / count / 1000).toFixed(1);
    const ownBytes = JSON.stringify({ deployment: { resources: own } }, null, 4).length;
    say(`${what}: ${perNode(stdout.length)} KB a node, of which the nodes' own resources are ${perNode(ownBytes)} KB`);
  }

  const label = (nodes) => (round) => {
    for (let index = count - nodes; index < count; index++) {
      const nodeLabels = { rack: `r${nodes}`, slot: `s${round}` };
      fs.writeFileSync(join(folder, `patches/n${index}.yaml`), JSON.stringify({ machine: { nodeLabels } }));
    }
    return nodes;
  };
  const changeGlobal = () => {
    const machine = { ...GLOBAL.machine, sysctls: { "vm.swappiness": "2" } };
    fs.writeFileSync(join(folder, "patches/global.yaml"), JSON.stringify({ machine }));
    return count;
  };
  const addHosts = () => writeProject(folder, count, { ...SETTINGS, features: { hostsEntries: true } }) && count;
  const isLarge = count > MOST_WITH_CHECKPOINTS;
  const env = isLarge ? NO_CHECKPOINTS : {};

  await pulumi(floor, ["stack", "init", "floor"], lab.env);
  await compare("first up", UP, { edit: () => count, env });
  await reportKeys();
  await compare("up of a one-node edit", UP, { edit: label(1), rounds: 3 });
  await compare("preview", ["preview"], { rounds: 3 });
  await reportState("state");
  // Less the row above, this is what the checkpoints of twenty changed nodes cost.
  if (isLarge) await compare("up of a 21-node edit", UP, { edit: label(21) });
  await compare("up of an edit to every node", UP, { edit: changeGlobal, env });
  if (isLarge) return;
  await compare("up that gives every node the hostsEntries table", UP, { edit: addHosts, env });
  await reportState("state with hostsEntries");
}

(async () => {
  for (const count of SIZES) {
    const folder = fs.mkdtempSync(join(tmpdir(), "firesteel-bench-"));
    // A rollout lets each machine settle for a 200th of its timeout, which is waiting for the machine too.
    const timeoutMs = count > MOST_WITH_CHECKPOINTS ? 45_000 : 10_000;
    const lab = await startLab({ file: writeProject(folder, count, SETTINGS), timeoutMs });
    const peak = watchProvider(lab);
    try {
      await measure(count, folder, lab);
      console.log(`${count} nodes, the provider had at most ${peak.megabytes} MB and ${peak.sockets} sockets`);
    } finally {
      peak.stop();
      await lab.close();
      fs.rmSync(folder, { recursive: true });
    }
  }
})();
