import { readdirSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { cluster } from "../support/cluster.js";
import { interrupt } from "../support/interrupt.js";
import { isQuick, judge } from "../support/judges.js";
import { eventually } from "../support/lab.js";
import { hasEngine, impatient, mostDownAtOnce, runningCluster, UP } from "../support/story.js";

const firstOf = (entries, names, event) =>
  entries.findIndex((entry) => names.test(entry.node) && entry.event === event);
const lastOf = (entries, names, event) =>
  entries.findLastIndex((entry) => names.test(entry.node) && entry.event === event);

describe.skipIf(!hasEngine)("upgrades of three control planes and six workers", () => {
  const story = runningCluster(
    cluster({ controlPlanes: 3, workers: 6, groups: { workers: { rollout: { maxUnavailable: 2 } } } }),
  );

  function expectOrderlyUpgrade({ entries, events }) {
    expect(firstOf(entries, /^cp/, "snapshot")).toBeGreaterThanOrEqual(0);
    expect(firstOf(entries, /^cp/, "snapshot")).toBeLessThan(firstOf(entries, /./, "drain"));
    expect(events("snapshot")).toHaveLength(1);
    expect(mostDownAtOnce(entries, /^cp/)).toBe(1);
    expect(mostDownAtOnce(entries, /^w/)).toBe(2);
    expect(firstOf(entries, /^w/, "drain")).toBeGreaterThan(lastOf(entries, /^cp/, "ready"));
    expect(new Set(events("upgrade")).size).toBe(9);
    for (const name of ["cp1", "cp2", "cp3", "w1", "w2", "w3", "w4", "w5", "w6"]) {
      const own = events("drain", "reboot", "ready").filter((event) => event.startsWith(`${name} `));
      expect(own).toEqual([`${name} drain`, `${name} reboot`, `${name} ready`]);
    }
    expect(events("quorum-lost", "reset", "pxe")).toEqual([]);
    expect(entries.filter(({ event, cause }) => event === "leader" && cause === "election")).toEqual([]);
  }

  test("an OS upgrade snapshots, then rolls control planes singly and workers in pairs", async () => {
    expectOrderlyUpgrade(await story.up({ talos: { version: "v1.13.2" } }));
    expect(
      readdirSync(story.env.FIRESTEEL_LAB_SNAPSHOTS, { recursive: true }).filter((file) => file.endsWith(".age")),
    ).toHaveLength(1);
  });

  test.skipIf(isQuick)("a new extension is an upgrade too, by the API of the newer Talos", async () => {
    expectOrderlyUpgrade(await story.up({ defaults: { systemExtensions: ["siderolabs/iscsi-tools"] } }));
  });

  test("a Kubernetes upgrade moves every API server, then the kubelets, then the manifests", async () => {
    const { entries, events } = await story.up({ kubernetes: { version: "v1.35.0" } });
    const steps = entries
      .filter(({ event }) => event === "kubernetes")
      .map(({ node, component }) => `${component} ${node}`);
    const firstKubelet = steps.findIndex((step) => step.startsWith("kubelet"));
    expect(
      steps.slice(0, firstKubelet).filter((step) => /apiserver|controller-manager|scheduler/.test(step)),
    ).toHaveLength(9);
    expect(steps.filter((step) => step.startsWith("kubelet")).map((step) => step.replace(/\d$/, ""))).toEqual([
      ...Array(3).fill("kubelet cp"),
      ...Array(6).fill("kubelet w"),
    ]);
    expect(steps.at(-1)).toMatch(/^kube-proxy/);
    expect(firstOf(entries, /./, "snapshot")).toBeLessThan(firstOf(entries, /./, "apply"));
    expect(events("snapshot", "reboot", "drain")).toHaveLength(1);
  });

  test.skipIf(isQuick || !judge("kubectl"))("a running worker's taints are changed and removed", async () => {
    await story.firesteel(["kubeconfig", "--out", "kubeconfig"]);
    const kubectl = [
      "--kubeconfig",
      "kubeconfig",
      "--cache-dir",
      "cache",
      "get",
      "node",
      "w1",
      "-o",
      "jsonpath={.spec.taints[*].key}",
    ];
    for (const [nodeTaints, keys] of [
      [{ gpu: "yes:NoSchedule" }, "gpu"],
      [undefined, ""],
    ]) {
      expect((await story.up({ groups: { workers: { nodes: { w1: { nodeTaints } } } } })).touched).toEqual([
        "w1 apply",
      ]);
      expect(await story.run(judge("kubectl"), kubectl)).toMatchObject({ status: 0, stdout: keys });
    }
  });

  test("refusals come before any machine is touched, and name their consent", async () => {
    const output = await story.refused(
      {
        talos: { contract: "v1.13" },
        kubernetes: { version: "v1.35.0" },
        defaults: { patches: [{ cluster: { network: { dnsDomain: "other.local" } } }] },
        groups: { control: { nodes: { cp2: undefined, cp3: undefined } } },
      },
      ...UP,
    );
    expect(output).toMatch(/refused: .*contract changes from v1\.12 to v1\.13.*"contract-v1\.13"/);
    expect(output).toMatch(/refused: .*dnsDomain changes/);
    expect(output).toMatch(/refused: cp2, cp3: this removes a quorum.*"remove-cp2-cp3"/);
  });

  test.skipIf(isQuick)("--target is no way around the checks", async () => {
    const target = ["--target", "**:Machine::cluster-w1"];
    expect(await story.refused({ defaults: { nodeLabels: { a: "b" } } }, ...UP, ...target)).toContain(
      "without --target",
    );
    const output = await story.refused({}, "destroy", "--yes", "--skip-preview", ...target, "--target-dependents");
    expect(output).toContain("refused: the cluster is protected");
  });

  test.skipIf(isQuick)("replacing a resource wipes nothing", async () => {
    const { touched } = await story.succeed(
      ...UP,
      "--replace",
      "**:Machine::cluster-cp1",
      "--replace",
      "**:BootProfile::cluster-w1",
    );
    expect(touched).toEqual([]);
  });

  test.skipIf(isQuick || !judge("talosctl"))(
    "a version that was raised by hand is not lowered by an unrelated edit",
    async () => {
      const image = JSON.stringify({ machine: { kubelet: { image: "ghcr.io/siderolabs/kubelet:v1.35.1" } } });
      expect((await story.talosctl("w6", "patch", "machineconfig", "--patch", image)).status).toBe(0);
      const output = await story.refused({ groups: { workers: { nodes: { w6: { nodeLabels: { a: "b" } } } } } }, ...UP);
      expect(output).toContain("it runs other versions than the state says");
    },
  );
});

describe.skipIf(!hasEngine)("a rollout that goes wrong", () => {
  const story = runningCluster(cluster({ controlPlanes: 3, workers: 2 }));

  test("a control plane that stays down stops the rollout, and the next up too", async () => {
    await story.setFault("cp2", "stays-down");
    const first = await story.failedUp({
      talos: { version: "v1.12.7" },
      groups: { control: impatient, workers: impatient },
    });
    expect(first.output).toMatch(/cp2 \(10\.1\.0\.12.*gave up .* waiting for it to come back/);
    expect(first.events("reboot").at(-1)).toBe("cp2 reboot");
    const second = await story.failedUp();
    expect(second.output).toContain("cp2");
    expect(second.touched).toEqual([]);
  });

  test.skipIf(isQuick)(
    "once it is back, a worker whose upgrade rolls back is a failure that stops the others",
    async () => {
      await story.setFault("cp2", "none");
      await story.setFault("w1", "rolls-back");
      await story.setFault("w2", "rolls-back");
      const { output, events } = await story.failedUp();
      expect(output).toMatch(/came back with v1\.12\.6: the upgrade to v1\.12\.7 failed or was rolled back/);
      expect(events("reboot").filter((event) => event.startsWith("w"))).toHaveLength(1);
    },
  );

  test.skipIf(isQuick)("the next up finishes, with no control plane upgraded twice", async () => {
    await story.setFault("w1", "none");
    await story.setFault("w2", "none");
    await story.up();
    const upgrades = story.journal.filter(({ node, event }) => event === "upgrade" && node.startsWith("cp"));
    expect(upgrades.map(({ node }) => node).sort()).toEqual(["cp1", "cp2", "cp3"]);
  });

  test.skipIf(isQuick)("a worker that is down counts against maxUnavailable, unless it is paused", async () => {
    await story.setFault("w2", "dead");
    const patches = [{ machine: { env: { A: "b" } } }];
    const blocked = await story.failedUp({ groups: { workers: { nodes: { w1: { patches } } } } });
    expect(blocked.output).toContain("w2 is down, and the group workers allows 1 unavailable");
    expect(blocked.touched).toEqual([]);

    const { touched, output } = await story.up({
      groups: { workers: { nodeLabels: { a: "b" }, nodes: { w2: { paused: true } } } },
    });
    expect(touched).toEqual(["w1 drain", "w1 apply", "w1 reboot"]);
    expect(output).toContain("w2 is paused");

    await story.setFault("w2", "none");
    expect((await story.up({ groups: { workers: { nodes: { w2: { paused: undefined } } } } })).touched).toEqual([
      "w2 apply",
    ]);
  });

  test.skipIf(isQuick)(
    "an edit that is taken back after a failed run is undone where it arrived, even two runs later",
    async () => {
      const label = (value) => ({ groups: { workers: { nodes: { w1: { nodeLabels: { try: value } } } } } });
      story.change(label("1"));
      await interrupt(story, "SIGKILL", 1);
      await story.setFault("w1", "rejects-config");
      expect((await story.failedUp(label(undefined))).output).toContain(
        "w1: may have part of an earlier edit, which is undone",
      );
      await story.setFault("w1", "none");
      expect((await story.up()).touched).toEqual(["w1 apply"]);
    },
  );

  test.skipIf(isQuick)("a patch that cuts the network reaches one node, and is rolled back", async () => {
    const before = story.file.groups.workers.patches;
    const block = { apiVersion: "v1alpha1", kind: "NetworkDefaultActionConfig", ingress: "block" };
    const { output, events } = await story.failedUp({ groups: { workers: { patches: [block] } } });
    expect(output).toContain("the network change cut it off, and was rolled back");
    expect(new Set(events("apply")).size).toBe(1);
    expect(events("rollback").length).toBeGreaterThan(0);
    expect((await story.up({ groups: { workers: { patches: before } } })).touched).toEqual([]);
  });
});

describe.skipIf(isQuick || !hasEngine)("what a machine cannot be asked about", () => {
  const story = runningCluster(
    cluster({ controlPlanes: 3, workers: 1, groups: { control: impatient, workers: impatient } }),
  );
  const onWorker = (w1) => ({ groups: { workers: { nodes: { w1 } } } });

  test("a change to the static pods reaches the next control plane only once they have had time to fail", async () => {
    const patches = [{ cluster: { apiServer: { extraArgs: { profiling: "false" } } } }];
    const { entries } = await story.up({ groups: { control: { patches } } });
    const times = entries.filter(({ event }) => event === "apply").map(({ time }) => Date.parse(time));
    expect(times).toHaveLength(3);
    expect(Math.min(times[1] - times[0], times[2] - times[1])).toBeGreaterThanOrEqual(1000);
  });

  test("a refused upgrade leaves no staged config for a later reboot to take", async () => {
    const knows = vi.spyOn(story.lab.world.factory, "knows").mockReturnValue(false);
    const patches = [{ machine: { env: { STAGED: "1" } } }];
    const { output, events } = await story.failedUp(onWorker({ talosVersion: "v1.12.7", patches }));
    knows.mockRestore();
    expect(output).toContain("it refused the upgrade");
    expect(events("apply", "reboot")).toEqual(["w1 apply", "w1 apply"]);
    expect(story.lab.machine("w1").disk.installed.config).not.toContain("STAGED");
    expect((await story.up()).events("upgrade")).toEqual(["w1 upgrade"]);
    expect(story.lab.machine("w1").disk.installed.config).toContain("STAGED");
  });

  test("another custom image of the same version is an upgrade, once", async () => {
    for (const name of ["one", "two"]) {
      const { events } = await story.up(onWorker({ installerImage: `registry.example/${name}:v1.12.7` }));
      expect(events("upgrade", "reboot")).toEqual(["w1 upgrade", "w1 reboot"]);
    }
    await story.succeed("preview", "--refresh", "--expect-no-changes");
  });

  test("a reinstall that fails does not leave the machine to be installed at its next boot", async () => {
    await story.setFault("w1", "dead");
    expect((await story.failedUp(onWorker({ reinstall: "1" }))).output).toContain("waiting for it to boot");
    story.news();
    await story.setFault("w1", "none");
    await eventually(() => expect(story.lab.machine("w1").state).toBe("ready"));
    expect(story.news("pxe", "install")).toEqual([]);
  });
});

describe.skipIf(isQuick || !hasEngine)("two control planes, with hooks in the gate", () => {
  const hooks = {
    beforeDisruption:
      'echo "before $FIRESTEEL_NODE" >> "$FIRESTEEL_LAB_CWD/log"; test ! -e "$FIRESTEEL_LAB_CWD/veto" || { echo "busy ${secret:word}"; exit 3; }',
    afterDisruption: 'echo "after $FIRESTEEL_NODE ${secret:word}" >> "$FIRESTEEL_LAB_CWD/log"',
  };
  const story = runningCluster(cluster({ controlPlanes: 2, workers: 0 }), { hooks: true });
  const word = 'it"s $(a) secret';

  test("a failing hook stops the rollout, and its output hides secrets", async () => {
    await story.pulumi(["config", "set", "--secret", "--path", "firesteel:secrets.word"], { input: word });
    story.change({}, { veto: "" });
    const { output, events } = await story.failedUp({ talos: { version: "v1.12.7" }, defaults: { hooks } });
    expect(output).toMatch(/beforeDisruption hook ended with status 3: busy \[secret\]/);
    expect(output).toContain("with two control planes an outage of the Kubernetes API cannot be avoided");
    expect(events("drain", "reboot")).toEqual([]);
  });

  test("hooks run around each node's reboot, with secrets as text", async () => {
    await story.run("rm", ["veto", "log"]);
    const order = (await story.up()).events("upgrade").map((event) => event.split(" ")[0]);
    expect(order.toSorted()).toEqual(["cp1", "cp2"]);
    expect((await story.run("cat", ["log"])).stdout).toBe(
      order.map((name) => `before ${name}\nafter ${name} ${word}\n`).join(""),
    );
  });
});
