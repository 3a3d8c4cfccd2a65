import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { kubeconfig } from "../../components/plan/client-configs.js";
import { hookCommand, hookFacts, hookSecrets } from "../../components/plan/hooks.js";
import type { NodeRecord } from "../../components/plan/records.js";
import { redact } from "../redact.js";
import { failure, type Operation } from "../wait.js";
import type { Fleet } from "./fleet.js";

/** Runs one of the hooks that belong inside the gate. Its failure stops the rollout. */
export async function runHook(
  fleet: Fleet,
  node: NodeRecord,
  hook: "beforeDisruption" | "afterDisruption",
  operation: Operation,
): Promise<void> {
  const written = node[hook];
  if (written === undefined) return;
  operation.progress(`running ${hook}`);
  const { name, endpoint, kubernetesDial } = fleet.settings;
  const folder = await mkdtemp(join(tmpdir(), "firesteel-hook-"));
  try {
    const file = join(folder, "kubeconfig");
    await writeFile(file, kubeconfig(name, endpoint, fleet.kubernetesOptions.credential, kubernetesDial), {
      mode: 0o600,
    });
    const env = {
      ...process.env,
      ...hookFacts(hook, node),
      ...hookSecrets(written, fleet.keys.secrets),
      FIRESTEEL_KUBECONFIG: file,
    };
    // A group of its own, so that the deadline also ends what the command started.
    const child = spawn("/bin/sh", ["-c", hookCommand(written)], {
      env,
      stdio: ["ignore", "pipe", "pipe"],
      detached: true,
    });
    const stop = (): void => void (child.pid && child.exitCode === null && process.kill(-child.pid, "SIGKILL"));
    const deadline = setTimeout(stop, operation.timeoutMs);
    process.once("exit", stop);
    let output = "";
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text: string) => (output = (output + text).slice(-65_536)));
    const [code] = await once(child, "exit").finally(() => {
      clearTimeout(deadline);
      process.off("exit", stop);
    });
    if (code === 0) return;
    // What it started may hold the pipes open, so its last words get a moment and no more.
    await once(child, "close", { signal: AbortSignal.timeout(200) }).catch(() => undefined);
    const fault =
      code === null ? `did not end within ${Math.round(operation.timeoutMs / 1000)}s` : `ended with status ${code}`;
    throw failure(
      operation,
      `its ${hook} hook ${fault}${output.trim() && `: ${redact(output).trim().slice(-500)}`}`,
      'fix the cause, then run "pulumi up" again',
    );
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
