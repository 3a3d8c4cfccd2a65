import type { Fleet } from "../../rollout/fleet.js";
import { stored } from "../../state/codec.js";
import type { NodeRecord } from "../../state/records.js";
import { ofKind, type ResourceState } from "../../state/saved.js";
import { pulumi, type StackOptions } from "../stack.js";

/** Writes the SSH host keys of reinstalled machines into the state, or the next `up` would take them for strangers. */
export async function saveHostKeys(options: StackOptions, fleet: Fleet, nodes: readonly NodeRecord[]): Promise<void> {
  const hostKeys = new Map(nodes.map((node) => [node.name, fleet.accessTo(node).hostKey]));
  if (![...hostKeys.values()].some(Boolean)) return;
  const state: { deployment?: { resources?: ResourceState[] } } = JSON.parse(
    await pulumi(["stack", "export", "--show-secrets"], options),
  );
  let isChanged = false;
  for (const { id, outputs } of ofKind(state.deployment?.resources ?? [], "Machine")) {
    const hostKey = outputs?.node && hostKeys.get(stored.Machine.node.read(outputs.node, id).name);
    if (!hostKey) continue;
    // An opened secret holds its value as JSON, and this value is a JSON text itself. The import encrypts it again.
    const secret = outputs.access as unknown as { plaintext: string };
    const access = stored.Machine.access.read(JSON.parse(secret.plaintext), id);
    secret.plaintext = JSON.stringify(stored.Machine.access.write({ ...access, hostKey }));
    isChanged = true;
  }
  if (isChanged) await pulumi(["stack", "import"], { stack: options.stack, input: JSON.stringify(state) });
}
