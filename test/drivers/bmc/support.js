import { setTimeout as sleep } from "node:timers/promises";
import { openPower } from "../../../src/drivers/bmc/index.js";

export const PASSWORD = "hunter2: $(of) 'bmc'";
export const MAC = "52:54:00:00:01:01";

export function powerAt(bmc, warn = () => undefined) {
  const operation = { subject: "w1", warn };
  return openPower({
    bmc: { protocol: "redfish", username: "admin", password: PASSWORD, ...bmc },
    macs: [MAC],
    operation,
  });
}

/** For a judge that cannot choose its own. */
/** Asks until a judge that has just been started answers. */
export async function onceUp(child, ask) {
  while (!(await ask().then(Boolean, () => false))) {
    if (child.exitCode !== null) throw new Error(`${child.spawnfile} ended with status ${child.exitCode}`);
    await sleep(200);
  }
}
