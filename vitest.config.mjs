import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.{js,ts}"],
    globalSetup: "test/support/setup.js",
    // A project that links the checkout's packages would have Pulumi download their plugins.
    env: { PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true" },
    // Lab tests mostly wait for other processes, and a deadline here is only a guard against a hang.
    maxWorkers: 4,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
