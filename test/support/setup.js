import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function setup() {
  createRequire(import.meta.url)("../../bin/load.js")("src/lab/tools.js").installTools();
  const cache = mkdtempSync(join(tmpdir(), "firesteel-code-cache-"));
  process.env.TEST_CODE_CACHE = cache;
  return () => rmSync(cache, { recursive: true, force: true });
}
