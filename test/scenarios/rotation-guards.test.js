// What keeps a rotation from losing a key, or from hiding what it leaves undone.
import { expect, test } from "vitest";
import { stackStateOf } from "../../src/cli/stack.js";
import { bundleOfConfig } from "../../src/importers/secrets/bundle.js";
import { parseConfig, resolveSecrets } from "../../src/render/talos/index.js";
import { hideBundle } from "../../src/render/talos/secrets.js";
import { openScenario, runningScenario } from "../support/scenario.js";
import { fail, succeed } from "./support.js";

const SMALL = { system: "talos", controlPlanes: 1, workers: [1] };
const keyringOf = ({ stack }) => stackStateOf(stack.resources).keyring;

/** Runs `command` as Pulumi does with PULUMI_SKIP_CHECKPOINTS. */
async function withoutCheckpoints({ stack }, command) {
  const { onProcess } = stack;
  stack.onProcess = (process) => {
    onProcess(process);
    process.env.skipsCheckpoints = true;
  };
  return command().finally(() => Object.assign(stack, { onProcess }));
}

test("no key is made in a run that saves the state only at its end", async () => {
  const s = await runningScenario(SMALL);
  await succeed(withoutCheckpoints(s, () => s.edit({ edit: "label", scope: "all", mark: 1 }).up()));
  s.change({ rotation: { talos: 2 } });
  const { output, touched } = await fail(withoutCheckpoints(s, () => s.up({ skipPreview: true })));
  expect([output, touched]).toEqual([expect.stringContaining("refused: with PULUMI_SKIP_CHECKPOINTS"), []]);
  expect(keyringOf(s).all).toHaveLength(1);
});

test("a rotation whose keys are saved does not go on in such a run either", async () => {
  const s = await runningScenario(SMALL);
  await s.change({ rotation: { talos: 2 } }).up({ mishaps: [{ at: { event: "apply", nth: 1 }, strike: "kill" }] });
  const { output, touched } = await fail(withoutCheckpoints(s, () => s.up({ skipPreview: true })));
  expect([output, touched]).toEqual([expect.stringContaining("refused: with PULUMI_SKIP_CHECKPOINTS"), []]);
});

test("the run says when to restart pods, and names a forgotten worker that the old talosconfig still opens", async () => {
  const s = await runningScenario({ ...SMALL, workers: [2] });
  await succeed(s.edit({ edit: "set", nodes: ["w2"], keys: { onRemove: "forget" } }).up());
  s.change({ rotation: { talos: 2, kubernetes: 2 } }).edit({ edit: "remove", nodes: ["w2"] });
  const { output } = await succeed(s.up());
  expect(output).toContain("the old talosconfig opens w2 until the next reboot");
  expect(output).toMatch(/restart your own pods that call the Kubernetes API NOW.*dropping the old one/s);
});

test("the preview names the workers' deadline, the drains that pods cannot follow, and joined Flatcar workers", async () => {
  const s = await runningScenario(SMALL);
  const NOTES = ["within 12 hours", "raise rotation.talos alone first", "must first leave the cluster"];
  const notesOf = async (changes) => {
    const { preview } = await succeed(s.change(changes).up());
    return NOTES.map((note) => preview.output.includes(note));
  };
  expect(await notesOf({ rotation: { kubernetes: 2 } })).toEqual([false, false, false]);
  expect(await notesOf({ rotation: { talos: 2 } })).toEqual([true, false, false]);
  expect(await notesOf({ rotation: { talos: 3, kubernetes: 3 }, allowJoin: true })).toEqual([true, true, true]);
});

test("secrets that are read from a control plane keep every secretbox key under its name", async () => {
  const s = await openScenario(SMALL, { tier: "full" });
  await succeed(s.change({ talos: { version: "v1.14.0", contract: "v1.14" } }).up());
  for (const secretbox of [2, 3]) await succeed(s.change({ rotation: { secretbox } }).up());
  const text = s.site.truthOf(s.site.machine("cp1")).configText;
  const keysIn = (config) => config.KubeEtcdEncryptionConfig.config.resources[0].providers[0].secretbox.keys;
  const rendered = parseConfig(text);
  const running = structuredClone(keysIn(rendered));
  expect(running.map(({ name }) => name)).toEqual(["key4", "key3", "key2"]);
  hideBundle(rendered);
  expect(keysIn(resolveSecrets(rendered, { bundle: await bundleOfConfig(text, "cp1") }))).toEqual(running);
});
