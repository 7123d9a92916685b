package cpu

import "hunch/internal/device"

// tileRows is the most rows that a kernel takes: their sums over 16 columns fill 12 of AVX2's 16 registers.
const tileRows = 6

// kernels are the inner loops for one instruction set.
//
// In all products, each sum starts from what it held and takes its terms one by one in order, with the same rounding
// whatever the number of rows. So any way of cutting a product into calls gives the same bits.
type kernels struct {
	name string

	// dense is indexed by the type of the weights. If it has no entry but for F32, they go through widen. FP8
	// is read fp8Scale times too small.
	dense [device.FP8 + 1]denseKernel
	// int4 adds x [rows, groups × group] times a whole strip to sums [rows, 32], for up to int4Rows rows.
	int4     func(sums, x []float32, strip []byte, rows, groups, group int)
	int4Rows int
	// dequantise fills to [depth, 32] from consecutive quads and the header of their group.
	dequantise func(to []float32, header, quads []byte)
	// fp4 and widenFP4 are the same two for FP4 weights.
	fp4      func(sums, x []float32, strip []byte, rows, groups, group int)
	widenFP4 func(to []float32, header, quads []byte)

	// score and mix are indexed by the type of the keys and of the values.
	score [device.FP8 + 1]scoreKernel
	mix   [device.FP8 + 1]mixKernel

	// peak returns the largest of x, or NaN unless all are finite.
	peak func(x []float32) float32
	// exp replaces x by exp((x − peak) × scale), and returns the sum. len(x) is a multiple of 8, and no x is above
	// peak. −Inf gives 0.
	exp func(x []float32, peak, scale float32) float32
	// gate sets 16 columns of each row of out, which are stride apart, from sums [rows, 32].
	gate func(out, sums []float32, stride int)
	// blend sets x = a × x + b × y. Here and below, lengths are multiples of 16.
	blend func(x, y []float32, a, b float32)
	// squares returns the sum of x².
	squares func(x []float32) float32
	// weigh sets out = x × scale × weight.
	weigh func(out, x, weight []float32, scale float32)
	// rotate turns the pairs (x[i], x[half + i]) by the cosines, then sines, of rotation.
	rotate func(x, rotation []float32)
	// narrow is indexed by the type that it writes.
	narrow [device.FP8 + 1]narrowKernel
}

// fastestKernels returns the first of those that the processor can run, which are listed from the fastest.
func fastestKernels() *kernels { return usableKernels()[0] }

// denseKernel adds x [rows, depth], whose rows are stride apart, times weights [depth, 32] to sums [rows, 32].
type denseKernel func(sums, x []float32, weights []byte, rows, stride, depth int)

// scoreKernel sets 16 columns of scores [rows, spanTokens] for each tile, to queries [rows, size] times the keys
// [size, 16] at that offset of the arena. After an odd number of tiles it may overwrite 16 more.
//
// Tiles are scattered, so the processor cannot guess the next. Past its length, tiles holds tilesAhead + 1 more offsets
// of half tiles, which this kernel and a mixKernel may prefetch.
type scoreKernel func(scores, queries []float32, arena []byte, tiles []int, rows, size int)

// mixKernel adds the first tokens columns of weights [rows, spanTokens], times the values [16, size] at each tile's
// offset, to sums [rows, size]. It reads no value past those tokens.
type mixKernel func(sums, weights []float32, arena []byte, tiles []int, rows, size, tokens int)

// narrowKernel writes x in a type of the cache, which may be over x itself. It rounds to nearest even and saturates.
type narrowKernel func(to []byte, x []float32)
