#!/usr/bin/env bash
# Fails if a line of hack/baseline is no longer true ("check"), or makes the baseline anew ("write"). The baseline has
# the stored data, and the Go names, commands and flags that the manual shows. TOOLS is the folder of crds.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

go -C hack/tools build -o "$TOOLS/" ./surface
go build -o "$TOOLS/" ./cmd/planeguard ./cmd/planeguard-cloud-controller-manager
surface() { "$TOOLS/surface" "$@" "$TOOLS/planeguard" "$TOOLS/planeguard-cloud-controller-manager"; }

"$TOOLS/crds" schema bindata/crds/*.yaml | sort >"$scratch/crds.txt"
# This has the undocumented names too, since taking a name out of the manual breaks nobody.
surface >"$scratch/surface.txt"
broken=$(sort hack/baseline/*.txt | comm -23 - <(sort "$scratch"/*.txt))

if [ "$1" = write ]; then
  surface -documented >"$scratch/surface.txt"
  cp "$scratch"/*.txt hack/baseline/
  [ -z "$broken" ] || printf 'These are no longer promised. Say in CHANGELOG.md what a user must do about them:\n%s\n' "$broken"
elif [ -n "$broken" ]; then
  printf 'These are gone or changed. If that is meant, run make baseline; see "Compatibility" in CONTRIBUTING.md.\n%s\n' "$broken" >&2
  exit 1
fi
