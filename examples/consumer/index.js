// pulumi config set cluster organization/firesteel/talos
const pulumi = require("@pulumi/pulumi");
const { ClusterReference } = require("firesteel/reference");

const cluster = new ClusterReference("cluster", { stack: new pulumi.Config().require("cluster") });

exports.endpoint = cluster.endpoint;

// Such as the targets of a load balancer.
exports.workerAddresses = cluster.nodes.apply((nodes) =>
  Object.values(nodes)
    .filter((node) => node.role === "worker")
    .map((node) => node.address),
);

// Still a secret. To deploy into the cluster: new kubernetes.Provider("cluster", { kubeconfig: cluster.kubeconfig })
exports.kubeconfig = cluster.kubeconfig;
