#!/usr/bin/env bash
# Builds a released commit from this repository's history, once, and prints the folder that contains its planeguard
# program and its image, image.tar. The upgrade test starts from them. Usage: hack/old-release.sh COMMIT IMAGE
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$1 image=$2
cache=${PLANEGUARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/planeguard}

if ! hash=$(git rev-parse --quiet --verify "$commit^{commit}"); then
  echo "The released commit $commit is not in the git history of $PWD, and the upgrade test builds its image from there." >&2
  echo "Run the test in a full clone. In a shallow one, run: git fetch --unshallow" >&2
  exit 1
fi
release=$cache/release-$hash-$(go env GOARCH)-${image//[\/:]/-}

mkdir -p "$cache"
exec 9>"$cache/release-lock"
flock 9
if [ ! -f "$release/complete" ]; then
  echo "==> Building the release $commit into $release" >&2
  rm -rf "$release"
  mkdir -p "$release/source"
  git archive "$hash" | tar -x -C "$release/source"
  # The release's own Makefile builds it. It must not take this run's variables, or the state of an enclosing repository.
  MAKEFLAGS='' GOFLAGS="$(go env GOFLAGS) -buildvcs=false" \
    make -C "$release/source" image IMAGE="$image" VERSION="$commit" ARCHIVE="$release/image.tar" >&2
  mv "$release/source/_output/$(go env GOARCH)/planeguard" "$release/planeguard"
  rm -rf "$release/source"
  touch "$release/complete"
fi
echo "$release"
