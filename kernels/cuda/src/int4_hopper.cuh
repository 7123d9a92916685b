// The int4 product for sm_90a: two threads keep a ring of units filled through the copy engine, one with weights and
// one with activations, and two warpgroups dequantise them into registers and multiply.
#pragma once

#include "copy.cuh"
#include "int4_tile.cuh"

// A third warp on a scheduler caps all threads at 168 registers. Beyond this many rows the sums need more, so the
// loaders become a whole warpgroup that hands its registers over.
template <int ROWS>
constexpr bool BORROWS_REGISTERS = ROWS > 64;

template <int ROWS>
constexpr int THREADS = PRODUCT_THREADS + (BORROWS_REGISTERS<ROWS> ? 4 : 2) * WARP;

struct RingBarriers {
  Barrier weighted[MAX_STAGES], filled[MAX_STAGES], drained[MAX_STAGES];
};

// A place in the ring: all stages' activations, which the swizzle needs 1,024-byte aligned, then their weights, then
// the barriers.
template <int ROWS, int GROUPS>
struct Ring {
  uint8_t* memory;
  int stages;
  int stage = 0, phase = 0;

  INLINE uint32_t activations() const { return sharedAddress(memory) + stage * ACTIVATION_BYTES<ROWS>; }
  INLINE uint8_t* unit() const { return memory + stages * ACTIVATION_BYTES<ROWS> + stage * unitBytes(GROUPS); }
  INLINE RingBarriers& barriers() const {
    return *reinterpret_cast<RingBarriers*>(memory + stages * (ACTIVATION_BYTES<ROWS> + unitBytes(GROUPS)));
  }
  INLINE Barrier& weighted() const { return barriers().weighted[stage]; }
  INLINE Barrier& filled() const { return barriers().filled[stage]; }
  INLINE Barrier& drained() const { return barriers().drained[stage]; }
  INLINE void awaitUnit() const {
    weighted().await(phase);
    filled().await(phase);
  }
  INLINE void advance() {
    if (++stage == stages) stage = 0, phase ^= 1;
  }
};

// Weights depend on no kernel, so the ring fills with them while earlier ones still run. Those are bound by latency,
// and every load on the card waits behind whatever has been asked of memory, so few units are in flight at a time.
template <int ROWS, int GROUPS>
INLINE void loadWeights(const ProductParams& p, Ring<ROWS, GROUPS> ring) {
  // 4.5 MB over the card: twice what its bandwidth and latency need, so that one unit's end leaves no gap.
  constexpr int IN_FLIGHT = 2, BYTES = unitBytes(GROUPS);
  const UnitRange range(p);
  const uint64_t policy = cachePolicy(gridDim.x == 1);
  Ring<ROWS, GROUPS> oldest = ring;
  const auto pace = [&](int unit) {
    if (unit < range.begin + IN_FLIGHT) return;
    oldest.weighted().await(oldest.phase);
    oldest.advance();
  };
  for (int unit = range.begin; unit < range.end; unit++, ring.advance()) {
    pace(unit);
    ring.drained().await(ring.phase ^ 1);
    ring.weighted().arriveExpecting(BYTES);
    copyBulk(sharedAddress(ring.unit()), p.weights + int64_t(unit) * BYTES, BYTES, ring.weighted(), policy);
  }
  if (blockIdx.y < p.nextWorkers) {
    pace(range.end);
    prefetchBulk(p.next + int64_t(blockIdx.y) * p.nextWorkerBytes, unitBytes(1), policy);
  }
}

template <int ROWS, int GROUPS>
INLINE void loadActivations(const ProductParams& p, const TensorMap& in, Ring<ROWS, GROUPS> ring) {
  const UnitRange range(p);
  in.prefetch();
  int input = range.begin % p.sums.tileUnits * UNIT_INPUTS;
  awaitPrevious();
  releaseNext();
  for (int unit = range.begin; unit < range.end; unit++, ring.advance()) {
    ring.drained().await(ring.phase ^ 1);
    ring.filled().arriveExpecting(ACTIVATION_BYTES<ROWS>);
    in.copyBox(ring.activations(), input, blockIdx.x * ROWS, ring.filled());
    in.copyBox(ring.activations() + ROWS * BOX_ROW_BYTES, input + BOX_INPUTS, blockIdx.x * ROWS, ring.filled());
    input = input + UNIT_INPUTS < p.inputs ? input + UNIT_INPUTS : 0;
  }
}

template <int ROWS, int GROUPS>
INLINE void multiplyByWarps(TileSums<ROWS>& sums, Ring<ROWS, GROUPS>& ring, int count) {
#pragma unroll 1
  for (int i = 0; i < count; i++, ring.advance()) {
    ring.awaitUnit();
    sums.template multiply<GROUPS>(ring.unit(), ring.activations());
    __syncwarp();
    ring.drained().arriveIf(speaksForWarp());
  }
}

