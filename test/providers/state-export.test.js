// The `pulumi stack export` that the providers run in the middle of a preview or an up.
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { readSavedState } from "../../providers/saved-state.js";
import { readDuringRun } from "../../src/cli/stack.js";
import { engineProject } from "../lab/engine/project.js";
import { scratch } from "../support/files.js";
import { judge } from "../support/judges.js";
import { ROOT, run } from "../support/run.js";

test.skipIf(!judge("pulumi"))("a relative backend is found from a program in a folder of its own", async () => {
  const { directory, env } = await engineProject({
    "Pulumi.yaml": { name: "tiny", main: "sub/", runtime: "nodejs", backend: { url: "file://." } },
    "sub/index.js": "",
  });
  const [options, cwd] = [{ env: { ...env, PULUMI_BACKEND_URL: "" } }, join(directory, "sub")];
  expect((await run("pulumi", ["stack", "init", "near"], { ...options, cwd: directory })).status).toBe(0);
  const script = `require(${JSON.stringify(`${ROOT}bin/load.js`)})("src/cli/stack.js")
    .readDuringRun("near", false).then(JSON.stringify, String).then(console.log)`;
  expect((await run(process.execPath, ["-e", script], { ...options, cwd })).stdout).toBe("[]\n");
  expect(readdirSync(cwd)).toEqual(["index.js"]);
});

test("an export that hangs is ended, and leads to the warning", async () => {
  // The child of a wrapper keeps the pipes open, until the wrapper's folder is removed.
  const folder = scratch({
    pulumi: `#!/bin/sh\n(while [ -e "$0" ]; do /bin/sleep 0.1; done) &\necho $$ > "$0.new"\n/bin/mv "$0.new" "$0.pid"\nwait\n`,
  });
  const pidFile = join(folder, "pulumi.pid");
  chmodSync(join(folder, "pulumi"), 0o755);
  vi.stubEnv("PATH", folder);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.unstubAllEnvs().useRealTimers());
  const warn = vi.fn();
  const reading = readSavedState(readDuringRun, "dev", "cluster", { warn });
  await vi.waitUntil(() => existsSync(pidFile), 60_000);
  vi.runAllTimers();
  expect(await reading).toBeUndefined();
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/state could not be read.*\(pulumi stack export did not end within 120 seconds\)$/)],
  ]);
  await vi.waitFor(() => expect(() => process.kill(Number(readFileSync(pidFile, "utf8")), 0)).toThrow(), 60_000);
});
