import { chmodSync } from "node:fs";
import { onTestFinished, vi } from "vitest";
import { scratch } from "../support/files.js";

/** For this test, a PATH that holds only a `pulumi` which answers each command with a file; without one it fails. */
export function fakePulumi(replies) {
  const script = `#!/bin/sh\n/bin/cat "\${0%/*}/$1" 2>/dev/null || { echo "error: no $1" >&2; exit 255; }\n`;
  const folder = scratch(replies && { ...replies, pulumi: script });
  if (replies) chmodSync(`${folder}/pulumi`, 0o755);
  vi.stubEnv("PATH", folder);
  onTestFinished(() => vi.unstubAllEnvs());
}
