// What Pulumi starts: index.ts, from a build that is never stale.
module.exports = require("./bin/load.js")("index.js");
