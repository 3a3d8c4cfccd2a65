// The Redfish driver against OpenStack's emulator.
import { execFileSync, spawn } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createAuthority } from "../../../src/base/pki/x509.js";
import { httpsTo } from "../../../src/drivers/bmc/https.js";
import { TOOLS_DIRECTORY } from "../../../src/lab/tools.js";
import { scratch, writeFiles } from "../../support/files.js";
import { judge } from "../../support/judges.js";
import { freePort } from "../../support/ports.js";
import { MAC, onceUp, powerAt } from "./support.js";

const emulator = judge(join(TOOLS_DIRECTORY, "sushy/bin/sushy-emulator"));
const [OURS, OTHER] = [1, 2].map((number) => `27946b59-9e44-4fa7-8e91-f3527a1ef09${number}`);
// The emulator splits a login at every colon.
const password = "hunter2 $(of) 'bmc'";

describe.skipIf(!emulator)("sushy-tools", () => {
  let child;
  let bmc;
  const ours = () => powerAt({ ...bmc, system: OURS });
  const becomes = (state) => expect.poll(() => ours().state(), { timeout: 120_000, interval: 500 }).toBe(state);

  beforeAll(async () => {
    const { crt, key } = await createAuthority({ subject: "CN=sushy", algorithm: "ecdsa" });
    const hash = "import bcrypt, sys; print(bcrypt.hashpw(sys.stdin.buffer.read(), bcrypt.gensalt(4)).decode())";
    const users = `admin:${execFileSync(join(emulator, "../python"), ["-c", hash], { input: password })}`;
    const system = (uuid, mac) => ({ uuid, name: uuid, power_state: "Off", nics: [{ mac, ip: "192.0.2.1" }] });
    const folder = scratch({ crt, key, users });
    const settings = {
      AUTH_FILE: join(folder, "users"),
      STATE_DIR: folder,
      FAKE_SYSTEMS: [system(OURS, MAC), system(OTHER, "52:54:00:00:01:02")],
    };
    const lines = Object.entries(settings).map(
      ([name, value]) => `SUSHY_EMULATOR_${name} = ${JSON.stringify(value)}\n`,
    );
    writeFiles(folder, { "conf.py": lines.join("") });
    const port = await freePort();
    const tls = ["--ssl-certificate", "crt", "--ssl-key", "key"];
    const args = ["--fake", "--config", join(folder, "conf.py"), "-i", "127.0.0.1", "-p", `${port}`, ...tls];
    child = spawn(emulator, args, { cwd: folder, stdio: "ignore" });
    bmc = { protocol: "redfish", address: `127.0.0.1:${port}`, password, ca: join(folder, "crt") };
    await onceUp(child, () => ours().state());
  });
  afterAll(() => child?.kill());

  test("a machine is switched on for a network boot, and off, and its neighbour is left alone", async () => {
    expect([await ours().state(), await ours().macs()]).toEqual(["off", [MAC]]);
    const warnings = [];
    await powerAt({ ...bmc, system: OURS }, (text) => warnings.push(text)).bootFromNetworkOnce();
    const headers = { Authorization: `Basic ${btoa(`admin:${password}`)}` };
    const { body } = await httpsTo({ bmc })({ method: "GET", path: `/redfish/v1/Systems/${OURS}`, headers });
    expect([JSON.parse(body).Boot.BootSourceOverrideTarget, warnings]).toEqual(["Pxe", []]);
    await ours().switchOn();
    await becomes("on");
    expect(await powerAt({ ...bmc, system: OTHER }).state()).toBe("off");
    await ours().switchOff();
    await becomes("off");
  });

  test.each([
    [{ system: OURS, password: "wrong" }, "refuses the username or the password"],
    [{ system: OURS, ca: undefined }, "is not trusted"],
    [{}, "manages several machines"],
  ])("with %j it says why nothing is switched", (changes, message) =>
    expect(powerAt({ ...bmc, ...changes }).switchOn()).rejects.toThrow(message),
  );
});
