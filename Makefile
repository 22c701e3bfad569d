SHELL := bash
.SHELLFLAGS := -euo pipefail -c

.PHONY: build test test-unit test-e2e lint generate sandbox demo bench dist test-dist test-browser test-nodes test-karpenter test-aks

# The plugin and the controller, into bin/.
build:
	go build -o bin/ ./cmd/...

# Every test but those of test-browser, test-nodes and test-karpenter.
test: test-unit test-dist test-e2e

# These run programs that Go's test cache cannot see, hence -count=1.
test-e2e:
	hack/binaries.sh control-plane >/dev/null
	hack/binaries.sh helm >/dev/null
	go test -count=1 -timeout=50m ./test/e2e/...

# The tests that need no cluster. RACE=1 turns on the race detector, which needs a C compiler.
test-unit:
	go test $(if $(RACE),-race) $$(go list ./... | grep -v /test/e2e)

# The end-to-end tests with the admission plugins that AKS always runs. RUN=TestRestriction picks tests.
test-aks:
	SANDBOX_ADMISSION_PLUGINS=PodNodeSelector,PodTolerationRestriction,ExtendedResourceToleration \
	go test -count=1 -timeout=30m -run '$(RUN)' ./test/e2e

# Gates, wildcards and DaemonSets beside the real Karpenter.
test-karpenter:
	hack/binaries.sh karpenter >/dev/null
	go test -tags karpenter -count=1 -timeout=15m ./test/karpenter

# The packaging, with stand-in programs.
test-dist:
	hack/binaries.sh helm >/dev/null
	go -C hack/dist test -count=1 ./...

# The page of matrix -o html. It needs Chromium, on the PATH or in CHROMIUM.
test-browser:
	go test -tags browser -count=1 ./test/browser

# The image and chart of dist on real kubelets. It needs Linux and root. RUN=TestPolicy picks tests, and
# NODES_DIST names a release that is built already.
test-nodes:
	go test -C test/nodes -tags nodes -count=1 -timeout=30m -v -run '$(RUN)'

lint:
	go vet -tags browser,karpenter,nodes ./...
	go -C hack/dist vet ./...
	linter=$$(hack/binaries.sh golangci-lint); "$$linter" run; cd hack/dist; "$$linter" run

# Deep copies, the chart's CRDs, and deploy/install.yaml and relocation.yaml from the chart; then the manual's reference.
generate:
	generator=$$(hack/binaries.sh controller-gen); helm=$$(hack/binaries.sh helm); \
	"$$generator" object crd paths=./api/... output:crd:stdout | go run ./hack/generate -helm "$$helm"
	go run ./hack/reference

# A real control plane on loopback. `go run` would not pass SIGTERM on.
sandbox:
	go build -o bin/sandbox ./hack/sandbox
	exec bin/sandbox

demo:
	exec hack/demo.sh

# Each row of docs/performance.md beside its baseline. BENCH="-only plugin" picks some.
bench:
	go build -o bin/bench ./test/bench
	exec bin/bench $(BENCH)

# A release, into dist/. VERSION, PLATFORMS and BASE_URL are described in docs/get-started/install-the-plugin.md.
dist:
	helm=$$(hack/binaries.sh helm); \
	go -C hack/dist run . -root "$(CURDIR)" -helm "$$helm" -version "$(VERSION)" -platforms "$(PLATFORMS)" -base-url "$(BASE_URL)"
