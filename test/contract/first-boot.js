// From a blank disk to a control plane.
import { status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { DEADLINE_MS } from "./recorder.js";
import { caught, expectStages, isHealthy, statesOf, unmetOf, withoutRepeats } from "./story.js";

export const COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
export const inMaintenance = (look) => look.port === "maintenance" && look.status?.stage === "maintenance";
export const hasReadyPods = ({ listed = {} }, count = 3) => Object.values(listed).filter(Boolean).length === count;

const maintenance = true;
const first = { mode: "auto", maintenance };
const codesOf = (outcomes) =>
  Object.fromEntries(Object.entries(outcomes).map(([key, { code }]) => [key, status[code]]));

function maintenanceMode(story) {
  const ask = (what, work) => story.call(what, work, { maintenance });
  story.chapter(
    "maintenance mode",
    async (seen) => {
      seen.look = await story.reach("maintenance mode", inMaintenance);
      const { config, node } = story.machine;
      const hasDisk = ({ value }) => value?.some(({ devPath }) => devPath === node.installDisk);
      seen.disks = await story.repeat("disks", (client) => client.disks(), hasDisk, { maintenance });
      seen.systemDisk = await ask("system disk", (client) => client.systemDisk());
      seen.macs = await ask("MACs", (client) => client.hardwareAddresses({ physical: true }));
      seen.calls = {
        version: await ask("version", (client) => client.version()),
        services: await ask("services", (client) => client.services()),
        read: await ask("read", (client) => client.bootId()),
        config: await ask("config", (client) => client.machineConfig("v1alpha1")),
      };
      seen.list = await ask("list", (client) => client.listDirectory("/var/lib/etcd"));
      seen.members = await ask("etcd members", (client) => client.etcdMembers());
      const dryRun = { ...first, dryRun: true };
      seen.garbled = await story.apply("an unknown key", "machine: {typo: 1}", dryRun);
      seen.staged = await story.apply("staged", config(), { ...dryRun, mode: "staged" });
      const selector = { machine: { install: { diskSelector: { model: "no such model" } } } };
      seen.unmatched = await story.apply("a selector that matches nothing", config(selector), dryRun);
    },
    (seen) => {
      test("calls itself ready", () => expect(seen.look.status).toMatchObject({ ready: true }));
      test("shows its MAC", () => expect(seen.macs.value).toEqual(story.machine.node.macs));
      test("lists one disk that can be written, and others that cannot", () => {
        const paths = (readonly) =>
          seen.disks.value.filter((disk) => disk.readonly === readonly).map((disk) => disk.devPath);
        expect(paths(false)).toEqual([story.machine.node.installDisk]);
        expect(paths(true)).toContain("/dev/loop0");
      });
      test("has no system disk", () => expect(seen.systemDisk).toEqual({ value: undefined }));
      test("answers a reader's calls only from 1.13, and never gives a config", () => {
        const refusals =
          story.minor >= 13
            ? { read: "PERMISSION_DENIED" }
            : { version: "UNIMPLEMENTED", services: "UNIMPLEMENTED", read: "UNIMPLEMENTED" };
        expect(codesOf(seen.calls)).toEqual({ ...refusals, config: "PERMISSION_DENIED" });
      });
      test.runIf(story.minor < 13)("knows neither files nor etcd", () => {
        expect([seen.list.code, seen.members.code]).toEqual([status.UNIMPLEMENTED, status.UNIMPLEMENTED]);
      });
      test("refuses a config that does not parse, up to 1.12 as UNKNOWN", () => {
        expect(seen.garbled.code).toBe(story.minor >= 13 ? status.INVALID_ARGUMENT : status.UNKNOWN);
      });
      test("stages a config only from 1.13", () => {
        expect(seen.staged).toMatchObject(
          story.minor >= 13 ? { value: { mode: "staged" } } : { code: status.UNIMPLEMENTED },
        );
      });
      test("refuses a disk selector that matches nothing", () => {
        expect(seen.unmatched).toMatchObject({
          code: status.INVALID_ARGUMENT,
          details: expect.stringContaining("no disks matched"),
        });
      });
    },
  );
}

function wrongDisk(story) {
  story.chapter(
    "a disk that is not there",
    async (seen) => {
      seen.before = await story.reach("maintenance mode", inMaintenance);
      seen.reply = await story.apply(
        "a wrong disk",
        story.machine.config({ machine: { install: { disk: "/dev/sdz" } } }),
        first,
      );
      if (seen.reply.code === status.INVALID_ARGUMENT) return;
      let hasLeft = false;
      const back = story.reach("maintenance mode again", (look) => {
        hasLeft ||= !inMaintenance(look);
        return hasLeft && inMaintenance(look) && look.certificate !== seen.before.certificate;
      });
      let isBack = false;
      const listen = async () => {
        const failure = (client) => client.sequenceFailure("install", DEADLINE_MS);
        seen.event = await story.repeat("events", failure, ({ value }) => value !== undefined || isBack);
      };
      await Promise.all([
        back.finally(() => {
          isBack = true;
        }),
        story.minor >= 13 && listen(),
      ]);
      seen.systemDisk = await story.call("system disk", (client) => client.systemDisk(), { maintenance });
    },
    (seen) => {
      test("is accepted, up to 1.12 with neither a mode nor details", () => {
        const reply = story.minor >= 13 ? { mode: "no-reboot" } : { mode: "reboot", details: "" };
        expect(seen.reply.value).toMatchObject(reply);
      });
      test("ends in maintenance mode, with nothing installed", () => {
        expectStages(seen.looks, ["maintenance", "booting", "installing", "rebooting", "booting", "maintenance"]);
        expect(seen.systemDisk).toEqual({ value: undefined });
      });
      test.runIf(story.minor < 13)("is told to no client", () => {
        expect(seen.looks.filter(({ port }) => port === "configured")).toEqual([]);
      });
      test.runIf(story.minor >= 13)("is named in an event, for a client that listens in time", (context) => {
        expect(caught(context, [seen.event.value].filter(Boolean))[0]).toContain("/dev/sdz");
      });
    },
  );
}

function install(story) {
  story.chapter(
    "the install",
    async (seen) => {
      await story.reach("maintenance mode", inMaintenance);
      await story.apply("the config", story.machine.config(), first);
      seen.installed = await story.reach("an installed system", ({ services }) => services?.cri?.state === "Running");
      await story.machine.markInstalled();
      const waits = ({ services }) => isHealthy(services?.kubelet) && services.etcd?.state === "Preparing";
      await story.reach("a kubelet that has passed a check", waits);
      seen.waiting = await story.reach("the wait for a bootstrap", (look) => waits(look) && look.listed);
      seen.data = await story.call("etcd's data", (client) => client.listDirectory("/var/lib/etcd"));
      seen.systemDisk = await story.call("system disk", (client) => client.systemDisk());
      seen.volumes = await story.call("volumes", (client) => client.discoveredVolumes());
      seen.hostname = await story.call("hostname", (client) => client.hostname());
      seen.stranger = await story.call("a stranger's call", (client) => client.hostname(), { maintenance });
    },
    (seen) => {
      const beforeReboot = () => seen.looks.filter(({ bootId }) => bootId && bootId !== seen.installed.bootId);
      test("goes through its stages in order", () => {
        expectStages(seen.looks, ["maintenance", "booting", "installing", "rebooting", "booting"]);
      });
      test.runIf(story.minor < 13)("keeps the API closed until after the reboot", () =>
        expect(beforeReboot()).toEqual([]),
      );
      test.runIf(story.minor >= 13)("answers before the reboot, but runs no CRI", (context) => {
        for (const { services } of caught(context, beforeReboot())) expect(services?.cri).toBeUndefined();
      });
      test("gives the version, the disk and the name that were asked for", () => {
        const { installDisk, hostname } = story.machine.node;
        const given = [seen.waiting.version, seen.systemDisk.value, seen.hostname.value?.hostname];
        expect(given).toEqual([story.version, installDisk, hostname]);
      });
      test("makes STATE and EPHEMERAL", () => {
        const labels = seen.volumes.value.filter(({ name }) => name === "xfs").map((each) => each.partitionLabel);
        expect(labels).toEqual(expect.arrayContaining(["STATE", "EPHEMERAL"]));
      });
      test("turns a client without a certificate away", () => expect(seen.stranger.code).toBe(status.UNAVAILABLE));
      test("waits for a bootstrap in the stage booting, with no data and no pod", () => {
        expect(seen.waiting).toMatchObject({ status: { stage: "booting", ready: false } });
        expect([seen.waiting.pods, seen.waiting.listed, seen.data.value]).toEqual([{}, {}, []]);
        expect(unmetOf(seen.waiting).services).toContain("etcd not running");
      });
      test("has no objection to static pods that are not there", () => {
        expect(unmetOf(seen.waiting)).not.toHaveProperty("staticPods");
      });
    },
  );
}

function bootstrap(story) {
  const send = (client) => client.bootstrap({ recover: false });
  story.chapter(
    "the bootstrap",
    async (seen) => {
      const { kubernetes } = story.machine;
      seen.reply = await story.repeat("bootstrap", send, ({ code }) => code !== status.FAILED_PRECONDITION);
      seen.etcd = await story.reach("a healthy etcd", ({ services }) => isHealthy(services?.etcd));
      seen.again = await story.call("a second bootstrap", send);
      seen.data = await story.call("etcd's data", (client) => client.listDirectory("/var/lib/etcd"));
      seen.members = await story.call("etcd members", (client) => client.etcdMembers());
      seen.member = await story.call("etcd status", (client) => client.etcdStatus());
      seen.heir = await story.call("forfeit leadership", (client) => client.etcdForfeitLeadership());
      const namesOf = ({ objects }) => objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
      seen.manifests = await story.call("manifests", async (client) =>
        (await client.bootstrapManifests()).flatMap(namesOf),
      );
      story.recorder.asksKubernetes = true;
      const hasNode = (look) => look.node && unmetOf(look).nodeReady?.endsWith("is not ready");
      seen.ready = await story.next("three ready pods and a Node", (look) => hasReadyPods(look) && hasNode(look));
      story.recorder.asksKubernetes = false;
      story.hasKubernetes = seen.ready !== undefined;
      const slice = () => kubernetes.get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes");
      seen.slice = await story.call("the API servers' slice", slice);
    },
    (seen) => {
      test("is accepted once", () =>
        expect([seen.reply.code, seen.again.code]).toEqual([undefined, status.ALREADY_EXISTS]));
      test("starts etcd's service anew", () => {
        expect(withoutRepeats(statesOf(seen.etcd.services.etcd))).toEqual([
          "Starting",
          "Waiting",
          "Preparing",
          "Running",
        ]);
      });
      test("makes one member, which leads and has nobody to hand over to", () => {
        const { memberId, leader } = seen.member.value;
        expect(seen.members.value).toMatchObject([
          { id: memberId, hostname: story.machine.node.hostname, isLearner: false },
        ]);
        expect([leader, seen.data.value, seen.heir.code]).toEqual([memberId, ["member"], status.UNKNOWN]);
      });
      test("reaches the stage running before any static pod is listed", (context) => {
        expectStages(seen.looks, ["booting", "running"]);
        const early = seen.looks.filter(
          ({ status, listed }) => status?.stage === "running" && Object.keys(listed ?? [0]).length === 0,
        );
        expect(unmetOf(caught(context, early)[0])).not.toHaveProperty("staticPods");
      });
      test("renders three static pods, and lists them by namespace and node", () => {
        expect(Object.keys(seen.ready.pods).sort()).toEqual(COMPONENTS);
        expect(Object.keys(seen.ready.listed).sort()).toEqual(COMPONENTS.map((name) => `kube-system/${name}-cp1`));
      });
      test("lacks only a Ready Node, where there is no CNI", () => {
        expect(seen.ready.node).toMatchObject({ ready: false, down: false, bootId: seen.ready.bootId });
        expect(seen.ready.status.ready).toBe(false);
      });
      test("enters the API server in the slice `kubernetes`", () => {
        const [{ host }] = story.machine.node.addresses;
        expect(seen.slice.value.endpoints).toMatchObject([{ addresses: [host], conditions: { ready: true } }]);
      });
      test("has the six manifests of every cluster", () => {
        const bindings = ["approve-node-client-csr", "node-bootstrapper", "node-renewal"];
        expect(seen.manifests.value).toEqual(
          expect.arrayContaining([
            expect.stringMatching(/^Secret bootstrap-token-\w{6}$/),
            ...bindings.map((name) => `ClusterRoleBinding system-bootstrap-${name}`),
            "ConfigMap kubeconfig-in-cluster",
            "ClusterRoleBinding system:talos-nodes",
          ]),
        );
      });
    },
  );
}

export function firstBoot(story) {
  for (const chapter of [maintenanceMode, wrongDisk, install, bootstrap]) chapter(story);
}
