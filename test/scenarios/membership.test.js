import { expect, test } from "vitest";
import { fleetOf, stackStateOf } from "../../src/cli/stack.js";
import { cluster, nodes } from "../support/cluster.js";
import { onNode } from "../support/flatcar.js";
import { controlTimeout, fail, follow, members, nodeOf, refused, running, succeed } from "./support.js";

const workers = nodes("w", 3, 1);
const control = (changes) => ({ groups: { control: { nodes: changes } } });
const pool = (changes) => ({ groups: { workers: { nodes: changes } } });

/** As `talosctl etcd leave` does, of which the stack's state knows nothing. */
async function leaveEtcdByHand({ site, stack }, name) {
  const state = stackStateOf(stack.resources);
  const fleet = await fleetOf(site.open({ warn() {}, progress() {} }).env, state, state.roster, { secrets: {} });
  const node = fleet.nodes.find((each) => each.name === name);
  await site.clock.run(fleet.with(node, (driver) => driver.etcd.leave())).finally(() => fleet.close());
}

test("a move to another group, a new MAC and a rename neither reset nor install", async () => {
  const s = await running(cluster({ workers: 3 }));
  const edge = { ...workers.w3, renamedFrom: "w3", hostname: "w3" };
  s.change(pool({ w1: undefined, w2: { mac: "52:54:00:aa:00:02" }, w3: undefined, edge }));
  s.change({ groups: { storage: { role: "worker", nodes: { w1: workers.w1 } } } });
  expect((await succeed(s.up())).events("reset", "install", "pxe", "reboot")).toEqual([]);
});

test("a removal plus an addition of the same machine is refused as a rename", async () => {
  const s = await running(cluster());
  const output = await refused(s, pool({ w1: undefined, w9: workers.w1 }));
  expect(output).toContain('that is a rename: put "renamedFrom: w1" on w9');
});

test("a new hostname needs consent, and then makes a new Node", async () => {
  const s = await running(cluster());
  await succeed(s.edit({ edit: "rename", node: "w1", to: "edge" }).up());
  const edit = pool({ edge: { hostname: undefined } });
  expect(await refused(s, edit)).toContain('add "hostname-edge" to acknowledge');
  const { events } = await succeed(s.change({ ...edit, acknowledge: ["hostname-edge"] }).up());
  expect(events("reset", "install", "reboot")).toEqual(["edge reboot"]);
  expect([nodeOf(s, "edge")?.metadata.name, nodeOf(s, "w1")]).toEqual(["edge", undefined]);
});

test("a dead control plane is replaced once its death is acknowledged", async () => {
  const s = await running(cluster({ controlPlanes: 3, workers: 0 }));
  s.fault({ fault: "dead", nodes: ["cp2"] }).change(control({ cp2: undefined, cp4: nodes("cp", 4, 0).cp4 }));
  const first = await fail(s.up());
  expect(first.output).toContain('add "dead-cp2" to acknowledge');
  expect(first.events("apply", "leave-etcd")).toEqual([]);
  const { events, output } = await succeed(s.change({ acknowledge: ["dead-cp2"] }).up());
  expect(events("bootstrap", "quorum-lost", "reset")).toEqual([]);
  expect(output).toContain("its disk may still hold the cluster's secrets");
  expect(members(s)).toEqual(["cp1", "cp3", "cp4"]);
});

test("reinstall brings back a control plane with a blank disk, and wipes a running worker once", async () => {
  const s = await running(cluster({ controlPlanes: 3 }));
  s.fault({ fault: "blank-disk", nodes: ["cp2"] });
  s.change(onNode("cp2", { reinstall: "new disk" })).change(onNode("w1", { reinstall: "1" }));
  expect((await succeed(s.up())).events("bootstrap", "drain", "reset", "install", "ready")).toEqual([
    "cp2 install",
    "cp2 ready",
    "w1 drain",
    "w1 reset",
    "w1 install",
    "w1 ready",
  ]);
  expect(members(s)).toEqual(["cp1", "cp2", "cp3"]);
});

test("no control plane leaves etcd while another is out of it, and the one that is out goes first", async () => {
  const s = await running(cluster({ controlPlanes: 3, workers: 0 }));
  await leaveEtcdByHand(s, "cp3");
  const blocked = await fail(
    s
      .change(controlTimeout("2m"))
      .change(onNode("cp2", { reinstall: "again" }))
      .up(),
  );
  expect(blocked.output).toContain("cp3 is not healthy: it is no longer a member of etcd");
  expect(blocked.touched).toEqual([]);
  s.change(controlTimeout(undefined)).change(onNode("cp3", { reinstall: "again" }));
  const { events } = await succeed(s.up());
  expect(events("reset", "join-etcd")).toEqual(["cp3 reset", "cp3 join-etcd", "cp2 reset", "cp2 join-etcd"]);
});

test("a reinstall erases nothing while the boot server is away", async () => {
  const s = await running(cluster());
  expect(await refused(s.fault({ fault: "boot-server-down" }), onNode("w1", { reinstall: "1" }))).toContain(
    "boot server",
  );
});

test("a reinstall that fails does not leave the machine to be installed at its next boot", async () => {
  const s = await running(cluster());
  s.fault({ fault: "dead", nodes: ["w1"] }).change(onNode("w1", { reinstall: "1" }));
  expect((await fail(s.up())).output).toContain("waiting for it to boot");
  const journal = follow(s);
  await s.lift().wait(30);
  expect([s.site.machine("w1").state, journal.nodes("pxe", "install")]).toEqual(["ready", []]);
});

test("taking the reinstall key out again touches nothing", async () => {
  const s = await running(cluster());
  expect((await succeed(s.change(onNode("w1", { reinstall: "1" })).up())).events("reset")).toEqual(["w1 reset"]);
  expect((await succeed(s.change(onNode("w1", { reinstall: undefined })).up())).touched).toEqual([]);
});
