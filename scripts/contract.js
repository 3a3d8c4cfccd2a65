// Runs the contract suite against real Talos in a VM. Arguments go to `firesteel lab`, and TALOS names another version.
const { spawnSync } = require("node:child_process");
const { mkdirSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { clusterFile } = require("../test/contract/cluster-file.js");

const root = join(__dirname, "..");
const folder = join(root, ".firesteel/contract");
const file = join(folder, "cluster.yaml");
mkdirSync(folder, { recursive: true });
writeFileSync(file, clusterFile(process.env.TALOS));

const trace = process.env.CONTRACT_TRACE ?? join(folder, `trace-${Date.now()}.jsonl`);
const lab = [join(root, "bin/firesteel.js"), "lab", file, "--vm", ...process.argv.slice(2)];
const vitest = [
  join(root, "node_modules/vitest/vitest.mjs"),
  "run",
  "--root",
  root,
  "--reporter=verbose",
  "test/contract",
];
console.error(`All that the machine says goes to ${trace}`);
const { status } = spawnSync(process.execPath, [...lab, "--", process.execPath, ...vitest], {
  stdio: "inherit",
  env: { ...process.env, CONTRACT_TRACE: trace },
});
process.exitCode = status ?? 1;
