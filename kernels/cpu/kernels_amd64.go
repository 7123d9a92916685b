//go:build !purego

package cpu

import (
	features "golang.org/x/sys/cpu"

	"hunch/internal/device"
)

//go:generate go run -C generate . -out ../avx2_amd64.s -stubs ../avx2_amd64.go -pkg cpu

var avx2 = kernels{
	name:       "AVX2",
	dense:      [...]denseKernel{device.F32: denseF32AVX2, device.F16: denseF16AVX2, device.BF16: denseBF16AVX2},
	int4:       int4AVX2,
	int4Rows:   2,
	dequantise: dequantiseAVX2,
	score:      [...]scoreKernel{device.F16: scoreF16AVX2, device.FP8: scoreFP8AVX2},
	mix:        [...]mixKernel{device.F16: mixF16AVX2, device.FP8: mixFP8AVX2},
	peak:       peakAVX2,
	exp:        expAVX2,
	gate:       gateAVX2,
	blend:      blendAVX2,
	squares:    squaresAVX2,
	weigh:      weighAVX2,
}

func fastestKernels() *kernels {
	if features.X86.HasAVX2 && features.X86.HasFMA && features.X86.HasF16C {
		return &avx2
	}
	return &portable
}
