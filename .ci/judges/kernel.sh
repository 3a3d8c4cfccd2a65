#!/usr/bin/env bash
# Unpacks Debian's cloud kernel for the QEMU tests. Installing it would change how this machine boots.
set -euo pipefail
target="${XDG_CACHE_HOME:-$HOME/.cache}/firesteel/kernel/vmlinuz"
[ -s "$target" ] && exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2; exit }')"
dpkg-deb --fsys-tarfile ./*.deb | tar --extract --wildcards './boot/vmlinuz-*'
install -D --mode 644 boot/vmlinuz-* "$target"
