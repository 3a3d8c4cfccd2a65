import { describe, expect, test } from "vitest";
import { nodes } from "../support/cluster.js";
import { control, newStack, runningStack, without, workers } from "./rig.js";

const { w1, w2, w9 } = nodes("w", 9, 1);

describe("maxRemovals", () => {
  test("a file that is cut short is refused, even where the limit is cut with it", async () => {
    const rig = await runningStack({ controlPlanes: 3, workers: 2, maxRemovals: 1 });
    rig.change({ maxRemovals: undefined, groups: { workers: undefined } }, control(without("cp3")));
    const { output, touched } = await rig.failedUp({ skipPreview: true, continueOnError: true });
    expect(output).toMatch(/refused: cp3, w1, w2: this removes 3 nodes, and maxRemovals is 1;.* "remove-cp3-w1-w2"/);
    expect(touched).toEqual([]);
    const { resets } = await rig.change({ acknowledge: ["remove-cp3-w1-w2"] }).up();
    expect(resets).toEqual(["cp3 reset", "w1 reset", "w2 reset"]);
  });

  test("a file without it works as before, and the preview names the key", async () => {
    const rig = await runningStack({ workers: 3 });
    const { preview, resets } = await rig.change(workers(without("w2", "w3"))).up();
    expect(preview.output).toContain('with "maxRemovals: 1"');
    expect(resets).toEqual(["w2 reset", "w3 reset"]);
  });

  test("a consent holds for what a failed run has left of its removals", async () => {
    const rig = await runningStack({ workers: 4, maxRemovals: 1 });
    const kill = new AbortController();
    const stop = rig.site.onEvent(({ event }) => event === "reset" && kill.abort());
    await rig
      .change({ acknowledge: ["remove-w2-w3-w4"] }, workers(without("w2", "w3", "w4")))
      .tryUp({ kill: kill.signal });
    stop();
    rig.site.notes.clear();
    expect((await rig.up()).resets.length).toBeGreaterThanOrEqual(2);
  });

  test("a later edit cannot lift the limit for a removal that is left over", async () => {
    const rig = await runningStack({ workers: 3, maxRemovals: 1 });
    await rig.change(workers(without("w3"))).upCutShort();
    rig.change({ maxRemovals: undefined }, workers(without("w2")));
    for (let runs = 0; runs < 2; runs++) {
      rig.site.notes.clear();
      const { output, touched } = await rig.failedUp({ skipPreview: true });
      expect(output).toContain("maxRemovals is 1");
      expect(touched).toEqual([]);
    }
  });
});

test("without a preview, an edit that the last worker refuses changes no other machine, and is not saved", async () => {
  const rig = await runningStack({ workers: 2, talos: { contract: "v1.11" } });
  const [roster, label] = [rig.stateOf("Roster"), { nodeLabels: { a: "b" } }];
  rig.change(control({ cp1: label }), workers({ w1: label, w2: { talosVersion: "v1.11.6" } }));
  const { output, touched } = await rig.failedUp({ skipPreview: true });
  expect(output).toMatch(/refused: w2: .* is a downgrade of the system/);
  expect(touched).toEqual([]);
  expect(rig.stateOf("Roster")).toEqual(roster);
});

describe("a removal that a failed run left undone", () => {
  /** The run fails in the removal itself, after all else has been saved. */
  async function failToRemove(rig, name) {
    rig.site.intercept = ({ machine }) => (machine?.name === name ? "before" : undefined);
    await rig.failedUp();
    rig.site.intercept = undefined;
  }

  test.each([
    ["by the note", (rig) => failToRemove(rig, "cp3"), "preview"],
    [
      "by the state, on a CI runner",
      async (rig) => {
        await rig.change(workers({ w1: { nodeLabels: { a: "b" } } })).upCutShort();
        rig.site.notes.clear();
      },
      "preview",
    ],
    [
      "by the cluster, where nothing else can tell",
      async (rig) => {
        await failToRemove(rig, "cp3");
        rig.site.notes.clear();
        rig.site.isStateUnreadable = true;
      },
      "up",
    ],
  ])("counts against the quorum with the next, %s", async (_, fail, refuser) => {
    const rig = await runningStack({ controlPlanes: 3 });
    await fail(rig.change(control(without("cp3"))));
    const { output, resets, preview } = await rig.change(control(without("cp2"))).failedUp();
    expect(output).toMatch(/this removes a quorum of etcd at once \(2 of 3\).*"remove-cp3-cp2"/);
    expect(resets).toEqual([]);
    expect(preview.status).toBe(refuser === "preview" ? "failed" : "succeeded");
    expect((await rig.change({ acknowledge: ["remove-cp3-cp2"] }).up()).resets).toEqual(["cp2 reset", "cp3 reset"]);
  });

  test("is named with its hooks by the next preview, and by none once it is done", async () => {
    const rig = await runningStack({ workers: 2, defaults: { hooks: { afterDisruption: "a" } } });
    await failToRemove(rig.change(workers(without("w2"))), "w2");
    expect((await rig.up()).preview.output).toContain("w2: is drained, and is wiped; runs its afterDisruption hook");
    expect((await rig.preview()).output).not.toContain("w2");
  });

  test("wipes nothing where the preview says that the node is forgotten", async () => {
    const rig = await runningStack({ workers: 2 });
    await rig.change(workers({ w2: { onRemove: "forget", nodeLabels: { a: "b" } } })).upCutShort();
    const { preview, resets } = await rig.change(workers(without("w2"))).up();
    expect(preview.output).toContain("w2: is forgotten");
    expect(resets).toEqual([]);
  });
});

