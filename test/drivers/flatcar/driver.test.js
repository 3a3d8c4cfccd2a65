// The driver's very commands, through a real sshd and a real bash.
import { rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { crc32 } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { realClock } from "../../../src/base/clock.js";
import { sshKeyOf } from "../../../src/base/pki/ssh.js";
import { NotRestarted } from "../../../src/drivers/driver.js";
import { commandLine } from "../../../src/drivers/flatcar/commands.js";
import { SshConnection } from "../../../src/drivers/flatcar/ssh.js";
import { flatcarRenderer } from "../../../src/render/flatcar/index.js";
import { quickBundle } from "../../support/bundle.js";
import { flatcarCluster, mixedCluster, onNode, USER_KEY } from "../../support/flatcar.js";
import { hasHost } from "../../support/flatcar-host.js";
import { judge } from "../../support/judges.js";
import { run } from "../../support/run.js";
import { listen, startRelay, startRig } from "./rig.js";

const NO_DIFF = { paths: [], reboot: false, network: false, os: false };
const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });
const kubeadmCalls = (calls) => calls.filter((call) => call.startsWith("kubeadm")).map((call) => call.slice(8));
const shell = async ({ host, access }, command, input = "") => {
  const connection = await SshConnection.open(`127.0.0.1:${host.port}`, access.sshKey);
  return connection.run(command, input, 60_000).finally(() => connection.close());
};

/** 4 MiB with a protective MBR, an empty GPT and its copy in the last sector. */
function gptDisk() {
  const last = 8191;
  const disk = Buffer.alloc((last + 1) * 512);
  disk.write("00000200eeffffff01000000ff1f0000", 446, "hex");
  disk.write("55aa", 510, "hex");
  for (const [own, other, table] of [
    [1, last, 2],
    [last, 1, last - 32],
  ]) {
    const header = disk.subarray(own * 512, own * 512 + 92);
    header.write("EFI PART");
    const fields = { 8: 0x10000, 12: 92, 24: own, 32: other, 40: 34, 48: last - 33, 72: table, 80: 128, 84: 128 };
    for (const [offset, value] of Object.entries(fields)) header.writeUInt32LE(value, Number(offset));
    header.writeUInt32LE(crc32(Buffer.alloc(128 * 128)), 88);
    header.writeUInt32LE(crc32(header), 16);
  }
  return disk;
}

