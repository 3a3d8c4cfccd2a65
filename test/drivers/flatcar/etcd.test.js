// The etcd commands, through a real sshd and a real curl, against real etcd members with kubeadm's certificates.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../../support/files.js";
import { flatcarCluster } from "../../support/flatcar.js";
import { hasHost } from "../../support/flatcar-host.js";
import { judge } from "../../support/judges.js";
import { freePort } from "../../support/ports.js";
import { startRig } from "./rig.js";

const program = judge("etcd");
const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 200 });

async function startMembers(host, names) {
  const members = [];
  for (const name of names)
    members.push({ name, port: await freePort(), peer: `http://127.0.0.1:${await freePort()}` });
  const pki = (name) => host.at(`etc/kubernetes/pki/etcd/${name}`);
  for (const member of members) {
    const url = `https://127.0.0.1:${member.port}`;
    const flags = {
      ...{ name: member.name, "data-dir": `${scratch()}/data`, "election-timeout": 3000 },
      ...{ "listen-client-urls": url, "advertise-client-urls": url },
      ...{ "listen-peer-urls": member.peer, "initial-advertise-peer-urls": member.peer },
      "initial-cluster": members.map(({ name, peer }) => `${name}=${peer}`).join(),
      ...{ "cert-file": pki("server.crt"), "key-file": pki("server.key"), "trusted-ca-file": pki("ca.crt") },
      "client-cert-auth": true,
    };
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = spawn(program, args, { stdio: "ignore" });
    const closed = once(child, "close");
    member.stop = async () => {
      child.kill("SIGKILL");
      await closed;
    };
    onTestFinished(member.stop);
  }
  return members;
}

describe.skipIf(!hasHost || !program)("etcd on a control plane", () => {
  test("is asked, handed over, saved, left and restored", async () => {
    const rig = await startRig("cp1", flatcarCluster());
    const { host } = rig;
    await rig.bringUp();
    const { driver } = rig.open();
    const { etcd, recovery } = driver;
    expect([await recovery.isRunning(), await recovery.hasQuorum()]).toEqual([false, false]);

    const started = await startMembers(host, ["cp1", "cp2", "cp3"]);
    const ask = (member) => host.route({ 2379: member.port });
    host.write("var/lib/etcd/member/data");
    for (const member of started) {
      ask(member);
      await eventually(() => etcd.checkHealth());
    }
    const members = await etcd.members();
    const idOf = ({ name }) => members.find((member) => member.name === name).id;
    expect(members.toSorted((a, b) => a.name.localeCompare(b.name))).toEqual(
      started.map(({ name, peer }) => ({ id: expect.any(BigInt), name, peerUrls: [peer], isLearner: false })),
    );
    expect([await etcd.holdsData(), await recovery.hasQuorum()]).toEqual([true, true]);

    const leader = async () => {
      const status = JSON.parse(await driver.session.attempt("etcd", ["maintenance/status"], "{}"));
      return started.find((member) => String(idOf(member)) === status.leader);
    };
    const first = await leader();
    ask(first);
    await etcd.handOverLeadership();
    const second = await leader();
    expect(second).not.toBe(first);

    const snapshot = await buffer(etcd.snapshot());
    expect(createHash("sha256").update(snapshot.subarray(0, -32)).digest()).toEqual(snapshot.subarray(-32));

    // etcd refuses a removal until its members have been connected for some seconds, and may exit before it answers.
    let keepsData = true;
    await eventually(async () => {
      ask(first);
      keepsData &&= (await Promise.allSettled([etcd.leave()]))[0].status === "rejected";
      ask(second);
      expect((await etcd.members()).map(({ id }) => id)).not.toContain(idOf(first));
    });
    expect([await etcd.holdsData(), host.has("etc/kubernetes/manifests/etcd.yaml")]).toEqual([keepsData, keepsData]);
    await etcd.remove(idOf(first));

    await started.find((member) => member !== first && member !== second).stop();
    await expect(etcd.checkHealth()).rejects.toThrow(/leader|timed out/);

    await recovery.discard();
    const parts = (bytes) =>
      async function* () {
        yield bytes;
      };
    await expect(recovery.bootstrapFrom(parts(snapshot.subarray(0, -100)))).rejects.toThrow(
      "could not restore the snapshot",
    );
    expect(await etcd.holdsData()).toBe(false);
    const [, release] = /registry\.k8s\.io\/etcd:([\d.]+)-0 \S+ etcdutl snapshot restore/.exec(host.calls().at(-1));
    host.write("no-etcdutl");
    await recovery.bootstrapFrom(parts(snapshot));
    expect(host.has("var/lib/etcd/member/snap/db")).toBe(true);
    expect(host.calls().slice(2)).toEqual([
      expect.stringMatching(` gcr.io/etcd-development/etcd:v${release} .*--initial-cluster cp1=https://10.1.0.11:2380`),
      expect.stringMatching(/^kubeadm init .*--ignore-preflight-errors=all$/),
    ]);
  });
});
