import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { engineProject, writeProject } from "../lab/engine/project.js";
import { scratch } from "../support/files.js";
import { judge } from "../support/judges.js";
import { ROOT, run } from "../support/run.js";

const outputs = {
  firesteel: { outputsVersion: 1 },
  name: "mercury",
  endpoint: "https://192.0.2.10:6443",
  labels: {},
  annotations: {},
  kubernetesVersion: "v1.34.3",
  nodes: { w1: { group: "workers", role: "worker", os: "talos", address: "192.0.2.21", version: "v1.12.6" } },
};

test("firesteel/reference loads no other part of firesteel, and no library of its own", async () => {
  const script = `require("@pulumi/pulumi"); const before = new Set(Object.keys(require.cache));
    require("firesteel/reference");
    console.log(Object.keys(require.cache).filter((file) => !before.has(file)).join("\\n"))`;
  const { stdout } = await run(process.execPath, ["-e", script], { cwd: ROOT });
  expect(stdout.trim().replaceAll(ROOT, "").split("\n")).toEqual([
    "dist/components/cluster-reference.js",
    "dist/components/failure.js",
    "dist/components/outputs.js",
  ]);
});

describe("a stack that cannot be used", () => {
  // In a process of its own, since Pulumi lets a failed output end the program.
  test.each([
    ["is empty", {}, "has no outputs: it is not deployed; run `pulumi up` on it"],
    ["is another program's", { bucket: "b" }, "is not a firesteel stack"],
    ["is newer", { ...outputs, firesteel: { outputsVersion: 2 } }, "has outputs of version 2"],
    ["is half deployed", { ...outputs, nodes: undefined }, "lacks the outputs nodes"],
    // Since 3.171, the engine gives {} for a secret that it cannot decrypt.
    [
      "has another passphrase",
      { ...outputs, joinCredentials: {} },
      "has a secret output, joinCredentials, that cannot",
    ],
    ["has another, and only secrets", { ...outputs, name: {} }, "has a secret output, name, that cannot be decrypted"],
    ["allows no joining", outputs, "exports no joinCredentials; its owner must set `allowJoin: true`"],
  ])("is named where it %s", async (_, found, message) => {
    const script = `const pulumi = require("@pulumi/pulumi");
      const newResource = ({ name }) => ({ id: name, state: { outputs: ${JSON.stringify(found)} } });
      pulumi.runtime.setMocks({ newResource }).then(() => {
        new (require("firesteel/reference").ClusterReference)("acme/metal/prod").joinCredentials;
      });`;
    const { stderr } = await run(process.execPath, ["-e", script], { cwd: ROOT });
    expect(stderr).toContain(`the stack "acme/metal/prod" ${message}`);
  });
});

test("secrets that cannot be decrypted fail only where they are read", async () => {
  const found = { ...outputs, kubeconfig: {}, talosconfig: {} };
  const script = `const pulumi = require("@pulumi/pulumi");
    const newResource = ({ name }) => ({ id: name, state: { outputs: ${JSON.stringify(found)} } });
    pulumi.runtime.setMocks({ newResource }).then(async () => {
      const cluster = new (require("firesteel/reference").ClusterReference)("prod");
      console.log(await cluster.endpoint.promise());
      for (const key of ["kubeconfig", "talosconfig"])
        console.log(await cluster.values.then((values) => values[key]).catch(({ message }) => message));
    });`;
  const { status, stdout } = await run(process.execPath, ["-e", script], { cwd: ROOT });
  expect(stdout).toMatch(
    /^https:.*\n.*kubeconfig, that cannot be decrypted.*\n.*talosconfig, that cannot be decrypted/,
  );
  expect(status).toBe(0);
});

describe.skipIf(!judge("pulumi"))("the example consumer, on the real engine", () => {
  let owner;
  let consumer;
  beforeAll(async () => {
    owner = await engineProject({
      "index.js": `module.exports = { ...${JSON.stringify(outputs)}, kubeconfig: require("@pulumi/pulumi").secret("KEY") }`,
    });
    const cwd = writeProject(scratch(), "consumer", {
      "index.js": readFileSync(join(ROOT, "examples/consumer/index.js")),
      "Pulumi.dev.yaml": { config: { "consumer:cluster": "organization/tiny/dev" } },
    });
    consumer = (...args) => owner.pulumi(args, { cwd });
    await consumer("stack", "init", "dev");
  });

  test("says once, without a stack trace, that the stack is not deployed", async () => {
    const { status, stdout } = await consumer("preview", "--json");
    const errors = JSON.parse(stdout).diagnostics.filter(({ severity }) => severity === "error");
    expect(status).not.toBe(0);
    expect(errors.map(({ message }) => message.trim())).toEqual([
      'error: the stack "organization/tiny/dev" has no outputs: it is not deployed; run `pulumi up` on it',
    ]);
  });

  test("gets the kubeconfig as a secret, and the rest in the clear", async () => {
    await owner.pulumi(["up", "--yes", "--skip-preview"]);
    expect((await consumer("up", "--yes", "--skip-preview")).status).toBe(0);
    expect(JSON.parse((await consumer("stack", "output", "--json")).stdout)).toEqual({
      endpoint: outputs.endpoint,
      workerAddresses: ["192.0.2.21"],
      kubeconfig: "[secret]",
    });
    expect((await consumer("stack", "export")).stdout).not.toContain("KEY");
  });

  test("fails under another passphrase, whether the engine says so or hides the secret", async () => {
    const cwd = writeProject(scratch(), "stranger", {
      "index.js": readFileSync(join(ROOT, "examples/consumer/index.js")),
      "Pulumi.dev.yaml": { config: { "stranger:cluster": "organization/tiny/dev" } },
    });
    const options = { cwd, env: { ...owner.env, PULUMI_CONFIG_PASSPHRASE: "another" } };
    await owner.pulumi(["stack", "init", "dev"], options);
    const { status, output } = await owner.pulumi(["preview"], options);
    expect(output).toMatch(/kubeconfig, that cannot be decrypted here|incorrect passphrase/);
    expect(status).not.toBe(0);
  });
});
