#!/usr/bin/env bash
# Prints the folder that contains etcd and the Kubernetes programs for the tests, and fills it on first use:
# from conda-forge if micromamba is installed, otherwise from Go modules. KUBE_BIN names a folder of your own.
set -euo pipefail
if [ -n "${KUBE_BIN:-}" ]; then
  echo "$KUBE_BIN"
  exit
fi
cd "$(dirname "$0")"
cache=${PLANEGUARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/planeguard}
export CGO_ENABLED=0

module_version() { awk -v module="$1" '{sub(/^require/, "")} $1 == module {print $2; exit}' "$2/go.mod"; }
say() { echo "==> $*" >&2; }
# Shows a count of the compiled packages, since a cold build is silent for minutes.
build() { go build -v "$@" 2>&1 | awk '/[: ]/ {print; next} ++n % 100 == 0 {print "    " n " packages"} {fflush()}' >&2; }

if command -v micromamba >/dev/null; then source=conda kube=1.34.3; else source=go kube=$(module_version k8s.io/kubernetes kube); fi
etcd=$(module_version go.etcd.io/etcd/server/v3 etcd)
prefix=$cache/$source-${kube#v}-etcd-${etcd#v}

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
if [ ! -f "$prefix/complete" ]; then
  rm -rf "$prefix"
  if [ $source = conda ]; then
    say "Installing Kubernetes $kube from conda-forge into $prefix"
    micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "kubernetes-server=$kube" "kubernetes-client=$kube" >&2
  else
    say "Building Kubernetes $kube into $prefix (about 2,700 packages; minutes on a small machine)"
    IFS=. read -r major minor _ <<<"${kube#v}"
    stamp=k8s.io/component-base/version
    (cd kube && build -ldflags "-X $stamp.gitVersion=$kube -X $stamp.gitMajor=$major -X $stamp.gitMinor=$minor" -o "$prefix/bin/" \
      k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kubectl})
  fi
  say "Building etcd $etcd"
  (cd etcd && build -o "$prefix/bin/etcd" .)
  touch "$prefix/complete"
fi
echo "$prefix/bin"
