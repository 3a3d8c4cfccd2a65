import { openScenario } from "../../sim/scenario.js";

export { converge } from "../../sim/history/converge.js";
export { openScenario };

/** As `openScenario`, with the first `up` done. */
export async function runningScenario(cluster, options) {
  const scenario = await openScenario(cluster, options);
  const { status, output } = await scenario.up();
  if (status !== "succeeded") throw new Error(output);
  return scenario;
}
