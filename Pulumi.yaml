name: firesteel
description: Bare-metal Kubernetes on Talos and Flatcar from one cluster.yaml
runtime:
  name: nodejs
  options:
    typescript: false
main: bin/program.js
stackConfigDir: stacks
