// COSI's State service, and the Talos resources that we read through it (api/resource/**/*.proto).
import { fromBinary, fromJson, type JsonObject, toBinary, toJson } from "@bufbuild/protobuf";
import { StructSchema } from "@bufbuild/protobuf/wkt";
import {
  bool,
  bytes,
  enumeration,
  field,
  type Message,
  map,
  message,
  opaque,
  repeated,
  string,
  uint32,
} from "../../grpc/message.js";
import { serverStream, unary } from "../../grpc/service.js";

const Resource = message({
  metadata: field(
    1,
    message({
      namespace: field(1, string),
      type: field(2, string),
      id: field(3, string),
      version: field(4, string),
      phase: field(6, string),
      annotations: map(11, string),
    }),
  ),
  spec: field(2, message({ protoSpec: field(1, bytes), yamlSpec: field(2, string) })),
});

const collection = { namespace: field(1, string), type: field(2, string) };
const Found = message({ resource: field(1, Resource) });

export const StateService = {
  get: unary("/cosi.resource.State/Get", message({ ...collection, id: field(3, string) }), Found),
  list: serverStream("/cosi.resource.State/List", message(collection), Found),
};

export interface ResourceType<Out, In = never> {
  readonly namespace: string;
  readonly type: string;
  readonly spec: Message<Out, In>;
}

const Struct = opaque(
  (value: JsonObject) => toBinary(StructSchema, fromJson(StructSchema, value)),
  (data): JsonObject => toJson(StructSchema, fromBinary(StructSchema, data)),
);

export const MachineConfigs = {
  namespace: "config",
  type: "MachineConfigs.config.talos.dev",
  spec: message({ yaml: field(1, string) }),
};

export const Stage = enumeration(
  "unknown",
  "booting",
  "installing",
  "maintenance",
  "running",
  "rebooting",
  "shutting-down",
  "resetting",
  "upgrading",
);

export const MachineStatuses = {
  namespace: "runtime",
  type: "MachineStatuses.runtime.talos.dev",
  spec: message({
    stage: field(1, Stage),
    status: field(
      2,
      message({
        ready: field(1, bool),
        unmetConditions: repeated(2, message({ name: field(1, string), reason: field(2, string) })),
      }),
    ),
  }),
};

export const LinkStatuses = {
  namespace: "network",
  type: "LinkStatuses.net.talos.dev",
  spec: message({
    index: field(1, uint32),
    hardwareAddr: field(5, bytes),
    kind: field(11, string),
    linkState: field(22, bool),
    permanentAddr: field(30, bytes),
  }),
};

export const HostnameStatuses = {
  namespace: "network",
  type: "HostnameStatuses.net.talos.dev",
  spec: message({ hostname: field(1, string), domainname: field(2, string) }),
};

export const ExtensionStatuses = {
  namespace: "runtime",
  type: "ExtensionStatuses.runtime.talos.dev",
  spec: message({
    image: field(1, string),
    metadata: field(2, message({ name: field(1, string), version: field(2, string) })),
  }),
};

export const Manifests = {
  namespace: "controlplane",
  type: "Manifests.kubernetes.talos.dev",
  spec: message({ items: repeated(1, message({ object: field(1, Struct) })) }),
};

export const StaticPodStatuses = {
  namespace: "k8s",
  type: "StaticPodStatuses.kubernetes.talos.dev",
  spec: message({ podStatus: field(1, Struct) }),
};
