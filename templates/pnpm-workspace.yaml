# pnpm refuses to install until it is told about each install script. firesteel needs none of them.
allowBuilds:
  "@pulumi/command": false
  cpu-features: false
  protobufjs: false
  ssh2: false
# Older releases of pnpm refuse this file without the key.
packages: []
