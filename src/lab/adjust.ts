// Points everything that a cluster file names at the lab. It runs in the Pulumi program, before anything is rendered.

import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Problems, UserError } from "../base/problems.js";
import { outletOf } from "../config/bmc-schema.js";
import type { ClusterSpec, NodeSpec } from "../config/model.js";
import { toJson } from "../config/tree.js";
import { effectiveSpec } from "../render/effective.js";
import { rendererFor } from "../render/renderers.js";
import { warnOfOtherBackend } from "./backend.js";
import type { Inventory, Redirection } from "./control.js";
import { hardwareOf } from "./core/hardware.js";
import { describeLeftOut, type LabKind, withoutLeftOut } from "./left-out.js";

export function inventoryOf(spec: ClusterSpec): Inventory {
  const patches = new Set(spec.nodes.flatMap((node) => node.patches));
  const written = [
    ...new Set(spec.nodes.map((node) => node.installerImage)),
    ...[...patches].map((patch) => patch.documents.map(toJson)),
  ];
  return {
    cluster: spec.name,
    endpoint: effectiveSpec(spec).endpoint,
    joins: spec.join !== undefined,
    schematics: JSON.stringify(written).match(/(?<=\/)[\da-f]{64}(?![\da-f])/g) ?? [],
    nodes: spec.nodes.map(
      ({ name, role, os, osVersion, arch, macs, netboot, renamedFrom, installDisk, dial, ...node }, index) => ({
        ...{ name, role, os, osVersion, arch, macs, netboot, renamedFrom, installDisk, dial },
        cluster: spec.name,
        hardware: hardwareOf(spec.nodes[index] as NodeSpec),
        address: node.addresses[0].host,
        isStatic: node.addresses[0].prefix !== undefined,
        maintenanceAddress: node.maintenanceAddress,
        bmc: node.bmc && { outlet: outletOf(node.bmc) },
      }),
    ),
  };
}

/** Only the login is the file's. Where the lab has no BMC for a node, the node has none. */
const standIn = ({ bmc: written }: NodeSpec, { bmc }: Partial<NodeSpec> = {}): NodeSpec["bmc"] =>
  bmc && { username: written?.username, password: written?.password, ...bmc };

/** The spec with no address, store, bucket or hook of the real world left in it. */
export function redirect(spec: ClusterSpec, to: Redirection, lab: LabKind = "simulated"): ClusterSpec {
  const { backup } = spec.features;
  return {
    ...spec,
    kubernetes: {
      ...spec.kubernetes,
      dial: to.kubernetes,
      ...withoutLeftOut(spec, lab),
    },
    talos: spec.talos && { ...spec.talos, factoryDial: to.factory },
    flatcar: spec.flatcar && { ...spec.flatcar, mirror: undefined },
    // Key by key, so that no further way to the real boot server comes along.
    boot: spec.boot && {
      url: to.bootUrl,
      store: { directory: to.store },
      cachedInstall: spec.boot.cachedInstall,
      downloadProtocol: spec.boot.downloadProtocol,
    },
    features: {
      ...spec.features,
      backup: {
        ...backup,
        directory: to.snapshots,
        s3: backup?.s3 && { ...backup.s3, sessionToken: undefined, ...to.s3 },
      },
    },
    rollout: spec.rollout && {
      ...spec.rollout,
      healthChecks: to.hooks ? spec.rollout.healthChecks : undefined,
    },
    groups: spec.groups.map((group) => ({ ...group, timeoutMs: Math.min(group.timeoutMs, to.timeoutMs) })),
    nodes: spec.nodes.map((node, index) => ({
      ...node,
      ...to.nodes[index],
      bmc: standIn(node, to.nodes[index]),
      hooks: to.hooks ? node.hooks : {},
    })),
  };
}

/** Puts a small file in place of each boot image. One node is rendered for all that boot the same images. */
export function writeAssets(spec: ClusterSpec, directory: string): void {
  const imagesOf = (node: NodeSpec) =>
    JSON.stringify([
      node.os,
      node.osVersion,
      node.arch,
      node.secureBoot,
      node.kernelArgs,
      node.systemExtensions,
      node.overlay,
      node.installerImage,
      // Only the installer's image in a patch can lead to other boot images.
      node.patches
        .map(({ documents }) => JSON.stringify(documents.map(toJson)))
        .filter((text) => /install/i.test(text)),
      node.oem,
    ]);
  const samples = new Map(spec.nodes.filter((node) => node.netboot).map((node) => [imagesOf(node), node]));
  const assetsOf = (node: NodeSpec) => rendererFor(node.os).render(spec, node, new Problems())?.boot?.assets ?? [];
  for (const path of new Set([...samples.values()].flatMap(assetsOf).map((asset) => asset.path))) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), "simulated\n");
  }
}

/** Has the lab give machines to the new nodes of `inventory`, and say where everything is. */
export function admit(spec: ClusterSpec, inventory: object, lab: LabKind = "simulated"): Redirection {
  // The lab's `pulumi` warns too, but the same startup files may have put another before it on PATH.
  warnOfOtherBackend();
  const input = JSON.stringify(inventory);
  const options = { input, encoding: "utf8", maxBuffer: 2 ** 28 } as const;
  const { status, stdout, stderr } = spawnSync(process.execPath, [join(__dirname, "admit.js")], options);
  if (status !== 0) throw new UserError(stderr);
  for (const line of describeLeftOut(spec, lab)) console.error(`warning: ${line}`);
  return JSON.parse(stdout) as Redirection;
}

/** For `new Cluster(name, { adjust })` inside a lab. New nodes get machines. */
export function adjust(spec: ClusterSpec, { withAssets = true } = {}): ClusterSpec {
  const to = admit(spec, inventoryOf(spec));
  const adjusted = redirect(spec, to);
  if (withAssets) writeAssets(adjusted, to.assets);
  return adjusted;
}
