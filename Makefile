GOLANGCI_LINT ?= golangci-lint

# A draft model must share its target's tokenizer, so any other MODEL speculates by lookup.
ifdef MODEL
DRAFT ?= ngram
else
MODEL := HuggingFaceTB/SmolLM2-360M-Instruct
DRAFT ?= HuggingFaceTB/SmolLM2-135M-Instruct
endif

HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo yes)
MODULES := $(dir $(shell find . -name go.mod -not -path './.*'))

.DEFAULT_GOAL := help
.PHONY: help run build test lint

help:
	@echo 'make run        serve a small chat model with speculation on (MODEL=, DRAFT= and ARGS= override)'
	@echo 'make test       run the tests on the CPU'
	@echo 'make build      build bin/hunch, for the CPU'
	@echo 'make cuda       build bin/cuda/hunch, for NVIDIA GPUs'
	@echo 'make gpu-tests  build test binaries for a GPU machine that has no Go'
	@echo 'make kernels    compile the CUDA kernels for sm_80 and sm_90a'
	@echo 'make lint       run gofmt, go vet and golangci-lint (lint-cuda: with the cuda tag)'

run: $(if $(HAS_GPU),cuda,build)
	$(if $(HAS_GPU),bin/cuda/hunch,bin/hunch) serve --model $(MODEL) --speculative-model $(DRAFT) $(ARGS)

build:
	CGO_ENABLED=0 go build -trimpath -o bin/hunch ./cmd/hunch

test:
	go test ./...

# gofmt is given the files because golangci-lint skips those that a build tag or another architecture excludes.
lint:
	@unformatted=$$(find . -name '*.go' -not -path './.*' -exec gofmt -l {} +) && test -z "$$unformatted" || \
		{ echo "run gofmt -w on: $$unformatted"; exit 1; }
	for module in $(MODULES); do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit 1; done

include cuda.mk
