package kernels

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/x448/float16"

	"hunch/internal/device"
)

func (b *bench) alloc(bytes int64) device.Buffer {
	if b.err != nil {
		return nil
	}
	buffer, err := b.dev.Alloc(bytes)
	b.fail(err)
	return buffer
}

func (b *bench) upload(values []float32) device.Buffer {
	buffer := b.alloc(int64(4 * len(values)))
	b.dev.Write(buffer, 0, device.Bytes(values))
	return buffer
}

// noise returns a buffer of standard normal F32 or F16 values. A GPU draws less power, and so runs faster, on zeros.
func (b *bench) noise(elements int, t device.DType) device.Buffer {
	const period = 1_048_573 // a prime, so that rows do not repeat
	if b.normals == nil {
		var singles, halves []byte
		for range period {
			v := float32(b.random.NormFloat64())
			singles = binary.LittleEndian.AppendUint32(singles, math.Float32bits(v))
			halves = binary.LittleEndian.AppendUint16(halves, float16.Fromfloat32(v).Bits())
		}
		b.normals = map[device.DType][]byte{device.F32: singles, device.F16: halves}
	}
	pool, size := b.normals[t], elements*t.Size()
	buffer := b.alloc(int64(size))
	for offset := 0; offset < size; offset += len(pool) {
		b.dev.Write(buffer, int64(offset), pool[:min(len(pool), size-offset)])
	}
	return buffer
}

func (b *bench) activations(rows, width int) device.Buffer {
	return b.noise(rows*width, b.info.Activation)
}

func (b *bench) norm(width int) device.Norm {
	return device.Norm{Weight: b.upload(slices.Repeat([]float32{1}, width)), Epsilon: b.config.NormEpsilon}
}

func (b *bench) matrix(shape device.MatrixShape) device.Matrix {
	if b.err != nil {
		return nil
	}
	m, err := b.dev.NewMatrix(b.weights.Parts(shape)...)
	b.fail(err)
	return m
}

func (b *bench) gatedMatrix(shape device.MatrixShape) device.Matrix {
	if b.err != nil {
		return nil
	}
	shape.Out /= 2
	m, err := b.dev.NewGatedMatrix(b.weights.Matrix(shape), b.weights.Matrix(shape))
	b.fail(err)
	return m
}

// cache has as many of the model's layers as half of the free memory holds, which spreads a layer's keys over as
// many pages of memory as in serving.
func (b *bench) cache(blocks int) device.Cache {
	free, _, err := b.dev.Capacity()
	b.fail(err)
	shape := b.config.CacheShape(b.options.CacheType)
	layerBytes := int64(blocks*blockTokens) * shape.TokenBytes() / int64(shape.Layers)
	shape.Layers = max(1, min(shape.Layers, int(free/2/layerBytes)))
	blockBytes := device.BlockBytesFor(blockTokens * shape.TokenBytes())
	return device.Cache{
		CacheShape: shape, BlockTokens: blockTokens, BlockBytes: blockBytes, Arena: b.alloc(int64(blocks) * blockBytes),
	}
}

// scattered lists blocks in no order, as a pool that has been in use hands them out.
func (b *bench) scattered(blocks int) []int32 {
	list := make([]int32, blocks)
	for i, block := range b.random.Perm(blocks) {
		list[i] = int32(block)
	}
	return list
}

// weightBytes is the least that a product must read.
func weightBytes(s device.MatrixShape) int64 {
	const scaleAndZeroNibbles = 5
	weights := int64(s.In) * int64(s.Out)
	if !s.Quantised() {
		return 2 * weights
	}
	if !s.Int4() {
		return weights + 2*weights/int64(s.Group)
	}
	return (weights + weights/int64(s.Group)*scaleAndZeroNibbles) / 2
}

func productFLOPs(s device.MatrixShape, rows int) int64 {
	return 2 * int64(rows) * int64(s.In) * int64(s.Out)
}
