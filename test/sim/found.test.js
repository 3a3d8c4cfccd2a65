// Shrunk histories that once broke an invariant. They are written out, since a change to the draw changes what a seed gives.
import { expect, test } from "vitest";
import { play } from "../../sim/history/play.js";

const up = { run: "up" };
const backup = { run: "backup" };
const takeBack = { edit: "revert", files: 1 };
const fault = (name, ...nodes) => ({ fault: name, nodes });
const set = (node, keys) => ({ edit: "set", nodes: [node], keys });
const remove = (...nodes) => ({ edit: "remove", nodes });
const loseState = (importSecrets) => ({ act: "lose-state", importSecrets });
const upWith = (strike, nth, call) => ({ run: "up", mishaps: [{ at: { event: "touch", nth, call }, strike }] });
const rebootAll = { edit: "reboot", scope: "all", mark: 11 };
const talos = (controlPlanes, workers, more) => ({ system: "talos", controlPlanes, workers, ...more });
const flatcar = (controlPlanes, workers) => ({ system: "flatcar", controlPlanes, workers });

// biome-ignore format: one history to a row
test.each([
  ["the store is lost before a machine first boots", 443, talos(1, []), fault("never-boots", "cp1"), up, { fault: "store-lost" }],
  ["an old store lacks the MAC of a node that is reinstalled", 526, talos(1, [3]), up, set("w3", { mac: "52:54:00:00:00:a1" }), up, { fault: "store-old", copy: 1 }, set("w3", { reinstall: "r1" })],
  ["a destroy stops halfway", 699, talos(1, [2]), up, fault("dead", "w2"), remove("w2"), { edit: "merge", changes: { protect: false } }, up, { run: "destroy" }],
  ["a restore meets an older Talos", 127, talos(1, []), up, backup, fault("old-system", "cp1")],
  ["a machine fetches its config onto an older Talos", 3909, talos(1, [], { bootDelivery: true }), fault("old-system", "cp1")],
  ["the version changes while a creation is unfinished", 2465, talos(1, []), upWith(fault("dead", "cp1"), 2, 6), { edit: "version", of: "talos", to: "v1.12.7" }, up],
  ["the last control plane that answers is due for a reboot", 1253, talos(3, []), up, fault("dead", "cp1", "cp2"), rebootAll, up],
  ["one of two control planes dies, and is replaced without a snapshot", 2063, talos(2, []), up, fault("dead", "cp1"), remove("cp1"), up, { edit: "add", node: "cp12", group: "control", hardware: 22, host: 11 }],
  ["a kubelet's upgrade is killed on a drained control plane", 1758, flatcar(3, [1]), up, { edit: "version", of: "kubernetes", to: "v1.35.1" }, upWith("kill", 2, 4)],
  ["a run is killed between kubeadm and flannel", 4056, flatcar(1, []), upWith("kill", 4, 6)],
  ["the state is lost while a node is drained", 1674, talos(1, []), up, rebootAll, upWith("kill", 3, 5), loseState(true)],
  ["the state and the only disk are lost", 6610, talos(1, []), up, backup, fault("blank-disk", "cp1"), loseState(true), up],
  ["the secrets are lost, and network boot is added", 1302, { ...flatcar(1, []), netboot: false }, up, loseState(false), { edit: "netboot" }, up, fault("power-cut", "cp1"), { act: "wait", minutes: 15 }],
  ["a node is removed whose boot profile failed", 2056, talos(3, [], { bootDelivery: true }), up, remove("cp3"), up, { fault: "images-missing" }, takeBack, up, takeBack, up],
  ["a forgotten node is added again while it is off", 2261, { ...talos(1, [1]), system: "mixed" }, set("w1", { onRemove: "forget" }), up, remove("w1"), up, fault("power-cut", "w1"), { edit: "revert", files: 3 }, up],
  ["a Flatcar reinstall is taken back after the install", 3729, flatcar(1, [1]), up, set("w1", { reinstall: "r1" }), fault("no-cni", "w1"), up, takeBack],
  ["a change of address is killed and taken back", 4670, talos(1, [4]), up, { edit: "address", node: "w4", host: 161 }, upWith("kill", 2, 3), takeBack],
  ["a node is reinstalled onto an address that is in use", 2833, talos(2, [2], { bootDelivery: true }), up, { edit: "swap", nodes: ["w2", "cp1"], keys: ["address"] }, set("cp1", { reinstall: "r1" }), up],
  ["a node is paused before a failed edit is undone", 4130, talos(3, []), up, { edit: "label", scope: "control", mark: 13 }, fault("no-cni", "cp1"), up, takeBack, { run: "up", parallel: 1 }, { act: "cure" }, up],
  ["an edit is taken back, fails, and is made again", 9617, talos(1, [2]), up, { ...rebootAll, scope: "workers" }, up, takeBack, fault("stays-down", "w2"), up, takeBack],
  ["a new node is given the MAC of one that is at work", 8827, talos(1, [4]), up, { edit: "add", node: "w12", group: "workers", hardware: 62, host: 62 }, { edit: "swap", nodes: ["w2", "w12"], keys: ["mac", "address"] }, { run: "preview" }, { act: "cure" }],
  ["the removal of a dead worker is taken back, with one slot", 5971, { ...flatcar(1, [3]), netboot: false }, up, { ...rebootAll, scope: "workers" }, fault("dead", "w2"), remove("w2"), { edit: "add", node: "w12", group: "workers", hardware: 62, host: 62 }, up, up, takeBack, { run: "up", parallel: 1 }],
  ["a config that is sent again without a difference breaks the node", 5504, talos(1, [], { static: false }), up, { edit: "address", node: "cp1", host: 161 }, fault("no-cni", "cp1"), { run: "up", mishaps: [{ at: { call: 3 }, strike: "kill" }] }, { act: "wait", minutes: 10 }, takeBack, up, up],
  ["a node that never became Ready is changed", 5777, talos(3, []), fault("no-cni", "cp2"), up, rebootAll, up, { act: "cure" }, up],
  ["the only control plane that is to stay loses its disk", 6370, talos(3, [], { hostsEntries: true }), up, remove("cp1", "cp3"), backup, fault("blank-disk", "cp2")],
  ["a rotation is asked for before the cluster has come up", 125, talos(3, []), upWith("kill", 4, 3), { edit: "rotate", of: ["kubernetes"] }],
  ["a rotation meets a worker that is installed and has not joined", 108, flatcar(1, [1]), set("cp1", { paused: true }), up, { edit: "rotate", of: ["talos", "kubernetes"] }],
  ["a dead worker that is due for a reinstall misses a rotation, and comes back", 125, flatcar(1, [1]), up, fault("dead", "w1"), { act: "wait", minutes: 3 }, { edit: "rotate", of: ["talos"] }, set("w1", { reinstall: "r1" }), up],
  ["an edit that adds a node is refused for another, without a preview", 4785, flatcar(1, [1]), up, { edit: "version", of: "kubernetes", to: "v1.33.1" }, { edit: "add", node: "w12", group: "workers", hardware: 62, host: 62 }, { run: "up", skipPreview: true }],
  ["a removal is left undone before any up has finished, and the notes are lost", 8869, talos(3, []), { edit: "chart", mark: 1009 }, { fault: "chart-fails" }, up, remove("cp2"), up, { fault: "notes-lost" }],
  ["a removal fails, and the notes are lost", 1, talos(1, [2]), up, fault("dead", "w2"), remove("w2"), up, { fault: "notes-lost" }],
  ["a removal fails, and neither the notes nor the state can tell", 1, talos(1, [2], { hooks: true }), up, { fault: "hook-fails", hook: "beforeDisruption" }, remove("w2"), up, { act: "lift" }, { fault: "notes-lost" }, { fault: "state-unreadable" }, up],
  ["a half-installed control plane misses a rotation", 21056, talos(3, []), upWith(fault("dead", "cp3"), 4, 5), { edit: "rotate", of: ["talos"] }, up],
  ["a control plane that is installed and has not joined misses a rotation", 21056, talos(3, [3], { maxUnavailable: 2 }), fault("power-cut", "cp3"), fault("wrong-mac", "cp2"), { act: "wait", minutes: 3 }, { ...upWith(fault("dead", "cp3"), 4, 5), parallel: 2, continueOnError: true }, { edit: "rotate", of: ["talos"] }, up],
  ["a destroy wipes a control plane while etcd has no quorum, and the others come back", 9257, talos(3, [1]), { edit: "merge", changes: { protect: false } }, up, fault("dead", "cp1"), { act: "wait", minutes: 3 }, { ...upWith(fault("dead", "cp2"), 1, 1), run: "destroy", continueOnError: true }],
  ["a worker's reboot for a new token is called off", 21069, talos(1, [2]), up, { edit: "rotate", of: ["talos"] }, upWith(fault("power-cut", "cp1"), 15, 2)],
])("no invariant breaks when %s", async (_, seed, start, ...moves) => {
  expect((await play({ seed, tier: "light", start, moves })).failure).toBeUndefined();
});
