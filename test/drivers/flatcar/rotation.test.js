// The driver's own commands through a real sshd. kubeadm, kube-apiserver, kube-controller-manager and etcd are real too.
// No kubelet runs: the test starts the static pods' commands itself, and calls the API with the kubelet's kubeconfig.
import { createPublicKey, X509Certificate } from "node:crypto";
import { createReadStream, createWriteStream, readlinkSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { issueClients } from "../../../src/base/pki/clients.js";
import { nextBundle } from "../../../src/base/pki/keyring.js";
import { authorityOf, fromBase64 } from "../../../src/base/pki/keys.js";
import { backupKeysOf } from "../../../src/base/pki/lineage.js";
import { sshKeyOf } from "../../../src/base/pki/ssh.js";
import { saveSnapshot } from "../../../src/drivers/backup/save.js";
import { openSnapshot } from "../../../src/drivers/backup/snapshots.js";
import { SshConnection } from "../../../src/drivers/flatcar/ssh.js";
import { Kubernetes } from "../../../src/drivers/kubernetes/client.js";
import { retireFormerTrust } from "../../../src/drivers/kubernetes/trust.js";
import { caCertHash } from "../../../src/render/flatcar/joins.js";
import { PATHS } from "../../../src/render/flatcar/machine-files.js";
import { hasApiServer, start, startEtcd } from "../../support/apiserver.js";
import { quickBundle } from "../../support/bundle.js";
import { build } from "../../support/cluster.js";
import { clock } from "../../support/env.js";
import { scratch } from "../../support/files.js";
import { flatcarCluster, mixedCluster, USER_KEY } from "../../support/flatcar.js";
import { hasHost } from "../../support/flatcar-host.js";
import { judge } from "../../support/judges.js";
import { freePort } from "../../support/ports.js";
import { outputsOf, releasedResources } from "../../support/released.js";
import { run } from "../../support/run.js";
import { startRig } from "./rig.js";

const [apiServer, manager, etcdctl] = ["kube-apiserver", "kube-controller-manager", "etcdctl"].map(judge);
const operation = { subject: "test", clock, timeoutMs: 240_000, progress() {}, warn() {} };
const eventually = (check) => vi.waitFor(check, { timeout: operation.timeoutMs, interval: 250 });

const phasesOf = (old, next) => ({
  accept: { issuing: old, accepted: [next] },
  swap: { issuing: next, accepted: [old] },
  drop: { issuing: next, accepted: [] },
});

describe.skipIf(!hasHost)("a worker of Talos control planes", () => {
  async function worker(generations) {
    const rig = await startRig("w1", mixedCluster({ groups: { workers: { sshAuthorizedKeys: [USER_KEY] } } }));
    await rig.bringUp();
    const next = nextBundle({ bundle: rig.bundle }, generations, await quickBundle());
    return { rig, next, known: [rig.bundle, next], phases: Object.entries(phasesOf(rig.bundle, next)) };
  }

  test("sshd takes the new key before it refuses the old, and the user's key stays", async () => {
    const { rig, next, known, phases } = await worker({ talos: 2 });
    const as = (bundle) => rig.open({}, { access: { sshKey: sshKeyOf(bundle).privateKey } });
    const seen = {};
    for (const [phase, trust] of phases) {
      const { driver, desired } = as(trust.issuing);
      await driver.setTrust("talos", trust, desired, known);
      expect((await driver.readTrust(known)).talos).toEqual(trust);
      const joins = { ...desired.joins, bundle: trust.issuing, accepted: { talos: trust.accepted } };
      expect((await driver.diff({ ...desired, joins })).paths).toEqual([]);
      seen[phase] = await Promise.all(known.map(async (bundle) => (await as(bundle).driver.probe()).state));
    }
    expect(seen).toEqual({ accept: ["ours", "ours"], swap: ["ours", "ours"], drop: ["foreign", "ours"] });
    expect(rig.host.read(PATHS.keys)).toBe(`${sshKeyOf(next).publicKey}\n${USER_KEY}\n`);
    expect(rig.host.calls()).toEqual(Array(3).fill("update-ssh-keys -u core"));
  });

  test("a certificate that is cut short leaves the kubelet its own", async () => {
    const { rig } = await worker({});
    const { session } = rig.open().driver;
    await expect(session.attempt("certify-kubelet", [], "-----BEGIN CERT")).rejects.toThrow("the input was cut short");
    expect(rig.host.read("var/lib/kubelet/pki/kubelet-client-current.pem")).toBe("");
  });
});

/** A control plane that kubeadm has set up with the secrets of a stack that commit 800271b stored. */
async function releasedControlPlane() {
  const bundle = JSON.parse(outputsOf(releasedResources("800271b-flatcar/lab.state.json"), "Secrets").bundle);
  const port = await freePort();
  const server = `127.0.0.1:${port}`;
  const patch = { kind: "ClusterConfiguration", controlPlaneEndpoint: server, encryptionAlgorithm: "ECDSA-P256" };
  const rig = await startRig("cp1", flatcarCluster({ groups: { control: { kubeadmPatches: [patch] } } }), { bundle });
  await rig.bringUp();
  const { host } = rig;
  const ssh = await SshConnection.open(`127.0.0.1:${host.port}`, rig.access.sshKey);
  onTestFinished(() => ssh.close());
  const tryKubeadm = (line) => ssh.run(`/real/kubeadm ${line}`, "", operation.timeoutMs);
  async function kubeadm(line) {
    const { status, stderr } = await tryKubeadm(line);
    expect(status, stderr).toBe(0);
  }

  /** Runs a static pod's command on the machine's files. @param own the flags that keep it on loopback */
  async function startPod(program, own, check) {
    const name = program.split("/").at(-1);
    const [, ...args] = parse(host.read(`etc/kubernetes/manifests/${name}.yaml`)).spec.containers[0].command;
    const flags = args.map((arg) => /^--([^=]+)=(.*)/.exec(arg.replace("=/etc/", `=${host.at("etc")}/`)).slice(1));
    const stop = await start(program, { ...Object.fromEntries(flags), ...own }, undefined, check);
    onTestFinished(stop);
    return stop;
  }
  const startApi = (etcd, kubernetes) =>
    startPod(
      apiServer,
      {
        ...{
          "etcd-servers": etcd.url,
          "etcd-cafile": undefined,
          "etcd-certfile": undefined,
          "etcd-keyfile": undefined,
        },
        ...{ "bind-address": "127.0.0.1", "advertise-address": "127.0.0.1", "secure-port": port },
        ...{ "endpoint-reconciler-type": "none", "watch-cache": false },
      },
      () => kubernetes.checkReady(),
    );
  const startManager = (check) =>
    startPod(
      manager,
      {
        ...{ master: `https://${server}`, "secure-port": 0, "leader-elect": false },
        ...{ "authentication-kubeconfig": undefined, "authorization-kubeconfig": undefined },
        controllers: "bootstrapsigner,csrsigning,root-ca-cert-publisher",
      },
      check,
    );

  function clientOf(credential) {
    const client = new Kubernetes({ servers: [server], credential });
    onTestFinished(() => client.close());
    return client;
  }
  async function nameOf(credential) {
    const review = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
    const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    return (await clientOf(credential).request("POST", path, review)).status.userInfo.username;
  }
  function credentialIn(name) {
    const { clusters, users } = parse(host.read(`etc/kubernetes/${name}.conf`));
    const { user } = users[0];
    const part = (key) => (user[key] ? host.read(readlinkSync(host.at(user[key]))) : fromBase64(user[`${key}-data`]));
    const ca = fromBase64(clusters[0].cluster["certificate-authority-data"]);
    return { ca, crt: part("client-certificate"), key: part("client-key") };
  }
  /** kubeadm's own discovery, by the token and the CA's hash. It changes nothing. */
  const discover = ({ secrets, certs }) =>
    kubeadm(
      `join phase preflight ${server} --node-name w9 --token ${secrets.bootstraptoken} ` +
        `--discovery-token-ca-cert-hash ${caCertHash(certs.k8s.crt)} --ignore-preflight-errors all`,
    );
  return { rig, kubeadm, startApi, startManager, clientOf, nameOf, credentialIn, discover };
}

test.skipIf(!hasHost || !hasApiServer || !manager)(
  "a kubeadm control plane of 800271b changes its CA while it serves, and its snapshot from before restores",
  async () => {
    const { rig, kubeadm, startApi, startManager, clientOf, nameOf, credentialIn, discover } =
      await releasedControlPlane();
    const { host, bundle: old } = rig;
    const next = nextBundle({ bundle: old }, { talos: 2, kubernetes: 2 }, await quickBundle());
    const known = [old, next];
    const [oldCa, newCa] = known.map((bundle) => authorityOf(bundle, "k8s").crt);
    const [oldAdmin, newAdmin] = await Promise.all(
      known.map(async (bundle) => ({ ...(await issueClients(bundle)).kubernetes, ca: oldCa + newCa })),
    );
    const admin = { accept: clientOf(oldAdmin), swap: clientOf(newAdmin), drop: clientOf(newAdmin) };
    const dataOf = async (client, namespace, name) =>
      (await client.get(`/api/v1/namespaces/${namespace}/configmaps/${name}`))?.data;
    const clientCas = async () =>
      (await dataOf(admin.drop, "kube-system", "extension-apiserver-authentication"))["client-ca-file"];
    const tokens = async () =>
      (await admin.drop.list("/api/v1/namespaces/kube-system/secrets")).map(({ data }) => fromBase64(data["token-id"]));
    const [oldToken, newToken] = known.map(({ secrets }) => secrets.bootstraptoken.split(".")[0]);

    const etcd = await startEtcd();
    onTestFinished(etcd.stop);
    const stopApi = await startApi(etcd, admin.accept);
    for (const phase of ["kubeconfig all", "upload-config all", "bootstrap-token"])
      await kubeadm(`init phase ${phase} --config ${PATHS.kubeadm}`);
    const folder = scratch();
    const settings = { name: "mercury", backup: { directory: folder } };
    await run(etcdctl, ["--endpoints", etcd.url, "snapshot", "save", `${folder}/plain`]);
    const snapshot = createReadStream(`${folder}/plain`);
    const where = await saveSnapshot({ cluster: settings, bundle: old, snapshot, operation });

    const digests = {};
    for (const [phase, trust] of Object.entries(phasesOf(old, next))) {
      const { driver, desired } = rig.open();
      const kubernetes = admin[phase];
      host.calls();
      await driver.setTrust("kubernetes", trust, { ...desired, kubernetes }, known);
      expect(host.calls().slice(-2)).toEqual([
        "crictl stop --timeout 30 apiserver controller-manager scheduler",
        "systemctl restart kubelet",
      ]);
      expect((await driver.readTrust(known)).kubernetes).toEqual(trust);
      const joins = { ...desired.joins, bundle: trust.issuing, accepted: { kubernetes: trust.accepted } };
      expect((await driver.diff({ ...desired, joins })).paths).toEqual([]);
      digests[phase] = (await driver.observe()).digest;

      // The API server reads its files again by itself, so it is left running here.
      const issuing = authorityOf(trust.issuing, "k8s").crt;
      await eventually(async () => expect(await nameOf({ ...newAdmin, ca: issuing })).toBe("admin"));
      if (phase === "drop") await eventually(() => expect(nameOf(oldAdmin)).rejects.toThrow("HTTP 401"));
      else expect(await nameOf(oldAdmin)).toBe("admin");
      const files = ["admin", "super-admin", "controller-manager", "scheduler", "kubelet"].map(credentialIn);
      expect(await Promise.all(files.map(nameOf))).toEqual([
        "kubernetes-admin",
        "kubernetes-super-admin",
        "system:kube-controller-manager",
        "system:kube-scheduler",
        "system:node:cp1",
      ]);
      const toKubelets = host.read("etc/kubernetes/pki/apiserver-kubelet-client.crt");
      for (const crt of [toKubelets, ...files.map((file) => file.crt)])
        expect(new X509Certificate(crt).verify(createPublicKey(issuing))).toBe(true);
      expect(files.map(({ ca }) => ca)).toEqual(Array(5).fill(host.read(PATHS.caCrt)));

      const stopManager = await startManager(async () => {
        const root = await dataOf(kubernetes, "kube-system", "kube-root-ca.crt");
        expect(root?.["ca.crt"]).toBe(host.read(PATHS.caCrt));
      });
      await discover(trust.issuing);
      await stopManager();
    }
    expect(digests.drop).toBe(digests.swap);
    expect(host.read(PATHS.caCrt)).toBe(newCa);
    expect(host.read("argv")).not.toContain(next.secrets.bootstraptoken);
    const shared = parse((await dataOf(admin.drop, "kube-system", "kubeadm-config")).ClusterConfiguration);
    expect(shared.controllerManager.extraArgs).toEqual([
      { name: "cluster-signing-cert-file", value: PATHS.signingCrt },
    ]);

    async function expectFormerTrustRetired() {
      expect(await tokens()).toContain(oldToken);
      await eventually(async () => expect(await clientCas()).toContain(oldCa));
      await retireFormerTrust(admin.drop, next, operation);
      expect([await tokens(), await clientCas()]).toEqual([[newToken], newCa]);
    }
    await expectFormerTrustRetired();

    await stopApi();
    await pipeline(openSnapshot(settings, where, backupKeysOf(next)), createWriteStream(`${folder}/opened`));
    await run(etcdctl, ["snapshot", "restore", `${folder}/opened`, "--data-dir", `${folder}/data`]);
    const restored = await startEtcd({ directory: `${folder}/data` });
    onTestFinished(restored.stop);
    await startApi(restored, admin.drop);
    expect(await tokens()).toEqual([oldToken]);
    // The phases of the `kubeadm init` that a restore runs.
    for (const phase of ["certs all", "kubeconfig all", "upload-config all", "bootstrap-token"])
      await kubeadm(`init phase ${phase} --config ${PATHS.kubeadm}`);
    await expectFormerTrustRetired();
    await startManager(async () =>
      expect((await dataOf(admin.drop, "kube-system", "kube-root-ca.crt"))?.["ca.crt"]).toBe(newCa),
    );
    await discover(next);
    expect(await nameOf(credentialIn("kubelet"))).toBe("system:node:cp1");
    await expect(nameOf(oldAdmin)).rejects.toThrow("HTTP 401");
  },
  900_000,
);

test("a flag that names a CA's file of the user's own is refused with a rotation, and only with one", () => {
  const patch = { kind: "ClusterConfiguration", apiServer: { extraArgs: [{ name: "client-ca-file", value: "/ca" }] } };
  const errorsOf = (rotation) =>
    build(flatcarCluster({ rotation, groups: { control: { kubeadmPatches: [patch] } } })).errors;
  expect(errorsOf({ talos: 2 })).toEqual([]);
  expect(errorsOf({ kubernetes: 2 }).join()).toMatch(/cluster.yaml:\d+:\d+: .*client-ca-file.* would not reach/);
});
