//go:build cuda

package cuda

// What gorgonia.org/cu lacks: loading the driver, launch attributes, tensor maps, stream capture and pinned memory.

/*
#cgo LDFLAGS: -ldl
#include <cuda.h>
#include <dlfcn.h>

// Returns null, or why there is no usable driver.
static const char *startDriver(void) {
	void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL);
	if (!library) return dlerror();
	CUresult (*init)(unsigned) = dlsym(library, "cuInit");
	CUresult result = init(0);
	if (result == CUDA_SUCCESS) return NULL;
	const char *text = "the driver failed to start";
	CUresult (*describe)(CUresult, const char **) = dlsym(library, "cuGetErrorString");
	describe(result, &text);
	return text;
}

static const char *errorText(CUresult result) {
	const char *text = NULL;
	cuGetErrorString(result, &text);
	return text ? text : "unknown error";
}

typedef struct {
	unsigned x, y, threads, sharedBytes;
	int32_t overlap, cluster;
	// If boxRows is not 0, a tensor map of this matrix is the kernel's second argument.
	CUdeviceptr matrix;
	unsigned elementSize, columns, rows, boxRows;
} Launch;

static CUresult launch(CUfunction function, CUstream stream, Launch l, void *params) {
	CUtensorMap map;
	if (l.boxRows) {
		cuuint64_t size[] = {l.columns, l.rows}, rowBytes[] = {(cuuint64_t)l.elementSize * l.columns};
		cuuint32_t box[] = {128 / l.elementSize, l.boxRows}, step[] = {1, 1};  // as wide as the swizzle
		CUtensorMapDataType type = l.elementSize == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
		CUresult result = cuTensorMapEncodeTiled(&map, type, 2, (void *)l.matrix, size,
			rowBytes, box, step, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
			CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
		if (result != CUDA_SUCCESS) return result;
	}
	CUlaunchAttribute attributes[2];
	unsigned count = 0;
	if (l.overlap) attributes[count++] = (CUlaunchAttribute){
		.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value.programmaticStreamSerializationAllowed = 1};
	if (l.cluster) attributes[count++] = (CUlaunchAttribute){
		.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {1, l.y, 1}};
	CUlaunchConfig config = {l.x, l.y, 1, l.threads, 1, 1, l.sharedBytes, stream, attributes, count};
	void *arguments[] = {params, &map};
	return cuLaunchKernelEx(&config, function, arguments, NULL);
}

static CUresult beginCapture(CUstream stream) { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED); }

static CUresult endCapture(CUstream stream, CUgraphExec *exec) {
	CUgraph graph;
	CUresult result = cuStreamEndCapture(stream, &graph);
	if (result != CUDA_SUCCESS) return result;
	result = cuGraphInstantiateWithFlags(exec, graph, 0);
	cuGraphDestroy(graph);
	return result == CUDA_SUCCESS ? cuGraphUpload(*exec, stream) : result;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"gorgonia.org/cu"
)

// startDriver must succeed before any other call into the driver, whose symbols it loads.
var startDriver = sync.OnceValue(func() error {
	if cause := C.startDriver(); cause != nil {
		return fmt.Errorf("no usable NVIDIA GPU (%s): check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES",
			C.GoString(cause))
	}
	// Drivers run any toolkit of their own major version.
	if have, need := driverVersion().major(), toolkitVersion.major(); have < need {
		return fmt.Errorf("the NVIDIA driver supports CUDA %d and this build needs %d: update the driver, or run "+
			"`make cuda` with a CUDA %d toolkit", have, need, have)
	}
	return nil
})

const toolkitVersion version = C.CUDA_VERSION

func driverVersion() version { return version(cu.Version()) }

func driverError(result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	return errors.New(C.GoString(C.errorText(result)))
}

// cu wraps each handle in a struct of one unexported field.
func streamHandle(s cu.Stream) C.CUstream       { return *(*C.CUstream)(unsafe.Pointer(&s)) }
func functionHandle(f cu.Function) C.CUfunction { return *(*C.CUfunction)(unsafe.Pointer(&f)) }

// allowSharedMemory lets a kernel have all the shared memory of a block. Every kernel asks for the same split between
// shared memory and L1, because a multiprocessor must drain before it changes that, and then kernels cannot overlap.
func allowSharedMemory(f cu.Function, blockBytes int) error {
	static, err := f.Attribute(cu.SharedSizeBytes)
	if err != nil {
		return err
	}
	handle := functionHandle(f)
	return errors.Join(
		driverError(C.cuFuncSetAttribute(handle, C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
			C.int(blockBytes-static))),
		driverError(C.cuFuncSetAttribute(handle, C.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
			C.CU_SHAREDMEM_CARVEOUT_MAX_SHARED)))
}

// blockSharedAttribute is the most shared memory that a block can opt in to.
const blockSharedAttribute = cu.DeviceAttribute(C.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)

// grid is the shape of a launch.
type grid struct {
	x, y        int
	threads     int
	sharedBytes int
	cluster     bool // the blocks of one x form a cluster
	boxes       boxedMatrix
}

// boxedMatrix is an fp16 or FP8 matrix that the copy engine reads boxRows at a time.
type boxedMatrix struct {
	address                             cu.DevicePtr
	elementSize, columns, rows, boxRows int
}

// launchKernel copies *params, so they may be Go memory. With overlap the kernel may start before the previous ends.
func launchKernel(f cu.Function, s cu.Stream, g grid, overlap bool, params unsafe.Pointer) error {
	return driverError(C.launch(functionHandle(f), streamHandle(s), C.Launch{
		x: C.uint(g.x), y: C.uint(g.y), threads: C.uint(g.threads), sharedBytes: C.uint(g.sharedBytes),
		overlap: flag(overlap), cluster: flag(g.cluster),
		matrix: C.CUdeviceptr(g.boxes.address), elementSize: C.uint(g.boxes.elementSize),
		columns: C.uint(g.boxes.columns), rows: C.uint(g.boxes.rows), boxRows: C.uint(g.boxes.boxRows),
	}, params))
}

func flag(b bool) C.int32_t {
	if b {
		return 1
	}
	return 0
}

// graphExec is an instantiated CUDA graph.
type graphExec struct{ handle C.CUgraphExec }

// capture turns what enqueue puts on the stream into a graph.
func capture(s cu.Stream, enqueue func()) (graphExec, error) {
	var g graphExec
	if err := driverError(C.beginCapture(streamHandle(s))); err != nil {
		return g, err
	}
	enqueue()
	err := driverError(C.endCapture(streamHandle(s), &g.handle))
	return g, err
}

func (g graphExec) launch(s cu.Stream) error {
	return driverError(C.cuGraphLaunch(g.handle, streamHandle(s)))
}

func (g graphExec) destroy() error { return driverError(C.cuGraphExecDestroy(g.handle)) }

// allocPinned returns host memory that the GPU reaches at the same address.
func allocPinned(bytes int) ([]byte, error) {
	var p unsafe.Pointer
	if err := driverError(C.cuMemHostAlloc(&p, C.size_t(bytes), C.CU_MEMHOSTALLOC_DEVICEMAP)); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), bytes), nil
}
