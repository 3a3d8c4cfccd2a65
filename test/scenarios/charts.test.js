// When charts are deployed. The simulation has a stand-in for helm; test/drivers/helm runs the real one.
import { expect, test } from "vitest";
import { toYaml } from "../../sim/history/file.js";
import { openScenario } from "../support/scenario.js";
import { expectSettled, fail, succeed } from "./support.js";

const chart = (name, keys) => ({ name, chart: name, repo: "https://charts.example", version: "1.0.0", ...keys });
const charts = (...list) => ({ kubernetes: { charts: list } });
const cilium = (keys) => chart("cilium", { namespace: "kube-system", ...keys });
const synced = (mark) => chart("app", { mode: "sync", values: { mark } });

async function open(changes, start) {
  return (await openScenario({ system: "talos", controlPlanes: 1, workers: [1], ...start })).change(changes);
}
const withoutCni = async (list, start) => (await open(charts(...list), start)).change({ kubernetes: { cni: "none" } });
async function running(changes, start) {
  const scenario = await open(changes, start);
  await succeed(scenario.up());
  runs(scenario);
  return scenario;
}

/** Those since the last call. */
const runs = ({ site }) => site.charts.runs.splice(0).map(({ action, name }) => `${action} ${name}`);
const readiness = ({ site }) =>
  site
    .truth()
    .at(-1)
    .nodes.map(({ isReady }) => isReady);

test.each(["talos", "flatcar"])(
  "on %s the CNI comes before the workers, and a chart that needs them after",
  async (system) => {
    const list = [cilium(), chart("certs", { values: { hook: true } }), chart("flux")];
    const scenario = await withoutCni(list, { system, controlPlanes: 3 });
    const seen = [];
    scenario.site.onEvent(({ node, event }) => node === "w1" && event === "ready" && seen.push(...runs(scenario)));
    const { output } = await succeed(scenario.up({ parallel: 1 }));
    expect(output).toContain("chart cilium in kube-system: 1.0.0 is installed, unless the release exists");
    expect([seen, runs(scenario)]).toEqual([["install cilium"], ["install certs", "install flux"]]);
    expect(readiness(scenario)).toEqual([true, true, true, true]);
    await expectSettled(scenario);
  },
);

test("a first run that is killed in helm is finished by the next", async () => {
  const scenario = await withoutCni([cilium()]);
  let calls = 0;
  const kill = new AbortController();
  scenario.site.intercept = ({ name }) => void (name.includes("configmaps/cilium") && ++calls === 1 && kill.abort());
  expect((await scenario.stack.up(toYaml(scenario.file), { kill: kill.signal })).status).toBe("killed");
  expect((await scenario.stack.up(toYaml(scenario.file), {})).status).toBe("succeeded");
  expect([runs(scenario), readiness(scenario)]).toEqual([
    ["install cilium", "install cilium"],
    [true, true],
  ]);
});

test("a CNI that fails is no machine's failure, and is installed ahead of the next change", async () => {
  const scenario = await withoutCni([cilium(), chart("flux")]);
  const { errors, steps } = await fail(scenario.fault({ fault: "chart-fails" }).up());
  expect(errors.join()).toMatch(/chart cilium: helm install ended with status 1/);
  expect(steps.filter(({ status }) => status !== "done").map(({ kind }) => kind)).toEqual(["Manifests"]);
  expect(runs(scenario)).toEqual(["install cilium", "install cilium"]);
  const seen = [];
  scenario.site.onEvent(({ event }) => event === "apply" && seen.push(readiness(scenario)));
  await succeed(scenario.lift().edit({ edit: "label", scope: "cp1", mark: 1 }).up());
  expect([seen[0], runs(scenario)]).toEqual([
    [true, true],
    ["install cilium", "install flux"],
  ]);
});

test("an edit of a once chart that a failed first run has installed is said to do nothing", async () => {
  const scenario = await withoutCni([cilium({ values: { mark: "a" } }), chart("certs", { values: { hook: true } })], {
    workers: [],
  });
  await fail(scenario.up());
  runs(scenario);
  const { output } = await succeed(scenario.change(charts(cilium({ values: { mark: "b" } }))).up());
  expect([output, runs(scenario)]).toEqual([expect.stringContaining("its release differs from the file"), []]);
});

test.each(["talos", "flatcar"])("on %s a cluster without workers gets its CNI, as its preview says", async (system) => {
  const scenario = await withoutCni([cilium()], { system, controlPlanes: 3, workers: [] });
  const { preview } = await succeed(scenario.up());
  expect(preview.output).toContain("chart cilium in kube-system: 1.0.0 is installed");
  expect([runs(scenario), readiness(scenario)]).toEqual([["install cilium"], [true, true, true]]);
});

test("a missing helm is named before any machine is touched", async () => {
  const scenario = await open(charts(cilium()));
  scenario.site.charts.isHelmMissing = true;
  const { output, touched } = await fail(scenario.up({ skipPreview: true }));
  expect([output, touched]).toEqual([expect.stringContaining("helm is not on PATH"), []]);
});

