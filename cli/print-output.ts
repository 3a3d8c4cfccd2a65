import { writeFile } from "node:fs/promises";
import type { Command } from "commander";
import { UserError } from "../components/spec/problems.js";
import { type StackOptions, stackOutput, withStackOption } from "./stack.js";

/** A command that hands over one of the stack's secret outputs. */
export function definePrintOutput(command: Command, name: "kubeconfig" | "talosconfig"): void {
  withStackOption(command)
    .description(`print the stack's ${name}, which has an administrator's rights`)
    .option("-o, --out <file>", "write it to a new file that only you can read")
    .addHelpText("after", `\nExample:\n  firesteel ${name} --out ${name} && export ${name.toUpperCase()}=$PWD/${name}`)
    .action(async (options: StackOptions & { out?: string }) => {
      const text = await stackOutput(name, options);
      if (options.out === undefined) return void process.stdout.write(text);
      await writeFile(options.out, text, { mode: 0o600, flag: "wx" }).catch(({ code }: NodeJS.ErrnoException) => {
        throw new UserError(
          code === "EEXIST"
            ? `${options.out} exists, and may hold other clusters; remove it or name another`
            : `${options.out} cannot be written (${code})`,
        );
      });
    });
}
