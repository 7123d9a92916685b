# The CUDA build. It needs a toolkit (12.1 or later) and a C++ compiler, and no GPU.

PINNED_PACKAGES := cuda-nvcc-impl cuda-nvcc-tools cuda-cudart-dev cuda-driver-dev libcublas-dev
ifdef RELEASE
# For other people's machines: CUDA 12 needs only driver 525, and glibc 2.28 is that of the oldest systems in use.
PINNED_TOOLKIT := $(CURDIR)/.build/cuda-release
PINNED_PACKAGES += cuda-version=12.6 gxx_impl_linux-64=12 sysroot_linux-64=2.28
NVCC := $(PINNED_TOOLKIT)/bin/nvcc
CC := $(PINNED_TOOLKIT)/bin/x86_64-conda-linux-gnu-gcc
CXX := $(PINNED_TOOLKIT)/bin/x86_64-conda-linux-gnu-g++
# gorgonia.org/cu names the host's own headers and libraries, which must not come before these.
HOST_CFLAGS := -idirafter /usr/include
HOST_LDFLAGS := -L$(PINNED_TOOLKIT)/x86_64-conda-linux-gnu/sysroot/usr/lib64
else
PINNED_TOOLKIT := $(CURDIR)/.build/cuda-13.0
PINNED_PACKAGES += cuda-version=13.0
NVCC ?= $(or $(shell command -v nvcc),$(PINNED_TOOLKIT)/bin/nvcc)
# cuBLAS is found where the toolkit has it.
HOST_LDFLAGS = -Wl,-rpath,$(TOOLKIT_TARGET)/lib
endif
TOOLKIT := $(abspath $(dir $(or $(realpath $(NVCC)),$(NVCC)))..)
TOOLKIT_TARGET := $(TOOLKIT)/targets/$(subst aarch64,sbsa,$(shell uname -m))-linux

CUDA := kernels/cuda
FAMILIES := $(basename $(notdir $(wildcard $(CUDA)/src/*.cu)))
FATBINS := $(foreach variant,hopper portable,$(FAMILIES:%=$(CUDA)/build/%.$(variant).fatbin))

NVCC_FLAGS := -ccbin $(CXX) -std=c++17 -MMD -MP -fatbin -Xfatbin -compress-all
HOPPER_CODE := -gencode arch=compute_90a,code=sm_90a
# sm_90 lets an H100 test these kernels; newer cards compile the PTX.
PORTABLE_CODE := -gencode 'arch=compute_80,code=[sm_80,sm_90,compute_80]'

CUDA_INCLUDES := $(CURDIR)/$(CUDA)/compat $(TOOLKIT_TARGET)/include $(TOOLKIT)/include
# The driver and cuBLAS are loaded when a GPU is opened, so their symbols stay unresolved and bind lazily.
CUDA_GO := CGO_ENABLED=1 CC='$(CC)' \
	CGO_CFLAGS='-O2 -Wno-deprecated-declarations $(CUDA_INCLUDES:%=-I%) $(HOST_CFLAGS)' \
	CGO_LDFLAGS='-L$(CURDIR)/$(CUDA)/compat -rdynamic -Wl,--unresolved-symbols=ignore-all,-z,lazy $(HOST_LDFLAGS)'
CUDA_GO_FLAGS := -tags cuda -trimpath -ldflags '-s -w'
GPU_TESTED := kernels/cuda internal/model proposer engine server

.PHONY: kernels cuda gpu-tests lint-cuda always

kernels: $(FATBINS)

cuda: kernels
	$(CUDA_GO) go build $(CUDA_GO_FLAGS) -o bin/cuda/hunch ./cmd/hunch

gpu-tests: kernels
	for package in $(GPU_TESTED); do \
		$(CUDA_GO) go test -c $(CUDA_GO_FLAGS) -o bin/gpu-tests/$$package.test ./$$package || exit 1; done
	@echo 'on the GPU machine, in a copy of this folder: scripts/gpu_tests.sh'

lint-cuda: kernels
	$(CUDA_GO) go vet -tags cuda ./...
	$(CUDA_GO) $(GOLANGCI_LINT) run --build-tags cuda ./...

$(CUDA)/build/%.hopper.fatbin: $(CUDA)/src/%.cu $(CUDA)/build/compiler | $(NVCC)
	$(NVCC) $(NVCC_FLAGS) $(HOPPER_CODE) -o $@ $<

$(CUDA)/build/%.portable.fatbin: $(CUDA)/src/%.cu $(CUDA)/build/compiler | $(NVCC)
	$(NVCC) $(NVCC_FLAGS) $(PORTABLE_CODE) -o $@ $<

-include $(wildcard $(CUDA)/build/*.d)

# Changes with the compiler, so that one toolkit's kernels never end up in another's build.
$(CUDA)/build/compiler: always | $(NVCC)
	@! $(NVCC) --version | grep -Eq 'release ([0-9]\.|1[01]\.|12\.0,)' || { \
		echo '$(NVCC) is older than CUDA 12.1, which the Hopper kernels need. Put a newer nvcc on the PATH,'; \
		echo 'or add NVCC=$(PINNED_TOOLKIT)/bin/nvcc, and make will fetch that with micromamba.'; exit 1; }
	@mkdir -p $(@D) && { echo '$(NVCC)' | cmp -s - $@ || echo '$(NVCC)' > $@; }

$(PINNED_TOOLKIT)/bin/nvcc:
	@command -v micromamba >/dev/null || { \
		echo 'The CUDA build needs nvcc. Install the CUDA toolkit (12.1 or later) and put nvcc on the PATH,'; \
		echo 'or install micromamba, and make will fetch a toolkit into .build/.'; exit 1; }
	micromamba create --quiet --yes --prefix $(PINNED_TOOLKIT) --channel conda-forge $(PINNED_PACKAGES)
