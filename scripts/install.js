// Lets `npm test` and `npm run demo` work from a bare clone.
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const root = path.join(__dirname, "..");
const modified = (file) => fs.statSync(path.join(root, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  // dist/ is built at first use, and the only other install script compiles an addon that ssh2 does without.
  execFileSync("npm", ["ci", "--ignore-scripts"], { cwd: root, stdio: "inherit" });
}