test("plain preview names each install, wipe and hook, and the doomed node's inputs say what happens", async () => {
  const hooks = { beforeDisruption: "a", afterDisruption: "b", afterRemove: "c" };
  const rig = await runningStack({ workers: 2, defaults: { hooks } });
  const { output, diff } = await rig.preview(workers({ w1: { reinstall: "1" }, w2: undefined, w9 }));
  expect(output).toMatch(/w9: is set up with Talos .* an install, which overwrites its disk/);
  expect(output).toMatch(/w1: is drained, wiped .*; runs its beforeDisruption and afterDisruption hooks/);
  expect(output).toContain("w2: is drained, and is wiped; runs its beforeDisruption and afterRemove hooks");
  expect(diff).toContain("whenDeleted: w2 is drained, and is wiped");
});

describe("reinstall", () => {
  test("of false, no, off, 0 or nothing wipes nothing, and a value after them does", async () => {
    const rig = await runningStack(workers({ w1: { reinstall: "first" } }));
    for (const reinstall of [false, "no", "Off", 0, "", null])
      expect((await rig.change(workers({ w1: { reinstall } })).up()).touched, `${reinstall}`).toEqual([]);
    expect((await rig.change(workers({ w1: { reinstall: true } })).up()).resets).toEqual(["w1 reset"]);
  });

  test("of a value that the node has had wipes nothing, and says so", async () => {
    const rig = await runningStack();
    for (const reinstall of ["a", "b"])
      expect((await rig.change(workers({ w1: { reinstall } })).up()).resets).toEqual(["w1 reset"]);
    expect((await rig.change(workers({ w1: { reinstall: undefined } })).up()).touched).toEqual([]);
    for (const reinstall of ["b", "a"]) {
      const { touched, output, planOf } = await rig.change(workers({ w1: { reinstall } })).up();
      expect(touched).toEqual([]);
      expect(planOf("w1").consequence).toBe("nothing");
      expect(output).toContain('w1: it has had this value of "reinstall" before');
    }
  });

  test("that comes back on the only control plane is no refusal", async () => {
    const rig = await runningStack(control({ cp1: { reinstall: "a" } }));
    for (const reinstall of [undefined, "a"])
      expect((await rig.change(control({ cp1: { reinstall } })).up()).touched).toEqual([]);
  });
});

test("a lost patch that turns flannel on is refused", async () => {
  const patches = [{ cluster: { network: { cni: { name: "none" } } } }];
  const rig = await runningStack({ defaults: { patches } });
  const { output, touched } = await rig.change({ defaults: { patches: undefined } }).failedUp({ skipPreview: true });
  expect(output).toMatch(/refused: the CNI changes from none to flannel.*"cni-flannel"/);
  expect(touched).toEqual([]);
  expect((await rig.preview({ acknowledge: ["cni-flannel"] })).status).toBe("succeeded");
});

