import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll } from "vitest";

const made = [];
afterAll(() => {
  for (const directory of made.splice(0)) rmSync(directory, { recursive: true, force: true });
});

/** Writes `files` (by relative path) into a folder. A value that is not text is written as JSON, which is YAML too. */
export function writeFiles(directory, files) {
  for (const [name, contents] of Object.entries(files)) {
    const isBytes = typeof contents === "string" || Buffer.isBuffer(contents);
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), isBytes ? contents : JSON.stringify(contents, null, 2));
  }
  return directory;
}

/** A folder that holds `files` and is removed after the test file. */
export function scratch(files = {}) {
  made.push(mkdtempSync(join(tmpdir(), "firesteel-test-")));
  return writeFiles(made.at(-1), files);
}
