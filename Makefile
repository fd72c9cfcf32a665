IMAGE ?= planeguard:latest
ARCH ?= $(shell go env GOARCH)
ARCHIVE ?= _output/planeguard.tar
# Where the image of a release will be pushed.
REPOSITORY ?= planeguard
KUBE_VERSIONS ?= 1.30 1.31 1.32 1.33 1.34 1.35 1.36
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
# Passed to go test, for example TEST_FLAGS='-run Rollout -v'.
TEST_FLAGS ?=

export PLANEGUARD_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/planeguard
export TOOLS := $(CURDIR)/_output/tools
# One setting everywhere, so that all builds share their compiled packages.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)
# The race detector needs a C compiler.
RACE := $(if $(shell command -v gcc || command -v clang),CGO_ENABLED=1 GOFLAGS='$(GOFLAGS) -race')
# make lint runs vet. Left on here, it would analyse every dependency again for each set of flags.
TEST := test -vet=off
# The build tag of the cluster tests that only e2e-full runs.
FULL := full
LDFLAGS := -ldflags '-s -w -X github.com/planeguard/planeguard/internal/operator/version.stamped=$(VERSION)'
# etcdutl restores a snapshot, and etcdctl is a benchmark's peer.
ETCD_TOOLS := go -C hack/etcd$(if $(filter 3.5,$(ETCD_VERSION)),-3.5) build -o $(TOOLS)/ tool
LINTED := . examples test hack/image hack/tools
MODULES := $(LINTED) hack/clusterapi hack/etcd hack/etcd-3.5 hack/etcd-3.7 hack/kube hack/kube-vip hack/lint hack/metallb
GENERATED := pkg/apis pkg/generated bindata/crds deploy docs/api.md

.PHONY: build image release test test-unit compile-unit test-integration test-versions test-packaging demo e2e e2e-full e2e-loadbalancer soak bench tools generate baseline verify lint clean

build:
	go build $(LDFLAGS) -o bin/ ./cmd/...

# The default command is the guard's, so that any image whose own command waits can take its place.
image:
	GOOS=linux GOARCH=$(ARCH) go build $(LDFLAGS) -o _output/$(ARCH)/ ./cmd/...
	go -C hack/image build -o $(TOOLS)/image .
	$(TOOLS)/image --tag '$(IMAGE)' --output '$(ARCHIVE)' --arch $(ARCH) --user 65532:65532 --cmd /usr/bin/pause \
		--debian-packages "$$(hack/debian.sh fetch '$(ARCH)')" --debian-program /usr/sbin/keepalived \
		_output/$(ARCH)/planeguard _output/$(ARCH)/planeguard-cloud-controller-manager _output/$(ARCH)/pause

release:
	VERSION='$(VERSION)' REPOSITORY='$(REPOSITORY)' hack/release.sh

test: test-unit test-integration

test-unit:
	$(RACE) go $(TEST) $(TEST_FLAGS) ./...

# Compiles what test-unit needs, and links and runs nothing.
compile-unit:
	$(RACE) go list -export -test ./... >/dev/null

test-integration: build
	@hack/binaries.sh >/dev/null
	@hack/etcd.sh "$${ETCD_VERSION:-3.5}" >/dev/null
	go -C test $(TEST) -count=1 -timeout=50m -parallel=8 -skip='^TestSlow' $(TEST_FLAGS) ./integration ./internal/soak

# Each version has the etcd of its kubeadm, and none has 3.7 yet. The cluster tests run on the oldest version.
test-versions:
	for version in $(KUBE_VERSIONS); do echo "==> Kubernetes $$version"; KUBE_VERSION=$$version $(MAKE) test-integration || exit 1; done
	ETCD_VERSION=3.7 $(MAKE) test-integration
	KUBE_VERSION=$(firstword $(KUBE_VERSIONS)) $(MAKE) e2e

# Needs git, promtool, and micromamba or helm.
test-packaging: build
	@hack/binaries.sh >/dev/null
	go -C test $(TEST) -count=1 -timeout=20m $(TEST_FLAGS) ./packaging