describe("an entry of acknowledge", () => {
  test("that lets a running node be adopted is a reboot in the preview", async () => {
    const rig = await newStack({ acknowledge: ["adopt-cp1"], defaults: { hooks: { beforeDisruption: "a" } } });
    const { output, planOf } = await rig.preview();
    expect(output).toMatch(/cp1: is set up .* drains and reboots, as acknowledged; runs its beforeDisruption hook/);
    expect(output).toContain("cp1: with one control plane an outage");
    expect([planOf("cp1").reboots, planOf("w1").reboots]).toEqual([true, undefined]);
  });

  test("counts for the re-runs of its edit, and not for a later one", async () => {
    const rig = await runningStack();
    const label = (a) => workers({ w1: { nodeLabels: { a } } });
    await rig.change({ acknowledge: ["reboot-w1"] }, label("1")).upCutShort();
    expect((await rig.up()).touched).toContain("w1 reboot");
    for (const value of ["2", "1"]) {
      const { touched, output } = await rig.change(label(value)).up();
      expect(touched).toEqual(["w1 apply"]);
      expect(output).toMatch(/"reboot-w1" was given for an earlier edit, and no longer counts.*"reboot-w1#2"/);
    }
    expect((await rig.change({ acknowledge: ["reboot-w1#2"] }, label("3")).up()).touched).toContain("w1 reboot");
  });

  test("for a dead node does not give up the next machine of that name", async () => {
    const rig = await runningStack({ workers: 2 });
    rig.site.machine("w2").setFault("dead");
    await rig.change({ acknowledge: ["dead-w2"] }, workers(without("w2"))).up();
    expect((await rig.preview()).output).toContain('"dead-w2" is from an earlier up');
    rig.site.machine("w2").setFault("none");
    await rig.change(workers({ w2 })).up();
    rig.site.machine("w2").setFault("dead");
    await rig.change(workers(without("w2"))).failedUp();
    expect(rig.stateOf("Machine", "w2")).toBeDefined();
  });
});

describe("the wrong machine", () => {
  const leased = ({ mac, address }) => ({ mac, address: address.split("/")[0] });
  const { cp1 } = nodes("cp", 1, 0);
  async function leasedStack() {
    const rig = await newStack({ defaults: { gateway: undefined } });
    await rig.change(control({ cp1: leased(cp1) }), workers({ w1: leased(w1) })).up();
    return rig;
  }

  test("two nodes that trade their MACs and addresses are refused", async () => {
    const rig = await leasedStack();
    rig.change(control({ cp1: leased(w1) }), workers({ w1: leased(cp1) }));
    const { output, touched } = await rig.failedUp({ skipPreview: true });
    expect(output).toContain(`refused: w1: it takes the MAC ${cp1.mac}, which names the machine of cp1`);
    expect(touched).toEqual([]);
  });

  test("an acknowledged trade is still not saved, since the machines are the others", async () => {
    const rig = await leasedStack();
    const acknowledge = ["mac-cp1-525400010001", "mac-w1-525400000001"];
    rig.change({ acknowledge }, control({ cp1: leased(w1) }), workers({ w1: leased(cp1) }));
    const { preview, touched } = await rig.failedUp();
    expect(preview.output).toMatch(/cp1: .*must prove to be this node by its new MAC and address/);
    expect(touched).toEqual([]);
    expect(JSON.parse(rig.stateOf("Machine", "cp1").outputs.node).macs).toEqual([cp1.mac]);
  });

  test("a trade with reinstall is refused", async () => {
    const rig = await runningStack({ workers: 2 });
    const { errors } = await rig.preview(workers({ w1: { ...w2, reinstall: "1" }, w2: { ...w1, reinstall: "1" } }));
    expect(errors.join()).toContain(`w1: it takes the MAC ${w2.mac}`);
  });

  test.each([
    ["a node that stays", "w1"],
    ["a new node", "w9"],
  ])("%s is refused the MAC that another gave up in a failed run", async (_, name) => {
    const rig = await runningStack({ workers: 2 });
    await rig.change(workers({ w2: { mac: "52:54:00:99:99:99" } })).upCutShort();
    const { errors } = await rig.preview(workers({ [name]: { ...{ w1, w9 }[name], mac: w2.mac } }));
    expect(errors.join()).toContain(`${name}: it takes the MAC ${w2.mac}, which names the machine of w2`);
  });

  test("an address at which the machine does not answer is not saved", async () => {
    const rig = await leasedStack();
    rig.site.intercept = ({ to }) => (to?.startsWith("10.1.60.99") ? "before" : undefined);
    await rig.change(workers({ w1: { address: "10.1.60.99" } })).failedUp();
    expect(JSON.parse(rig.stateOf("Machine", "w1").outputs.node).addresses).toEqual([leased(w1).address]);
  });

  test("a dead node whose address a new one has taken still needs its consent", async () => {
    const rig = await runningStack({ workers: 2 });
    rig.site.machine("w2").setFault("dead");
    await rig.change(workers(without("w2"))).failedUp();
    const { output, resets } = await rig.change(workers({ w9: { ...w9, address: w2.address } })).failedUp();
    expect(output).toContain('"dead-w2"');
    expect(resets).toEqual([]);
    expect(rig.stateOf("Machine", "w2")).toBeDefined();
  });
});