// Each chunk is dequantised while the tensor cores work on the one before it.
template <int ROWS, int GROUPS>
INLINE void multiplyByWarpgroups(TileSums<ROWS>& sums, Ring<ROWS, GROUPS>& ring, int count) {
  Barrier* previous = &ring.drained();
  for (auto& strip : sums.c) pinRegisters(strip);
#pragma unroll 1
  for (int i = 0; i < count; i++, ring.advance()) {
    ring.awaitUnit();
    const uint8_t* unit = ring.unit();
    const uint64_t activations = swizzledOperand(ring.activations());
    Dequantiser dequantiser;
    uint4 nibbles = *reinterpret_cast<const uint4*>(unit + chunkOffset(0));
#pragma unroll
    for (int chunk = 0; chunk < UNIT_CHUNKS; chunk++) {
      if (chunk < GROUPS) dequantiser.loadGroup(unit, chunk);
      uint32_t a[STEPS][STRIPS][4];
      dequantiser.expand(nibbles, a);
      if (chunk + 1 < UNIT_CHUNKS) nibbles = *reinterpret_cast<const uint4*>(unit + chunkOffset(chunk + 1));
      for (auto& step : a) for (auto& strip : step) pinRegisters(strip);
      wgmmaBegin();
#pragma unroll
      for (int step = 0; step < STEPS; step++) {
        const uint64_t operand = activations + activationOffset<ROWS>(0, chunk * 4 + step * 2) / 16;
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) wgmma<ROWS>(sums.c[strip], a[step][strip], operand);
      }
      wgmmaCommit();
      wgmmaAwait<1>();
      if (chunk == 0) previous->arriveIf(i > 0 && speaksForWarp());  // only now is its last chunk done
    }
    previous = &ring.drained();
  }
  wgmmaAwait<0>();
  for (auto& strip : sums.c) pinRegisters(strip);
  previous->arriveIf(speaksForWarp());
}

template <int ROWS, int GROUPS>
INLINE void product(const ProductParams& p, const TensorMap& in) {
  extern __shared__ __align__(1024) uint8_t memory[];
  Ring<ROWS, GROUPS> ring{memory, p.stages};
  if (threadIdx.x < p.stages) {
    ring.barriers().weighted[threadIdx.x].init(1);
    ring.barriers().filled[threadIdx.x].init(1);
    ring.barriers().drained[threadIdx.x].init(PRODUCT_WARPS);
    fenceAsyncReaders();
  }
  __syncthreads();

  // The shuffle shows the compiler that a warp agrees, so that descriptors can live in uniform registers.
  if (__shfl_sync(ALL_LANES, threadIdx.x / WARP, 0) >= PRODUCT_WARPS) {
    // 128 x 40 + 256 x 232 registers are the 384 x 168 that the block started with.
    if constexpr (BORROWS_REGISTERS<ROWS>) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == PRODUCT_THREADS) loadWeights(p, ring);
    if (threadIdx.x == PRODUCT_THREADS + WARP) loadActivations(p, in, ring);
  } else {
    if constexpr (BORROWS_REGISTERS<ROWS>) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    // These threads need no awaitPrevious: they write only what they computed from activations loaded after it.
    eachTile<ROWS>(p, UnitRange(p), [&](TileSums<ROWS>& sums, int count) {
      if constexpr (ROWS > 8) {  // one mma wide, a warp is quicker on its own
        multiplyByWarpgroups(sums, ring, count);
      } else {
        multiplyByWarps(sums, ring, count);
      }
    });
  }
}

#define PRODUCT(ROWS, GROUPS)                                           \
  KERNEL __launch_bounds__(THREADS<ROWS>, 1) product_##ROWS##_##GROUPS( \
      const ProductParams p, const __grid_constant__ TensorMap in) {    \
    product<ROWS, GROUPS>(p, in);                                       \
  }

PRODUCT(8, 1) PRODUCT(16, 1) PRODUCT(24, 1) PRODUCT(32, 1) PRODUCT(40, 1) PRODUCT(48, 1) PRODUCT(56, 1) PRODUCT(64, 1)
PRODUCT(72, 1) PRODUCT(80, 1) PRODUCT(88, 1) PRODUCT(96, 1) PRODUCT(104, 1) PRODUCT(112, 1) PRODUCT(120, 1)
PRODUCT(128, 1)
PRODUCT(8, 4) PRODUCT(16, 4) PRODUCT(32, 4) PRODUCT(64, 4) PRODUCT(128, 4)
