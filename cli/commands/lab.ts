import { type Command, InvalidArgumentError } from "commander";
import { readDuration } from "../../components/spec/values.js";
import { FAULTS, parseFault } from "../../lab/core/faults.js";

type NodeFault = ReturnType<typeof parseFault>;

interface Options {
  journal?: string;
  fault?: NodeFault[];
  hooks?: boolean;
  timeout?: number;
}

function faultArgument(text: string): NodeFault {
  try {
    return parseFault(text);
  } catch (error) {
    throw new InvalidArgumentError((error as Error).message);
  }
}

function durationArgument(text: string): number {
  const ms = readDuration(text);
  if (!ms) throw new InvalidArgumentError("write a duration, such as 20s or 5m");
  return ms;
}

const faultList = `Faults:\n${Object.entries(FAULTS)
  .map(([kind, meaning]) => `  ${kind.padEnd(16)}${meaning}`)
  .join("\n")}`;

export function define(command: Command): void {
  command
    .summary("rehearse on simulated machines")
    .description(
      "Starts the boot server and one simulated machine for each node of FILE, and runs CMD with a throwaway Pulumi " +
        "project for it. Nothing leaves 127.0.0.1. Exits with the status of CMD.",
    )
    .usage("FILE [options] [-- CMD...]")
    .argument("<file>", "the cluster file, read again at each Pulumi run")
    .argument("[cmd...]", "what to run (default: a shell)")
    .option("--journal <file>", "append what happens to the machines, one JSON object a line")
    .option(
      "--fault <node:kind>",
      "give a machine a fault from the start (repeatable)",
      (text, all: NodeFault[] = []) => [...all, faultArgument(text)],
    )
    .option("--hooks", "run the file's hooks, which are real commands")
    .option("--timeout <duration>", "cap each group's rollout.timeout (default: 45s)", durationArgument)
    .addHelpText(
      "after",
      `\n${faultList}\n\nExample:\n  firesteel lab cluster.yaml --journal journal.jsonl -- pulumi up --yes`,
    )
    .action(async (file: string, words: string[], { journal, fault, hooks, timeout }: Options) => {
      const { startLab } = await import("../../lab/index.js");
      const { runCommand } = await import("../../lab/command.js");
      const lab = await startLab({ file, journal, faults: fault, hooks, timeoutMs: timeout });
      const count = lab.machines().length;
      console.error(`The lab has ${count} simulated machine${count === 1 ? "" : "s"} for ${file}.`);
      if (words.length === 0) console.error("Try `pulumi up`, then `firesteel lab machines`. `exit` ends the lab.");
      try {
        process.exitCode = await runCommand(words.length > 0 ? words : [process.env.SHELL || "/bin/sh"], lab.env);
      } finally {
        await lab.close();
      }
    });

  command
    .command("fault")
    .description("inside a lab: give a machine a fault now, or lift its faults")
    .argument("<node:kind>", "such as cp2:dead or cp2:none", faultArgument)
    .addHelpText("after", `\n${faultList}\n\nExample:\n  firesteel lab fault cp2:dead`)
    .action(async (fault: NodeFault) => {
      const { callLab } = await import("../../lab/control.js");
      await callLab("fault", fault);
    });

  command
    .command("machines")
    .description("inside a lab: print each machine's name, endpoint and state")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  firesteel lab machines")
    .action(async ({ json }: { json?: boolean }) => {
      const { callLab } = await import("../../lab/control.js");
      const rows = await callLab("machines", null);
      const width = Math.max(...rows.map(({ name }) => name.length));
      const lines = rows.map(({ name, endpoint, state }) => `${name.padEnd(width)}  ${endpoint}  ${state}`);
      console.log(json ? JSON.stringify(rows, null, 2) : lines.join("\n"));
    });

  // Last, since a subcommand takes over the setting that it finds.
  command.showHelpAfterError("(put -- before the command to run; add --help for usage)");
}
