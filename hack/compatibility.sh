#!/usr/bin/env bash
# Compares the exported Go API and the CRD schemas with hack/baseline ("check"), or replaces it ("write").
# Additions pass. TOOLS is the folder of apidiff and crds.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C
module=github.com/planeguard/planeguard
schemas() { "$TOOLS/crds" schema bindata/crds/*.yaml | sort; }

if [ "$1" = write ]; then
  mkdir -p hack/baseline
  "$TOOLS/apidiff" -m -w _output/api.export $module
  gzip --best --no-name <_output/api.export >hack/baseline/api.export.gz
  schemas >hack/baseline/crds.txt
  exit
fi

gunzip <hack/baseline/api.export.gz >_output/api.export
api=$("$TOOLS/apidiff" -m -incompatible _output/api.export $module 2> >(grep -v '^Ignoring internal package' >&2))
fields=$(schemas | comm -23 hack/baseline/crds.txt -)
[ -z "$api" ] || printf 'The Go API breaks its baseline:\n%s\n' "$api" >&2
[ -z "$fields" ] || printf 'These CRD fields are gone or changed. If that only loosens them, run make baseline.\n%s\n' "$fields" >&2
[ -z "$api$fields" ]
