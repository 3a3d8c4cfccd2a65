// Finds the outside programs that the lab and the tests run, and gets the missing ones from conda-forge.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

const CONDA_PACKAGES: Record<string, string> = {
  pulumi: "pulumi-core",
  talosctl: "talosctl=1.12",
  etcd: "etcd",
  etcdctl: "etcd",
  kubeadm: "kubernetes-node=1.34",
  kubelet: "kubernetes-node=1.34",
  kubectl: "kubernetes-client=1.34",
  "kube-apiserver": "kubernetes-server=1.34",
  "kube-controller-manager": "kubernetes-server=1.34",
  helm: "kubernetes-helm=4",
  actionlint: "actionlint",
  grpcurl: "grpcurl",
  age: "age",
  "age-keygen": "age",
};

export const TOOLS_DIRECTORY = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "firesteel");

const prefixOf = (spec: string): string => join(TOOLS_DIRECTORY, spec.split("=")[0] ?? spec);

/** The path of a program: from PATH, or from an earlier `installTool`. */
export function findTool(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  const spec = CONDA_PACKAGES[name];
  if (spec && existsSync(join(prefixOf(spec), "complete"))) folders.push(join(prefixOf(spec), "bin"));
  return folders.map((folder) => join(folder, name)).find((file) => existsSync(file));
}

/** As `findTool`, but installs a missing program where `micromamba` exists. */
export function installTool(name: string): string | undefined {
  const spec = CONDA_PACKAGES[name];
  const micromamba = findTool("micromamba");
  if (findTool(name) || !spec || !micromamba) return findTool(name);
  const prefix = prefixOf(spec);
  console.error(`Installing ${spec} from conda-forge into ${prefix}`);
  rmSync(prefix, { recursive: true, force: true });
  mkdirSync(TOOLS_DIRECTORY, { recursive: true });
  const args = [
    "create",
    "--quiet",
    "--yes",
    "--prefix",
    prefix,
    "--override-channels",
    "--channel",
    "conda-forge",
    spec,
  ];
  if (spawnSync(micromamba, args, { stdio: ["ignore", 2, 2] }).status === 0)
    writeFileSync(join(prefix, "complete"), "");
  return findTool(name);
}

export function installTools(): void {
  for (const name of Object.keys(CONDA_PACKAGES)) installTool(name);
}