describe.skipIf(!hasHost)("who answers", () => {
  test("a machine tells the reinstall for which it was installed", async () => {
    const rig = await startRig("w1", flatcarCluster());
    expect((await rig.open().driver.probe()).reinstall).toBeUndefined();
    rig.host.write("etc/firesteel/install-order", "firesteel-order-1\nreinstall=the second\n");
    expect(await rig.open().driver.probe()).toMatchObject({ state: "blank", reinstall: "the second" });
  });

  test("the host key is pinned at first contact and checked from then on", async () => {
    const rig = await startRig("w1", flatcarCluster());
    expect(await rig.open().driver.probe()).toMatchObject({ state: "blank" });
    expect(rig.host.read("etc/ssh/host_key.pub")).toContain(rig.access.hostKey);

    const stranger = { sshKey: sshKeyOf(await quickBundle()).privateKey };
    expect(await rig.open({}, { access: stranger }).driver.probe()).toEqual({
      state: "foreign",
      detail: "it refuses the stack's SSH key",
      hasOtherKeys: true,
    });
    expect(stranger.hostKey).toBeUndefined();

    await rig.host.newHostKey();
    const { driver, desired } = rig.open();
    expect(await driver.probe()).toEqual({ state: "foreign", detail: "it shows another SSH host key than before" });
    await expect(driver.provision(desired, async () => {})).rejects.toThrow(/another SSH host key.*"reinstall"/);
    expect(rig.host.has("etc/firesteel/applied.json")).toBe(false);
  });

  test("a machine with another MAC is neither pinned, configured nor erased", async () => {
    const rig = await startRig("w1", flatcarCluster(), { mac: "02:00:00:00:00:99" });
    const { driver, desired } = rig.open({}, { timeoutMs: 1 });
    const onInstalled = vi.fn();
    await expect(driver.provision(desired, onInstalled)).rejects.toThrow("its MAC is 02:00:00:00:00:99");
    await expect(driver.wipe("removal")).rejects.toThrow("its MAC is 02:00:00:00:00:99");
    expect([rig.access.hostKey, onInstalled.mock.calls, rig.host.calls()]).toEqual([undefined, [], []]);
  });

  test.each([
    ["w1", { role: "worker" }],
    ["cp1", { role: "controlplane", clusterName: "mercury" }],
  ])("%s shows what it is, with its record and without, at one look for each probe", async (nodeName, configured) => {
    const rig = await startRig(nodeName, flatcarCluster());
    const macs = [rig.host.read("sys/class/net/eth0/address").trim()];
    const shown = async () => {
      const identify = vi.fn();
      await rig.open({}, { identify }).driver.probe();
      return identify.mock.calls.flat();
    };
    expect(await shown()).toEqual([{ macs, nodeName }]);
    await rig.bringUp();
    expect(await shown()).toEqual([{ macs, nodeName, ...configured }]);
    rmSync(rig.host.at("etc/firesteel/applied.json"));
    expect(await shown()).toEqual([{ macs, nodeName, role: configured.role }]);
  });

  test("a machine that is not the node gets no command, though its host key is the pinned one", async () => {
    const rig = await startRig("cp1", flatcarCluster());
    await rig.bringUp();
    rig.host.write("argv");
    const { driver, desired } = rig.open({}, { identify: () => "it is cp2" });
    expect(await driver.probe()).toEqual({ state: "foreign", detail: "it is cp2" });
    for (const act of [
      () => driver.wipe("removal"),
      () => driver.bootstrap(desired),
      () => driver.recovery.discard(),
      () => driver.etcd.remove(1n),
      () => driver.etcd.snapshot().next(),
      () => driver.session.attempt("reboot", ["boot-0"]),
    ])
      await expect(act()).rejects.toThrow("it is cp2");
    const commands = rig.host.read("argv").split(/^-n /m).slice(1);
    expect(commands.map((command) => command.trim().split(" ").at(-1))).toEqual(Array(7).fill("state"));
  });

  test("a closed port is unreachable, and the former address is tried too", async () => {
    const rig = await startRig("w1", flatcarCluster());
    const closed = Object.assign(await startRelay(rig.host.port), { isOpen: false });
    expect(await rig.open({}, { dial: closed.address }).driver.probe()).toMatchObject({ state: "unreachable" });
    const formerly = `127.0.0.1:${rig.host.port}`;
    expect(await rig.open({}, { dial: closed.address, formerly }).driver.probe()).toMatchObject({ state: "blank" });
  });
});

