// What the stubs in resources.ts load inside Pulumi's provider process.
import { onEngineExit } from "../src/base/engine/exit.js";
import { HOLD_PORT, hold } from "../src/base/engine/hold.js";
import { redact } from "../src/base/redact.js";
import { systemEnv } from "../src/rollout/system-env.js";
import { providersOf } from "./all.js";
import { onCancel } from "./engine/cancel.js";
import { engineLog, flushLog } from "./engine/log.js";
import { Session } from "./session.js";

const env = systemEnv({
  progress: (message) => void engineLog("info", redact(message), { ephemeral: true }),
  warn: (message) => void engineLog("warning", `firesteel: ${redact(message)}`),
});
// What an `up` announces as it goes is left out of its closing diagnostics, where it would bury an error.
const session: Session = new Session(
  env,
  (message) => void engineLog("info", redact(message), { ephemeral: session.isApplying }),
  async (stack, withSecrets) => (await import("../src/cli/stack.js")).readDuringRun(stack, withSecrets),
);

// Left alone, this process would outlive a killed engine and go on rolling nodes.
onEngineExit(() => process.exit(1));
onCancel(() => session.gate.interrupt());

export const { Secrets, Roster, BootProfile, Machine, Manifests } = providersOf(session, flushLog);

const holdPort = process.env[HOLD_PORT];
if (holdPort)
  Secrets.read = (id, props) =>
    hold(Number(holdPort)).then((disrupted) => ({ id, props: { ...props, ...(disrupted && { disrupted }) } }));
