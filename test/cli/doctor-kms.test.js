import { once } from "node:events";
import { createServer } from "node:https";
import { expect, onTestFinished, test, vi } from "vitest";
import { checkKeyServers } from "../../src/cli/doctor/kms.js";
import { site, tls } from "../server/kms/support.js";
import { build, cluster } from "../support/cluster.js";
import { freePort } from "../support/ports.js";

const trusted = [{ apiVersion: "v1alpha1", kind: "TrustedRootsConfig", name: "own", certificates: tls.client.ca }];

async function examine(endpoint, { patches = [], stateProvider, records = [] } = {}) {
  const diskEncryption = { provider: "kms", endpoint, stateProvider };
  const { built, errors } = build(cluster({ features: { diskEncryption }, defaults: { patches } }));
  expect(errors).toEqual([]);
  const configs = built.nodes.map(({ rendered }) => rendered.config);
  return (await checkKeyServers(configs, records)).map(({ level, text }) => `${level}: ${text}`);
}

test.each([
  ["a private CA for STATE", { patches: trusted }, /^fault: .*Talos has no others when it unlocks STATE/],
  ["a CA that the nodes lack", { stateProvider: "nodeID" }, /^fault: the nodes do not trust .*TrustedRootsConfig/],
  ["a certificate that ends soon", { patches: trusted, stateProvider: "nodeID" }, /^note: .*trusted for 0 more days/],
  ["a name of a node", { records: [{ name: "cp1", addresses: ["127.0.0.1"] }] }, /^fault: .* is the node cp1/],
])("doctor finds %s", async (_, options, finding) => {
  const { port } = await (await site()).start();
  expect(await examine(`https://localhost:${port}`, options)).toEqual([expect.stringMatching(finding)]);
});

test("in a lab of VMs, doctor looks for a name at the lab's address, and checks the certificate for that name", async () => {
  const { port } = await (await site()).start();
  vi.stubEnv("FIRESTEEL_LAB_VM", "1").stubEnv("FIRESTEEL_LAB_BOOT_URL", "http://127.0.0.1:8080");
  onTestFinished(() => void vi.unstubAllEnvs());
  const options = { patches: trusted, stateProvider: "nodeID" };
  expect(await examine(`https://localhost:${port}`, options)).toEqual([expect.stringContaining("is trusted")]);
  expect(await examine(`https://kms.invalid:${port}`, options)).toEqual([expect.stringContaining("ALTNAME_INVALID")]);
});

test("doctor finds plain text, a server that is down, and one that is no gRPC server", async () => {
  const web = createServer({ cert: tls.server.cert, key: tls.server.key, ALPNProtocols: [] }).listen(0, "127.0.0.1");
  onTestFinished(() => void web.close());
  await once(web, "listening");
  for (const [endpoint, finding] of [
    [`127.0.0.1:${web.address().port}`, /^note: .* has no TLS/],
    [`https://127.0.0.1:${web.address().port}`, /^fault: .* does not offer HTTP\/2/],
    [`https://127.0.0.1:${await freePort()}`, /^fault: .* does not answer .*ECONNREFUSED/],
    ["${secret:kms}", /^note: not checked/],
  ])
    expect(await examine(endpoint)).toEqual([expect.stringMatching(finding)]);
});
