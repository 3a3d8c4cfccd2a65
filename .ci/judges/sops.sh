#!/usr/bin/env bash
# The real sops encrypts the files that the tests decrypt. It stays off PATH, where firesteel would call it.
set -euo pipefail
target="${XDG_CACHE_HOME:-$HOME/.cache}/firesteel/sops"
[ -x "$target/bin/sops" ] && exit 0

rm -rf "$target"
micromamba create --quiet --yes --prefix "$target" --override-channels --channel conda-forge go-sops
