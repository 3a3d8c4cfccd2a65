import { join } from "node:path";
import { afterAll, vi } from "vitest";
import { startLab } from "../../src/lab/index.js";
import { toYaml } from "./cluster.js";
import { scratch, writeFiles } from "./files.js";
import { run } from "./run.js";

const started = [];
afterAll(() => Promise.all(started.splice(0).map((lab) => lab.close())));

/** Repeats `check` until it no longer throws. */
export const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

/**
 * A lab in this process for `cluster` (an object or text), closed after the test file.
 * `files` lie beside cluster.yaml; `faults` are `NODE:KIND`; the other options are those of `startLab`.
 */
export async function openLab(cluster, { files = {}, faults = [], ...options } = {}) {
  const directory = scratch({ ...files, "cluster.yaml": toYaml(cluster) });
  const file = join(directory, "cluster.yaml");
  const asFault = (text) => ({ node: text.split(":")[0], kind: text.split(":")[1] });
  const lab = await startLab({ file, faults: faults.map(asFault), ...options });
  started.push(lab);
  const env = { ...lab.env, FIRESTEEL_LAB_CWD: directory };
  const inLab = (program, args, more = {}) =>
    run(program, args, { cwd: directory, ...more, env: { ...env, ...more.env } });
  let seen = 0;
  return {
    /** The `Lab` itself: `machine(name)`, `machines()`, `world`, `services`. */
    lab,
    directory,
    file,
    env,
    journal: lab.journal,
    run: inLab,
    pulumi: (args, more) => inLab("pulumi", [...args, "--non-interactive"], more),
    firesteel: (args, more) => inLab("firesteel", args, more),
    /** Replaces cluster.yaml, and writes further files beside it. */
    edit: (next, moreFiles = {}) => void writeFiles(directory, { ...moreFiles, "cluster.yaml": toYaml(next) }),
    setFault: (node, kind) => lab.setFault(node, kind),
    restartBootServer: (whileDown) => lab.restartBootServer(whileDown),
    endpointOf: (name) => lab.machines().findLast((row) => row.name === name).endpoint,
    /** The journal's entries since the last call, as `node event`; only those of `events`, if any are named. */
    news(...events) {
      const entries = lab.journal.slice(seen);
      seen = lab.journal.length;
      return entries
        .filter(({ event }) => events.length === 0 || events.includes(event))
        .map(({ node, event }) => `${node} ${event}`);
    },
    close: () => lab.close(),
  };
}
