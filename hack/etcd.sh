#!/usr/bin/env bash
# Usage: etcd.sh MINOR [--version]
# Prints the path of etcd 3.5, 3.6 or 3.7 for the tests, and builds it on first use: conda-forge has none after 3.4.
# With --version it prints the full version, and builds nothing.
set -euo pipefail
cd "$(dirname "$0")"
minor=${1:-}
case ${minor#v} in
  3.6) module=etcd ;;
  3.5 | 3.7) module=etcd-${minor#v} ;;
  *) echo "ETCD_VERSION is \"$minor\": give 3.5, 3.6 or 3.7" >&2 && exit 1 ;;
esac
version=$(awk '{sub(/^require/, "")} $1 == "go.etcd.io/etcd/server/v3" {print $2; exit}' "$module/go.mod")
if [ "${2:-}" = --version ]; then
  echo "${version#v}"
  exit
fi
prefix=${PLANEGUARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/planeguard}/etcd-${version#v}

mkdir -p "$prefix"
exec 9>"$prefix.lock"
flock 9
if [ ! -f "$prefix/etcd" ]; then
  echo "==> Building etcd $version into $prefix" >&2
  CGO_ENABLED=0 go -C "$module" build -o "$prefix/partial" . >&2
  mv "$prefix/partial" "$prefix/etcd"
fi
echo "$prefix/etcd"
