#!/usr/bin/env bash
# Gets the Debian packages that the image takes keepalived from, as pinned in hack/image/packages.txt. It installs
# nothing and needs no root.
#
#   hack/debian.sh fetch ARCH   Prints a folder that has them, and fills it on first use.
#   hack/debian.sh pin          Pins today's versions of the same packages. This needs apt.
#
# They come from this machine's own Debian mirror, or from the one whose URL is in DEBIAN_MIRROR.
set -euo pipefail
cd "$(dirname "$0")"
pinned=$PWD/image/packages.txt
cache=${PLANEGUARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/planeguard}
suite=bookworm
# keepalived before 2.2.5, and 2.3.2, do not work with the agent. The tests run this version.
keepalived=2.2.7

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fail() { echo "$*" >&2 && exit 1; }

# use_apt sets the options with which apt reads the suite for one architecture, apart from the machine's own state.
use_apt() {
  local arch=${1/ppc64le/ppc64el} mirror=${DEBIAN_MIRROR:-}
  # shellcheck disable=SC2016 # apt fills it in.
  [ -n "$mirror" ] || mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 2>/dev/null | grep -m1 '/debian/$') ||
    fail "This machine has no Debian mirror. Set DEBIAN_MIRROR to the URL of any, which usually ends in /debian."
  mkdir -p "$scratch/$arch/partial"
  echo "deb [target=Packages] $mirror $suite main" >"$scratch/sources.list"
  apt=(-o Dir::State::lists="$scratch/$arch" -o Dir::State::status=/dev/null -o Dir::Cache="$scratch/$arch"
    -o Dir::Etc::sourcelist="$scratch/sources.list" -o Dir::Etc::sourceparts=/dev/null
    -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User="$(id -un)")
  apt-get "${apt[@]}" -qq update >&2
}

fetch() {
  local lines folder
  lines=$(grep "^$1 " "$pinned") || fail "ARCH is \"$1\": give one of $(cut -d' ' -f1 "$pinned" | uniq | xargs)"
  folder=$cache/debian-$1-$(sha256sum <<<"$lines" | cut -c1-12)
  if [ ! -d "$folder" ]; then
    echo "==> Fetching keepalived $keepalived and its libraries into $folder" >&2
    mkdir -p "$scratch/packages" "$cache" && cd "$scratch/packages"
    [ -n "${DEBIAN_MIRROR:-}" ] || use_apt "$1"
    while read -r _ name version sum path; do
      if [ -n "${DEBIAN_MIRROR:-}" ]; then
        curl --fail --silent --show-error --location --output "${name}_.deb" "${DEBIAN_MIRROR%/}/$path"
      else
        apt-get "${apt[@]}" -qq download "$name=$version" >&2
      fi || fail "$name $version cannot be fetched. If Debian has replaced it, run hack/debian.sh pin, or set DEBIAN_MIRROR to a snapshot of Debian's archive."
      echo "$sum " "$name"_*.deb | sha256sum --check --status || fail "$name $version does not have its pinned checksum"
    done <<<"$lines"
    # The folder appears only once it is whole.
    cp -R "$scratch/packages" "$folder.$$" && mv -T "$folder.$$" "$folder"
  fi
  echo "$folder"
}

pin() {
  local arch names
  for arch in $(cut -d' ' -f1 "$pinned" | uniq); do
    use_apt "$arch"
    mapfile -t names < <(grep "^$arch " "$pinned" | cut -d' ' -f2)
    apt-cache "${apt[@]}" show --no-all-versions "${names[@]}" | awk -v arch="$arch" '
      {field[$1] = $2} /^$/ {print arch, field["Package:"], field["Version:"], field["SHA256:"], field["Filename:"]}'
  done >"$scratch/pinned"
  ! grep ' keepalived ' "$scratch/pinned" | grep -vF ":$keepalived-" >&2 || fail "That is not keepalived $keepalived"
  cp "$scratch/pinned" "$pinned"
}

case ${1:-} in
  fetch) fetch "${2:-}" ;;
  pin) pin ;;
  *) fail "Usage: hack/debian.sh fetch ARCH, or hack/debian.sh pin" ;;
esac
