# The build loads this once, to learn which code is worth precompiling.
name: warm-up
endpoint: https://192.0.2.11:6443
kubernetes: { version: v1.34.3 }
talos: { version: v1.12.6 }
boot: { url: "http://192.0.2.2:8080", store: { directory: store } }
defaults:
  installDisk: /dev/sda
  gateway: 192.0.2.1
  patches:
    - machine: { sysctls: { vm.swappiness: "1" } }
groups:
  control:
    role: controlplane
    nodes:
      cp1: { mac: "52:54:00:00:00:01", address: 192.0.2.11/24 }
