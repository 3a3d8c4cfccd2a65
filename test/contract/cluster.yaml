# yaml-language-server: $schema=../../cluster.schema.json
# The one machine of the contract suite, which upgrades it to the next patch of this Talos.
name: contract
endpoint: https://192.0.2.11:6443
kubernetes: { version: v1.34.3, cni: none }
talos: { version: v1.13.8, contract: v1.13 }
boot:
  url: http://192.0.2.2:8080
  store: { directory: /var/lib/firesteel }
defaults: { installDisk: /dev/vda, gateway: 192.0.2.1, nameservers: [192.0.2.1] }
groups:
  control:
    role: controlplane
    # A control plane that is light enough to start under emulation.
    patches:
      - cluster:
          apiServer:
            auditPolicy: { apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{ level: None }] }
            extraArgs:
              enable-priority-and-fairness: "false"
              watch-cache: "false"
              etcd-healthcheck-timeout: 20s
              etcd-readycheck-timeout: 20s
          controllerManager:
            extraArgs: { leader-elect: "false", controllers: "csrapproving,csrsigning,nodelifecycle" }
          scheduler:
            extraArgs: { leader-elect: "false" }
    nodes:
      # After its reset it boots from the disk, without `ip=`, and asks DHCP.
      cp1: { mac: "52:54:00:00:00:01", address: 192.0.2.11/24, maintenanceAddress: 192.0.2.11 }
