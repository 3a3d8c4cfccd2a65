// In a checkout, brings dist/ up to date before anything is loaded from it. The package ships no build script.
const build = require("node:path").join(__dirname, "../scripts/build.js");
if (require("node:fs").existsSync(build)) require(build);

module.exports = (file) => require(`../dist/${file}`);
