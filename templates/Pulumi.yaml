name: __NAME__
description: Bare-metal Kubernetes, described in stacks/<stack>/cluster.yaml
runtime:
  name: nodejs
  options:
    typescript: false
main: index.js
stackConfigDir: stacks
