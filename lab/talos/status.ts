// What a machine tells of itself: services, stage, files and events.
import { gzipSync } from "node:zlib";
import { status } from "@grpc/grpc-js";
import { kubeconfig } from "../../components/plan/client-configs.js";
import { field, message, string } from "../../providers/grpc/message.js";
import { GrpcError } from "../../providers/grpc/service.js";
import { issue } from "../../providers/pki/x509.js";
import { MachineStatuses } from "../../providers/talos/api/resources.js";
import { COMPONENTS } from "./config.js";
import type { TalosNode } from "./node.js";

function service(id: string, state: string, problem?: string) {
  const ts = { seconds: BigInt(Math.floor(Date.now() / 1000)) };
  const unknown = state !== "Running";
  return {
    id,
    state,
    events: { events: [{ msg: problem ?? "Health check successful", state, ts }] },
    health: { unknown, healthy: !unknown && !problem, lastMessage: unknown ? "" : problem, lastChange: ts },
  };
}

function etcdService(node: TalosNode) {
  if (node.hasLeftEtcd) return service("etcd", "Finished", "Service finished successfully");
  if (!node.machine.disk.etcd) return service("etcd", "Preparing", node.etcdProblem);
  if (!node.runsEtcd) return service("etcd", "Waiting", "the member has been permanently removed from the cluster");
  return service("etcd", "Running", node.isEtcdHealthy ? undefined : "context deadline exceeded");
}

export function servicesOf(node: TalosNode) {
  const early = ["apid", "containerd", "machined"].map((id) => service(id, "Running"));
  if (!node.hasStarted) return early;
  const isStopping = node.stage !== "booting" && node.stage !== "running";
  return [
    ...early,
    service("cri", "Running"),
    ...(node.isControlPlane ? [etcdService(node), service("trustd", "Running")] : []),
    isStopping || !node.kubeletVersion
      ? service("kubelet", isStopping ? "Stopping" : "Preparing", "not running")
      : service("kubelet", "Running"),
  ];
}

export function machineStatusOf(node: TalosNode) {
  const unmet = [];
  if (node.stage === "booting" || node.stage === "running") {
    const ailing = node.hasStarted ? servicesOf(node).filter(({ health }) => !health.healthy) : [{ id: "kubelet" }];
    if (ailing.length > 0)
      unmet.push({ name: "services", reason: `${ailing.map(({ id }) => id).join(", ")} not healthy` });
    if (node.isControlPlane && !(node.pods.size === Object.keys(COMPONENTS).length && node.boot.isReady)) {
      unmet.push({ name: "staticPods", reason: "the control plane's pods are not ready" });
    }
    if (!node.boot.isReady || !node.cluster?.isNodeReady(node.boot)) {
      unmet.push({ name: "nodeReady", reason: `node "${node.nodeName}" is not ready` });
    }
  }
  return { stage: node.stage, status: { ready: unmet.length === 0, unmetConditions: unmet } };
}

export function* readFile(node: TalosNode, { path }: { path: string }) {
  const files: Record<string, string> = {
    "/proc/sys/kernel/random/boot_id": node.boot.id,
    "/proc/sys/kernel/hostname": node.hostname,
  };
  if (!Object.hasOwn(files, path)) throw new GrpcError(status.NOT_FOUND, `stat ${path}: no such file or directory`);
  yield { bytes: Buffer.from(`${files[path]}\n`) };
}

export function* listDirectory(node: TalosNode, request: { root: string }) {
  const root = request.root.replace(/\/$/, "");
  const hasData = node.machine.disk.etcd !== undefined;
  const directories = new Map<string, string[]>();
  // /var is mounted only once the installed system has started.
  if (node.hasStarted && node.isControlPlane && !node.hasLeftEtcd)
    directories.set("/var/lib/etcd", hasData ? ["member"] : []);
  if (node.hasStarted && hasData) directories.set("/var/lib/etcd/member", ["snap", "wal"]);
  const names = directories.get(root);
  if (!names) throw new Error(`lstat ${root}: no such file or directory`);
  yield { name: root, relativeName: ".", isDir: true };
  for (const name of names) yield { name: `${root}/${name}`, relativeName: name, isDir: true };
}

export async function* kubeconfigArchive({ config, isControlPlane }: TalosNode) {
  if (!config || !isControlPlane)
    throw new GrpcError(status.UNIMPLEMENTED, "kubeconfig is only available on control plane nodes");
  const authority = config.kubernetesAuthority;
  const admin = await issue(authority, {
    commonName: "admin",
    organization: "system:masters",
    usage: "client",
    days: 365,
  });
  const contents = Buffer.from(kubeconfig(config.clusterName, config.endpoint, { ca: authority.crt, ...admin }));
  // As in Talos, the tar has neither padding nor end blocks.
  const header = Buffer.alloc(512);
  header.write("kubeconfig");
  header.write("0000600", 100);
  header.write(contents.length.toString(8).padStart(11, "0"), 124);
  header.write("        0", 148);
  header.write(
    `${header
      .reduce((sum, byte) => sum + byte)
      .toString(8)
      .padStart(6, "0")}\0`,
    148,
  );
  yield { bytes: gzipSync(Buffer.concat([header, contents])) };
}

const TaskEvent = message({ task: field(1, string) });
const event = (name: string, value: Uint8Array) => ({ typeUrl: `talos/runtime/machine.${name}`, value });

/** The events that `talosctl` waits for. The stream lasts until the machine goes down. */
export async function* eventsOf(node: TalosNode, signal: AbortSignal) {
  yield {};
  const statusNow = () => JSON.stringify(machineStatusOf(node));
  for (let told = ""; !signal.aborted; await node.boot.until(() => signal.aborted || statusNow() !== told)) {
    told = statusNow();
    yield { data: event("MachineStatusEvent", MachineStatuses.spec.encode(machineStatusOf(node))) };
    if (node.resetActor)
      yield { data: event("TaskEvent", TaskEvent.encode({ task: "stopAllServices" })), actorId: node.resetActor };
  }
}
