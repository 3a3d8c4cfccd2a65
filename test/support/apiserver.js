// A real kube-apiserver on a real etcd, on loopback, with a bundle's PKI. No controller and no kubelet runs.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { issueClients } from "../../src/base/pki/clients.js";
import { authorityOf, fromBase64 } from "../../src/base/pki/keys.js";
import { issue } from "../../src/base/pki/x509.js";
import { failure, waitFor } from "../../src/base/wait.js";
import { Kubernetes } from "../../src/drivers/kubernetes/client.js";
import { kubeconfig } from "../../src/plan/client-configs.js";
import { quickBundle } from "./bundle.js";
import { clock } from "./env.js";
import { scratch, writeFiles } from "./files.js";
import { judge } from "./judges.js";
import { freePort } from "./ports.js";

const etcd = judge("etcd");
const apiServer = judge("kube-apiserver");
export const hasApiServer = Boolean(etcd && apiServer);

/** Starts a program and waits until `check` passes. Resolves to the function that ends it. */
export async function start(program, flags, cwd, check) {
  const args = Object.entries(flags).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));
  const child = spawn(program, args, { cwd, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.on("data", (chunk) => {
    log = (log + chunk).slice(-2000);
  });
  const closed = once(child, "close");
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  const stop = async () => {
    process.off("exit", kill);
    kill();
    await closed;
  };
  const operation = { subject: program, clock, timeoutMs: 240_000, progress() {}, warn() {} };
  try {
    await waitFor(operation, "it to serve", "see its log", async () => {
      if (child.exitCode !== null) throw failure(operation, "it ended", log);
      await check();
    });
  } catch (error) {
    await stop();
    throw error;
  }
  return stop;
}

/** `{url, stop}`. `flags` are further flags, without their dashes. */
export async function startEtcd({ directory = `${scratch()}/etcd`, flags = {} } = {}) {
  const [url, peerUrl] = [await freePort(), await freePort()].map((port) => `http://127.0.0.1:${port}`);
  const addresses = { "listen-client-urls": url, "advertise-client-urls": url, "listen-peer-urls": peerUrl };
  const stop = await start(etcd, { "data-dir": directory, ...addresses, ...flags }, undefined, async () => {
    if (!(await fetch(`${url}/health`)).ok) throw new Error("not healthy");
  });
  return { url, stop };
}

/**
 * `{server (host:port), bundle, credential, kubernetes (a client), kubeconfig (a path), etcdUrl, stop}`, and `usualFlags` and
 * `sparePort` for a second server on the same etcd.
 * Bootstrap tokens, RBAC and NodeRestriction are on. `flags` are further flags, without their dashes.
 */
export async function startApiServer({ bundle: given, flags = {} } = {}) {
  const bundle = given ?? (await quickBundle());
  const authority = authorityOf(bundle, "k8s");
  const sans = ["kubernetes", "localhost", "127.0.0.1"];
  const serving = await issue(authority, { commonName: "kube-apiserver", usage: "server", sans, days: 1 });
  const { kubernetes: credential } = await issueClients(bundle);
  const store = await startEtcd();
  const [port, sparePort] = [await freePort(), await freePort()];
  const server = `127.0.0.1:${port}`;
  const directory = writeFiles(scratch(), {
    "ca.crt": authority.crt,
    "tls.crt": serving.crt,
    "tls.key": serving.key,
    "sa.key": fromBase64(bundle.certs.k8sserviceaccount.key),
    kubeconfig: kubeconfig("test", `https://${server}`, credential),
  });
  const kubernetes = new Kubernetes({ servers: [server], credential });
  const usualFlags = {
    "etcd-servers": store.url,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "secure-port": port,
    "endpoint-reconciler-type": "none",
    "tls-cert-file": "tls.crt",
    "tls-private-key-file": "tls.key",
    "client-ca-file": "ca.crt",
    "service-account-key-file": "sa.key",
    "service-account-signing-key-file": "sa.key",
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-cluster-ip-range": "10.96.0.0/12",
    "authorization-mode": "Node,RBAC",
    "enable-admission-plugins": "NodeRestriction",
    // It refuses every pod while no controller makes service accounts.
    "disable-admission-plugins": "ServiceAccount",
    "enable-bootstrap-token-auth": true,
    "allow-privileged": true,
    // The cache needs progress notices, which etcd 3.4 does not send.
    "watch-cache": false,
  };
  const stopServer = await start(apiServer, { ...usualFlags, ...flags }, directory, async () => {
    await kubernetes.checkReady();
    for (const name of ["default", "kube-system"]) await kubernetes.request("GET", `/api/v1/namespaces/${name}`);
  }).catch(async (error) => {
    await store.stop();
    throw error;
  });
  async function stop() {
    kubernetes.close();
    await Promise.all([stopServer(), store.stop()]);
  }
  const forAnother = { usualFlags, sparePort };
  return {
    server,
    bundle,
    credential,
    kubernetes,
    kubeconfig: `${directory}/kubeconfig`,
    etcdUrl: store.url,
    stop,
    ...forAnother,
  };
}
