//go:build cuda

package cuda

// #include "attention_params.h"
// #include "expert_params.h"
import "C"

import (
	"embed"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// images has FAMILY.hopper.fatbin and FAMILY.portable.fatbin for each src/FAMILY.cu.
//
//go:embed build/*.fatbin
var images embed.FS

// Each line compiles only if the Go copy equals the original in params.h.
var _ = [...]struct{}{
	[1]struct{}{}[tileOutputs-C.TILE_OUTPUTS],
	[1]struct{}{}[unitInputs-C.UNIT_INPUTS],
	[1]struct{}{}[unitNibbleBytes-C.UNIT_NIBBLE_BYTES],
	[1]struct{}{}[groupBytes-C.GROUP_BYTES],
	[1]struct{}{}[fineGroups-C.FINE_GROUPS],
	[1]struct{}{}[fp8UnitBytes-C.FP8_UNIT_BYTES],
	[1]struct{}{}[productThreads-C.PRODUCT_THREADS],
	[1]struct{}{}[maxStages-C.MAX_STAGES],
	[1]struct{}{}[oneTeamRows-C.ONE_TEAM_ROWS],
	[1]struct{}{}[judgementBytes-C.JUDGEMENT_BYTES],
	[1]struct{}{}[device.Certain-C.CERTAIN],
	[1]struct{}{}[attendQueries-C.ATTEND_QUERIES],
	[1]struct{}{}[prefillQueries-C.PREFILL_QUERIES],
	[1]struct{}{}[attendKeys-C.ATTEND_KEYS],
	[1]struct{}{}[partialExtra-C.PARTIAL_EXTRA],
	[1]struct{}{}[sliceDims-C.SLICE_DIMS],
	[1]struct{}{}[slicedThreads-C.SLICED_THREADS],
	[1]struct{}{}[invariantBlocksEach-C.INVARIANT_BLOCKS_PER_SM],
	[1]struct{}{}[shortestSegment-C.SHORTEST_SEGMENT],
	[1]struct{}{}[doublingSegments-C.DOUBLING_SEGMENTS],
	[1]struct{}{}[unsafe.Sizeof(batchHeader{})-C.sizeof_BatchHeader],
	[1]struct{}{}[unsafe.Sizeof(batchRow{})-C.sizeof_BatchRow],
	[1]struct{}{}[unsafe.Sizeof(attendItem{})-C.sizeof_AttendItem],
	[1]struct{}{}[unsafe.Sizeof(mergeItem{})-C.sizeof_MergeItem],
	[1]struct{}{}[unsafe.Sizeof(device.Edit{})-C.sizeof_Edit],
	[1]struct{}{}[unsafe.Sizeof(device.Ranked{})-C.sizeof_Ranked],
}

// Nor do these unless the parameters stay within 128 bytes, past which nvcc schedules the whole kernel otherwise.
const _, _ uint = 128 - C.sizeof_ProductParams, 128 - C.sizeof_GroupedParams

// kernel names a function in src/FAMILY.cu.
type kernel struct{ family, name string }

// library loads kernels on first use.
type library struct {
	hardware  hardware
	modules   map[string]cu.Module
	functions map[kernel]cu.Function
}

func newLibrary(h hardware) library {
	return library{hardware: h, modules: map[string]cu.Module{}, functions: map[kernel]cu.Function{}}
}

func (l library) function(k kernel) (cu.Function, error) {
	if f, ok := l.functions[k]; ok {
		return f, nil
	}
	module, err := l.module(k.family)
	if err != nil {
		return cu.Function{}, err
	}
	f, err := module.Function(k.name)
	if err == nil {
		err = allowSharedMemory(f, l.hardware.sharedBytes)
	}
	if err != nil {
		return f, fmt.Errorf("loading the kernel %s: %w", k.name, explainLoading(err, driverVersion(), toolkitVersion))
	}
	l.functions[k] = f
	return f, nil
}

func (l library) module(family string) (cu.Module, error) {
	if m, ok := l.modules[family]; ok {
		return m, nil
	}
	variant := "portable"
	if l.hardware.hopper {
		variant = "hopper"
	}
	image, err := images.ReadFile("build/" + family + "." + variant + ".fatbin")
	if err != nil {
		return cu.Module{}, err
	}
	m, err := cu.LoadData(string(image))
	if err != nil {
		err = explainLoading(err, driverVersion(), toolkitVersion)
		return m, fmt.Errorf("loading the %s %s kernels: %w", variant, family, err)
	}
	l.modules[family] = m
	return m, nil
}

// launch enqueues a kernel, or adds it to the recording. In a recording *params may still change until it ends.
func launch[P any](d *gpu, k kernel, g grid, params *P) {
	f, err := d.library.function(k)
	if d.fail(err) {
		return
	}
	d.enqueue(k.name, func() error { return launchKernel(f, d.stream, g, d.hopper, unsafe.Pointer(params)) })
}

// i32 and address convert to the field types of params.h.
func i32(n int) C.int32_t               { return C.int32_t(n) }
func address(p cu.DevicePtr) C.uint64_t { return C.uint64_t(p) }
