// Runs the rollout against simulated machines in this process, as the Machine provider would, with no Pulumi.

import { expect, onTestFinished } from "vitest";
import { Problems } from "../../../src/base/problems.js";
import { redirect } from "../../../src/lab/adjust.js";
import { buildCluster } from "../../../src/plan/build.js";
import { planNode } from "../../../src/plan/consequence.js";
import { talosRenderer } from "../../../src/render/talos/index.js";
import { Fleet } from "../../../src/rollout/fleet.js";
import { Gate } from "../../../src/rollout/gate.js";
import * as operations from "../../../src/rollout/operations/index.js";
import { Rollout } from "../../../src/rollout/rollout.js";
import { systemEnv } from "../../../src/rollout/system-env.js";
import { openRig } from "../../lab/talos/rig.js";
import { cluster, edit, load } from "../../support/cluster.js";
import { clock } from "../../support/env.js";

export const netboot = { boot: cluster().boot };

export async function openRollouts(settings = {}, options = {}) {
  const rig = await openRig(settings, options);
  onTestFinished(rig.close);
  const data = cluster({ boot: undefined, ...settings });
  /** What the stack's state would hold: each node as its last successful operation left it. */
  const saved = new Map();
  const [warnings, lines] = [[], []];

  async function putProfile(fleet, { record: { name, macs }, rendered }) {
    const { kernel, initrd, args, served } = rendered.boot;
    const texts = served.talos ? { talos: talosRenderer.serve(served.talos, fleet.joins) } : {};
    const profile = { id: name, owner: fleet.owner, name, macs, kernel, initrd, args, served: texts };
    await (await fleet.profiles()).put(profile, "pending");
  }

  /** One run of Pulumi on the file with `changes`. */
  async function run(changes = {}, { registers = true } = {}) {
    const { to, register } = await rig.render(changes);
    if (registers) await register();
    const { nodes, roster } = buildCluster(redirect(load(edit(data, changes)).spec, to), new Problems());
    const reporter = { progress: (message) => lines.push(message), warn: (message) => warnings.push(message) };
    const known = new Map([...saved].map(([name, { node }]) => [name, { node, isMember: true }]));
    const fleet = new Fleet(
      roster,
      { bundle: rig.bundle, clients: rig.credentials, secrets: {} },
      systemEnv(reporter, clock),
      known,
    );
    onTestFinished(() => fleet.close());
    const rollout = new Rollout(fleet, new Gate(), {
      departed: [],
      reviewRemovals: () => [],
      isNewCluster: saved.size === 0,
      wasImported: false,
      founder: { name: "cp1", config: nodes[0].rendered.config },
      isAdopted: () => false,
      mayHaveLeft: () => false,
      checkBoot: async () => {},
    });
    const nodeNamed = (name) => nodes.find(({ record }) => record.name === name);

    async function converge(name) {
      const { record, rendered } = nodeNamed(name);
      const after = { node: record, config: rendered.config, digests: {} };
      if (record.netboot && !saved.has(name)) await putProfile(fleet, nodeNamed(name));
      const seen = await operations.converge(rollout, record, rendered.config, planNode(saved.get(name), after));
      saved.set(name, after);
      return seen;
    }

    return {
      fleet,
      converge,
      putProfile: (name) => putProfile(fleet, nodeNamed(name)),
      record: (name) => nodeNamed(name).record,
      async all() {
        for (const role of ["controlplane", "worker"])
          await Promise.all(roster.nodes.filter((node) => node.role === role).map(({ name }) => converge(name)));
      },
      remove: (name) => operations.remove(rollout, saved.get(name).node, to.timeoutMs),
    };
  }

  const up = async (changes) => (await run(changes)).all();
  return { ...rig, run, up, warnings, lines };
}

export async function openCluster(settings, options) {
  const rig = await openRollouts(settings, options);
  await rig.up();
  rig.news();
  return rig;
}

/** The message of a failure that came by itself, and not by the deadline. */
export async function promptFailure(promise) {
  const { message } = await promise.then(
    () => expect.unreachable("it succeeded"),
    (error) => error,
  );
  expect(message).not.toContain("gave up after");
  return message;
}
