#!/usr/bin/env bash
# Prints the path of a program that the tests or a release need. With micromamba it installs a pinned version from
# conda-forge, once. Otherwise the program must be on the PATH. Usage: hack/program.sh NAME
set -euo pipefail
cache=${PLANEGUARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/planeguard}
program=$1
case $program in
  helm) package=kubernetes-helm=${HELM_VERSION:-4.2.0} ;;
  goreleaser) package=goreleaser=2.11.2 ;;
  # Debian's has no Kubernetes service discovery.
  prometheus) package=prometheus=2.34.0 ;;
  *) echo "$program is not one of helm, goreleaser and prometheus" >&2 && exit 1 ;;
esac
if ! command -v micromamba >/dev/null; then
  command -v "$program" || { echo "$program is missing: install it, or micromamba" >&2 && exit 1; }
  exit
fi

prefix=$cache/${package/=/-}
mkdir -p "$cache"
exec 9>"$prefix.lock"
flock 9
if [ ! -f "$prefix/complete" ]; then
  echo "==> Installing $package from conda-forge into $prefix" >&2
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2
  touch "$prefix/complete"
fi
echo "$prefix/bin/$program"
