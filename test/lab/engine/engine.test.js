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

  test("fails, and deletes nothing, when the program dies", async () => {
    writeFiles(project.directory, { "index.js": `process.kill(process.pid, "SIGKILL")` });
    const up = await project.pulumi(["up", "--yes", "--skip-preview"]);
    expect(up.status).not.toBe(0);
    expect(up.output).not.toContain("deleted");
  });
});
