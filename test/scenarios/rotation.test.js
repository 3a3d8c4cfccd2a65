// `rotation`. The invariant "credentials" watches every step of these.
import { describe, expect, test } from "vitest";
import { stackStateOf } from "../../src/cli/stack.js";
import { startedOf } from "../../src/lab/kubernetes/workloads.js";
import { openScenario, runningScenario } from "../support/scenario.js";
import { expectSettled, fail, refused, succeed } from "./support.js";

const SMALL = { system: "talos", controlPlanes: 1, workers: [1] };
const BOTH = { rotation: { talos: 2, kubernetes: 2 } };
const start = (changes, options) => runningScenario({ ...SMALL, ...changes }, options);
const killAt = (at) => ({ mishaps: [{ at, strike: "kill" }] });
const set = (name, keys) => ({ edit: "set", nodes: [name], keys });
const keyringOf = ({ stack }) => stackStateOf(stack.resources).keyring;
const configOf = ({ site }, name) => site.truthOf(site.machine(name)).configText;
const storeOf = ({ site }) => site.world.endpointOf("mercury").api.store;
const rotations = ({ entries }) => entries.flatMap(({ node, ca }) => (ca ? `${node} ${ca}` : []));

/** No machine has anything left of an earlier generation, and the next run has nothing to do. */
async function expectRotated(s, ...names) {
  const { all, current } = keyringOf(s);
  expect(current).toBe(all.at(-1));
  const partsOf = ({ certs, trustdinfo, secrets }) => [
    certs.os.crt,
    certs.k8s.crt,
    trustdinfo.token,
    secrets.bootstraptoken,
  ];
  // A line of the signature, since two CAs that are made in the same second begin alike.
  const has = (text, part) =>
    text.includes(part) || (part.length > 99 && text.includes(atob(part).trim().split("\n").at(-3)));
  const present = partsOf(current.bundle);
  const old = all.flatMap(({ bundle }) => partsOf(bundle)).filter((part) => !present.includes(part));
  expect(old.length).toBeGreaterThan(0);
  for (const name of names) {
    const text = configOf(s, name);
    expect([name, present.map((part) => has(text, part))]).toEqual([name, [true, true, true, true]]);
    expect([name, old.filter((part) => has(text, part))]).toEqual([name, []]);
  }
  await expectSettled(s);
}

test("one up rotates both CAs and their tokens, control planes first, and says so beforehand", async () => {
  const s = await start({ controlPlanes: 3, workers: [2], hooks: true }, { tier: "full" });
  const outcome = await succeed(s.change(BOTH).up());
  const nodes = ["cp1", "cp2", "cp3", "w1", "w2"];
  expect(rotations(outcome)).toEqual(["talos", "kubernetes"].flatMap((ca) => nodes.map((name) => `${name} ${ca}`)));
  expect(outcome.events("reboot").sort()).toEqual(nodes.map((name) => `${name} reboot`));
  const { output } = outcome.preview;
  expect(output).toMatch(/the Talos CA is rotated to generation 2.*every talosconfig that exists now stops working/);
  expect(output).toMatch(/the Kubernetes CA is rotated to generation 2.*every kubeconfig that exists now stops/);
  expect(output).toContain(
    "w1: rotation of the Talos CA and the Kubernetes CA, whose phases restart kubelet; drains and reboots (machine.token)",
  );
  const { bundle, clients } = keyringOf(s).current;
  const tokens = storeOf(s)
    .list("Secret")
    .map(({ metadata }) => metadata.name);
  expect(tokens).toEqual([`bootstrap-token-${bundle.secrets.bootstraptoken.split(".")[0]}`]);
  const workloads = ["apps/DaemonSet", "apps/Deployment"].flatMap((type) => storeOf(s).list(type));
  expect(workloads.map((each) => startedOf(each).rootCa)).toEqual(Array(3).fill(clients.kubernetes.ca));
  await expectRotated(s, ...nodes);
});

test("the Kubernetes CA alone needs no reboot, and leaves the Talos CA as it is", async () => {
  const s = await start();
  const before = keyringOf(s).current.bundle;
  const outcome = await succeed(s.change({ rotation: { kubernetes: 5 } }).up());
  expect([rotations(outcome), outcome.events("reboot", "drain")]).toEqual([["cp1 kubernetes", "w1 kubernetes"], []]);
  expect(keyringOf(s).current.bundle).toMatchObject({ trustdinfo: before.trustdinfo, certs: { os: before.certs.os } });
  await expectRotated(s, "cp1", "w1");
});

