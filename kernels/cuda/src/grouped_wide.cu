// Grouped products by wgmma, for large groups on Hopper and for FP8 arithmetic.
//
// A task is a group and a tile, and the blocks take tasks in turn, through one ring that never empties between them.
// The copy engine cannot gather rows, so a whole warpgroup does; two others multiply, with the narrowest instruction
// that covers the group.
#include "common.cuh"

#if HOPPER

#include "grouped.cuh"
#include "product_fp8.cuh"
#include "product_ring.cuh"

constexpr int LOADERS = WIDE_GROUP_THREADS - PRODUCT_THREADS;
constexpr int ROW_STEP = 32;  // each size is a copy of the loop, and fewer rows than this are bound by memory

template <class Format, int SIZE>
struct GroupRing : Ring<SIZE == 1 ? FP8_GROUP_ROWS : WIDE_GROUP_ROWS, Format, SIZE> {
  static constexpr bool ROUNDED = SIZE == 1;
  using Gatherer = RowGatherer<GroupRing::ROWS, Format, SIZE, LOADERS>;
};

// Calls visit(group, tile) for the block's tasks. Neighbouring blocks have the same activations or the same weights,
// and ask L2 for them at about the same time.
template <class Visit>
INLINE void eachTask(const GroupedParams& p, Visit visit) {
  const int tiles = (p.stack.outputs + TILE_OUTPUTS - 1) / TILE_OUTPUTS;
  for (int task = blockIdx.x; task < p.grouping.maxGroups * tiles; task += gridDim.x) {
    Group group = groupAt(p.grouping, task / tiles);
    group.rows = __shfl_sync(ALL_LANES, group.rows, 0);  // so that descriptors can live in uniform registers
    if (group.rows == 0) return;
    visit(group, task % tiles);
  }
}

template <class Ring>
INLINE void loadTask(const GroupedParams& p, Ring& ring, Group group, int tile) {
  const ExpertTile<typename Ring::Format> weights(p.stack, group.expert, tile);
  const typename Ring::Gatherer gatherer(p, group);
#pragma unroll 1
  for (int unit = 0; unit < p.stack.tileUnits; unit++, ring.advance()) {
    ring.drained().await(ring.phase ^ 1);
    if (threadIdx.x == PRODUCT_THREADS) {
      ring.weighted().arriveExpecting(weights.unitBytes);
      copyBulk(sharedAddress(ring.unit()), weights.unit(unit), weights.unitBytes, ring.weighted(),
               cachePolicy(group.alone));
    }
    gatherer.copy(ring.activations(), unit);
    ring.filled().arriveAfterCopies();
  }
}

// While one warpgroup loads and dequantises, the other has the tensor cores. Overlapping those within a warpgroup, as
// product_hopper.cuh does, makes the assembler serialise every wgmma of a kernel that has over two sizes of them.
template <class Format, int ROWS>
INLINE void multiplyUnit(TileSums<ROWS>& sums, const uint8_t* unit, uint64_t activations) {
  constexpr int BATCH = 2 * STEPS;  // as many operands as fit beside the widest sums
  typename Format::Halves halves;
#pragma unroll
  for (int first = 0; first < CHUNKS<Format> * STEPS; first += BATCH) {
    uint32_t a[BATCH][STRIPS][4];
#pragma unroll
    for (int i = 0; i < BATCH; i += STEPS) {
      const int chunk = (first + i) / STEPS;
      if (chunk < Format::GROUPS) halves.loadGroup(unit, chunk);
      const auto stored = Format::load(unit, chunk);
#pragma unroll
      for (int step = 0; step < STEPS; step++) halves.expand(stored, step, a[i + step]);
    }
    for (auto& step : a) for (auto& strip : step) pinRegisters(strip);
    for (auto& strip : sums.c) pinRegisters(strip);
    wgmmaBegin();
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const uint64_t operand = activations + activationOffset<WIDE_GROUP_ROWS>(0, (first + i) * 2) / 16;
#pragma unroll
      for (int strip = 0; strip < STRIPS; strip++) wgmma<ROWS>(sums.c[strip], a[i][strip], operand);
    }
    wgmmaCommit();
    wgmmaAwait<0>();
    for (auto& strip : sums.c) pinRegisters(strip);
  }
}

