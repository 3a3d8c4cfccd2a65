// `rotation` with Flatcar nodes, and the restore of a snapshot from before it. The machines are simulated.
import { describe, expect, test } from "vitest";
import { ageRecipientOf } from "../../src/base/pki/age.js";
import { sshKeyOf } from "../../src/base/pki/ssh.js";
import { stackStateOf } from "../../src/cli/stack.js";
import { startedOf } from "../../src/lab/kubernetes/workloads.js";
import { PATHS } from "../../src/render/flatcar/machine-files.js";
import { openScenario, runningScenario } from "../support/scenario.js";
import { diskOf, expectSettled, fail, succeed } from "./support.js";

const BOTH = { rotation: { talos: 2, kubernetes: 2 } };
const start = (changes, options) =>
  runningScenario({ system: "flatcar", controlPlanes: 1, workers: [1], ...changes }, options);
const killAt = (at) => ({ mishaps: [{ at, strike: "kill" }] });
const bundleOf = ({ stack }) => stackStateOf(stack.resources).keyring.current.bundle;
const storeOf = ({ site }) => site.world.endpointOf("mercury").api.store;
const tokensIn = (s) =>
  storeOf(s)
    .list("Secret")
    .flatMap(({ metadata }) => /^bootstrap-token-(.*)/.exec(metadata.name)?.[1] ?? []);
const tokenOf = ({ secrets }) => secrets.bootstraptoken.split(".")[0];
const addWorker = { groups: { workers: { nodes: { w9: { mac: "52:54:00:09:09:09", address: "10.1.9.9" } } } } };

async function expectRotated(s, first, ...names) {
  const bundle = bundleOf(s);
  const ca = atob(bundle.certs.k8s.crt);
  expect(ca).not.toBe(atob(first.certs.k8s.crt));
  for (const name of names) {
    const { authorizedKeys, files, kubeconfigCas } = diskOf(s, name);
    expect([name, authorizedKeys, files.get(PATHS.caCrt), kubeconfigCas]).toEqual([
      name,
      `${sshKeyOf(bundle).publicKey}\n`,
      ca,
      [ca],
    ]);
    expect([...files.values()].join()).not.toContain(first.secrets.bootstraptoken);
  }
  expect(tokensIn(s)).toEqual([tokenOf(bundle)]);
  await expectSettled(s);
}

test("a kubeadm cluster rotates without a reboot, and nodes of both roles join it afterwards", async () => {
  const s = await start({ controlPlanes: 3, secrets: true, hostsEntries: true }, { tier: "full" });
  const first = bundleOf(s);
  const outcome = await succeed(s.change(BOTH).up());
  const nodes = ["cp1", "cp2", "cp3", "w1"];
  expect(outcome.entries.flatMap(({ node, ca }) => (ca ? `${node} ${ca}` : []))).toEqual(
    ["talos", "kubernetes"].flatMap((ca) => nodes.map((name) => `${name} ${ca}`)),
  );
  expect(outcome.events("reboot", "drain", "install", "restart-etcd", "component-failed")).toEqual([]);
  expect(outcome.preview.output).toContain("w1: rotation of the SSH key and the Kubernetes CA");
  await expectRotated(s, first, ...nodes);
  await succeed(s.change({ groups: { control: { nodes: { cp3: { reinstall: "1" } } } } }).up());
  await succeed(s.change(addWorker).up());
  await expectRotated(s, first, "cp3", "w9");
});

test("a Flatcar worker of Talos control planes is rotated with them", async () => {
  const s = await start({ system: "mixed" });
  const first = bundleOf(s);
  expect((await succeed(s.change(BOTH).up())).events("reboot")).toEqual(["cp1 reboot"]);
  await expectRotated(s, first, "w1");
});

test("the same edit may upgrade Kubernetes and add a node, while both CAs are trusted", async () => {
  const s = await start({ controlPlanes: 3 });
  const first = bundleOf(s);
  const outcome = await succeed(s.change({ ...BOTH, ...addWorker, kubernetes: { version: "v1.34.4" } }).up());
  expect(outcome.events("component-failed")).toEqual([]);
  await expectRotated(s, first, "cp1", "cp3", "w1", "w9");
});

describe("a run that is killed", () => {
  /** Before each command that a rotation sends, by the number of its writes so far. */
  const moments = [
    [1, "reload"],
    [3, "reload"],
    [4, "use-signing-file"],
    [5, "write"],
    [6, "take-authorities"],
    [7, "take-authorities"],
    [8, "take-authorities"],
    [8, "certify-kubelet"],
    [9, "take-authorities"],
    [10, "reload"],
    [12, "take-authorities"],
    [13, "take-authorities"],
  ];
  test.each(moments)(
    "after write %i, before %s, is finished by the next, even after a power cut",
    async (nth, call) => {
      const s = await start();
      const first = bundleOf(s);
      expect((await s.change(BOTH).up(killAt({ event: "apply", nth, call }))).status).toBe("killed");
      if (nth % 2 === 0) s.fault({ fault: "power-cut", nodes: ["cp1", "w1"] });
      await s.wait(15);
      await succeed(s.backup());
      await succeed(s.up());
      await expectRotated(s, first, "cp1", "w1");
    },
  );
});

