name: firesteel
description: Bare-metal Kubernetes on Talos and Flatcar from one cluster.yaml
runtime:
  name: nodejs
  options:
    typescript: false
main: program.js
stackConfigDir: stacks
plugins:
  providers:
    - { name: command, path: templates/plugins }
