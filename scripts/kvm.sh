#!/usr/bin/env bash
# The main path against real Talos in VMs. Arguments go to `firesteel lab`, as in `npm run kvm -- --accel tcg`.
set -euo pipefail
cd "$(dirname "$0")/.."
exec node bin/firesteel.js lab stacks/kvm/cluster.yaml --vm "$@" -- sh -ec '
  pulumi up --yes
  pulumi up --yes --expect-no-changes
  firesteel status
  pulumi destroy --yes'