describe("a run that is killed", () => {
  // Two nodes take 8 configs in the first half, 3 for the token, and 4 in the second half.
  test.each([1, 3, 4, 7, 9, 10, 11, 12, 14, 15])("at its config %i is finished by the next", async (nth) => {
    const s = await start();
    expect((await s.change(BOTH).up(killAt({ event: "apply", nth }))).status).toBe("killed");
    await s.wait(5);
    expect((await succeed(s.refresh())).output).not.toMatch(/unreachable/);
    await succeed(s.backup());
    await succeed(s.up());
    await expectRotated(s, "cp1", "w1");
  });

  test.each([3, 8, 10, 13])("at its config %i leaves a cluster that can be destroyed", async (nth) => {
    const s = await start();
    await succeed(s.change({ protect: false }).up());
    await s.change(BOTH).up(killAt({ event: "apply", nth }));
    await s.wait(5);
    expect((await succeed(s.destroy())).events("reset")).toEqual(["w1 reset", "cp1 reset"]);
  });

  test.each([4, 9, 10])("at its config %i leaves a cluster that survives a power cut", async (nth) => {
    const s = await start();
    await s.change(BOTH).up(killAt({ event: "apply", nth }));
    await s.fault({ fault: "power-cut", nodes: ["cp1", "w1"] }).wait(15);
    await succeed(s.up());
    await expectRotated(s, "cp1", "w1");
  });

  test("leaves nodes that can be rebooted, but for a worker whose new token no control plane has yet", async () => {
    const s = await start();
    await s.change(BOTH).up(killAt({ event: "apply", nth: 3 }));
    await succeed(s.reboot());
    await s.up(killAt({ event: "drain", node: "cp1" }));
    expect((await fail(s.reboot({ names: ["w1"] }))).output).toContain("staged on it (machine.token)");
  });

  test("cannot be taken back", async () => {
    const s = await start();
    await s.change(BOTH).up(killAt({ event: "apply", nth: 3 }));
    const { output, touched } = await fail(s.takeBack().up({ skipPreview: true }));
    expect([output, touched]).toEqual([expect.stringContaining("rotation.talos goes down from 2 to 1"), []]);
  });

  test.each([3, 7, 13])("at its config %i can be raised again", async (nth) => {
    const s = await start();
    await s.change(BOTH).up(killAt({ event: "apply", nth }));
    await succeed(s.change({ rotation: { talos: 3, kubernetes: 3 } }).up());
    await expectRotated(s, "cp1", "w1");
  });

  test("between two nodes' tokens is finished before a further rotation begins", async () => {
    const s = await start();
    await s.change(BOTH).up(killAt({ event: "reboot", node: "cp1" }));
    const { output } = await fail(s.change({ rotation: { talos: 3 } }).up());
    expect(output).toContain("the rotation of the Talos CA has not begun, since w1 first had to catch up");
    await succeed(s.up());
    await expectRotated(s, "cp1", "w1");
  });

  test("lets FIRESTEEL_ONLY repair one node, which keeps the keys that it has", async () => {
    const s = await start();
    await s.change(BOTH).up(killAt({ event: "apply", nth: 7 }));
    await s.wait(5);
    const outcome = await succeed(s.edit({ edit: "label", scope: "all", mark: 1 }).up({ only: "cp1" }));
    expect([outcome.touched, rotations(outcome)]).toEqual([["cp1 apply"], []]);
    expect(outcome.output).toContain("FIRESTEEL_ONLY leaves the rotation of the Talos CA and the Kubernetes CA");
    await succeed(s.up());
    await expectRotated(s, "cp1", "w1");
  });

  test("keeps the old keys while a node is paused, and says so", async () => {
    const s = await start();
    await s.change(BOTH).up(killAt({ event: "reboot", node: "cp1" }));
    const { output } = await succeed(s.edit(set("w1", { paused: true })).up());
    expect(output).toContain("the old credentials STILL WORK; it waits while w1 is paused");
    const ending = await succeed(s.takeBack().up());
    expect(ending.output).toContain("this update ends it");
    expect(ending.output).not.toContain("STILL WORK");
    await expectRotated(s, "cp1", "w1");
  });
});

