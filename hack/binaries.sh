#!/usr/bin/env bash
# Prints the folder that contains etcd and the Kubernetes programs for the tests, and fills it on first use:
# from conda-forge if micromamba is installed, otherwise from Go modules. KUBE_VERSION picks a minor version of
# Kubernetes, such as 1.30. etcd is of the minor version that its kubeadm has, unless ETCD_VERSION is 3.5, 3.6 or 3.7.
# KUBE_BIN names a folder of your own.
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

# Kubernetes' go.mod names its own libraries at a version that does not exist, so a module that builds it replaces them.
write_module() {
  mkdir -p "$1"
  {
    printf 'module kube\n\ngo %s\n\nrequire k8s.io/kubernetes %s\n\n' "$(module_version go kube)" "$2"
    sed -nE "s|^\s+(k8s.io/\S+) => \./staging/.*|replace \1 => \1 v0${2#v1}|p" \
      "$(go -C kube list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$2")"
  } >"$1/go.mod"
  go -C "$1" list -mod=mod -deps k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kubectl} >/dev/null
}

newest=$(module_version k8s.io/kubernetes kube)
if command -v micromamba >/dev/null; then source=conda default=1.34; else source=go default=${newest%.*}; fi
minor=${KUBE_VERSION:-$default}
case ${minor#v} in
  1.30) kube=v1.30.3 ;;
  1.31) kube=v1.31.4 ;;
  1.32) kube=v1.32.3 ;;
  1.33) kube=v1.33.4 ;;
  1.34) kube=v1.34.3 ;;
  # conda-forge has no later version.
  1.35) kube=v1.35.4 source=go ;;
  1.36) kube=$newest source=go ;;
  *) echo "KUBE_VERSION is \"$minor\": give a minor version from 1.30 to 1.36" >&2 && exit 1 ;;
esac
case $kube in
  v1.3[0-3].*) etcd_minor=${ETCD_VERSION:-3.5} ;;
  *) etcd_minor=${ETCD_VERSION:-3.6} ;;
esac
etcd=$(./etcd.sh "$etcd_minor" --version)
prefix=$cache/$source-${kube#v}-etcd-$etcd

mkdir -p "$cache"
exec 9>"$prefix.lock"
flock 9
if [ ! -f "$prefix/complete" ]; then
  rm -rf "$prefix"
  if [ $source = conda ]; then
    say "Installing Kubernetes $kube from conda-forge into $prefix"
    micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-server=${kube#v}" "kubernetes-client=${kube#v}" >&2
  else
    say "Building Kubernetes $kube into $prefix (about 2,700 packages; minutes on a small machine)"
    IFS=. read -r major minor _ <<<"${kube#v}"
    stamp=k8s.io/component-base/version
    module=kube
    if [ "$kube" != "$newest" ]; then
      module=$prefix/module
      write_module "$module" "$kube"
    fi
    (cd "$module" && build -ldflags "-X $stamp.gitVersion=$kube -X $stamp.gitMajor=$major -X $stamp.gitMinor=$minor" -o "$prefix/bin/" \
      k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kubectl})
  fi
  cp "$(./etcd.sh "$etcd_minor")" "$prefix/bin/etcd"
  touch "$prefix/complete"
fi
echo "$prefix/bin"
