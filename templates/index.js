// Builds the cluster of stacks/<stack>/cluster.yaml, and exports its outputs.
module.exports = require("firesteel").runStack();
