import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { waveStarts } from "../../components/waves.js";
import { build, cluster } from "../support/cluster.js";

const require = createRequire(import.meta.url);
const pulumi = require("@pulumi/pulumi");

const built = pulumi.output({ roster: build(cluster({ workers: 2 })).built.roster });
const unknown = pulumi.output(pulumi.unknown);
const allSettled = () => new Promise((resolve) => setImmediate(resolve));

/** Whether w1 and w2 may be registered, while no Machine is done. */
async function mayStart(source, precedence) {
  const startOf = waveStarts(source, { precedence }, () => ({ urn: pulumi.output(new Promise(() => undefined)) }));
  return Promise.all(["w1", "w2"].map((node) => Promise.race([startOf(node), allSettled()]).then(Boolean)));
}

test("a wave waits for the Machines of the one before", async () => {
  expect(await mayStart(built, pulumi.output(undefined))).toEqual([true, false]);
});

test("the program does not hang on what a failure leaves unknown under --continue-on-error", async () => {
  expect(await mayStart(built, unknown)).toEqual([true, false]);
  expect(await mayStart(unknown, unknown)).toEqual([true, true]);
});