describe("another machine answers after a rotation", () => {
  const CHECK_FIRST = /first compare the address and the MAC on its console .* only if both .* wipe its disk by hand/;
  const add = { edit: "add", node: "w9", group: "workers", hardware: 69, host: 69 };
  async function rotated(changes) {
    const s = await start(changes);
    await succeed(s.change({ rotation: { talos: 2 } }).up());
    return s;
  }

  test("and nobody is told to wipe it, if it shows another MAC than a new node's", async () => {
    const s = await rotated();
    await s.edit(add).up(killAt({ call: 1 }));
    const { output } = await fail(s.fault({ fault: "wrong-mac", nodes: ["w9"] }).up());
    expect(output).toMatch(/w9 .*another machine answers there.*its MAC is/);
    expect(output).not.toContain("wipe its disk");
  });

  test.each(["talos", "flatcar"])("nor if it shows another MAC than a %s node that is reinstalled", async (system) => {
    const s = await rotated({ system });
    s.fault({ fault: "wrong-mac", nodes: ["w1"] });
    const { output } = await fail(s.edit(set("w1", { reinstall: "r1" })).up());
    expect(output).toMatch(/w1 .*another machine answers there.*its MAC is/);
    expect(output).not.toContain("wipe its disk");
  });

  test("and one that refuses the SSH key is to be checked before a wipe", async () => {
    const s = await start({ system: "flatcar" });
    await s.fault({ fault: "dead", nodes: ["w1"] }).wait(3);
    s.change({ rotation: { talos: 2 } }).edit(set("w1", { reinstall: "r1" }));
    await fail(s.up());
    expect((await fail(s.lift().up())).output).toMatch(CHECK_FIRST);
  });

  test("and so is one with a certificate from another CA", async () => {
    const s = await openScenario({ ...SMALL, controlPlanes: 3, workers: [] }, { seed: 21056 });
    const strike = { fault: "dead", nodes: ["cp3"] };
    await s.up({ mishaps: [{ at: { event: "touch", nth: 4, call: 5 }, strike }] });
    await fail(s.change({ rotation: { talos: 2 } }).up());
    expect((await fail(s.lift().up())).output).toMatch(CHECK_FIRST);
  });
});

describe("it is refused", () => {
  test("with a paused node or FIRESTEEL_ONLY, before any key is made", async () => {
    const s = await start();
    expect((await fail(s.change(BOTH).up({ only: "w1", skipPreview: true }))).output).toContain(
      "without FIRESTEEL_ONLY",
    );
    const { output } = await fail(s.edit(set("w1", { paused: true })).up({ skipPreview: true }));
    expect(output).toContain("a rotation must reach every node, and w1 is paused");
    expect(keyringOf(s).all).toHaveLength(1);
  });

  test("while a node is down, until that is replaced", async () => {
    const s = await start({ workers: [2] });
    await s.fault({ fault: "dead", nodes: ["w2"] }).wait(3);
    const { output, touched } = await fail(s.change(BOTH).up());
    expect([output, touched]).toEqual([expect.stringContaining("w2 would miss the rotation"), []]);
    await succeed(
      s
        .edit({ edit: "remove", nodes: ["w2"] })
        .edit({ edit: "acknowledge", name: "dead-w2" })
        .up(),
    );
    await expectRotated(s, "cp1", "w1");
  });

  test("outside the maintenance window", async () => {
    const s = await start();
    const { output, touched } = await fail(
      s.change({ ...BOTH, rollout: { window: { from: "02:00", to: "03:00" } } }).up(),
    );
    expect([output, touched]).toEqual([expect.stringContaining("outside the maintenance window"), []]);
  });

  test.each(["serviceAccount", "secretbox"])("for %s before contract v1.14, with the reason", async (kind) => {
    const output = await refused(await start(), { rotation: { [kind]: 2 } });
    expect(output).toMatch(
      /cluster\.yaml:\d+:\d+: .*cannot be rotated on cp1: with contract v1.12 the API server is given only one/,
    );
  });
});

test("the same edit may add, remove and reinstall nodes, also where the boot server hands out the config", async () => {
  const s = await start({ controlPlanes: 3, workers: [2], bootDelivery: true });
  s.change(BOTH)
    .edit({ edit: "remove", nodes: ["w2"] })
    .edit(set("w1", { reinstall: "again" }));
  s.edit(set("cp2", { reinstall: "again" })).edit({
    edit: "add",
    node: "w9",
    group: "workers",
    hardware: 99,
    host: 99,
  });
  await succeed(s.up());
  await expectRotated(s, "cp1", "cp2", "cp3", "w1", "w9");
  await succeed(s.edit(set("w9", { reinstall: "later" })).up());
  await expectRotated(s, "w9");
});

