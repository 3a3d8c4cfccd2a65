// The floor for bench/render.js: parses the cluster's files with the same library, and writes a file for each node.
const fs = require("node:fs");
const { parse } = require("yaml");

const [sample, out] = process.argv.slice(2);
const read = (file) => parse(fs.readFileSync(file, "utf8"), { uniqueKeys: false });
const { groups } = read("cluster.yaml");
for (const name of fs.readdirSync("patches")) read(`patches/${name}`);
const config = fs.readFileSync(sample);
fs.mkdirSync(out);
for (const { nodes } of Object.values(groups))
  for (const name in nodes) fs.writeFileSync(`${out}/${name}.yaml`, config);
