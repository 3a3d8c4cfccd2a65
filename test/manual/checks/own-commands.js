import { createProgram } from "../../../src/cli/program.js";
import { read } from "./markdown.js";
import { callsOf, isPlaceholder } from "./shell.js";

const everyFrom = (command) => [command, ...command.commands.flatMap(everyFrom)];

/** The real parser, which runs nothing, takes a placeholder for any value, and for inline code requires nothing. */
function parserFor({ args, isInline }) {
  const program = createProgram(args[0]);
  for (const command of everyFrom(program)) {
    command.configureOutput({ writeOut() {}, writeErr() {} });
    if (command.commands.length === 0 || command.registeredArguments.length > 0) command.action(() => {});
    for (const each of [...command.options, ...command.registeredArguments]) {
      const { parseArg } = each;
      if (parseArg) each.parseArg = (value, earlier) => (isPlaceholder(value) ? earlier : parseArg(value, earlier));
    }
    if (!isInline) continue;
    for (const option of command.options) option.mandatory = false;
    for (const argument of command.registeredArguments) argument.required = false;
  }
  return program;
}

function parseFault(call) {
  try {
    parserFor(call).parse(call.args, { from: "user" });
    return undefined;
  } catch ({ code, exitCode, message }) {
    if (exitCode === 0) return undefined;
    if (!call.isInline) return message;
    if (code === "commander.optionMissingArgument") return parseFault({ ...call, args: [...call.args, "VALUE"] });
    return code === "commander.help" || message.includes("required option") ? undefined : message;
  }
}

export const firesteelFaults = (page) =>
  callsOf(page, "firesteel")
    .filter(({ args }) => !isPlaceholder(args[0] ?? ""))
    .flatMap((call) => {
      const fault = parseFault(call);
      return fault ? `${call.line}: ${fault}` : [];
    });

const { scripts } = JSON.parse(read("package.json"));

export const scriptFaults = (page) =>
  callsOf(page, "npm")
    .map(({ args }) => args.filter((word) => !word.startsWith("-")))
    .filter(([verb, name]) => verb === "run" && name && !isPlaceholder(name) && !Object.hasOwn(scripts, name))
    .map(([, name]) => `npm run ${name}: package.json has no such script`);