// Gives the sums of FP8 arithmetic what multiplyRounded leaves out.
template <class Format, int ROWS>
INLINE void scaleRows(TileSums<ROWS>& sums, const GroupedParams& p, Group group) {
  int rows[ROWS / 4];
#pragma unroll
  for (int i = 0; i < ROWS / 4; i++) rows[i] = firstGroupRow() + i / 2 * 8 + i % 2;
  findInputs(rows, p, group);
#pragma unroll
  for (int i = 0; i < ROWS / 4; i++) {
    const float scale = __ldcg(p.rowScales + rows[i]) * Format::Bytes::MISSING_FACTOR;
    for (auto& strip : sums.c) strip[i / 2 * 4 + i % 2] *= scale, strip[i / 2 * 4 + i % 2 + 2] *= scale;
  }
}

// The group has at most ROWS rows.
template <int ROWS, class Ring>
INLINE void runTask(const GroupedParams& p, Ring& ring, Group group, int tile) {
  if constexpr (ROWS > ROW_STEP) {
    if (group.rows <= ROWS - ROW_STEP) return runTask<ROWS - ROW_STEP>(p, ring, group, tile);
  }
  using Format = typename Ring::Format;
  const ThreadOutputs<Format> outputs(p, group.expert, tile * TILE_OUTPUTS);
  SingleSums<ROWS> sums;
#pragma unroll 1
  for (int unit = 0; unit < p.stack.tileUnits; unit++, ring.advance()) {
    ring.awaitUnit();
    fenceAsyncReaders();  // the activations did not come through the copy engine
    if constexpr (Ring::ROUNDED) {
      multiplyRounded<ROWS, Format>(sums, ring.unit(), swizzledOperand(ring.activations()));
    } else {
      multiplyUnit<Format>(sums, ring.unit(), swizzledOperand(ring.activations()));
    }
    ring.drained().arriveIf(speaksForWarp());
  }
  if constexpr (Ring::ROUNDED) scaleRows<Format>(sums, p, group);
  outputs.store(p, group, sums);
}

template <class Ring>
INLINE void groupedProduct(const GroupedParams& p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  Ring ring{{memory, p.stages}};
  if (threadIdx.x < p.stages) {
    ring.barriers().weighted[threadIdx.x].init(1);
    ring.barriers().filled[threadIdx.x].init(LOADERS);
    ring.barriers().drained[threadIdx.x].init(PRODUCT_WARPS);
    fenceAsyncReaders();
  }
  __syncthreads();
  awaitPrevious();
  releaseNext();  // see grouping.cuh

  // 128 x 40 + 256 x 232 registers are the 384 x 168 that the block started with.
  if (__shfl_sync(ALL_LANES, threadIdx.x / WARP, 0) >= PRODUCT_WARPS) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    eachTask(p, [&](Group group, int tile) { loadTask(p, ring, group, tile); });
    commitCopies();
    awaitCopies<0>();  // a thread must outlive its copies
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    eachTask(p, [&](Group group, int tile) { runTask<Ring::ROWS>(p, ring, group, tile); });
  }
}

#define GROUPED(NAME, FORMAT, SIZE)                                                        \
  KERNEL __launch_bounds__(WIDE_GROUP_THREADS, 1) NAME##_##FORMAT(const GroupedParams p) { \
    groupedProduct<GroupRing<FORMAT, SIZE>>(p);                                            \
  }
GROUPED(grouped, fp16, 2) GROUPED(grouped, fp8, 2) GROUPED(grouped, fp4, 2)
GROUPED(grouped, int4_whole, 2) GROUPED(grouped, int4_fine, 2)
GROUPED(rounded, int4_whole, 1) GROUPED(rounded, int4_fine, 1) GROUPED(rounded, fp8, 1)

#endif
