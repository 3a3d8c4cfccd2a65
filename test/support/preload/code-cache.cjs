// Keeps V8's compiled code between the programs that the tests start, most of which end soon after they have loaded.
// Node.js 22 has NODE_COMPILE_CACHE for this, but Node.js 20 does not.
const { hash, randomUUID } = require("node:crypto");
const fs = require("node:fs");
const Module = require("node:module");
const { dirname, isAbsolute, join } = require("node:path");
const { cachedDataVersionTag } = require("node:v8");
const { constants, Script } = require("node:vm");

const folder = process.env.TEST_CODE_CACHE;
const versionTag = cachedDataVersionTag();
const compile = Module.prototype._compile;
const importModuleDynamically = constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
const unsaved = [];

Module.prototype._compile = function (source, filename, format) {
  if (this.id === "." || !isAbsolute(filename) || format === "module" || source.startsWith("#!"))
    return compile.call(this, source, filename, format);
  const file = join(folder, `${hash("sha1", source)}-${versionTag}`);
  const cachedData = fs.existsSync(file) ? fs.readFileSync(file) : undefined;
  const script = new Script(Module.wrap(source), { filename, cachedData, importModuleDynamically });
  if (!cachedData) unsaved.push({ file, script });
  const { resolve, cache, extensions, main } = Module.createRequire(filename);
  const require = Object.assign((id) => this.require(id), { resolve, cache, extensions, main });
  return script.runInThisContext().call(this.exports, this.exports, require, this, filename, dirname(filename));
};

/** As late as possible, since V8 compiles a function only when it is first called. */
function save() {
  for (const { file, script } of unsaved.splice(0)) {
    const draft = `${file}.${randomUUID()}`;
    fs.writeFileSync(draft, script.createCachedData());
    fs.renameSync(draft, file);
  }
}

process.on("exit", save);
// Pulumi kills its providers.
setInterval(save, 3000).unref();
