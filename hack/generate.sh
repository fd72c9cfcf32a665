#!/usr/bin/env bash
# Regenerates the deep copies, CRDs, clients and kustomize base. TOOLS is the folder of the generators.
set -euo pipefail
cd "$(dirname "$0")/.."
module=github.com/planeguard/planeguard
types=./pkg/apis/planeguard/v1alpha1

"$TOOLS/controller-gen" object crd paths=$types output:crd:dir=bindata/crds

rm -rf pkg/generated
"$TOOLS/client-gen" --go-header-file /dev/null --clientset-name versioned --input-base "$PWD/pkg/apis" --input planeguard/v1alpha1 \
  --output-dir pkg/generated/clientset --output-pkg $module/pkg/generated/clientset
"$TOOLS/lister-gen" --go-header-file /dev/null --output-dir pkg/generated/listers --output-pkg $module/pkg/generated/listers $types
"$TOOLS/informer-gen" --go-header-file /dev/null --output-dir pkg/generated/informers --output-pkg $module/pkg/generated/informers \
  --versioned-clientset-package $module/pkg/generated/clientset/versioned --listers-package $module/pkg/generated/listers $types

go run ./cmd/planeguard manifests --image planeguard >deploy/base/planeguard.yaml
