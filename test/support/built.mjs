import { dirname, join, relative, resolve } from "node:path";

const ROOT = join(import.meta.dirname, "../..");
const SOURCE = /^(components|providers|src|sim)\//;

/**
 * Has a test's import of a source file load what was built from it, as users do. Vitest would otherwise compile and wrap
 * several hundred files for each test file, and a lazy import would be real I/O, which the virtual clock does not wait for.
 */
export const importBuilt = {
  name: "import-built",
  enforce: "pre",
  resolveId(specifier, importer) {
    const file = importer && specifier.startsWith(".") ? relative(ROOT, resolve(dirname(importer), specifier)) : "";
    return SOURCE.test(file) ? join(ROOT, "dist", file) : undefined;
  },
};
