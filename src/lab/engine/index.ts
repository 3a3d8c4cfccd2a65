// Makes a bare `pulumi` work on the lab's project, with whichever build of the engine is at hand.
import { existsSync, linkSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { foldersAround, PROJECT_FILES } from "../../config/project.js";
import { shellWord } from "../../render/flatcar/quoting.js";
import { OTHER_BACKEND } from "../backend.js";
import { findTool, TOOLS_DIRECTORY } from "../tools.js";
import { locateEngine } from "./locate.js";

function writeScript(file: string, body: string): void {
  writeFileSync(file, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
}

/** Fills `binDirectory` so that, with it first on PATH, `pulumi` works on `projectDirectory` from anywhere. */
export function prepareEngine(binDirectory: string, projectDirectory: string): void {
  const plugins = resolve(binDirectory, "engine");
  mkdirSync(plugins, { recursive: true });
  const engine = locateEngine();
  const missing = Object.entries(standIns()).filter(
    ([name]) => !existsSync(join(dirname(engine), name)) && !findTool(name),
  );
  for (const [name, body] of missing) writeScript(join(plugins, name), body);
  const program = missing.length > 0 ? linkBeside(plugins, engine) : engine;
  writeScript(join(binDirectory, "pulumi"), wrapper(program, realpathSync(plugins), resolve(projectDirectory)));
}

/** Scripts for the two Node.js plugins that conda-forge's Pulumi lacks, and for `command`, which it would download. */
function standIns(): Record<string, string> {
  const node = (script: string): string => `node ${shellWord(join(__dirname, script))} "$@"`;
  return {
    "pulumi-language-nodejs": `exec ${node("language-host.js")}`,
    // As in Pulumi's launcher, a shell stays between the engine and the provider, and outlives a killed engine.
    "pulumi-resource-pulumi-nodejs": `${node("dynamic-provider.js")}\nexit $?`,
    "pulumi-resource-command": `exec ${node("command-plugin.js")}`,
  };
}

/** The engine warns at every run about plugins that are not beside it. */
function linkBeside(plugins: string, engine: string): string {
  if (!engine.startsWith(TOOLS_DIRECTORY)) return engine;
  try {
    linkSync(engine, join(plugins, "pulumi"));
    return join(plugins, "pulumi");
  } catch {
    return engine; // Another file system: the warnings stay.
  }
}

// Every branch ends in `exec`, so that a signal sent to the wrapper reaches the engine.
function wrapper(engine: string, plugins: string, project: string): string {
  const isProject = PROJECT_FILES.map((file) => `[ -f "$here/${file}" ]`).join(" || ");
  return `engine=${shellWord(engine)}
PATH="$PATH:"${shellWord(plugins)}
[ "\${FIRESTEEL_LAB_BACKEND-$PULUMI_BACKEND_URL}" = "$PULUMI_BACKEND_URL" ] || echo ${shellWord(OTHER_BACKEND)} >&2
for word do
  case $word in
    --) break ;;
    --cwd | --cwd=* | -C*) exec "$engine" "$@" ;;
  esac
done
here=$(pwd -P)
while [ -n "$here" ]; do
  if ${isProject}; then
    [ "$here" = ${shellWord(foldersAround(process.cwd())?.project ?? "")} ] || exec "$engine" "$@"
    break
  fi
  here=\${here%/*}
done
exec "$engine" --cwd ${shellWord(project)} "$@"`;
}
