import { readFileSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch, writeFiles } from "../../support/files.js";
import { judge } from "../../support/judges.js";
import { engineProject, ONE_RESOURCE, writeProject } from "./project.js";

describe.skipIf(!judge("pulumi"))("the lab's pulumi", () => {
  let project;
  beforeAll(async () => {
    project = await engineProject({
      "index.js": ONE_RESOURCE,
      "provider.js": `exports.create = async ({ word }) => ({ id: "1", outs: { echo: word } });`,
    });
  });

  test("runs a program and its dynamic provider from another directory", async () => {
    await project.pulumi(["config", "set", "word", "two words"], { cwd: scratch() });
    const up = await project.pulumi(["up", "--yes", "--skip-preview"], { cwd: scratch() });
    expect(up.output).toContain('echo: "two words"');
    expect(up.status).toBe(0);
  });

  test("leaves the choice of project to --cwd, to -C, and to a caller inside another project", async () => {
    const other = writeProject(scratch(), "other", { "deep/.keep": "" });
    await project.pulumi(["stack", "init", "theirs"], { cwd: join(other, "deep") });
    expect((await project.pulumi(["stack", "ls", "-C", other])).stdout).toContain("theirs");
    expect((await project.pulumi([`--cwd=${other}`, "stack", "ls"])).stdout).toContain("theirs");
    expect((await project.pulumi(["stack", "ls"])).stdout).toMatch(/^dev/m);
  });

  test("starts the program as Pulumi's own language host does", async () => {
    const options = { typescript: false, nodeargs: "--no-deprecation" };
    const cwd = writeProject(scratch(), "started", {
      "Pulumi.yaml": { name: "started", main: "src/main.js", runtime: { name: "nodejs", options } },
      "Pulumi.dev.yaml": { config: { "started:word": "one" } },
      "src/main.js": `const { env, execArgv } = process;
        const seen = [process.cwd(), execArgv, JSON.parse(env.PULUMI_CONFIG), env.PULUMI_NODEJS_TYPESCRIPT];
        require("fs").writeFileSync("seen.json", JSON.stringify(seen));
        process.exit(7);`,
    });
    await project.pulumi(["stack", "init", "dev"], { cwd });
    expect((await project.pulumi(["preview"], { cwd })).output).toContain("Program exited with non-zero exit code: 7");
    expect(JSON.parse(readFileSync(join(cwd, "src/seen.json"), "utf8"))).toMatchObject([
      realpathSync(join(cwd, "src")),
      ["--no-deprecation"],
      { "started:config:word": "one" },
      null,
    ]);
  });

  test.each([
    ["has no SDK of its own", { typescript: false }, "the Pulumi SDK has not been installed"],
    ["has an option of the wrong type", { typescript: "no" }, "typescript option must be a boolean"],
  ])("refuses a project that %s", async (_, options, message) => {
    const name = `refused-${typeof options.typescript}`;
    const cwd = writeProject(scratch(), name, { "Pulumi.yaml": { name, runtime: { name: "nodejs", options } } });
    if (message.includes("SDK")) rmSync(join(cwd, "node_modules"), { recursive: true });
    await project.pulumi(["stack", "init", "dev"], { cwd });
    // The test runner's NODE_PATH is none of a user's.
    const { status, output } = await project.pulumi(["preview"], { cwd, env: { ...project.env, NODE_PATH: "" } });
    expect(output).toContain(message);
    expect(status).not.toBe(0);
  });

  test("fails, and deletes nothing, when the program dies", async () => {
    writeFiles(project.directory, { "index.js": `process.kill(process.pid, "SIGKILL")` });
    const up = await project.pulumi(["up", "--yes", "--skip-preview"]);
    expect(up.status).not.toBe(0);
    expect(up.output).not.toContain("deleted");
  });
});
