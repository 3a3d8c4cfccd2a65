// Simulated Talos: from the kernel's command line to a node of the cluster.

import { messageOf } from "../../providers/wait.js";
import { type Boot, DELAY, type System } from "../core/boot.js";
import { download, RETRY_MS } from "../core/download.js";
import { Apid } from "./apid.js";
import { checkConfig } from "./apply.js";
import type { Config } from "./config.js";
import { runEtcd } from "./etcd.js";
import { type Image, imageOfKernel, pullInstaller } from "./images.js";
import { runKubernetes } from "./kubernetes.js";
import { type Installation, installationOf, TalosNode } from "./node.js";

const REQUIRED_ARGUMENTS = ["talos.platform=metal", "slab_nomerge", "pti=on"];

/** One for each lab. */
export function talosSystem(): System {
  const apid = new Apid();
  return async (boot) => {
    const node = new TalosNode(boot, imageOf(boot));
    if (node.installation && boot.argument("talos.halt_if_installed").includes("1")) {
      boot.status = "halted";
      boot.machine.record("halt");
      return;
    }
    const config = await acquireConfig(node, apid);
    node.stage = node.installation ? "booting" : "installing";
    boot.status = node.stage;
    // The API is up during the install too, where a hasty client takes it for the installed system's.
    boot.serve(undefined);
    boot.spawn(() => apid.serveConfigured(node));
    if (!node.installation) return install(node, config);
    await boot.pause(DELAY.step);
    node.hasStarted = true;
    boot.machine.changed();
    const { cluster } = node;
    if (cluster && node.isControlPlane) boot.spawn(() => runEtcd(node, cluster));
    if (cluster) runKubernetes(node, cluster);
  };
}

function imageOf({ source, machine }: Boot): Image {
  const installation = installationOf(machine);
  if (source.kind === "network") {
    // A unified kernel image carries its own command line.
    const missing = source.kernel.endsWith(".efi")
      ? []
      : REQUIRED_ARGUMENTS.filter((arg) => !source.args.includes(arg));
    if (missing.length > 0) throw new Error(`Talos does not start without ${missing.join(" and ")}`);
    return imageOfKernel(source.kernel, machine.node.osVersion);
  }
  if (!installation) return { version: machine.node.osVersion };
  if (installation.fallback && machine.faults.has("rolls-back")) {
    installation.image = installation.fallback;
    machine.record("rollback", { of: "upgrade", version: installation.image.version });
  }
  installation.fallback = undefined;
  return installation.image;
}

/** From the disk, else from `talos.config=`, else from whoever calls in maintenance mode. */
async function acquireConfig(node: TalosNode, apid: Apid): Promise<Config> {
  const { boot, installation } = node;
  const [url] = boot.argument("talos.config");
  if (installation?.config) node.activate(node.read(installation.config));
  else if (url) {
    const served = checkConfig(node, await download(boot, url));
    if (served.v1alpha1) {
      node.machine.record("apply", { mode: "boot" });
      node.save(served);
      node.activate(served);
    }
  }
  if (!node.config) {
    node.stage = "maintenance";
    boot.status = "maintenance";
    await apid.serveMaintenance(node);
    await boot.until(() => node.config);
    await boot.pause(DELAY.step);
  }
  return node.config as Config;
}

async function install(node: TalosNode, config: Config): Promise<void> {
  const { boot, machine } = node;
  await boot.pause(DELAY.install);
  let image = node.image;
  try {
    if (config.installImage) image = pullInstaller(config.installImage, machine.world.factory, image.version);
  } catch (error) {
    machine.record("install-failed", { message: messageOf(error) });
    await boot.pause(RETRY_MS);
    return boot.reboot();
  }
  const installed: Installation = { os: "talos", image, config: node.saved, ran: {} };
  machine.disk = { installed };
  machine.record("install", { version: image.version, schematic: image.schematic });
  boot.reboot({ kexec: true });
}
