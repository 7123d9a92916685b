// First on the include path of the CUDA build, to adapt gorgonia.org/cu v0.9.6 without forking it.
#ifndef HUNCH_COMPAT_CUDA_H
#define HUNCH_COMPAT_CUDA_H

#include_next <cuda.h>

// The package calls cuInit when the program starts, and exits if that fails. Hunch initialises the driver when it
// opens a device, so that --help and --device cpu work without a GPU.
static inline CUresult hunchDeferInit(unsigned int flags) { return CUDA_SUCCESS; }
#define cuInit hunchDeferInit

// CUDA 13 gave these names new signatures. The driver still exports the old forms.
#if CUDA_VERSION >= 13000
#undef cuCtxCreate
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuGraphAddDependencies
#undef cuGraphGetEdges
#define cuCtxCreate cuCtxCreate_v2
CUresult cuCtxCreate_v2(CUcontext*, unsigned int, CUdevice);
CUresult cuMemAdvise(CUdeviceptr, size_t, CUmem_advise, CUdevice);
CUresult cuMemPrefetchAsync(CUdeviceptr, size_t, CUdevice, CUstream);
CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode*, const CUgraphNode*, size_t);
CUresult cuGraphGetEdges(CUgraph, CUgraphNode*, CUgraphNode*, size_t*);
#endif

#endif
