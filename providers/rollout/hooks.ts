import { kubeconfig } from "../../components/plan/client-configs.js";
import { hookCommand, hookFacts, hookSecrets } from "../../components/plan/hooks.js";
import type { NodeRecord } from "../../components/plan/records.js";
import { runScript } from "../hooks/script.js";
import { hide } from "../redact.js";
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
  const { credential } = fleet.kubernetesOptions;
  const secrets = hookSecrets(written, fleet.keys.secrets);
  hide([secrets, credential.key]);
  const fault = await runScript({
    text: hookCommand(written),
    env: { ...process.env, ...hookFacts(hook, node), ...secrets },
    timeoutMs: operation.timeoutMs,
    kubeconfig: kubeconfig(name, endpoint, credential, kubernetesDial),
  });
  if (fault) throw failure(operation, `its ${hook} hook ${fault}`, 'fix the cause, then run "pulumi up" again');
}