test("the last phase is announced also where no up has ever reached the manifests", async () => {
  const s = await openScenario({ system: "flatcar", controlPlanes: 1, workers: [1] });
  await s.up(killAt({ event: "ready", node: "w1" }));
  await s.wait(5);
  const { status } = await s.change({ rotation: { talos: 2 } }).up(killAt({ event: "apply", node: "cp1", nth: 3 }));
  expect([status, stackStateOf(s.stack.resources).resources.some(({ type }) => type.endsWith("Manifests"))]).toEqual([
    "killed",
    false,
  ]);
  expect((await succeed(s.up())).preview.output).toContain("the rotation of the Talos CA is unfinished");
});

test.each([
  ["cp1", PATHS.caKey, "the key of the cluster's CA"],
  ["w1", PATHS.kubeadm, "the cluster's token"],
])("a machine at the address of %s that lacks %s gets no new key", async (name, path, secret) => {
  const s = await start();
  diskOf(s, name).files.delete(path);
  const { output, events } = await fail(s.change({ rotation: { kubernetes: 2 } }).up());
  expect(output).toContain(`it does not hold ${secret}, so it was given no new key`);
  expect(events("apply")).not.toContain(`${name} apply`);
});

test("a stack that is rebuilt from an export after a rotation adopts its machines and their boot profiles", async () => {
  const s = await start();
  await succeed(s.change(BOTH).up());
  s.loseState({ importSecrets: true });
  expect((await succeed(s.up())).touched).toEqual([]);
  await expectSettled(s);
});

test("a stack that is rebuilt from an export from before a rotation fails, and wipes nothing", async () => {
  const s = await start();
  const stale = s.stack.exportSecrets();
  await succeed(s.change(BOTH).up());
  s.loseState({ importSecrets: false });
  s.stack.importSecrets(stale);
  expect((await fail(s.up())).touched).toEqual([]);
  await s.fault({ fault: "power-cut", nodes: ["cp1", "w1"] }).wait(15);
  expect(s.site.journal.filter(({ event }) => event === "install")).toHaveLength(2);
});

test.each(["flatcar", "mixed"])(
  "%s: a snapshot from before restores, and brings no old credential back",
  async (system) => {
    const s = await start({ system });
    const backup = { interval: "6h", s3: { bucket: "etcd", accessKeyId: "a", secretAccessKey: "b" } };
    const recipient = () =>
      atob(storeOf(s).get("Secret", "firesteel-backup", "etcd-backup").data.AGE_X25519_PUBLIC_KEY);
    await succeed(s.change({ features: { backup } }).up());
    await succeed(s.backup());
    const first = bundleOf(s);
    expect(recipient()).toBe(ageRecipientOf(first));
    await succeed(s.change(BOTH).up());
    expect(recipient()).toBe(ageRecipientOf(bundleOf(s)));

    await s.fault({ fault: "blank-disk", nodes: ["cp1"] }).wait(2);
    await succeed(s.restore({ reinstall: ["cp1"] }));
    expect(recipient()).toBe(ageRecipientOf(bundleOf(s)));
    expect(tokensIn(s)).toEqual([tokenOf(bundleOf(s))]);
    expect(startedOf(storeOf(s).get("apps/DaemonSet", "kube-system", "kube-proxy")).rootCa).toBe(
      atob(bundleOf(s).certs.k8s.crt),
    );
    await succeed(s.change(addWorker).up({ refresh: true }));
    await expectRotated(s, first, "w1", "w9");
  },
);

test.each([
  ["flatcar", "after the worker's swap", { event: "rotate", node: "w1", call: "take-authorities" }],
  ["flatcar", "in the last phase", { event: "apply", node: "w1", nth: 3 }],
  ["mixed", "after the worker's swap", { event: "rotate", node: "w1", call: "take-authorities" }],
])("%s: the only control plane is restored %s, and the next up ends the rotation", async (system, _, at) => {
  const s = await start({ system });
  const first = bundleOf(s);
  await succeed(s.backup());
  expect((await s.change({ rotation: { kubernetes: 2 } }).up(killAt(at))).status).toBe("killed");
  await s.fault({ fault: "blank-disk", nodes: ["cp1"] }).wait(2);
  await succeed(s.restore({ reinstall: ["cp1"] }));
  await succeed(s.up());
  await expectRotated(s, first, "w1");
});
