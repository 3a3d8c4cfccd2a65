import { defineConfig } from "vitest/config";
import { importBuilt } from "./test/support/built.mjs";
import { SlowFirst } from "./test/support/sequencer.mjs";

// `.ci/install-check` runs firesteel without these two.
const [codeCache, shortRsa] = ["code-cache", "short-rsa"].map(
  (name) => `${import.meta.dirname}/test/support/preload/${name}.cjs`,
);
// A test file ends too soon for most of V8's optimizing to pay. Only the V8 of Node.js 20 has this flag.
const optimizeLate = process.versions.node.startsWith("20.") ? ["--interrupt-budget=2000000"] : [];

export default defineConfig({
  plugins: [importBuilt],
  test: {
    server: { deps: { external: [/\/dist\/(components|providers|src|sim)\//] } },
    include: ["test/**/*.test.{js,ts}"],
    globalSetup: "test/support/setup.js",
    env: {
      // A project that links the checkout's packages would have Pulumi download their plugins.
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
      // No test dials a public server, and reading a system's CAs doubles the time that Node.js takes to start.
      NODE_EXTRA_CA_CERTS: "",
      NODE_OPTIONS: `--require "${codeCache}" --require "${shortRsa}"`,
    },
    execArgv: optimizeLate,
    sequence: { sequencer: SlowFirst },
    // Lab tests mostly wait for other processes, and a deadline here is only a guard against a hang.
    maxWorkers: 6,
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
