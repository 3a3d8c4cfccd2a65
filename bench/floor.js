// The floor for bench/scale.js: the same components and dynamic resources as a cluster has, with the same
// dependencies and the same steps, doing nothing.
const pulumi = require("@pulumi/pulumi");
const { untraced } = require("../dist/components/untraced.js");

/** A number for each node, which an edit raises. */
const revisions = require(`${process.cwd()}/revisions.json`);

const provider = {
  create: async ({ revision }) => ({ id: "floor", outs: { revision } }),
  diff: async (_, olds, news) => ({ changes: olds.revision !== news.revision }),
  update: async (_, __, { revision }) => ({ outs: { revision } }),
};
// As text, like firesteel's providers, or the floor would spend time on serializing a function.
const methods = Object.entries(provider).map(([name, method]) => `${name}:${method}`);
const __provider = `exports.handler=()=>({${methods}})`;
const component = (type, name, parent) => {
  const made = new pulumi.ComponentResource(`floor:index:${type}`, name, {}, { parent });
  made.registerOutputs();
  return made;
};
const resource = (type, name, parent, dependsOn, revision = 0) =>
  new pulumi.CustomResource(
    `pulumi-nodejs:dynamic/floor:${type}`,
    name,
    { revision, __provider },
    { parent, dependsOn },
  );

const cluster = component("Cluster", "cluster");
const total = revisions.reduce((sum, revision) => sum + revision);
const roster = resource("Roster", "cluster", cluster, [resource("Secrets", "cluster", cluster, [])], total);
const groups = ["control", "workers"].map((name) => component("NodeGroup", name, cluster));
const machines = [];
// As in a Cluster, or the floor would spend time that firesteel does not.
untraced(() => {
  for (const [index, revision] of revisions.entries()) {
    const node = component("Node", `n${index}`, groups[index < 3 ? 0 : 1]);
    const profile = resource("BootProfile", `n${index}`, node, [roster]);
    const after = [roster, profile, ...(index < 3 ? [] : machines.slice(0, 3))];
    machines.push(resource("Machine", `n${index}`, node, after, revision));
  }
});
resource("Manifests", "cluster", cluster, [roster, ...machines]);
