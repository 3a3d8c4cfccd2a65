import { afterEach, expect } from "vitest";
import { issueClients } from "../../../src/base/pki/clients.js";
import { Problems } from "../../../src/base/problems.js";
import { TalosClient } from "../../../src/drivers/talos/api/client.js";
import { inventoryOf, redirect, writeAssets } from "../../../src/lab/adjust.js";
import { buildCluster } from "../../../src/plan/build.js";
import { talosRenderer } from "../../../src/render/talos/index.js";
import { quickBundle } from "../../support/bundle.js";
import { cluster, edit, load } from "../../support/cluster.js";
import { eventually, openLab } from "../../support/lab.js";

const clients = [];
// A client that was turned away keeps redialling until it is closed.
afterEach(() => {
  for (const client of clients.splice(0)) client.close();
});

export const auto = { mode: "auto", dryRun: false };

export async function openRig(settings = {}, options = {}) {
  const data = cluster({ boot: undefined, ...settings });
  const lab = await openLab(data, { pulumi: false, ...options });
  const bundle = await quickBundle();
  const credentials = await issueClients(bundle);
  const dial = (endpoint, credential) => clients[clients.push(new TalosClient(endpoint, credential)) - 1];

  /** As a Pulumi run would see the file with `changes`. */
  async function render(changes = {}) {
    const { spec, errors } = load(edit(data, changes));
    expect(errors).toEqual([]);
    const to = await lab.lab.admit(inventoryOf(spec));
    writeAssets(redirect(spec, to), to.assets);
    const { nodes, roster } = buildCluster(redirect(spec, to), new Problems());
    const node = (name) => nodes.find((each) => each.spec.name === name);
    return {
      to,
      node,
      config: (name) => talosRenderer.serve(node(name).rendered.config, { bundle }),
      async register() {
        for (const body of Object.values(roster.settings.schematics)) {
          await fetch(`${to.factory}/schematics`, { method: "POST", body });
        }
      },
    };
  }

  const rig = {
    ...lab,
    bundle,
    credentials,
    render,
    dial,
    admin: (name) => dial(lab.endpointOf(name), credentials.talos),
    blank: (name) => dial(lab.endpointOf(name)),
    state: (name) => lab.lab.machine(name).state,
    becomes: (name, state) => eventually(() => expect(rig.state(name)).toBe(state)),
    events: (name, event) => lab.journal.filter((entry) => entry.node === name && entry.event === event),
    sees: (name, event, times = 1) => eventually(() => expect(rig.events(name, event)).toHaveLength(times)),
    async install(name, rendered) {
      const installs = rig.events(name, "install").length;
      await rig.becomes(name, "maintenance");
      const data = (rendered ?? (await render())).config(name);
      await eventually(() => rig.blank(name).hardwareAddresses());
      await rig.blank(name).applyConfiguration({ data, ...auto });
      await rig.sees(name, "install", installs + 1);
    },
    async start() {
      const names = lab.lab.machines().map(({ name }) => name);
      const rendered = await render();
      await Promise.all(names.map((name) => rig.install(name, rendered)));
      await eventually(() => rig.admin("cp1").bootstrap({ recover: false }));
      for (const name of names) await rig.becomes(name, "ready");
      lab.news();
      return rig;
    },
  };
  return rig;
}

export const failsWith = (call, code, words = "") =>
  expect(call).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
