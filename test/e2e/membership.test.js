import { describe, expect, test } from "vitest";
import { cluster, nodes } from "../support/cluster.js";
import { isQuick, judge } from "../support/judges.js";
import { hasEngine, impatient, runningCluster, UP } from "../support/story.js";

const controlPlanes = nodes("cp", 5, 0);
const workers = nodes("w", 4, 1);
const control = (changes) => ({ groups: { control: { nodes: changes } } });
const pool = (changes) => ({ groups: { workers: { nodes: changes } } });

describe.skipIf(!hasEngine || !judge("talosctl"))("nodes that come, go and move", () => {
  const story = runningCluster(
    cluster({ controlPlanes: 3, workers: 3, groups: { control: impatient, workers: impatient } }),
  );
  const members = async (node) =>
    (await story.talosctl(node, "etcd", "members")).stdout.match(/(?<= )cp\d(?= )/g).sort();

  test.skipIf(isQuick)("a move to another group, a new MAC and a rename neither reset nor install", async () => {
    const { events } = await story.up({
      groups: {
        workers: {
          nodes: {
            w1: undefined,
            w2: { mac: "52:54:00:aa:00:02" },
            w3: undefined,
            edge: { ...workers.w3, renamedFrom: "w3", hostname: "w3" },
          },
        },
        storage: { role: "worker", ...impatient, nodes: { w1: workers.w1 } },
      },
    });
    expect(events("reset", "install", "pxe", "reboot")).toEqual([]);
  });

  test.skipIf(isQuick)("a removal plus an addition of the same machine is refused as a rename", async () => {
    const output = await story.refused(pool({ edge: undefined, w9: workers.w3 }), ...UP);
    expect(output).toContain('that is a rename: put "renamedFrom: edge" on w9');
  });

  test.skipIf(isQuick)("a new hostname needs consent, and then makes a new Node", async () => {
    const edit = pool({ edge: { hostname: undefined } });
    expect(await story.refused(edit, ...UP)).toContain('add "hostname-edge" to acknowledge');
    expect((await story.up({ ...edit, acknowledge: ["hostname-edge"] })).events("reset", "install", "reboot")).toEqual([
      "edge reboot",
    ]);
  });

  test.skipIf(isQuick)("a changed address is followed", async () => {
    const before = story.endpointOf("cp3");
    const { events } = await story.up({ acknowledge: [], ...control({ cp3: { address: "10.1.0.33/16" } }) });
    expect(events("reboot", "rollback", "reset")).toEqual([]);
    expect(story.endpointOf("cp3")).not.toBe(before);
    expect((await story.talosctl("cp3", "version")).status).toBe(0);
  });

  test("replacing the first control plane and a worker: the new join before the old are drained and wiped", async () => {
    const { events } = await story.up({
      groups: {
        control: { nodes: { cp1: undefined, cp4: controlPlanes.cp4 } },
        workers: { nodes: { w2: undefined, w4: workers.w4 } },
      },
    });
    const steps = events("bootstrap", "ready", "drain", "leave-etcd", "reset", "quorum-lost");
    expect(steps).toEqual([
      "cp4 ready",
      "w4 ready",
      "w2 drain",
      "w2 reset",
      "cp1 drain",
      "cp1 leave-etcd",
      "cp1 reset",
    ]);
    expect(await members("cp2")).toEqual(["cp2", "cp3", "cp4"]);
  });

  test("a dead control plane is replaced once its death is acknowledged", async () => {
    await story.setFault("cp2", "dead");
    const first = await story.failedUp(control({ cp2: undefined, cp5: controlPlanes.cp5 }));
    expect(first.output).toContain('add "dead-cp2" to acknowledge');
    expect(first.events("apply", "leave-etcd")).toEqual([]);
    const { events, output } = await story.up({ acknowledge: ["dead-cp2"] });
    expect(events("bootstrap", "quorum-lost", "reset")).toEqual([]);
    expect(output).toContain("its disk may still hold the cluster's secrets");
    expect(await members("cp3")).toEqual(["cp3", "cp4", "cp5"]);
  });

  test.skipIf(isQuick)(
    "reinstall brings back a control plane with a blank disk, and wipes a running worker once",
    async () => {
      await story.setFault("cp4", "blank-disk");
      const { events } = await story.up({
        acknowledge: [],
        groups: {
          control: { nodes: { cp4: { reinstall: "new disk" } } },
          workers: { nodes: { w4: { reinstall: "1" } } },
        },
      });
      expect(events("bootstrap", "drain", "reset", "install", "ready")).toEqual([
        "cp4 install",
        "cp4 ready",
        "w4 drain",
        "w4 reset",
        "w4 install",
        "w4 ready",
      ]);
      expect(await members("cp3")).toEqual(["cp3", "cp4", "cp5"]);
    },
  );

  test.skipIf(isQuick)(
    "no control plane leaves etcd while another is out of it, and the one that is out goes first",
    async () => {
      expect((await story.talosctl("cp5", "etcd", "leave")).status).toBe(0);
      const again = { reinstall: "again" };
      const blocked = await story.failedUp(control({ cp4: again }));
      expect(blocked.output).toContain("cp5 is not healthy: it is no longer a member of etcd");
      expect(blocked.touched).toEqual([]);
      const { events } = await story.up(control({ cp5: again }));
      expect(events("reset", "ready")).toEqual(["cp5 reset", "cp5 ready", "cp4 reset", "cp4 ready"]);
    },
  );

  test.skipIf(isQuick)(
    "a reinstall erases nothing while the boot server is away; a node added paused is armed only once unpaused",
    async () => {
      story.change(pool({ w5: { ...nodes("w", 5, 1).w5, paused: true } }));
      await story.up();
      expect(await (await fetch(`${story.env.FIRESTEEL_LAB_BOOT_URL}/ipxe?mac=52-54-00-01-00-05`)).text()).not.toMatch(
        /^kernel/m,
      );
      await story.restartBootServer(() => story.refused(pool({ w4: { reinstall: "2" } }), ...UP));
      expect((await story.up(pool({ w5: { paused: undefined } }))).events("install", "reset")).toEqual(["w5 install"]);
    },
  );

  test.skipIf(isQuick)("taking the reinstall key out again, or forgetting a node, touches nothing", async () => {
    await story.up(pool({ w4: { reinstall: undefined, onRemove: "forget" } }));
    const { output } = await story.up(pool({ w4: undefined }));
    expect(output).toContain("it is forgotten, and goes on running");
    const { stdout } = await story.firesteel(["status"]);
    expect(stdout).toMatch(/^cp3 +control +10\.1\.0\.33 +v1\.12\.6 +v1\.34\.3 +ready +none$/m);
    expect(stdout).toContain("In the cluster, but not in this stack: w4\n");
    expect(story.journal.filter(({ node, event }) => node === "w4" && event === "reset")).toHaveLength(1);
  });

  test.skipIf(isQuick)("a targeted destroy does not wipe a control plane that etcd cannot spare", async () => {
    await story.up({ protect: false });
    await story.setFault("cp5", "dead");
    const { output, events } = await story.fail(
      "destroy",
      "--yes",
      "--skip-preview",
      "--target",
      "**:Machine::cluster-cp3",
      "--target-dependents",
    );
    expect(output).toContain("wiping it could cost etcd its quorum");
    expect(events("reset", "quorum-lost").filter((event) => event.startsWith("cp"))).toEqual([]);
  });
});
