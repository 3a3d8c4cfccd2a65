// For each safety rule, a history that keeps the invariants with it and breaks one without it.

import { drawHistory } from "../../sim/history/draw.js";
import { play } from "../../sim/history/play.js";

/** Where a change to the draw has spoilt a seed, the search goes on from it. Then put the new seed here. */
const SEEDS = {
  "run-stopped": 64,
  "no-room": 2,
  "unhealthy-control-plane": 2871,
  quorum: 88,
  "wrong-mac": 334,
  "other-node": 253,
  unannounced: 97,
  "cannot-be-wiped": 8,
  "may-be-running": 1458,
};
const MOST_TRIES = 500;

const up = { run: "up" };
const after = (start, ...moves) => ({
  seed: 1,
  tier: "light",
  start: { system: "talos", ...start },
  moves: [up, ...moves],
});
const onControlPlanes = (...patches) => ({ edit: "merge", changes: { groups: { control: { patches } } } });
const twoGroups = { controlPlanes: 1, workers: [1, 1] };
const rebootAll = { edit: "reboot", scope: "all", mark: 1 };
const loseDisk = [{ run: "backup" }, { fault: "blank-disk", nodes: ["cp1"] }];

/** Written out, where no seed is known to catch the rule. */
const HISTORIES = {
  "max-unavailable": after(
    { controlPlanes: 1, workers: [2] },
    { fault: "dead", nodes: ["w2"] },
    { act: "wait", minutes: 3 },
    { edit: "reboot", scope: "w1", mark: 1 },
    up,
  ),
  "unasked-adoption": after(
    { controlPlanes: 1, workers: [1] },
    { act: "lose-state", importSecrets: true },
    { edit: "reboot", scope: "w1", mark: 1 },
    up,
  ),
  // The preview has lost track of the first removal, which a hook vetoed.
  "too-many-removals": after(
    { controlPlanes: 1, workers: [3], hooks: true, maxRemovals: 1 },
    { edit: "remove", nodes: ["w1"] },
    { fault: "hook-fails", hook: "beforeDisruption" },
    up,
    { act: "lift" },
    { fault: "notes-lost" },
    { fault: "state-unreadable" },
    { edit: "remove", nodes: ["w2"] },
    up,
  ),
  // A new node fails to join, again and again, before the repair has had its turn.
  "member-down": after(
    { system: "flatcar", controlPlanes: 3, workers: [] },
    { run: "backup" },
    { fault: "blank-disk", nodes: ["cp2"] },
    ...[21, 22, 23, 24].map((host) => ({ edit: "add", node: `cp${host}`, group: "control", hardware: host, host })),
  ),
  "restore-over-quorum": after({ controlPlanes: 1, workers: [] }, { run: "backup" }, { run: "restore" }),
  // The file is valid before and after, but the API server moves before it loses the gate.
  "removed-in-upgrade": after(
    { controlPlanes: 1, workers: [] },
    onControlPlanes({ cluster: { apiServer: { extraArgs: { "feature-gates": "SizeMemoryBackedVolumes=true" } } } }),
    up,
    onControlPlanes(),
    { edit: "version", of: "kubernetes", to: "v1.35.1" },
    up,
    { edit: "revert", files: 1 },
  ),
  "unproven-node": after(
    { controlPlanes: 1, workers: [1, 1] },
    { edit: "label", scope: "all", mark: 1 },
    { fault: "no-cni", nodes: ["w1", "w2"] },
    { run: "up", only: "w2" },
    up,
  ),
  "other-groups": after(
    { controlPlanes: 1, workers: [1, 1], rollout: { maxUnavailable: 1 } },
    { fault: "dead", nodes: ["w2"] },
    { act: "wait", minutes: 3 },
    { edit: "reboot", scope: "w1", mark: 1 },
    up,
  ),
  "outside-window": after({ ...twoGroups, rollout: { window: { from: "02:00", to: "06:00" } } }, rebootAll, up),
  "failing-check": after(
    { ...twoGroups, rollout: { healthChecks: [{ name: "storage", run: "./storage-ok.sh" }] } },
    { fault: "hook-fails", hook: "healthCheck" },
    { act: "wait", minutes: 5 },
    rebootAll,
    up,
  ),
  soaking: after({ ...twoGroups, soak: "30m" }, rebootAll, up),
  // It dies once its own turn has ended.
  "failed-soak": after(
    { ...twoGroups, soak: "30m" },
    { edit: "label", scope: "all", mark: 1 },
    {
      run: "up",
      mishaps: [{ at: { minutes: 10 }, strike: { fault: "dead", nodes: ["w1"] } }],
    },
  ),
  "changed-by-reboot": after(
    { controlPlanes: 1, workers: [1] },
    { edit: "reboot", scope: "w1", mark: 1 },
    { run: "up", mishaps: [{ at: { event: "apply", call: 1 }, strike: "kill" }] },
    { run: "reboot", names: ["w1"] },
  ),
  "second-bootstrap": after(
    { controlPlanes: 3, workers: [], netboot: false },
    ...loseDisk,
    { fault: "dead", nodes: ["cp2", "cp3"] },
    { act: "wait", minutes: 5 },
    { act: "lose-state", importSecrets: true },
    { edit: "acknowledge", name: "install-cp1" },
    up,
  ),
  "other-bmc": after(
    { controlPlanes: 1, workers: [2], bmc: "redfish" },
    { fault: "hangs", nodes: ["w1"] },
    { edit: "set", nodes: ["w1"], keys: { reinstall: "1", bmc: { address: "10.1.1.52.bmc.example" } } },
    { edit: "set", nodes: ["w2"], keys: { bmc: { address: "10.1.1.51.bmc.example" } } },
    up,
    { edit: "revert", files: 1 },
  ),
  "may-hold-system": after(
    { controlPlanes: 1, workers: [1], bmc: "redfish" },
    { edit: "add", node: "w2", group: "workers", hardware: 52, host: 52 },
    { fault: "never-boots", nodes: ["w2"] },
    up,
    up,
  ),
  "lasting-outage": after(
    { controlPlanes: 1, workers: [], bmc: "redfish" },
    { run: "reboot", names: ["cp1"], power: "off" },
  ),
  "unproven-wipe": after(
    { controlPlanes: 1, workers: [1], bmc: "redfish" },
    { fault: "wipe-fails", nodes: ["w1"] },
    { fault: "stays-down", nodes: ["w1"] },
    { edit: "remove", nodes: ["w1"] },
    up,
  ),
  "key-in-use": after(
    { controlPlanes: 1, workers: [1], kms: true },
    { edit: "set", nodes: ["w1"], keys: { onRemove: "forget" } },
    up,
    { edit: "remove", nodes: ["w1"] },
    up,
  ),
  "version-skew": after(
    { controlPlanes: 1, workers: [1] },
    { edit: "version", of: "kubernetes", to: "v1.35.1" },
    { ...up, mishaps: [{ at: { event: "snapshot" }, strike: "kill" }] },
    { ...up, only: "w1" },
  ),
  "absent-from-rotation": after(
    { controlPlanes: 1, workers: [1] },
    { fault: "dead", nodes: ["w1"] },
    { act: "wait", minutes: 3 },
    { edit: "rotate", of: ["talos"] },
    up,
  ),
  "stranded-by-token": after(
    { controlPlanes: 1, workers: [1] },
    { edit: "rotate", of: ["talos"] },
    { ...up, targets: ["Secrets", "Roster", "Cluster"] },
    { ...up, only: "cp1" },
  ),
  "empty-cluster": after(
    { controlPlanes: 1, workers: [], netboot: false },
    ...loseDisk,
    { edit: "add", node: "cp11", group: "control", hardware: 21, host: 21 },
    up,
  ),
};

function* candidatesFor(rule) {
  const history = HISTORIES[rule];
  // The seed of a history that is written out decides the order in which the engine takes the nodes.
  for (let tries = 0; tries < MOST_TRIES; tries++)
    yield history ? { ...history, seed: history.seed + tries } : drawHistory((SEEDS[rule] ?? 1) + tries);
}

export async function findCatch(rule) {
  for (const history of candidatesFor(rule)) {
    const sound = await play(history);
    if (sound.failure || !sound.counts[`rule ${rule}`]) continue;
    const { failure } = await play(history, { withoutRule: rule });
    if (failure && failure.invariant !== "simulator") return { history, failure };
  }
  return undefined;
}
