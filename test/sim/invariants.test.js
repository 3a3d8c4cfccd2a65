// The invariants that no safety rule guards are shown to fail here, by doing the harm behind firesteel's back.
import { expect, test } from "vitest";
import { converge, runningScenario } from "../support/scenario.js";

const small = { system: "talos", controlPlanes: 1, workers: [1] };

test("a secret in the output breaks secrets", async () => {
  const scenario = await runningScenario(small);
  const { up } = scenario.stack;
  scenario.stack.up = async (...args) => {
    const result = await up.apply(scenario.stack, args);
    return { ...result, output: `${result.output}\ntoken: ${scenario.site.bundles[0].trustdinfo.token}` };
  };
  await expect(scenario.up()).rejects.toThrow(/^secrets: .*token: "$/s);
});

test("a reboot in a live change breaks announced", async () => {
  const scenario = await runningScenario(small);
  scenario.site.onEvent(({ event }, machine) => event === "apply" && machine.boot.reboot());
  scenario.edit({ edit: "label", scope: "w1", mark: 1 });
  await expect(scenario.up()).rejects.toThrow("announced: reboot of w1");
});

test("a removal that the preview does not name breaks announced, if it gave no warning either", async () => {
  const scenario = await runningScenario({ ...small, workers: [2], hooks: true });
  scenario.fault({ fault: "hook-fails", hook: "beforeDisruption" });
  await scenario.edit({ edit: "remove", nodes: ["w2"] }).up();
  scenario.lift().fault({ fault: "notes-lost" }).fault({ fault: "state-unreadable" });
  const { preview } = scenario.stack;
  scenario.stack.preview = async (...args) => {
    const result = await preview.apply(scenario.stack, args);
    return { ...result, output: result.output.replace(/.*state could not be read.*/g, "") };
  };
  await expect(scenario.up()).rejects.toThrow(/^announced: .* w2/);
});

test("a node that is down without a fault breaks exit-0, and one that a fault took down does not", async () => {
  const [struck, lost] = [await runningScenario(small), await runningScenario(small)];
  struck.fault({ fault: "dead", nodes: ["w1"] });
  expect((await struck.up()).status).toBe("succeeded");
  lost.site.machine("w1").powerOff();
  await expect(lost.up()).rejects.toThrow("exit-0: up succeeded, but w1: it is off");
});

test("a second etcd breaks one-bootstrap", async () => {
  const scenario = await runningScenario(small);
  scenario.site.machine("w1").record("bootstrap", { second: true });
  await expect(scenario.wait(1)).rejects.toThrow(/^one-bootstrap: w1/);
});

test("a fault that cannot be lifted breaks converges", async () => {
  const scenario = await runningScenario(small);
  scenario.edit({ edit: "label", scope: "w1", mark: 1 });
  scenario.site.intercept = ({ machine }) => (machine?.name === "w1" ? "before" : undefined);
  await expect(converge(scenario)).rejects.toThrow(/^converges: after \d+ runs of up: w1/);
});

test("a machine that does not survive a power cut breaks stays-put", async () => {
  const scenario = await runningScenario(small);
  scenario.site.onEvent(({ event }, machine) => event === "power-cut" && machine.setFault("never-boots"));
  await expect(converge(scenario)).rejects.toThrow(/^stays-put: after a power cut/);
});
