#!/usr/bin/env bash
# Unpacks Debian's Ignition for the tests. Installing it would add a module to this machine's initramfs.
set -euo pipefail
target="${XDG_CACHE_HOME:-$HOME/.cache}/firesteel/ignition"
[ -x "$target/usr/bin/ignition-validate" ] && exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq ignition
dpkg-deb --extract ignition_*.deb unpacked
mkdir -p "$(dirname "$target")"
rm -rf "$target"
mv unpacked "$target"
