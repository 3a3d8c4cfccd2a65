// The floor for bench/scale.js: the same components and dynamic resources as a cluster has, with the same
// dependencies, doing nothing.
const pulumi = require("@pulumi/pulumi");

const provider = { create: async () => ({ id: "floor", outs: {} }), diff: async () => ({ changes: false }) };
const component = (type, name, parent) => {
  const made = new pulumi.ComponentResource(`floor:index:${type}`, name, {}, { parent });
  made.registerOutputs();
  return made;
};
const resource = (type, name, parent, dependsOn) =>
  new pulumi.dynamic.Resource(provider, name, {}, { parent, dependsOn }, "floor", type);

const cluster = component("Cluster", "cluster");
const roster = resource("Roster", "cluster", cluster, [resource("Secrets", "cluster", cluster, [])]);
const groups = ["control", "workers"].map((name) => component("NodeGroup", name, cluster));
const machines = [];
for (let index = 0; index < Number(process.env.FLOOR_NODES); index++) {
  const node = component("Node", `n${index}`, groups[index < 3 ? 0 : 1]);
  const profile = resource("BootProfile", `n${index}`, node, [roster]);
  machines.push(resource("Machine", `n${index}`, node, [roster, profile, ...(index < 3 ? [] : machines.slice(0, 3))]));
}
resource("Manifests", "cluster", cluster, [roster, ...machines]);
