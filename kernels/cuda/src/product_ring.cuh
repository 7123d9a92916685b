// What Hopper's products share: two threads keep a ring of units filled through the copy engine, one with weights and
// one with activations, and two warpgroups multiply them.
#pragma once

#include "copy.cuh"
#include "product_tile.cuh"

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
// the barriers. An activation takes SIZE bytes.
template <int ROW_COUNT, class WeightFormat, int SIZE>
struct Ring {
  using Format = WeightFormat;
  static constexpr int ROWS = ROW_COUNT, BOXES = CHUNKS<Format> * CHUNK_INPUTS * SIZE / BOX_ROW_BYTES;
  static constexpr int ACTIVATION_BYTES = BOXES * ROWS * BOX_ROW_BYTES;
  uint8_t* memory;
  int stages;
  int stage = 0, phase = 0;

  INLINE uint32_t activations() const { return sharedAddress(memory) + stage * ACTIVATION_BYTES; }
  INLINE uint8_t* unit() const { return memory + stages * ACTIVATION_BYTES + stage * Format::UNIT_BYTES; }
  INLINE RingBarriers& barriers() const {
    return *reinterpret_cast<RingBarriers*>(memory + stages * (ACTIVATION_BYTES + Format::UNIT_BYTES));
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
template <class Ring>
INLINE void loadWeights(const ProductParams& p, Ring ring) {
  // 4.5 MB over the card: twice what its bandwidth and latency need, so that one unit's end leaves no gap.
  constexpr int IN_FLIGHT = 2, BYTES = Ring::Format::UNIT_BYTES;
  const UnitRange range(p);
  const uint64_t policy = cachePolicy(gridDim.x == 1);
  Ring oldest = ring;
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
    prefetchBulk(p.next + int64_t(blockIdx.y) * p.nextWorkerBytes, Int4<1>::UNIT_BYTES, policy);
  }
}

template <class Ring>
INLINE void loadActivations(const ProductParams& p, const TensorMap& in, Ring ring) {
  const UnitRange range(p);
  in.prefetch();
  int input = range.begin % p.sums.tileUnits * UNIT_INPUTS;
  awaitPrevious();
  releaseNext();
  for (int unit = range.begin; unit < range.end; unit++, ring.advance()) {
    ring.drained().await(ring.phase ^ 1);
    ring.filled().arriveExpecting(Ring::ACTIVATION_BYTES);
#pragma unroll
    for (int box = 0; box < Ring::BOXES; box++) {
      in.copyBox(ring.activations() + box * Ring::ROWS * BOX_ROW_BYTES, input + box * UNIT_INPUTS / Ring::BOXES,
                 blockIdx.x * Ring::ROWS, ring.filled());
    }
    input = input + UNIT_INPUTS < p.inputs ? input + UNIT_INPUTS : 0;
  }
}

// multiply(ring, tile, count) takes count units from the ring, and returns their sums.
template <class Ring, class Multiply>
INLINE void ringProduct(const ProductParams& p, const TensorMap& in, Multiply multiply) {
  constexpr int ROWS = Ring::ROWS;
  extern __shared__ __align__(1024) uint8_t memory[];
  Ring ring{memory, p.stages};
  if (threadIdx.x < p.stages) {
    ring.barriers().weighted[threadIdx.x].init(1);
    ring.barriers().filled[threadIdx.x].init(1);
    ring.barriers().drained[threadIdx.x].init(PRODUCT_WARPS);
    fenceAsyncReaders();
  }
  __syncthreads();

  // The shuffle shows the compiler that a warp agrees, so that descriptors can live in uniform registers.
  if (__shfl_sync(ALL_LANES, threadIdx.x / WARP, 0) >= PRODUCT_WARPS) {
    // 128 x 24 + 256 x 240 registers are the 384 x 168 that the block started with.
    if constexpr (BORROWS_REGISTERS<ROWS>) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == PRODUCT_THREADS) loadWeights(p, ring);
    if (threadIdx.x == PRODUCT_THREADS + WARP) loadActivations(p, in, ring);
  } else {
    if constexpr (BORROWS_REGISTERS<ROWS>) asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    // These threads need no awaitPrevious: they write only what they computed from activations loaded after it.
    eachPart<ROWS>(p, UnitRange(p), [&](int tile, int count) { return multiply(ring, tile, count); });
  }
}

// Defines the kernel that takes ROWS rows to a block, from the including file's function product.
#define PRODUCT(ROWS, FORMAT)                                           \
  KERNEL __launch_bounds__(THREADS<ROWS>, 1) product_##ROWS##_##FORMAT( \
      const ProductParams p, const __grid_constant__ TensorMap in) {    \
    product<ROWS, FORMAT>(p, in);                                       \
  }
