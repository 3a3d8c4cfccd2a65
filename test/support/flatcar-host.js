// A real sshd on loopback, shut into a scratch root that real Ignition has set up. Its /usr is this machine's, read
// only, and its /dev has no disks. What only Flatcar has (systemd, containers, updates) is played by short scripts.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "./files.js";
import { applyIgnition, canApplyIgnition } from "./ignition.js";
import { judge } from "./judges.js";
import { freePort } from "./ports.js";
import { run } from "./run.js";

const sshd = judge("sshd");
const kubeadm = judge("kubeadm");
const etcdctl = judge("etcdctl");
const hasNamespaces = spawnSync("unshare", ["-m", "true"]).status === 0;
if (!hasNamespaces && process.env.CI) throw new Error("the sshd tests need the right to make a mount namespace");
export const hasHost = Boolean(sshd && kubeadm && etcdctl && canApplyIgnition && hasNamespaces);

const NOTE = 'echo "${0##*/} $*" >>/calls';
const STAND_INS = {
  sudo: 'echo "$*" >>/argv; shift; exec "$@"',
  systemctl: `${NOTE}
case "$*" in
  reboot) rm -rf /run/firesteel /run/systemd; [ ! -e /staged ] || mv /staged /etc/os-release; echo "boot-$RANDOM$RANDOM" >/boot_id ;;
  *NRestarts*) cat /restarts 2>/dev/null || echo 0 ;;
  *is-active*) [ ! -e /containerd-down ] ;;
  "stop firesteel-rollback.timer") rm -f /rollback ;;
esac`,
  // The test fires the timer, by running /rollback.
  "systemd-run": `${NOTE}; while [[ $1 == -* || $1 == firesteel-* ]]; do shift; done; printf '%q ' "$@" >/rollback`,
  networkctl: NOTE,
  journalctl: "cat /journal",
  sleep: "exec /usr/bin/sleep 0.01",
  "update-ssh-keys": NOTE,
  update_engine_client: NOTE,
  "flatcar-update": `${NOTE}; [ -e /bad-release ] || echo "VERSION_ID=$2" >/staged`,
  // As on a busy machine, containerd needs more than crictl's own two seconds.
  crictl: `[[ "$1 $2 $3" == "--runtime-endpoint unix:///run/containerd/containerd.sock --timeout" && $4 == *m ]] ||
  { touch /crictl-gave-up; echo "context deadline exceeded" >&2; exit 1; }
shift 4
[[ $1 != stop || $* != *scheduler* ]] || ${NOTE}
[[ \${!#} != *'|scheduler)$' ]] || echo apiserver controller-manager scheduler
[[ $1 != inspecti || $3 != */kube-* ]]
[[ $1 != pull || $2 != */kube-* ]] || ${NOTE}
[ "$1 \${3-}" != "ps --state" ] || { name=\${!#}; md5sum 2>/dev/null </etc/kubernetes/manifests/\${name//[$^]/}.yaml || true; }`,
  // The "image" holds only its version.
  mount: 'mkdir -p "$4/usr/bin"; install -m 755 /stand-ins/kubeadm "$4/usr/bin/kubeadm"',
  umount: 'rm -r "$1/usr"',
  kubelet: 'echo "Kubernetes $(cat /etc/extensions/kubernetes.raw)"',
  kubectl: "cat /shared-config",
  // The tests' etcd is older than etcdutl and its two last flags.
  ctr: `${NOTE}
[[ ! -e /no-etcdutl || $* != *registry.k8s.io/* ]]
while [ "$1" != etcdutl ]; do shift; done
[ "$2" = version ] || exec /real/etcdctl "\${@:2:$#-4}"`,
  lsblk: "cat /disks",
  // Every port that a command dials is led to one that the test opened, or to nowhere.
  curl: 'exec /usr/bin/curl $(cat /routes) --connect-to ::127.0.0.1:1 "$@"',
  // The real kubeadm does all that needs no kubelet and no API server.
  kubeadm: `${NOTE}
real() { /real/kubeadm "$@" --config /etc/firesteel/kubeadm.yaml; }
case "$1 \${2-} \${3-}" in
  "init phase upload-config" | "init phase addon") ;;
  config* | certs* | "init phase "*) exec /real/kubeadm "$@" ;;
  init* | join*)
    if [ "$1" = init ]; then real init phase certs all; real init phase control-plane all; real init phase etcd local; fi
    mkdir -p /var/lib/kubelet; touch /var/lib/kubelet/config.yaml
    while [ -e /hold ]; do touch /held; /usr/bin/sleep 0.02; echo "still waiting"; done
    [ ! -e /kubeadm-fails ] || { printf 'OS: \\033[0;32mLinux\\033[0m\\n'; grep 'token:' /etc/firesteel/kubeadm.yaml; exit 1; } ;;
  upgrade*) version=\${0%/*}; sed -i "s/\\(image: .*kube-.*:\\).*/\\1\${version##*/}/" /etc/kubernetes/manifests/kube-*.yaml ;;
esac`,
};

