import { symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { prepareEngine } from "../../../src/lab/engine/index.js";
import { scratch, writeFiles } from "../../support/files.js";
import { ROOT, run } from "../../support/run.js";

/** A program with one dynamic resource, whose provider is the project's `provider.js`. */
export const ONE_RESOURCE = `
  const pulumi = require("@pulumi/pulumi");
  const __provider = 'exports.handler=()=>require(process.cwd()+"/provider.js")';
  const inputs = { __provider, word: new pulumi.Config().get("word"), echo: undefined };
  exports.echo = new pulumi.CustomResource("pulumi-nodejs:dynamic/test:Thing", "thing", inputs).echo;`;

/** A Pulumi project `name` in `directory` that can import `firesteel` and the SDK. */
export function writeProject(directory, name, files) {
  const project = { name, main: "index.js", runtime: { name: "nodejs", options: { typescript: false } } };
  writeFiles(directory, { "Pulumi.yaml": project, "package.json": {}, "node_modules/@pulumi/.keep": "", ...files });
  symlinkSync(join(ROOT, "node_modules/@pulumi/pulumi"), join(directory, "node_modules/@pulumi/pulumi"));
  symlinkSync(ROOT, join(directory, "node_modules/firesteel"));
  return directory;
}

/** A project with the stack `dev` on a backend of its own, and the real engine set to work on it. */
export async function engineProject(files) {
  const root = scratch({ "state/.keep": "" });
  const directory = writeProject(join(root, "it's a project"), "tiny", files);
  prepareEngine(join(root, "bin"), directory);
  const env = {
    PATH: join(root, "bin") + delimiter + process.env.PATH,
    PULUMI_HOME: join(root, "home"),
    PULUMI_BACKEND_URL: `file://${root}/state`,
    PULUMI_CONFIG_PASSPHRASE: "test",
    PULUMI_SKIP_UPDATE_CHECK: "1",
  };
  const pulumi = (args, options) => run("pulumi", args, { env, ...options });
  await pulumi(["stack", "init", "dev"]);
  return { root, directory, env, pulumi };
}
