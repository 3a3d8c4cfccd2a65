import { readdirSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { cluster } from "../support/cluster.js";
import { isQuick, judge } from "../support/judges.js";
import { eventually } from "../support/lab.js";
import { hasEngine, impatient, runningCluster, UP } from "../support/story.js";

const REFRESH = ["refresh", "--yes", "--skip-preview"];
const TOKEN = "marker-7f3a9c";

describe.skipIf(isQuick || !hasEngine || !judge("talosctl"))(
  "machines and stores that change behind the stack's back",
  () => {
    const files = [{ path: "/var/etc/motd", op: "create", permissions: 420, content: "hello" }];
    // DHCP gives w1 its address, so it is still found once it has lost its config.
    const workers = { ...impatient, patches: [{ machine: { files } }], nodes: { w1: { address: "10.1.60.11" } } };
    const story = runningCluster(cluster({ workers: 2, features: { hostsEntries: true }, groups: { workers } }));
    const patch = (node, config) => story.talosctl(node, "patch", "machineconfig", "--patch", JSON.stringify(config));
    const bootScript = async (mac) => (await fetch(`${story.env.FIRESTEEL_LAB_BOOT_URL}/ipxe?mac=${mac}`)).text();

    test("a changed secret is applied live, and named but never shown", async () => {
      const setSecret = (value) =>
        story.pulumi(["config", "set", "--secret", "--path", "firesteel:secrets.token"], { input: value });
      await setSecret("first-value");
      await story.up({ groups: { workers: { nodes: { w1: { nodeAnnotations: { token: "${secret:token}" } } } } } });
      await setSecret(TOKEN);
      const { touched, output } = await story.succeed(...UP, "--diff");
      expect(touched).toEqual(["w1 apply"]);
      expect(output).toContain("w1: live change of secret token");
      expect(output).not.toContain(TOKEN);
      expect((await story.talosctl("w1", "get", "machineconfig", "-o", "yaml")).stdout).toContain(TOKEN);
    });

    test("a refresh of untouched machines finds nothing", async () => {
      await story.succeed(...REFRESH, "--expect-no-changes");
    });

    test("a hand edit is shown by status and by a refreshed preview, without secrets, and is repaired", async () => {
      const registries = { config: { "registry.example": { auth: { username: "robot", password: "typed-by-hand" } } } };
      expect((await patch("w1", { machine: { sysctls: { "vm.swappiness": "7" }, registries } })).status).toBe(0);

      const { nodes } = JSON.parse((await story.firesteel(["status", "--json"])).stdout);
      expect(nodes.map(({ name, health, drift }) => [name, health, drift.length > 0])).toEqual([
        ["cp1", "ready", false],
        ["w1", "ready", true],
        ["w2", "ready", false],
      ]);

      const preview = await story.succeed("preview", "--refresh", "--diff");
      expect(preview.output).toMatch(/w1 .*its config was changed by hand/);
      expect(preview.output).toMatch(/-\s+vm\.swappiness\s*: "7"/);
      expect(preview.output).toMatch(/w1: live change of [^;]*\n/);
      await story.succeed(...REFRESH);
      const state = await story.succeed("stack", "export");
      const { inputs } = JSON.parse(state.stdout).deployment.resources.find(({ id }) => id === "w1");
      expect(JSON.parse(inputs.config).v1alpha1.machine.network.extraHostEntries.map(({ ip }) => ip)).toEqual([
        "127.0.0.1",
        "${secret:firesteel.hosts}",
      ]);
      for (const secret of [TOKEN, "typed-by-hand"]) expect(preview.output + state.output).not.toContain(secret);

      expect((await story.up()).touched).toEqual(["w1 apply"]);
      await story.succeed("preview", "--refresh", "--expect-no-changes");
    });

    test("a reboot that the preview did not announce stops the up; after a refresh it is announced", async () => {
      await patch("w2", { machine: { env: { BY_HAND: "1" } } });
      await eventually(() => expect(story.journal.findLast(({ node }) => node === "w2").event).toBe("ready"));
      const stopped = await story.failedUp({ groups: { workers: { nodes: { w2: { nodeLabels: { a: "b" } } } } } });
      expect(stopped.output).toContain("needs a reboot that the preview did not announce");
      expect(stopped.touched).toEqual([]);
      const { touched, output } = await story.succeed(...UP, "--refresh");
      expect(output).toMatch(/w2: .*drains and reboots/);
      expect(touched).toEqual(["w2 drain", "w2 apply", "w2 reboot"]);
    });

    test("a wiped machine is named and set up again; an unreachable one is a warning and stays", async () => {
      const wipe = ["--system-labels-to-wipe", "STATE", "--system-labels-to-wipe", "EPHEMERAL"];
      await story.talosctl("w1", "reset", "--graceful=false", "--reboot", "--wait=false", ...wipe);
      await eventually(() => expect(story.lab.machine("w1").state).toMatch(/maintenance/));
      await story.setFault("w2", "dead");
      const { output } = await story.succeed(...REFRESH);
      await story.setFault("w2", "none");
      expect(output).toMatch(/w1 .*it has been wiped/);
      expect(output).toMatch(/w2 .*it is unreachable, and stays in the state/);
      const { touched, events } = await story.up();
      expect(touched.filter((event) => !event.startsWith("w1 "))).toEqual([]);
      expect(events("ready")).toContain("w1 ready");
    });

    test("when the boot server's data is lost, profiles come back as installed, even of a machine that is off", async () => {
      const store = story.env.FIRESTEEL_LAB_STORE;
      for (const entry of readdirSync(store).filter((name) => name !== "assets"))
        rmSync(`${store}/${entry}`, { recursive: true });
      await story.setFault("w2", "dead");
      const { output, touched } = await story.succeed(...UP, "--refresh");
      expect(output).toContain("w2: its boot profile is missing from the store");
      expect(touched).toEqual([]);
      for (const mac of ["52-54-00-00-00-01", "52-54-00-01-00-02"]) {
        expect(await bootScript(mac)).toMatch(/^#!ipxe[\s\S]*sanboot/);
        expect(await bootScript(mac)).not.toMatch(/^kernel/m);
      }
      story.news();
      await story.setFault("w2", "none");
      await eventually(() => expect(story.lab.machine("w2").state).toBe("ready"));
      expect(story.news("pxe", "install")).toEqual([]);
    });

    test("with the state lost and the secrets imported into a new stack, up touches no machine", async () => {
      // As after an upgrade by hand, the config names an installer that the machine no longer runs.
      const stale = `factory.talos.dev/metal-installer/${story.journal.find(({ event }) => event === "install").schematic}:v1.12.0`;
      expect((await patch("w2", { machine: { install: { image: stale } } })).status).toBe(0);
      expect((await story.firesteel(["secrets", "export", "--out", "secrets.yaml"])).status).toBe(0);
      await story.succeed("stack", "rm", "--force", "--yes");
      await story.succeed("stack", "init", "rebuilt");
      await story.pulumi(["config", "set", "--secret", "--path", "firesteel:secrets.token"], { input: TOKEN });
      expect((await story.firesteel(["secrets", "import", "secrets.yaml"])).status).toBe(0);
      expect((await story.up()).touched).toEqual([]);
      await story.succeed("preview", "--refresh", "--expect-no-changes");
    });
  },
);