demo: build
	@hack/binaries.sh >/dev/null
	go -C test build -o $(TOOLS)/demo ./demo
	@$(TOOLS)/demo $(if $(KEEP),--keep)

# One cluster test of each promise.
e2e: build
	@hack/binaries.sh >/dev/null
	go -C test $(TEST) -count=1 -p=1 -timeout=25m -v ./network ./e2e/... $(TEST_FLAGS)

# Every cluster test, and the integration tests that take minutes. The upgrade test needs the git history.
e2e-full: build
	@hack/binaries.sh >/dev/null
	go -C hack/clusterapi build -o $(TOOLS)/cluster-api/ tool
	go -C examples build -o $(TOOLS)/ ./scheduler-operator
	$(ETCD_TOOLS)
	go -C test $(TEST) -count=1 -timeout=30m -v -run='^TestSlow' ./integration $(TEST_FLAGS)
	go -C test $(TEST) -tags=$(FULL) -count=1 -p=1 -timeout=120m -v ./network ./e2e/... $(TEST_FLAGS)

# Kubernetes' own tests of LoadBalancer Services.
e2e-loadbalancer: build
	@hack/binaries.sh >/dev/null
	go -C hack/kube build -o $(TOOLS)/ github.com/onsi/ginkgo/v2/ginkgo k8s.io/kubernetes/test/images/agnhost
	go -C hack/kube $(TEST) -c -o $(TOOLS)/e2e.test ./e2e
	go -C test $(TEST) -count=1 -timeout=45m -v ./upstream $(TEST_FLAGS)

TIME ?= 30m
# Several, as in SEED=1,2,3, run one after the other on one cluster.
SEED ?= 1
# GUARD=false shows that the checker notices.
GUARD ?= true
soak: build
	@hack/binaries.sh >/dev/null
	go -C test $(TEST) -tags=$(FULL) -count=1 -timeout=0 -v -run='^TestSoak$$' ./e2e -soak-time=$(TIME) -soak-seed=$(SEED) -soak-guard=$(GUARD)

# BENCH picks benchmarks by name. The one that runs the local control plane needs no root.
BENCH ?= .
bench: build
	@hack/binaries.sh >/dev/null
	go -C test build -o $(TOOLS)/peer ./bench/peer
	$(ETCD_TOOLS)
	go -C hack/kube-vip build -o $(TOOLS)/ tool
	go -C hack/metallb build -o $(TOOLS)/metallb/ tool
	cp -f "$$(go -C hack/metallb list -m -f '{{.Dir}}' go.universe.tf/metallb)"/config/manifests/metallb-native.yaml $(TOOLS)/metallb/
	go -C test $(TEST) -p=1 -timeout=120m -v -run='^$$' -bench='$(BENCH)' -benchtime=1x $(TEST_FLAGS) ./bench/... ./network
	go -C test $(TEST) -tags=$(FULL) -timeout=30m -v -run='^$$' -bench='$(BENCH)' -benchtime=1x ./e2e/etcd

tools:
	go -C hack/tools build -o $(TOOLS)/ tool ./crds

generate: tools
	hack/generate.sh

# Makes today's Go API and CRD schemas the baseline that verify compares later changes with.
baseline: tools
	hack/compatibility.sh write

lint:
	go -C hack/lint build -o $(TOOLS)/ tool
	for module in $(LINTED); do (cd $$module && go vet -tags=$(FULL) ./... && \
		$(TOOLS)/golangci-lint run --build-tags=$(FULL) --config $(CURDIR)/.golangci.yaml ./...) || exit 1; done

verify: lint
	for module in $(MODULES); do go -C $$module mod tidy -diff || exit 1; done
	rm -rf _output/before && mkdir -p _output/before && cp -R --parents $(GENERATED) _output/before
	$(MAKE) generate
	@for path in $(GENERATED); do diff -ru _output/before/$$path $$path || { echo "$$path was stale, and is now regenerated"; exit 1; }; done
	hack/compatibility.sh check

clean:
	rm -rf bin _output
