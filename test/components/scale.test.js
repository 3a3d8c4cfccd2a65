import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { Cluster } from "../../components/index.js";
import { cluster } from "../support/cluster.js";

const pulumi = createRequire(import.meta.url)("@pulumi/pulumi");

test("Pulumi does not walk the whole cluster for each node, which takes minutes with a thousand", async () => {
  const newResource = ({ name }) => ({ id: name, state: { stdout: "", nodeNames: [] } });
  await pulumi.runtime.setMocks({ newResource, call: () => ({}) }, "project", "stack", true);
  const made = new Cluster("cluster", cluster({ workers: 10, defaults: { hooks: { afterReady: "true" } } }));
  let walks = 0;
  Object.defineProperty(made, "probe", { enumerable: true, get: () => ++walks });
  await Promise.all(Object.values(made.nodes).map(({ machine }) => new Promise((done) => machine.urn.apply(done))));
  expect(walks).toBe(0);
});
