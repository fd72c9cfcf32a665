#!/usr/bin/env bash
# Builds every file of a release into _output/release. It publishes nothing. make release runs it.
# VERSION is the release's, and REPOSITORY is where its image will be pushed.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ ${VERSION:-} =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[a-z]+[.0-9]*)?$ ]] ||
  { echo "VERSION is \"${VERSION:-}\": give one such as v1.2.3 or v1.2.3-rc.1" >&2 && exit 1; }
helm=$(hack/program.sh helm)
goreleaser=$(hack/program.sh goreleaser)
image=$REPOSITORY:$VERSION out=_output/release
rm -rf $out _output/chart
mkdir -p $out

for arch in amd64 arm64; do
  make image ARCH=$arch IMAGE="$image" ARCHIVE="$out/planeguard-$VERSION-image-$arch.tar"
done
go run ./cmd/planeguard manifests --image "$image" >"$out/planeguard-$VERSION.yaml"
cp -R deploy/chart _output/chart
sed -i "s|^image: .*|image: $image|" _output/chart/values.yaml
"$helm" package _output/chart --version "${VERSION#v}" --app-version "$VERSION" --destination $out

# A snapshot needs no tag and no remote.
"$goreleaser" release --snapshot --clean
cp _output/goreleaser/{*.tar.gz,checksums.txt} $out
(cd $out && sha256sum --check checksums.txt)