test("an edit of a once chart and the removal of a chart do nothing, and say so", async () => {
  const scenario = await running(charts(chart("app"), chart("old")));
  const { preview } = await succeed(scenario.change(charts(chart("app", { version: "2.0.0" }))).up());
  expect(preview.output).toMatch(/chart app in default: this edit does nothing/);
  expect(preview.output).toMatch(/chart old in default: it has left the file, and is NOT uninstalled/);
  expect(runs(scenario)).toEqual([]);
  await succeed(scenario.change(charts(chart("app", { version: "2.0.0", mode: "sync" }))).up());
  expect(runs(scenario)).toEqual(["upgrade app"]);
  const { output } = await succeed(scenario.change(charts(chart("app", { version: "2.1.0", mode: "sync" }))).preview());
  expect(output).toContain("chart app in default: is upgraded from 2.0.0 to 2.1.0");
});

test("a new secret upgrades only the chart that names it, and waits for a run without FIRESTEEL_ONLY", async () => {
  const scenario = await running(charts(chart("other", { mode: "sync" }), synced("${secret:token}")));
  scenario.newSecret();
  expect((await succeed(scenario.up({ only: "w1" }))).output).toMatch(/leaves for the next.*manifests/);
  expect(runs(scenario)).toEqual([]);
  await succeed(scenario.up());
  expect(runs(scenario)).toEqual(["upgrade app"]);
  await expectSettled(scenario);
});

test("an edit that is taken back after a failed upgrade is deployed again", async () => {
  const scenario = await running(charts(synced("a"), chart("later", { mode: "sync" })));
  scenario.change(charts(synced("b"), chart("later", { mode: "sync", version: "2.0.0" })));
  await fail(scenario.fault({ fault: "chart-fails" }).up());
  expect(runs(scenario)).toEqual(["upgrade app"]);
  const { preview } = await succeed(scenario.lift().takeBack().up());
  expect(preview.output).toContain("chart app in default: 1.0.0 is deployed again");
  expect(runs(scenario)).toEqual(["upgrade app"]);
});

test("the run after a restore installs a CNI that the snapshot lacks", async () => {
  const scenario = await withoutCni([]);
  await succeed(scenario.up());
  await succeed(scenario.backup());
  await succeed(scenario.change(charts(cilium())).up());
  await scenario.fault({ fault: "blank-disk", nodes: ["cp1"] }).wait(5);
  await succeed(scenario.restore());
  expect([runs(scenario), readiness(scenario)]).toEqual([["install cilium"], [false, false]]);
  await succeed(scenario.up());
  expect([runs(scenario), readiness(scenario)]).toEqual([["install cilium"], [true, true]]);
  await expectSettled(scenario);
});

const manifest = (mark, mode = "sync") => {
  const inline = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "sim" }, data: { mark } });
  return { kubernetes: { manifests: [{ name: "sim", inline, mode }] } };
};
const KINDS = [
  { kind: "chart", edit: (mark) => charts(synced(mark)), seen: ({ chart }) => JSON.parse(chart.values).mark },
  { kind: "manifest", edit: manifest, seen: ({ manifestMark }) => manifestMark },
];

/** A daily window that opens some hours from now. */
function laterWindow({ site }) {
  const hour = site.clock.date().getUTCHours() < 12 ? 20 : 8;
  return { rollout: { window: { from: `${hour}:00`.padStart(5, "0"), to: `${hour}:30`.padStart(5, "0") } } };
}

test.each(KINDS)("a change of a $kind waits for the window", async ({ edit, seen }) => {
  const scenario = await running(edit("a"));
  const { output } = await fail(scenario.change(laterWindow(scenario)).change(edit("b")).up());
  expect([output, seen(scenario.site.truth()[0])]).toEqual([
    expect.stringContaining("outside the maintenance window"),
    "a",
  ]);
});

test("what only adds to the cluster does not wait for the window", async () => {
  const scenario = await running({});
  await succeed(
    scenario
      .change(laterWindow(scenario))
      .change(charts(synced("a")))
      .change(manifest("a", "once"))
      .up(),
  );
  expect(runs(scenario)).toEqual(["install app"]);
});

test.each(KINDS)("a change of a $kind comes between the health checks", async ({ edit, seen }) => {
  const scenario = await running(edit("a"), {
    rollout: { healthChecks: [{ name: "ceph", run: "./ok", timeout: "1m" }] },
  });
  const { site } = scenario;
  await fail(scenario.change(edit("b")).fault({ fault: "hook-fails", hook: "healthCheck" }).up());
  expect(seen(site.truth()[0])).toBe("a");
  const moments = [];
  site.hooks.behave = ({ script }) => moments.push(`${script.env.FIRESTEEL_MOMENT} ${seen(site.truth()[0])}`) && {};
  await succeed(scenario.lift().up());
  expect(moments).toEqual(["before a", "after b"]);
});