test("a Talos worker that is not in the file, as a joined stack's, is carried along through a control plane", async () => {
  const s = await start({ workers: [2] });
  await succeed(s.edit(set("w2", { onRemove: "forget" })).up());
  await succeed(s.edit({ edit: "remove", nodes: ["w2"] }).up());
  await succeed(s.edit({ edit: "add", node: "w9", group: "workers", hardware: 99, host: 99 }).up());
  await succeed(s.edit({ edit: "remove", nodes: ["w9"] }).up());
  const { output } = await succeed(s.change(BOTH).up());
  expect(output).toContain("the old talosconfig opens w2 until the next reboot");
  await s.fault({ fault: "power-cut", nodes: ["w2"] }).wait(15);
  const { bundle } = keyringOf(s).current;
  for (const part of [bundle.certs.os.crt, bundle.certs.k8s.crt, bundle.trustdinfo.token])
    expect(configOf(s, "w2")).toContain(part);
  expect(s.site.truthOf(s.site.machine("w2"))).toMatchObject({ isHealthy: true, node: { isWorking: true } });
});

test("a new stack starts at the generation in its file, and rotates from there", async () => {
  const s = await openScenario(SMALL);
  expect(rotations(await succeed(s.change({ rotation: { talos: 3 } }).up()))).toEqual([]);
  expect(await refused(s, { rotation: { talos: 2 } })).toContain("rotation.talos goes down from 3 to 2");
  await succeed(s.change({ rotation: { talos: 4 } }).up());
  await expectRotated(s, "cp1", "w1");
});

test("secrets that were exported after a rotation know their generations", async () => {
  const s = await start();
  await succeed(s.change(BOTH).up());
  s.loseState({ importSecrets: true });
  expect(await refused(s, { rotation: { talos: 3 } })).toContain(
    "the imported secrets have generation 2 of the Talos CA",
  );
  expect((await succeed(s.up())).touched).toEqual([]);
  await succeed(s.change({ rotation: { talos: 3 } }).up());
  await expectRotated(s, "cp1", "w1");
});

test("with contract v1.14 the service account key and the secretbox key rotate too", async () => {
  const s = await openScenario(SMALL, { tier: "full" });
  await succeed(s.change({ talos: { version: "v1.14.0", contract: "v1.14" } }).up());
  const old = keyringOf(s).current.bundle;
  s.change({ rotation: { talos: 2, kubernetes: 2, serviceAccount: 2, secretbox: 2 } });
  await s.up(killAt({ event: "apply", nth: 11 }));
  await succeed(s.up());
  const { bundle } = keyringOf(s).current;
  const text = configOf(s, "cp1");
  const keys = [...text.matchAll(/name: (key\d)\s+secret: "?([\w+/=]+)/g)].map(([, name, secret]) => [name, secret]);
  expect(keys).toEqual([
    ["key3", bundle.secrets.secretboxencryptionsecret],
    ["key2", old.secrets.secretboxencryptionsecret],
  ]);
  const lineOf = ({ certs }) => atob(certs.k8sserviceaccount.key).split("\n")[2];
  expect([lineOf(bundle), lineOf(old), "publicKeys"].map((part) => text.includes(part))).toEqual([true, false, false]);
  await expectRotated(s, "cp1", "w1");
});

test.each([
  [
    "a machine that changes its CA drops the old one at once",
    (trust) => ({ ...trust, accepted: trust.issuing.firesteel ? [] : trust.accepted }),
  ],
])("the invariant fails where %s", async (_, spoil) => {
  const s = await start();
  const { onProcess } = s.stack;
  s.stack.onProcess = (process) => {
    onProcess(process);
    const { connect } = process.env;
    process.env.connect = async (options) => {
      const driver = await connect(options);
      const setTrust = driver.setTrust.bind(driver);
      return Object.assign(driver, { setTrust: (kind, trust, ...rest) => setTrust(kind, spoil(trust), ...rest) });
    };
  };
  await expect(s.change(BOTH).up()).rejects.toThrow(
    "credentials: the state has no credential for the talos API of cp1",
  );
});
