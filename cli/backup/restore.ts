import { createWriteStream, existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline/promises";
import { pipeline } from "node:stream/promises";
import { UserError } from "../../components/spec/problems.js";
import type { JsonObject } from "../../components/spec/tree.js";
import { readIdentities } from "../../providers/backup/identities.js";
import { restore } from "../../providers/backup/restore.js";
import { findSnapshot, openSnapshot } from "../../providers/backup/snapshots.js";
import type { Finding } from "../../providers/backup/survey.js";
import { ageIdentityOf } from "../../providers/pki/age.js";
import type { StackOptions } from "../stack.js";
import { withCluster } from "./cluster.js";
import { saveHostKeys } from "./host-keys.js";

export interface RestoreFlags extends StackOptions {
  readonly identity?: string | undefined;
  readonly reinstall?: string[] | undefined;
  readonly without?: string[] | undefined;
  readonly yes?: boolean | undefined;
  readonly out?: string | undefined;
}

function fateOf({ node, state }: Finding): string {
  if (state === "blank") return "is installed anew";
  if (state === "empty") return "has no etcd data";
  if (state === "left out") return "is left out; wipe it before it runs again";
  if (node.os === "flatcar") return "has its etcd data erased";
  return "has its EPHEMERAL partition wiped (etcd and all else in /var), and reboots";
}

export function restoreCommand(snapshot: string | undefined, flags: RestoreFlags): Promise<void> {
  // Paths are taken before the move to the project's folder.
  const identities = flags.identity === undefined ? [] : readIdentities(flags.identity);
  const file = snapshot !== undefined && existsSync(snapshot) ? resolve(snapshot) : undefined;
  const out = flags.out === undefined ? undefined : resolve(flags.out);
  if (out && existsSync(out)) throw new UserError(`${out} exists; name a new file`);

  return withCluster(flags, async ({ fleet, configs, settings }) => {
    const where = file ?? (await findSnapshot(settings, snapshot));
    const open = (): AsyncIterable<Uint8Array> =>
      openSnapshot(settings, where, [...identities, ageIdentityOf(fleet.keys.bundle)]);
    if (out) {
      await writeWhole(out, open());
      return console.log(out);
    }
    const { where: source, wasInterrupted } = await restore({
      fleet,
      where,
      open,
      without: flags.without ?? [],
      reinstall: flags.reinstall ?? [],
      configOf: ({ name }) => configs.get(name) as JsonObject,
      onInstalled: (nodes) => saveHostKeys(flags, fleet, nodes),
      async confirm(findings) {
        console.error(`${settings.name} goes back to ${where}, and loses every change made since.`);
        for (const finding of findings) console.error(`  ${finding.node.name} ${fateOf(finding)}`);
        if (!flags.yes) await askForName(settings.name);
      },
    });
    console.log(
      `${settings.name} is restored from ${source}${wasInterrupted ? ", by an earlier run that is now finished" : ""}`,
    );
  });
}

async function writeWhole(file: string, contents: AsyncIterable<Uint8Array>): Promise<void> {
  try {
    await pipeline(contents, createWriteStream(file, { mode: 0o600 }));
  } catch (error) {
    rmSync(file, { force: true });
    throw error;
  }
}

async function askForName(name: string): Promise<void> {
  if (!process.stdin.isTTY) throw new UserError("nothing was changed; add --yes, or run this in a terminal");
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const ended = new Promise<string>((settle) => terminal.once("close", () => settle("")));
  const answer = await Promise.race([terminal.question(`Type ${name} to go on: `).catch(() => ""), ended]);
  terminal.close();
  if (answer.trim() !== name) throw new UserError("that is not the cluster's name; nothing was changed");
}