const ENTER = `set -e
cd "$1"
mkdir -p usr proc dev real oem tmp run/sshd var/log
for name in bin sbin lib lib64; do [ ! -e /$name ] || ln -sfT usr/$name $name; done
mount --bind . . && cd "$1"
mount --bind -o ro /usr usr
mount -t tmpfs none usr/share && ln -s /oem usr/share/oem
for tool in "$3" "$4"; do touch "real/\${tool##*/}"; mount --bind -o ro "$tool" "real/\${tool##*/}"; done
mount -t proc none proc && mount --bind boot_id proc/sys/kernel/random/boot_id
for name in null zero random urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
ln -sfT /proc/self/fd dev/fd && ln -sfT fd/0 dev/stdin
exec chroot . "$2" -D -e -f /etc/ssh/sshd_config`;

/** Boots a machine with an Ignition config. `routes` leads its ports to the test's own. */
export async function startHost(ignition, { mac, routes = {} }) {
  const port = await freePort();
  const root = await applyIgnition(ignition, {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\ncore:x:0:0::/home/core:/bin/bash\nsshd:x:99:99::/run/sshd:/bin/false\n",
    "etc/os-release": "VERSION_ID=4459.2.1\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/ssh/sshd_config": [
      `ListenAddress 127.0.0.1:${port}`,
      "HostKey /etc/ssh/host_key",
      "AuthorizedKeysFile .ssh/authorized_keys.d/ignition",
      "PasswordAuthentication no",
      "StrictModes no",
      "PidFile none",
      "SetEnv PATH=/stand-ins:/usr/bin:/usr/sbin\n",
    ].join("\n"),
    "sys/class/net/lo/address": "00:00:00:00:00:00\n",
    "sys/class/net/eth0/address": `${mac}\n`,
    boot_id: "boot-0\n",
    calls: "",
  });
  const at = (path) => join(root, path);
  for (const [name, script] of Object.entries(STAND_INS)) {
    writeFiles(root, { [`stand-ins/${name}`]: `#!/bin/bash\nset -e\n${script}\n` });
    chmodSync(at(`stand-ins/${name}`), 0o755);
  }
  const route = (ports) => {
    const options = Object.entries(ports).map(([from, to]) => `--connect-to :${from}:127.0.0.1:${to}`);
    writeFileSync(at("routes"), options.join(" "));
  };
  route(routes);
  const newHostKey = () =>
    run("sh", ["-c", 'rm -f "$0"; ssh-keygen -qt ed25519 -N "" -f "$0"', at("etc/ssh/host_key")]);
  await newHostKey();

  const namespaces = ["--mount", "--pid", "--fork", "--kill-child"];
  const child = spawn("unshare", [...namespaces, "sh", "-c", ENTER, "sh", root, sshd, kubeadm, etcdctl]);
  const closed = once(child, "close");
  let log = "";
  await new Promise((resolve, reject) => {
    child.stderr.on("data", (chunk) => {
      log += chunk;
      if (log.includes("Server listening")) resolve();
    });
    closed.then(() => reject(new Error(`sshd ended: ${log}`)));
  });
  return {
    port,
    at,
    route,
    newHostKey,
    has: (path) => existsSync(at(path)),
    read: (path) => readFileSync(at(path), "utf8"),
    write: (path, text = "") => writeFiles(root, { [path]: text }),
    /** What the stand-ins were asked since the last call. */
    calls() {
      const lines = readFileSync(at("calls"), "utf8").split("\n").filter(Boolean);
      writeFileSync(at("calls"), "");
      return lines;
    },
    async stop() {
      child.kill("SIGKILL");
      await closed;
    },
  };
}
