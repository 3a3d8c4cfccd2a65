// test/e2e/commands.test.js has the command itself.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { buildFile } from "../../sim/engine/load.js";
import { toYaml } from "../../sim/history/file.js";
import { fleetOf, stackStateOf } from "../../src/cli/stack.js";
import { certificateLines, inspectCertificates } from "../../src/cli/status/certificates.js";
import { findProblems } from "../../src/cli/status/check.js";
import { unappliedEdits } from "../../src/cli/status/edits.js";
import { inspectNodes } from "../../src/cli/status/inspect.js";
import { clusterFileOf } from "../../src/cli/status/program.js";
import { quickBundle } from "../support/bundle.js";
import { scratch } from "../support/files.js";
import { ROOT } from "../support/run.js";
import { runningScenario } from "../support/scenario.js";

function inspect({ site, stack, file }) {
  const config = { secrets: Object.fromEntries(stack.secrets) };
  const { roster, nodes } = buildFile(toYaml(file), { ...config, adjust: (spec) => site.admit(spec), warn() {} });
  const state = stackStateOf(stack.resources);
  async function ask() {
    const fleet = await fleetOf(site.open({ progress() {}, warn() {} }).env, state, roster, config);
    const configs = new Map(nodes.map(({ record, rendered }) => [record.name, rendered.config]));
    const inspection = await inspectNodes(fleet, configs, () => {});
    return { ...inspection, problems: findProblems(inspection, unappliedEdits(state, roster.nodes)) };
  }
  return site.clock.run(ask());
}

describe.each(["talos", "flatcar"])("the check on %s", (system) => {
  const set = (name, keys) => ({ edit: "set", nodes: [name], keys });
  const start = () => runningScenario({ system, controlPlanes: 1, workers: [2], secrets: true });

  test("passes after an up, and names each kind of edit until it is applied", async () => {
    const s = await start();
    const { file } = s;
    const { problems, certificateEnds } = await inspect(s);
    expect([problems, [...certificateEnds.keys()]]).toEqual([[], system === "flatcar" ? ["cp1"] : []]);
    const version = system === "talos" ? "v1.12.7" : "4459.2.2";
    for (const [edit, problem] of [
      [{ edit: "label", scope: "w1", mark: 1 }, /^w1: it differs from the file in \S*nodeLabels/],
      [{ edit: "version", of: system, to: version }, new RegExp(`^cp1: it runs \\w+ \\S+, not ${version};`)],
      [set("w1", { reinstall: "again" }), /^w1: an edit of its reinstall has not been applied$/],
      [set("w1", { installDisk: "/dev/sdb" }), /^w1: .*installDisk \(at a reinstall\)/],
      [{ edit: "remove", nodes: ["w2"] }, /^w2: it has left the file, and has not been removed$/],
      [{ edit: "add", node: "w9", group: "workers", hardware: 99, host: 99 }, /^w9: it is unreachable \(/],
    ]) {
      expect((await inspect(s.edit(edit))).problems[0]).toMatch(problem);
      s.editor.file = file;
    }
  });

  test("names a node that is down or left drained, and passes over a paused one", async () => {
    const s = await start();
    await s
      .edit({ edit: "reboot", scope: "w1", mark: 1 })
      .up({ mishaps: [{ at: { event: "drain" }, strike: "kill" }] });
    await s
      .takeBack()
      .fault({ fault: "dead", nodes: ["w2"] })
      .wait(2);
    expect((await inspect(s)).problems).toEqual([
      "w1: an earlier run has left it drained",
      expect.stringMatching(/^w2: it is unreachable/),
    ]);
    s.edit({ edit: "set", nodes: ["w1", "w2"], keys: { paused: true, reinstall: "later" } });
    expect((await inspect(s)).problems).toEqual([]);
  });
});

test("the check fails where the file could not be read", () =>
  expect(findProblems({ nodes: [] }, { removals: [] }, "it is empty")).toEqual([
    "no node could be compared with the file, since it is empty",
  ]));

test("of each kind of certificate the first to end is shown, and near its end the cure", async () => {
  const ends = new Map(Object.entries({ cp1: new Date("2031-01-01"), cp2: new Date("2030-01-31") }));
  const clients = { notAfter: "2029-12-01T00:00:00Z" };
  const reports = inspectCertificates(await quickBundle(), clients, ends, new Date("2030-01-01"));
  expect(reports.map(({ kind }) => kind).join()).toBe("admin,kubeadm,kubeadm,authority,authority,authority,authority");
  expect(certificateLines(reports)).toEqual([
    'Admin certificates: ENDED on 2029-12-01; "pulumi up" on the stack that owns the cluster renews them',
    "kubeadm's certificates, first on cp2: end on 2030-01-31, in 30d; a Kubernetes upgrade renews them",
    expect.stringMatching(/^CAs, first the \w+ CA: end on \d{4}-\d\d-\d\d, in \d{4,}d$/),
  ]);
});

describe("the file of a stack", () => {
  const fileOf = (folder, configured) => clusterFileOf(folder, configured, async () => "prod");
  const project = (text, main = "index.js") => scratch({ "Pulumi.yaml": `name: a\nmain: ${main}\n`, [main]: text });
  const STOCK = readFileSync(`${ROOT}templates/index.js`, "utf8").replaceAll("\n", "\r\n");

  test("is known where the program only calls runStack", async () => {
    const folder = project(STOCK);
    mkdirSync(join(folder, "stacks"));
    expect(await fileOf(join(folder, "stacks"))).toBe("stacks/prod/cluster.yaml");
    expect(await fileOf(folder, "other.yaml")).toBe("other.yaml");
    expect(await fileOf(project(STOCK, "program/index.js"))).toBe("../stacks/prod/cluster.yaml");
    expect(await fileOf(project("import { runStack } from 'firesteel'\nexport = runStack()", "a.ts"))).toBeDefined();
    expect(await fileOf(ROOT)).toBe("stacks/prod/cluster.yaml");
  });

  test("is left to a preview where the program does anything else, in a lab too", async () => {
    const own = project(`process.chdir("elsewhere");\n${STOCK}`);
    expect(await fileOf(own)).toBeUndefined();
    expect(await fileOf(scratch({ "Pulumi.yaml": "name: a\n", "index.ts": "" }))).toBeUndefined();
    vi.stubEnv("FIRESTEEL_LAB_PROJECT", own);
    onTestFinished(() => vi.unstubAllEnvs());
    expect(await fileOf(scratch({}))).toBeUndefined();
  });
});
