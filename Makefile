GOLANGCI_LINT ?= golangci-lint
# Its cache holds findings by content but names files by path, so two checkouts that share one see each other's.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/.build/golangci-lint-cache
PREFIX ?= /usr/local
SOAK ?= 30m
PLATFORMS ?= linux-amd64 linux-arm64 darwin-arm64

# A draft model must share its target's tokenizer, so any other MODEL speculates by lookup.
ifdef MODEL
DRAFT ?= ngram
else
MODEL := HuggingFaceTB/SmolLM2-360M-Instruct
DRAFT ?= HuggingFaceTB/SmolLM2-135M-Instruct
endif

# Without a GPU, small enough for a few minutes on two cores.
SWEEP ?= $(if $(HAS_GPU),,--concurrencies 1,4,8 --lengths 3 --output-len 48)

HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo yes)
TARGET := $(if $(HAS_GPU),cuda,build)
PROGRAM := $(if $(HAS_GPU),bin/cuda/hunch,bin/hunch)
MODULES := $(dir $(shell find . -name go.mod -not -path './.*'))

.DEFAULT_GOAL := help
.PHONY: help run bench build test lint soak install dist dist-cuda

help:
	@echo 'make run        serve a small chat model with speculation on (MODEL=, DRAFT= and ARGS= override)'
	@echo 'make bench      find out whether speculation pays for that model here, and write bin/bench.html'
	@echo 'make test       run the tests on the CPU'
	@echo 'make build      build bin/hunch, for the CPU'
	@echo 'make cuda       build bin/cuda/hunch, for NVIDIA GPUs'
	@echo 'make install    copy the build for this machine to PREFIX/bin (default: /usr/local)'
	@echo 'make dist       write archives of the CPU builds, with checksums, to dist/ (dist-cuda: the CUDA build)'
	@echo 'make soak       send mixed requests to a small cache for SOAK (default: 30m)'
	@echo 'make gpu-tests  build test binaries for a GPU machine that has no Go'
	@echo 'make kernels    compile the CUDA kernels for sm_80 and sm_90a'
	@echo 'make lint       run gofmt, go vet and golangci-lint (lint-cuda: with the cuda tag)'

run: $(TARGET)
	$(PROGRAM) serve --model $(MODEL) --speculative-model $(DRAFT) $(ARGS)

bench: $(TARGET)
	$(PROGRAM) bench sweep --model $(MODEL) --speculative-model $(DRAFT) \
		$(SWEEP) --result-filename bin/bench.json --report bin/bench.html $(ARGS)

build:
	CGO_ENABLED=0 go build -trimpath -o bin/hunch ./cmd/hunch

test:
	go test ./...

soak:
	go test ./server -run TestSoak -v -timeout 0 -soak $(SOAK)

install: $(TARGET)
	mkdir -p $(DESTDIR)$(PREFIX)/bin
	install $(PROGRAM) $(DESTDIR)$(PREFIX)/bin/hunch

# archive packs the program in folder $(1) for platform $(2), under the version that Go stamped into it.
archive = version=$$(go version -m $(1)/hunch | awk '$$1 == "mod" {print $$3}' | tr -d '()') && mkdir -p dist && \
	tar -czf dist/hunch-$$version-$(2).tar.gz LICENSE README.md docs -C $(1) hunch && \
	(cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS)

dist:
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} \
			go build -trimpath -buildvcs=auto -o .build/$$platform/hunch ./cmd/hunch && \
		$(call archive,.build/$$platform,$$platform) || exit 1; done

dist-cuda:
	$(MAKE) cuda RELEASE=1
	$(call archive,bin/cuda,linux-$(shell go env GOARCH)-cuda)

# gofmt is given the files because golangci-lint skips those that a build tag or another architecture excludes.
lint:
	@unformatted=$$(find . -name '*.go' -not -path './.*' -exec gofmt -l {} +) && test -z "$$unformatted" || \
		{ echo "run gofmt -w on: $$unformatted"; exit 1; }
	for module in $(MODULES); do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit 1; done

include cuda.mk
