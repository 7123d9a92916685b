//go:build !purego

package cpu

import (
	features "golang.org/x/sys/cpu"

	"hunch/internal/device"
)

//go:generate go run -C generate . -out ../avx2_amd64.s -stubs ../avx2_amd64.go -pkg cpu
//go:generate go run -C generate . -avx512 -out ../avx512_amd64.s -stubs ../avx512_amd64.go -pkg cpu

var avx2 = kernels{
	name: "AVX2",
	dense: [...]denseKernel{
		device.F32: denseF32AVX2, device.F16: denseF16AVX2, device.BF16: denseBF16AVX2, device.FP8: denseFP8AVX2,
	},
	int4:       int4AVX2,
	int4Rows:   2,
	dequantise: dequantiseAVX2,
	fp4:        fp4AVX2,
	widenFP4:   widenFP4AVX2,
	score:      [...]scoreKernel{device.F16: scoreF16AVX2, device.FP8: scoreFP8AVX2},
	mix:        [...]mixKernel{device.F16: mixF16AVX2, device.FP8: mixFP8AVX2},
	peak:       peakAVX2,
	exp:        expAVX2,
	gate:       gateAVX2,
	blend:      blendAVX2,
	squares:    squaresAVX2,
	weigh:      weighAVX2,
	rotate:     rotateAVX2,
	narrow:     [...]narrowKernel{device.F16: narrowF16AVX2, device.FP8: narrowFP8AVX2},
}

var avx512 = func() kernels {
	k := avx2
	k.name = "AVX-512"
	k.dense = [...]denseKernel{
		device.F32: denseF32AVX512, device.F16: denseF16AVX512,
		device.BF16: denseBF16AVX512, device.FP8: denseFP8AVX512,
	}
	k.int4, k.int4Rows, k.dequantise = int4AVX512, tileRows, dequantiseAVX512
	k.fp4, k.widenFP4 = fp4AVX512, widenFP4AVX512
	k.score = [...]scoreKernel{device.F16: scoreF16AVX512, device.FP8: scoreFP8AVX512}
	k.mix = [...]mixKernel{device.F16: mixF16AVX512, device.FP8: mixFP8AVX512}
	return k
}()

func usableKernels() []*kernels {
	switch has := &features.X86; {
	case !has.HasAVX2 || !has.HasFMA || !has.HasF16C:
		return []*kernels{&portable}
	case !has.HasAVX512F || !has.HasAVX512BW || !has.HasAVX512DQ || !has.HasAVX512VL:
		return []*kernels{&avx2, &portable}
	}
	return []*kernels{&avx512, &avx2, &portable}
}
