// The calls that take a machine down.
import { status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { inMaintenance } from "./first-boot.js";
import { caught, expectStages, isHealthy } from "./story.js";

const withTag = (image, tag) => image.replace(/:[^:/]+$/, `:${tag}`);
const isUp = ({ status, services }) =>
  status?.stage === "running" && isHealthy(services?.kubelet) && isHealthy(services.etcd);

/** What a reboot, an upgrade and a reset have in common. */
function goingDown(seen) {
  test("calls itself ready on the way down", (context) => {
    const looks = seen.looks.filter(({ status }) => ["upgrading", "rebooting", "resetting"].includes(status?.stage));
    for (const { status } of caught(context, looks)) expect(status).toMatchObject({ ready: true, unmetConditions: [] });
  });
  test("fails its calls as UNAVAILABLE while TLS still works", (context) => {
    const looks = seen.looks.filter(({ failure }) => failure?.details.includes("machine.sock"));
    for (const look of caught(context, looks))
      expect(look).toMatchObject({ port: "configured", failure: { code: status.UNAVAILABLE } });
  });
}

function badImage(story) {
  story.chapter(
    "an installer that does not exist",
    async (seen) => {
      const image = withTag(story.machine.image.replace(/[\da-f]{64}/, "0".repeat(64)), `v1.${story.minor}.999`);
      seen.before = await story.reach("a running machine", isUp);
      seen.upgrade = await story.call("upgrade", (client) => client.upgrade({ image, force: false }));
      seen.pull = await story.call("pull", (client) => client.imagePull(image));
      seen.unpulled = await story.call("lifecycle upgrade", (client) => client.lifecycleUpgrade(image));
      seen.after = await story.reach("an answer", (look) => look.status);
    },
    (seen) => {
      test("is refused by Upgrade as UNKNOWN, in several lines", () => {
        expect(seen.upgrade.code).toBe(status.UNKNOWN);
        expect(seen.upgrade.details).toMatch(/^error validating installer image .*\n\t/s);
      });
      test("is refused by the calls of 1.13, which 1.12 lacks", () => {
        const codes =
          story.minor >= 13 ? [status.NOT_FOUND, status.INTERNAL] : [status.UNIMPLEMENTED, status.UNIMPLEMENTED];
        expect([seen.pull.code, seen.unpulled.code]).toEqual(codes);
      });
      test("leaves the machine running", () => {
        expect(seen.after).toMatchObject({ bootId: seen.before.bootId, status: { stage: "running" } });
      });
    },
  );
}

function upgrade(story) {
  const next = story.version.replace(/\d+$/, (patch) => Number(patch) + 1);
  const isStaged = (id) => async (client) => (await client.machineConfig(id)).includes("was-staged");
  story.chapter(
    "an upgrade",
    async (seen) => {
      const image = withTag(story.machine.image, next);
      seen.before = await story.reach("a running machine", isUp);
      seen.member = await story.call("etcd status", (client) => client.etcdStatus());
      await story.apply("a variable, staged", story.machine.config({ machine: { env: { STATE: "was-staged" } } }), {
        mode: "staged",
      });
      seen.staged = [
        await story.call("in effect", isStaged("v1alpha1")),
        await story.call("saved", isStaged("persistent")),
      ];
      if (story.minor >= 13) {
        seen.reply = await story.call("lifecycle upgrade", async (client) =>
          client.lifecycleUpgrade(await client.imagePull(image)),
        );
        seen.written = await story.reach("an answer", (look) => look.version);
        await story.call("reboot", (client) => client.reboot({ mode: "default" }));
      } else seen.reply = await story.call("upgrade", (client) => client.upgrade({ image, force: false }));
      seen.after = await story.next(
        "another boot",
        (look) => look.version && look.bootId !== seen.before.bootId && isUp(look),
      );
      seen.active = await story.call("in effect", isStaged("v1alpha1"));
      seen.memberAfter = await story.call("etcd status", (client) => client.etcdStatus());
    },
    (seen) => {
      test("is accepted, and gives the new version", () =>
        expect([seen.reply.code, seen.after.version]).toEqual([undefined, next]));
      test.runIf(story.minor >= 13)("waits for a reboot that the client asks for", () => {
        expect(seen.written).toMatchObject({
          bootId: seen.before.bootId,
          version: story.version,
          status: { stage: "running" },
        });
      });
      test("goes through its stages in order", () => {
        expectStages(seen.looks, [
          "running",
          ...(story.minor < 13 ? ["upgrading"] : []),
          "rebooting",
          "booting",
          "running",
        ]);
      });
      goingDown(seen);
      test("keeps etcd's member", () => expect(seen.memberAfter.value.memberId).toBe(seen.member.value.memberId));
      test("puts a staged config in effect, and not before", () => {
        expect([...seen.staged, seen.active].map(({ value }) => value)).toEqual([false, true, true]);
      });
    },
  );
}

function reset(story) {
  const maintenance = true;
  story.chapter(
    "a reset of STATE and EPHEMERAL",
    async (seen) => {
      await story.reach("an answer", (look) => look.status);
      seen.reply = await story.call("reset", (client) =>
        client.reset({ graceful: false, reboot: true, wipe: ["STATE", "EPHEMERAL"] }),
      );
      await story.reach("maintenance mode", inMaintenance);
      seen.systemDisk = await story.repeat(
        "system disk",
        (client) => client.systemDisk(),
        ({ value }) => value,
        { maintenance },
      );
      seen.volumes = await story.call("volumes", (client) => client.discoveredVolumes(), { maintenance });
    },
    (seen) => {
      test("is accepted, and goes through its stages in order", () => {
        expect(seen.reply.code).toBeUndefined();
        expectStages(seen.looks, ["running", "resetting", "booting", "maintenance"]);
      });
      goingDown(seen);
      test("is silent before it is in maintenance mode", () =>
        expect(seen.looks.map(({ port }) => port)).toContain("silent"));
      test("leaves Talos on the disk", () => expect(seen.systemDisk.value).toBe(story.machine.node.installDisk));
      test("leaves no file system of either", () => {
        const labels = seen.volumes.value.filter(({ name }) => name !== "").map((each) => each.partitionLabel);
        expect(labels).toContain("EFI");
        expect(labels.filter((label) => ["STATE", "EPHEMERAL"].includes(label))).toEqual([]);
      });
    },
  );
}

export function lifecycle(story) {
  for (const chapter of [badImage, upgrade, reset]) chapter(story);
}