describe.skipIf(!hasHost)("a control plane", () => {
  test("is bootstrapped, reconfigured, repaired and upgraded", async () => {
    const rig = await startRig("cp1", flatcarCluster());
    const { host, bundle } = rig;
    expect(kubeadmCalls(await rig.bringUp())).toContain("init --config /etc/firesteel/kubeadm.yaml --skip-token-print");
    expect(rig.api.hasCni).toBe(true);
    expect(rig.api.store.get("Node", "", "cp1").spec.taints).toEqual([
      { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" },
    ]);
    for (const path of ["etc/kubernetes/pki/ca.key", "etc/firesteel/kubeadm.yaml", "var/log/firesteel.log"]) {
      expect(statSync(host.at(path)).mode & 0o777).toBe(0o600);
    }
    for (const secret of [bundle.secrets.bootstraptoken, bundle.certs.k8s.key.slice(60, 100), "PRIVATE KEY"]) {
      expect(host.read("argv") + host.read("etc/firesteel/applied.json")).not.toContain(secret);
    }
    const again = rig.open();
    await again.driver.bootstrap(again.desired);
    await again.driver.join(again.desired);
    expect([host.calls(), await again.driver.diff(again.desired)]).toEqual([[], NO_DIFF]);
    expect(await again.driver.observe({})).toMatchObject({
      config: again.desired.config,
      ...{ osVersion: "4459.2.1", kubeletVersion: "v1.34.3", apiServerVersion: "v1.34.3" },
    });

    const apiServer = { extraArgs: [{ name: "audit-log-maxage", value: 7 }] };
    const edit = {
      kubernetes: { apiServerSANs: ["api.example"] },
      defaults: { kubeadmPatches: [{ kind: "ClusterConfiguration", apiServer }] },
    };
    const patched = await rig.change(edit);
    expect(patched.left).toEqual(NO_DIFF);
    expect(patched.calls.join("\n")).not.toMatch(/etcd local|systemctl/);
    const manifest = "etc/kubernetes/manifests/kube-apiserver.yaml";
    expect(host.read(manifest)).toContain("--audit-log-maxage=7");
    const { stdout } = await run("openssl", ["x509", "-text", "-in", host.at("etc/kubernetes/pki/apiserver.crt")]);
    expect(stdout).toContain("DNS:api.example");

    host.write(manifest, host.read(manifest).replace("maxage=7", "maxage=1"));
    expect((await patched.driver.observe({})).config.editedFiles).toEqual([`/${manifest}`]);
    expect((await rig.change(edit)).left).toEqual(NO_DIFF);
    expect(host.read(manifest)).toContain("--audit-log-maxage=7");

    const typo = { kind: "ClusterConfiguration", apiServer: { extraArg: [] } };
    const before = host.read("etc/firesteel/kubeadm.yaml");
    await expect(rig.change({ defaults: { kubeadmPatches: [typo] } })).rejects.toThrow(/unknown field.*extraArg/);
    expect(host.read("etc/firesteel/kubeadm.yaml")).toBe(before);
    await expect(rig.change(onNode("cp1", { address: "10.1.0.99/16" }))).rejects.toThrow(/address cannot change/);

    for (const [version, shared, command] of [
      ["v1.34.4", "v1.34.3", "upgrade apply v1.34.4 --yes --allow-experimental-upgrades"],
      ["v1.34.5", "v1.34.5", "upgrade node"],
    ]) {
      const newer = { ...edit, kubernetes: { ...edit.kubernetes, version } };
      const { driver, desired } = rig.open(newer);
      const { kubeletVersion } = await driver.observe({});
      host.write("shared-config", `clusterName: mercury\nkubernetesVersion: ${shared}\n`);
      host.calls();
      rig.register(version);
      await driver.pullControlPlane(desired.cluster);
      // The real kubeadm names the images, and those that the machine has are not pulled.
      expect(host.calls().filter((call) => call.startsWith("crictl"))).toEqual(
        ["apiserver", "controller-manager", "scheduler", "proxy"].map(
          (name) => `crictl pull registry.k8s.io/kube-${name}:${version}`,
        ),
      );
      await driver.upgradeControlPlane(desired.cluster, desired.kubernetes);
      await driver.upgradeControlPlane(desired.cluster, desired.kubernetes);
      expect(host.calls()).toEqual([`kubeadm ${command}`]);
      expect(await driver.observe({})).toMatchObject({ apiServerVersion: version, kubeletVersion });
      const { calls, left } = await rig.change(newer);
      expect(calls.slice(-3)).toEqual([
        "systemctl restart systemd-sysext",
        "systemctl daemon-reload",
        "systemctl restart kubelet",
      ]);
      expect([left, host.has(`opt/firesteel/${kubeletVersion}`)]).toEqual([NO_DIFF, false]);
    }
  });

  test("a bootstrap that broke off hides the token, counts as data, and is taken up by provision and by join", async () => {
    const rig = await startRig("cp1", flatcarCluster());
    const { driver, desired } = rig.open();
    await driver.provision(desired, async () => {});
    expect(await driver.etcd.holdsData()).toBe(false);
    rig.host.write("kubeadm-fails");
    const first = rig.open().driver;
    await expect(first.bootstrap(desired)).rejects.toThrow(
      /could not bootstrap the cluster: .*OS: Linux\n.*token: \[secret\]/s,
    );
    expect(await driver.etcd.holdsData()).toBe(true);
    await expect(first.provision(desired, async () => {})).rejects.toThrow("could not bootstrap the cluster");

    rmSync(rig.host.at("kubeadm-fails"));
    rig.host.calls();
    rig.register();
    await driver.join(desired);
    expect(kubeadmCalls(rig.host.calls())[0]).toMatch(/^init --config .* --ignore-preflight-errors=all$/);
    expect([rig.api.hasCni, await driver.diff(desired)]).toEqual([true, NO_DIFF]);
  });
});

describe.skipIf(!hasHost)("a worker", () => {
  test("kubeadm outlives a dropped connection, and runs once", async () => {
    const rig = await startRig("w1", flatcarCluster());
    const relay = await startRelay(rig.host.port);
    const { driver, desired } = rig.open({}, { dial: relay.address });
    await driver.provision(desired, async () => {});
    expect(rig.host.has("etc/kubernetes/pki")).toBe(false);
    rig.host.calls();
    rig.host.write("hold");
    const joined = driver.join(desired);
    await eventually(() => expect(rig.host.has("held")).toBe(true));
    relay.cut();
    await eventually(() => expect(rig.host.read("argv").match(/ join v1\.34\.3 worker/g)).toHaveLength(2));
    rmSync(rig.host.at("hold"));
    rig.register();
    await joined;
    expect(kubeadmCalls(rig.host.calls())).toEqual(["join --config /etc/firesteel/kubeadm.yaml"]);
  });

  test("that is added again while it runs is marked installed, and neither changed nor restarted", async () => {
    const rig = await startRig("w1", flatcarCluster());
    await rig.bringUp();
    const { driver, desired } = rig.open({ kubernetes: { version: "v1.34.4" } });
    const onInstalled = vi.fn();
    await driver.provision(desired, onInstalled);
    await driver.join(desired);
    expect([onInstalled.mock.calls.length, rig.host.calls()]).toEqual([1, []]);
    expect((await driver.diff(desired)).paths).toContain("kubernetesVersion");
  });

  test("live settings change without a reboot, and hand edits are found and undone", async () => {
    const rig = await startRig("w1", flatcarCluster(), { secrets: { provider: "rack-7-slot-3" } });
    const { host } = rig;
    await rig.bringUp();
    const labelled = await rig.change(
      onNode("w1", { nodeLabels: { "node-role.kubernetes.io/db": "" }, nodeTaints: { db: "NoSchedule" } }),
    );
    expect([labelled.calls, labelled.diff.reboot, labelled.left]).toEqual([[], false, NO_DIFF]);
    expect(rig.api.store.get("Node", "", "w1").metadata.labels).toHaveProperty(["node-role.kubernetes.io/db"]);

    const kubeletExtraArgs = [{ name: "provider-id", value: "a b'\"$c%d" }];
    const live = {
      features: { hostsEntries: true },
      defaults: {
        ...{ sshAuthorizedKeys: [USER_KEY], nameservers: ["10.1.0.53"], timeServers: ["ntp.example"] },
        kernelModules: ["nfs"],
        kubeadmPatches: [
          { kind: "JoinConfiguration", nodeRegistration: { kubeletExtraArgs } },
          { kind: "KubeletConfiguration", providerID: "${secret:provider}" },
        ],
      },
    };
    const { diff, calls, left, driver, desired } = await rig.change(live);
    expect([diff.reboot, diff.network, left]).toEqual([false, false, NO_DIFF]);
    expect(calls.slice(1)).toEqual([
      "update-ssh-keys -u core",
      "systemctl restart systemd-resolved",
      "systemctl try-restart systemd-timesyncd",
      "systemctl restart systemd-modules-load",
      "systemctl daemon-reload",
      "systemctl restart kubelet",
    ]);
    expect(host.read("etc/hosts")).toContain("10.1.0.11 cp1 kube.mercury.example\n");
    expect(host.read("home/core/.ssh/authorized_keys.d/ignition")).toContain(USER_KEY);
    expect(host.read("etc/systemd/system/kubelet.service.d/20-firesteel.conf")).toContain(
      String.raw`"--provider-id=a b'\"$$c%%d"`,
    );
    expect(rig.api.store.get("Node", "", "w1").metadata.labels).not.toHaveProperty(["node-role.kubernetes.io/db"]);

    const clean = await driver.observe({});
    expect(host.read("etc/firesteel/kubelet.yaml")).toContain("providerID: rack-7-slot-3");
    expect(JSON.stringify(clean) + host.read("argv")).not.toContain("rack-7");
    host.write("etc/firesteel/kubelet.yaml", "maxPods: 1\n");
    const drifted = await driver.observe({});
    expect(drifted.digest).not.toBe(clean.digest);
    expect(flatcarRenderer.classify(drifted.config, desired.config).live).toEqual(["/etc/firesteel/kubelet.yaml"]);
    expect((await rig.change(live)).calls).toEqual(["systemctl daemon-reload", "systemctl restart kubelet"]);
    expect(await driver.observe({})).toEqual(clean);

    const undone = await rig.change({});
    expect([undone.diff.reboot, undone.left.reboot]).toEqual([true, true]);
    expect(host.read("etc/hosts")).not.toContain("cp1");
    expect(host.read("home/core/.ssh/authorized_keys.d/ignition")).not.toContain(USER_KEY);
    expect(host.has("etc/systemd/resolved.conf.d/firesteel.conf")).toBe(false);
  });

  test("kernel arguments and a new release wait for the restart, and a rollback is a failure", async () => {
    const rig = await startRig("w1", flatcarCluster());
    const { host } = rig;
    host.write("oem/grub.cfg", 'set oem_id="x"\nset linux_append="$linux_append from=snippet"\n');
    await rig.bringUp();
    await rig.change(onNode("w1", { kernelArgs: ["old=1"] }));
    const edit = { ...onNode("w1", { kernelArgs: ["nosmt"] }), flatcar: { version: "4459.2.2" } };
    const { left, calls, driver, desired } = await rig.change(edit);
    expect([calls, left]).toEqual([[], { ...NO_DIFF, reboot: true, os: true }]);
    expect(host.read("oem/grub.cfg")).toBe('set oem_id="x"\nset linux_append="$linux_append from=snippet nosmt"\n');

    const updater = host.read("stand-ins/flatcar-update");
    host.write("stand-ins/flatcar-update", "#!/bin/bash\necho no such release; exit 1\n");
    const refusal = await driver.restart(desired, left).catch((error) => error);
    expect([refusal instanceof NotRestarted, refusal.message]).toEqual([
      true,
      expect.stringContaining("no such release"),
    ]);
    expect(host.calls()).not.toContain("systemctl reboot");
    host.write("stand-ins/flatcar-update", updater);

    host.write("bad-release");
    await expect(driver.restart(desired, left)).rejects.toThrow("came back with Flatcar 4459.2.1");
    rmSync(host.at("bad-release"));
    host.calls();
    await driver.restart(desired, left);
    expect(host.calls()).toEqual([
      "update_engine_client -reset_status",
      expect.stringMatching(/^flatcar-update --to-version 4459\.2\.2 --disable-afterwards/),
      "systemctl reboot",
    ]);
    expect(await driver.diff(desired)).toEqual(NO_DIFF);
    await expect(rig.change({ kubernetes: { version: "v1.35.0" } })).rejects.toThrow(/"firesteel assets".*404/s);
  });

  test("a new address is kept once the machine answers there, and rolled back if it does not", async () => {
    const rig = await startRig("w1", flatcarCluster());
    const { host } = rig;
    await rig.bringUp();
    const [unit, trial] = [
      "etc/systemd/network/90-firesteel.network",
      "run/systemd/network/89-firesteel-trial.network",
    ];
    const next = Object.assign(await startRelay(host.port), { isOpen: false });
    const options = { dial: next.address, formerly: `127.0.0.1:${host.port}` };
    const edit = onNode("w1", { address: "10.1.60.99/16" });

    let skipped = 0;
    const clock = { ...realClock(), now: () => performance.now() + skipped };
    const operation = { subject: "w1", clock, timeoutMs: 20_000, progress() {}, warn() {} };
    const failed = expect(rig.change(edit, { ...options, operation })).rejects.toThrow(/did not answer.*rolled back/);
    await eventually(() => expect(host.has("run/firesteel/on-trial")).toBe(true));
    expect(host.read(trial)).toContain("Address=10.1.60.99/16");
    // A short deadline does not shorten the trial.
    expect(host.calls()).toContainEqual(expect.stringContaining("--on-active=90"));
    // The clock runs on from just past the trial's 90 s, which begin once the driver has dialled the new address.
    await eventually(() => expect(next.dialled).toBe(true));
    skipped = 91_000;
    await shell(rig, "bash /rollback");
    await failed;
    expect([host.has(trial), host.read(unit).includes("10.1.60.11/16")]).toEqual([false, true]);

    const moved = rig.change(edit, { ...options, operation });
    await eventually(() => expect(host.has("run/firesteel/on-trial")).toBe(true));
    next.isOpen = true;
    const { diff, left } = await moved;
    expect([diff.network, left, host.has(trial), host.has("rollback")]).toEqual([true, NO_DIFF, false, false]);
    expect(host.read(unit)).toContain("Address=10.1.60.99/16");
  });

  test("of Talos control planes gets the CA's certificate, the token, KubePrism's port and flannel's binary", async () => {
    const rig = await startRig("w1", mixedCluster());
    const { host, bundle } = rig;
    const calls = await rig.bringUp();
    expect([kubeadmCalls(calls), host.has("etc/kubernetes/pki/ca.key")]).toEqual([[], false]);
    expect(calls).toContain("systemctl restart firesteel-kubeprism.socket");
    expect(host.read("etc/kubernetes/bootstrap-kubelet.conf")).toContain(bundle.secrets.bootstraptoken);
    expect(host.read("etc/systemd/system/firesteel-kubeprism.service")).toContain("kube.mercury.example:6443");
    expect(host.read("etc/kubernetes/manifests/flannel-plugin.yaml")).toContain("path: /opt/cni/bin");

    const { driver } = rig.open();
    await expect(driver.checkHealth()).rejects.toThrow("kubelet is not healthy");
    host.route({ 10248: await listen(createServer((_, response) => response.end("ok"))) });
    await driver.checkHealth();
    host.write("containerd-down");
    await expect(driver.checkHealth()).rejects.toThrow("containerd is not running");
  });

  test("of Talos control planes follows the endpoint and the KubePrism port of their patches", async () => {
    const rig = await startRig("w1", mixedCluster());
    await rig.bringUp();
    const kubeconfig = (server) => `clusters:\n- cluster:\n    server: ${server}\n  name: default-cluster\n`;
    rig.host.write("etc/kubernetes/kubelet.conf", kubeconfig("https://kube.mercury.example:6443"));
    const patch = {
      cluster: { controlPlane: { endpoint: "https://[2001:db8::1]:6443" } },
      machine: { features: { kubePrism: { port: 7446 } } },
    };
    const { calls, left } = await rig.change({ defaults: { patches: [patch] } });
    expect(rig.host.read("etc/kubernetes/kubelet.conf")).toBe(kubeconfig("https://[2001:db8::1]:6443"));
    expect(rig.host.read("etc/systemd/system/firesteel-kubeprism.socket")).toContain("127.0.0.1:7446");
    expect(calls).toEqual(
      expect.arrayContaining(["systemctl restart kubelet", "systemctl restart firesteel-kubeprism.socket"]),
    );
    expect(left).toEqual(NO_DIFF);
  });

  test("a kubelet that keeps exiting ends the wait for it, with its last error", async () => {
    const rig = await startRig("w1", flatcarCluster());
    const { driver } = rig.open();
    rig.host.write("journal", 'E0101 00:00:00.0 1 run.go:72] "command failed" err="unknown flag: --nope"\nStopped.\n');
    rig.host.write("restarts", "7");
    await expect(driver.checkHealth()).rejects.toThrow("kubelet is not healthy");
    rig.host.write("restarts", "10");
    await expect(driver.checkHealth()).rejects.toThrow(/^w1: its kubelet exits .*unknown flag: --nope/);
  });

  test("input that was cut short writes nothing, and a newer record is refused", async () => {
    const rig = await startRig("w1", flatcarCluster());
    const reply = await shell(rig, commandLine("write"), "644 /etc/a YQ==\n644 /etc/b Y");
    expect([reply.status, reply.stderr, rig.host.has("etc/a")]).toEqual([1, "the input was cut short\n", false]);
    rig.host.write("etc/firesteel/applied.json", '{"format":2}');
    await expect(rig.change({})).rejects.toThrow("a newer firesteel configured this machine");
  });

  test("a wipe leaves no partition table and no credentials", async () => {
    const rig = await startRig("w1", mixedCluster());
    const { host } = rig;
    await rig.bringUp();
    host.write("disk.img", gptDisk());
    const signatures = async () => (await run(judge("wipefs"), [host.at("disk.img")])).stdout;
    host.write("disks", "/disk.img\n/other.img\n");
    await expect(rig.open().driver.wipe("removal")).rejects.toThrow("cannot tell which disk");
    expect((await signatures()).match(/gpt|PMBR/g)).toEqual(["gpt", "gpt", "PMBR"]);

    host.write("disks", "/disk.img\n");
    const showOem = (devices) => {
      const script = `#!/bin/bash\n[ "$*" = "--match-token LABEL=OEM --output device" ] && printf '%s\\n' ${devices}\n`;
      writeFileSync(host.at("stand-ins/blkid"), script, { mode: 0o755 });
    };
    showOem("/dev/sda6 /dev/sdb6");
    await expect(rig.open().driver.wipe("removal")).rejects.toThrow("two disks have an OEM partition");
    expect([(await signatures()).includes("gpt"), host.has("etc/kubernetes"), host.calls()]).toEqual([true, true, []]);

    showOem("/dev/sda6");
    await rig.open().driver.wipe("removal");
    expect([await signatures(), host.has("etc/kubernetes"), rig.access.hostKey]).toEqual(["", false, undefined]);
    expect(host.has("crictl-gave-up")).toBe(false);
    expect(await rig.open().driver.probe()).toEqual({ state: "blank", detail: "its disk is erased" });
    expect(host.calls()).not.toContain("systemctl reboot");
    await rig.open().driver.wipe("reinstall");
    expect([host.calls(), rig.access.hostKey]).toEqual([["systemctl reboot"], undefined]);
  });
});
