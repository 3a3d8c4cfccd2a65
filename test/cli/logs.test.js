// test/e2e/commands.test.js has the command itself, with its pipe and its signals.
import { beforeAll, expect, test } from "vitest";
import { forgetSecrets } from "../../src/base/redact.js";
import { printLog } from "../../src/cli/logs.js";
import { stackStateOf } from "../../src/cli/stack.js";
import { standingFleet } from "../../src/cli/standing.js";
import { stopAndReboot } from "../../src/lab/talos/shutdown.js";
import { runningScenario } from "../support/scenario.js";

let scenario;
beforeAll(async () => {
  scenario = await runningScenario(
    { system: "mixed", controlPlanes: 1, workers: [3], secrets: true },
    { tier: "full" },
  );
  await scenario.edit({ edit: "set", nodes: ["w3"], keys: { paused: true } }).up();
});

function logOf(name, service, { follow, atFirstLine } = {}) {
  const { site, stack } = scenario;
  const { env } = site.open({ progress() {}, warn() {} });
  const read = async () => {
    const fleet = await standingFleet(env, stackStateOf(stack.resources), { secrets: {} });
    const lines = [];
    await printLog(fleet, { name, service, follow }, (line) => lines.push(line) === 1 && atFirstLine?.());
    return lines;
  };
  return site.clock.run(read());
}

test.each([
  ["cp1", undefined, /Linux version .*Talos/],
  ["cp1", "etcd", /etcd is starting/],
  ["w1", undefined, /kernel: Linux version .*Flatcar/],
  ["w1", "kubelet", /Started kubelet/],
  ["w1", "kubelet.service", /Started kubelet/],
])("the log of %s %s", async (name, service, first) => expect((await logOf(name, service))[0]).toMatch(first));

test.each([
  ["cp1", "kublet", /^cp1 has no log "kublet"; did you mean "kubelet"\?\nIts logs are: .*apid.*etcd/],
  ["w1", "kubelet; reboot", /\nIts logs are: containerd, kubelet, sshd@\*$/],
  ["w1", "", /^w1 has no log ""/],
  ["w9", undefined, /^the stack has no node "w9"/],
  ["w3", undefined, /^w3 is paused/],
])("%s %s is refused", (name, service, message) => expect(logOf(name, service)).rejects.toThrow(message));

test("secrets and escape sequences are taken out, also a secret that the stack's config no longer has", async () => {
  const [secret] = scenario.stack.secrets.values();
  const { token } = stackStateOf(scenario.stack.resources).bundle.trustdinfo;
  const kubelet = scenario.faults.machineOf("cp1").boot.listener.door.node.service("kubelet");
  kubelet.print(`\x1b[31mlogin ${secret} refused\x1b[0m\ntoken=${token.slice(0, 5)}\x07${token.slice(5)}`);
  forgetSecrets();
  expect((await logOf("cp1", "kubelet")).slice(-2)).toEqual(["login [secret] refused", "token=[secret]"]);
});

test("a machine that is off is named as such", async () => {
  scenario.fault({ fault: "dead", nodes: ["w2"] });
  await expect(logOf("w2")).rejects.toThrow(/^w2 \(.*it does not answer/);
});

test("the error with which Talos ends a followed log is put down to the reboot", async () => {
  const { boot } = scenario.faults.machineOf("cp1");
  const atFirstLine = () => boot.spawn(() => stopAndReboot(boot.listener.door.node));
  await expect(logOf("cp1", undefined, { follow: true, atFirstLine })).rejects.toThrow(
    /^cp1 .*: its log has broken off, as it does at a reboot \(.*file already closed/,
  );
});
