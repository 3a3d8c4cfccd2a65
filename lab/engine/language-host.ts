// Stands in for `pulumi-language-nodejs`: the three calls by which the engine runs a Node.js program.
import { type ChildProcess, spawn } from "node:child_process";
import { Server, ServerCredentials, type ServerUnaryCall, type sendUnaryData } from "@grpc/grpc-js";
import { LanguageRuntimeService } from "@pulumi/pulumi/proto/language_grpc_pb.js";
import { GetRequiredPluginsResponse, type RunRequest, RunResponse } from "@pulumi/pulumi/proto/language_pb.js";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb.js";

/** The SDK's exit status for a failure that it has already shown to the user. */
const ALREADY_REPORTED = 32;

const engineAddress = process.argv.at(-1) ?? "";
const programs = new Set<ChildProcess>();

function startProgram(request: RunRequest): ChildProcess {
  const info = request.getInfo();
  const directory = info?.getProgramDirectory() ?? request.getPwd();
  const options = info?.getOptions()?.toJavaScript() ?? {};
  const flags = {
    monitor: request.getMonitorAddress(),
    engine: engineAddress,
    organization: request.getOrganization(),
    project: request.getProject(),
    "root-directory": info?.getRootDirectory(),
    stack: request.getStack(),
    pwd: directory,
    parallel: request.getParallel(),
    "dry-run": request.getDryrun(),
  };
  const args = Object.entries(flags).flatMap(([name, value]) => (value ? [`--${name}`, String(value)] : []));
  return spawn(process.execPath, [require.resolve("./run-program.js"), ...args, info?.getEntryPoint() ?? "."], {
    cwd: directory,
    stdio: ["ignore", "inherit", "inherit"],
    env: {
      ...process.env,
      PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
      PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
      PULUMI_NODEJS_TYPESCRIPT: String(options.typescript !== false),
    },
  });
}

function run(call: ServerUnaryCall<RunRequest, RunResponse>, reply: sendUnaryData<RunResponse>): void {
  const program = startProgram(call.request);
  programs.add(program);
  program.on("error", (error) => reply(error));
  program.on("exit", (status, signal) => {
    programs.delete(program);
    const response = new RunResponse();
    if (status === ALREADY_REPORTED) response.setBail(true);
    else if (status !== 0) response.setError(`the program ended with ${signal ?? `status ${status}`}`);
    reply(null, response);
  });
}

const answer =
  <T>(response: T) =>
  (_call: unknown, reply: sendUnaryData<T>): void =>
    reply(null, response);

const server = new Server();
server.addService(LanguageRuntimeService, {
  getPluginInfo: answer(new PluginInfo()),
  getRequiredPlugins: answer(new GetRequiredPluginsResponse()),
  run,
});
server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  process.stdout.write(`${port}\n`);
});

// Plugins have process groups of their own, so nothing ends this one when the engine is killed.
const enginePid = process.ppid;
setInterval(() => {
  if (process.ppid === enginePid) return;
  for (const program of programs) program.kill("SIGKILL");
  process.exit(1);
}, 200);
