const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { parseDocument } = require("yaml");

/** The text of cluster.yaml: as it is, or for another version of Talos, such as `v1.12.10`. */
exports.clusterFile = (version) => {
  const document = parseDocument(readFileSync(join(__dirname, "cluster.yaml"), "utf8"));
  if (version) {
    document.setIn(["talos", "version"], version);
    document.setIn(["talos", "contract"], version.split(".").slice(0, 2).join("."));
  }
  return document.toString();
};
