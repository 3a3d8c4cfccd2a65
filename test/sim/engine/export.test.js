import { expect, test } from "vitest";
import { runningStack } from "../../providers/rig.js";

test("the simulated export seals the secrets unless it is asked for them", async () => {
  const { stack } = await runningStack({ defaults: { hooks: { afterRemove: "true" } } });
  const sealed = await stack.exportState(false);
  const outputsOf = (kind) => sealed.find(({ type }) => type.endsWith(`:${kind}`)).outputs;
  const secret = { ciphertext: expect.any(String) };
  expect(outputsOf("Machine")).toMatchObject({ access: secret, node: expect.any(String) });
  expect(outputsOf("BootProfile")).toMatchObject({ store: secret });
  expect(outputsOf("Secrets")).toMatchObject({ bundle: secret, clients: secret });
  expect(outputsOf("Command")).toMatchObject({ stdout: secret });
  expect(await stack.exportState(true)).toEqual(stack.resources);
});
