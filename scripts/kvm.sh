#!/usr/bin/env bash
# The main path against a real Talos VM. It needs KVM, qemu-system-x86_64, the Pulumi CLI and the internet.
set -euo pipefail
cd "$(dirname "$0")/.."
for program in qemu-system-x86_64 pulumi; do
  command -v "$program" >/dev/null || { echo "$program is not on PATH; install it" >&2; exit 1; }
done
[ -w /dev/kvm ] || { echo "/dev/kvm is not there for you to use; turn on virtualization, and join the group kvm" >&2; exit 1; }

work=$PWD/.firesteel/kvm
firesteel=bin/firesteel.js
rm -rf "$work/state" "$work/store" "$work/disk.raw" stacks/Pulumi.kvm.yaml
mkdir -p "$work/state" "$work/store" "$work/assets"
export PULUMI_BACKEND_URL=file://$work/state PULUMI_CONFIG_PASSPHRASE=kvm PULUMI_SKIP_UPDATE_CHECK=1
trap 'rm -f stacks/Pulumi.kvm.yaml; kill $(jobs -p) 2>/dev/null || true' EXIT

$firesteel assets stacks/kvm/cluster.yaml --assets-path "$work/assets" --no-tftp
$firesteel serve --data-path "$work/store" --assets-path "$work/assets" --address 127.0.0.1:18080 2>"$work/serve.log" &
server=$!

# The disk comes first, and firmware that finds nothing to boot tries again: the profile does not exist yet.
truncate -s 12G "$work/disk.raw"
forwards=hostfwd=tcp:127.0.0.1:15000-:50000,hostfwd=tcp:127.0.0.1:16443-:6443
qemu-system-x86_64 -accel kvm -cpu host -smp 2 -m 3072 -display none -serial "file:$work/console.log" \
  -boot reboot-timeout=5000 \
  -drive "file=$work/disk.raw,format=raw,if=none,id=disk" -device virtio-blk-pci,drive=disk,bootindex=1 \
  -netdev "user,id=lan,ipv6=off,bootfile=http://10.0.2.2:18080/boot.ipxe,$forwards" \
  -device virtio-net-pci,netdev=lan,mac=52:54:00:00:00:01,bootindex=2 &
vm=$!
echo "The VM's console is in $work/console.log"

pulumi stack init kvm
# Either ends at once where its port is taken, and `up` would then wait a quarter of an hour for the machine.
sleep 3
kill -0 "$server" 2>/dev/null || { cat "$work/serve.log" >&2; exit 1; }
kill -0 "$vm" 2>/dev/null || { echo "QEMU has ended; its reason is above" >&2; exit 1; }
pulumi up --yes
pulumi up --yes --expect-no-changes
$firesteel status
pulumi destroy --yes
