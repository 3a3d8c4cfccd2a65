// What the providers rely on the real engine for: partial state, a refusal from `diff`, and the text of a preview.
import { beforeAll, describe, expect, test } from "vitest";
import { cluster } from "../support/cluster.js";
import { firesteel } from "../support/run.js";
import { hasEngine, impatient, openStory, UP } from "../support/story.js";

const inWorkers = (keys) => ({ groups: { workers: keys } });

describe.skipIf(!hasEngine)("on the real engine", () => {
  let story;
  beforeAll(async () => {
    story = await openStory(cluster({ workers: 2, ...inWorkers(impatient) }), { faults: ["w2:no-cni"], hooks: true });
  });

  async function comment(...flags) {
    const { stdout: input } = await story.pulumi(["preview", "--json"]);
    const { status, stdout } = await firesteel(["comment", "--json", ...flags], { input });
    return { status, ...JSON.parse(stdout) };
  }

  test("a creation that fails half-way stays in the state with its secrets sealed, and is planned again", async () => {
    const { output, touched } = await story.fail(...UP);
    expect(touched).toContain("w2 apply");
    expect(output).toMatch(/w2 \(.*gave up after/);
    const { stdout } = await story.pulumi(["stack", "export"]);
    const machine = JSON.parse(stdout).deployment.resources.find(({ urn }) => /:Machine::.*-w2$/.test(urn));
    expect(machine.outputs).toMatchObject({ absent: "unfinished", access: { ciphertext: expect.any(String) } });
    expect(stdout).not.toContain("PRIVATE KEY");
    story.change(inWorkers({ nodes: { w2: { nodeLabels: { a: "b" } } } }));
    expect((await comment()).nodes).toMatchObject([{ name: "w2", consequence: "create" }]);
  });

  test("its removal is named in plain preview and with --diff, and wipes it", async () => {
    story.change(inWorkers({ nodes: { w2: undefined } }));
    const { output, events } = await story.succeed("up", "--yes", "--diff");
    expect(output).toContain("w2: is drained, and is wiped");
    expect(output).toMatch(/whenDeleted *: "w2 is drained, and is wiped/);
    expect(events("reset")).toEqual(["w2 reset"]);
  });

  test("a powerOn hook that is added to a running node is named, and counts as a reboot", async () => {
    story.change(inWorkers({ hooks: { powerOn: "true" } }));
    expect(await comment("--fail-on", "reboot")).toMatchObject({
      status: 1,
      verdict: expect.stringMatching(/^1 node runs its powerOn hook, and may reboot/),
      nodes: [{ name: "w1", hooks: ["powerOn"] }],
    });
    expect((await story.succeed("up", "--yes")).output).toContain("w1: runs its powerOn hook");
    expect((await story.succeed("preview")).output).not.toContain("runs its");
  });

  test("a Machine's own refusal reaches the comment as one", async () => {
    story.change({ kubernetes: { version: "v1.33.0" } });
    expect(await comment()).toMatchObject({
      verdict: "Refused: this cannot be applied as it is",
      errors: [expect.stringMatching(/^refused: cp1: Kubernetes v1.34.3 to v1.33.0 is a downgrade/)],
    });
  });

  test("without a preview the Roster makes that refusal, by the stack's state", async () => {
    const { output, touched } = await story.fail(...UP);
    expect(output).toMatch(/:Roster \(.*\n.*refused: cp1: Kubernetes v1.34.3 to v1.33.0 is a downgrade/);
    expect(touched).toEqual([]);
  });
});
