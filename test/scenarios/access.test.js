// OIDC, the workload proxy and the credentials of a person, on simulated machines.
import { expect, test } from "vitest";
import { parse } from "yaml";
import { groupsOf, trusts } from "../../sim/site/identities.js";
import { createAuthority } from "../../src/base/pki/x509.js";
import { personalKubeconfig, personalTalosconfig } from "../../src/cli/credentials/personal.js";
import { stackStateOf } from "../../src/cli/stack.js";
import { cluster } from "../support/cluster.js";
import { flatcarCluster } from "../support/flatcar.js";
import { runningScenario } from "../support/scenario.js";
import { expectSettled, running, succeed } from "./support.js";

const { crt: ca } = await createAuthority({ subject: "CN=issuer", algorithm: "ecdsa" });
const oidc = { issuer: "https://id.example", clientId: "kube", ca };

test.each([
  ["Talos", cluster({ workers: 0 }), ["cp1 reboot"]],
  ["Flatcar", flatcarCluster({ workers: 0 }), []],
])("on %s, a private issuer and the workload proxy come and go with an up", async (_, file, reboots) => {
  const s = await running(file);
  const marker = () =>
    s.site.world.endpointOf("mercury").api.store.get("ConfigMap", "kube-public", "firesteel-workload-proxy");
  const on = await succeed(s.change({ kubernetes: { oidc }, features: { workloadProxy: true } }).up());
  expect([on.events("reboot"), marker().data]).toEqual([reboots, { cluster: "mercury" }]);
  await expectSettled(s);
  const off = await succeed(s.change({ kubernetes: { oidc: undefined }, features: { workloadProxy: false } }).up());
  expect([off.events("reboot"), marker()]).toEqual([reboots, undefined]);
  await expectSettled(s);
});

test("a person's credentials open every machine, wherever a rotation has stopped", async () => {
  const s = await runningScenario({ system: "talos", controlPlanes: 1, workers: [1] });
  s.change({ rotation: { talos: 2, kubernetes: 2 } });

  async function issue() {
    const warnings = [];
    const args = [
      stackStateOf(s.stack.resources),
      { user: "oncall" },
      { progress() {}, warn: (text) => warnings.push(text) },
    ];
    const { ca, crt } = parse(await personalTalosconfig(...args)).contexts["oncall@mercury"];
    const { clusters, users } = parse(await personalKubeconfig(...args));
    const kubernetes = [clusters[0].cluster["certificate-authority-data"], users[0].user["client-certificate-data"]];
    return { talos: [ca, crt].map(atob), kubernetes: kubernetes.map(atob), warnings };
  }

  function opened({ talos, kubernetes }) {
    const opens = ([ca, crt], shown, accepted) => trusts(ca, shown) && groupsOf(crt, accepted) !== undefined;
    const boots = ["cp1", "w1"].map((name) => s.site.machine(name).boot);
    const { authority, accepted = [] } = [...s.site.world.clusters.values()][0].controlPlaneOf(boots[0]);
    return [
      ...boots.map(({ listener: { certificate } }) => opens(talos, certificate.crt, certificate.ca)),
      opens(kubernetes, authority.crt, [authority.crt, ...accepted].join("")),
    ];
  }

  const issued = [];
  // Each run gets a few configs further than the last.
  while ((await s.up({ mishaps: [{ at: { event: "apply", nth: 3 }, strike: "kill" }] })).status === "killed") {
    await s.wait(10);
    issued.push(await issue());
    expect(opened(issued.at(-1)), `after ${issued.length} runs`).toEqual([true, true, true]);
    expect(issued.length).toBeLessThan(20);
  }
  // Just those that came with a warning have ended with the rotation.
  const wereWarned = issued.map(({ warnings }) => warnings.length > 0);
  expect(issued.map(opened)).toEqual(wereWarned.map((was) => Array(3).fill(!was)));
  expect(new Set(wereWarned)).toEqual(new Set([true, false]));
});
