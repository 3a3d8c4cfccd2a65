// Loads the bundle of cli/offline.ts. V8 ignores a code cache that another version of Node has made.
const { readFileSync } = require("node:fs");
const { wrap } = require("node:module");
const { join } = require("node:path");
const { Script } = require("node:vm");

const BUNDLE = join(__dirname, "../dist/offline.bundle.js");

function openBundle(cachedData) {
  const script = new Script(wrap(readFileSync(BUNDLE, "utf8")), { filename: BUNDLE, cachedData });
  const module = { exports: {} };
  script.runInThisContext()(module.exports, require, module);
  return { ...module.exports, script };
}

module.exports = { BUNDLE, openBundle };
