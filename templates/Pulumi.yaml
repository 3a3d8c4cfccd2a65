name: __NAME__
description: Bare-metal Kubernetes, described in stacks/<stack>/cluster.yaml
runtime:
  name: nodejs
  options:
    typescript: false
main: index.js
stackConfigDir: stacks
# Without this, Pulumi wants the plugin of the hooks at every run, and downloads it for a stack that has none.
plugins:
  providers:
    - { name: command, path: plugins }
