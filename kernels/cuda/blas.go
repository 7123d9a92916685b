//go:build cuda

package cuda

/*
#include <cublas_api.h>
#include <dlfcn.h>

static __typeof__(cublasCreate_v2) *create;
static __typeof__(cublasDestroy_v2) *destroy;
static __typeof__(cublasSetStream_v2) *setStream;
static __typeof__(cublasSetWorkspace_v2) *setWorkspace;
static __typeof__(cublasGetStatusString) *statusString;
static __typeof__(cublasGemmEx) *gemm;
static __typeof__(cublasGetProperty) *property;

// Returns null, or why there is no cuBLAS. A driver for CUDA 12 cannot run cuBLAS 13, which may be installed too.
static const char *loadBlas(int driverMajor) {
	const char *names[] = {"libcublas.so.13", "/usr/local/cuda/lib64/libcublas.so", "libcublas.so.12"};
	void *library = driverMajor == 12 ? dlopen("libcublas.so.12", RTLD_LAZY) : NULL;
	for (int i = 0; i < 3 && !library; i++) library = dlopen(names[i], RTLD_LAZY);
	if (!library) return dlerror();
	int complete = (create = dlsym(library, "cublasCreate_v2")) && (destroy = dlsym(library, "cublasDestroy_v2")) &&
		(setStream = dlsym(library, "cublasSetStream_v2")) && (setWorkspace = dlsym(library, "cublasSetWorkspace_v2")) &&
		(statusString = dlsym(library, "cublasGetStatusString")) && (gemm = dlsym(library, "cublasGemmEx")) &&
		(property = dlsym(library, "cublasGetProperty"));
	return complete ? NULL : dlerror();
}

static int blasMajor(void) {
	int major = 0;
	property(MAJOR_VERSION, &major);
	return major;
}

static const char *blasText(cublasStatus_t status) { return statusString(status); }

static cublasStatus_t openBlas(cublasHandle_t *handle, void *stream, uintptr_t workspace, size_t bytes) {
	cublasStatus_t status = create(handle);
	if (!status) status = setStream(*handle, stream);
	return status ? status : setWorkspace(*handle, (void *)workspace, bytes);
}

static cublasStatus_t closeBlas(cublasHandle_t handle) { return destroy(handle); }

// cuBLAS is column-major, so it sees out transposed: weights x in.
static cublasStatus_t multiply(cublasHandle_t handle, uintptr_t in, uintptr_t weights, uintptr_t out, int rows,
		int inputs, int outputs, int outStride) {
	const float one = 1, zero = 0;
	return gemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, outputs, rows, inputs, &one, (void *)weights, CUDA_R_16F, inputs,
		(void *)in, CUDA_R_16F, inputs, &zero, (void *)out, CUDA_R_32F, outStride, CUBLAS_COMPUTE_32F,
		CUBLAS_GEMM_DEFAULT);
}

#cgo CFLAGS: -DCUBLASAPI=
*/
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"gorgonia.org/cu"
)

// blasWorkspaceBytes is what cuBLAS recommends for Hopper. Given its own, it allocates none inside a graph.
const blasWorkspaceBytes = 32 << 20

// loadBlas finds cuBLAS at run time, so that the binary starts without it.
var loadBlas = sync.OnceValue(func() error {
	if cause := C.loadBlas(C.int(driverVersion().major())); cause != nil {
		return fmt.Errorf("cuBLAS 12 or 13 was not found (%s): install it, or add its folder to LD_LIBRARY_PATH",
			C.GoString(cause))
	}
	return checkBlas(int(C.blasMajor()), driverVersion())
})

// blas multiplies 16-bit matrices.
type blas struct{ handle C.cublasHandle_t }

func blasError(status C.cublasStatus_t) error {
	if status == C.CUBLAS_STATUS_SUCCESS {
		return nil
	}
	return fmt.Errorf("cuBLAS: %s", C.GoString(C.blasText(status)))
}

func openBlas(s cu.Stream, workspace cu.DevicePtr) (blas, error) {
	var b blas
	status := C.openBlas(&b.handle, unsafe.Pointer(streamHandle(s)), C.uintptr_t(workspace), blasWorkspaceBytes)
	return b, blasError(status)
}

func (b blas) close() error {
	if b.handle == nil {
		return nil
	}
	return blasError(C.closeBlas(b.handle))
}

// denseProduct is out = in × weightsᵀ.
type denseProduct struct {
	in                    cu.DevicePtr // F16 [rows, inputs]
	weights               cu.DevicePtr // F16 [outputs, inputs]
	out                   cu.DevicePtr // F32 [rows, outStride]
	rows, inputs, outputs int
	outStride             int
}

func (b blas) multiply(p denseProduct) error {
	return blasError(C.multiply(b.handle, C.uintptr_t(p.in), C.uintptr_t(p.weights), C.uintptr_t(p.out),
		C.int(p.rows), C.int(p.inputs), C.int(p.outputs), C.int(p.outStride)))
}
