// Grouped products by mma.sync: for small groups on Hopper, and for all elsewhere.
//
// The grid is (outputs, groups). A block has one warp for every 8 rows of a group, and so only a slice of each unit:
// one row's eight experts then make hundreds of blocks, with no need to cut a sum. All threads both copy and multiply,
// over a ring whose stages hold the activations, the slice's weights, and its scales.
#include "grouped.cuh"

// A format, for a block that has only WARPS of a unit's warps. Their scales lie where a unit's first warps have theirs.
template <class Format, int WARPS>
struct Slice : Format {
  static constexpr int THREADS = WARPS * WARP;
  static constexpr int SCALES_OFFSET = Format::groupOffset(0), SCALE_BYTES = Format::UNIT_BYTES - SCALES_OFFSET;
  static constexpr int WARP_BYTES = SCALES_OFFSET / PRODUCT_WARPS, WEIGHT_BYTES = WARPS * WARP_BYTES;
  static constexpr int BYTES = WEIGHT_BYTES + SCALE_BYTES;

  struct Halves : Format::Halves {
    INLINE void loadGroup(const uint8_t* slice, int group) {
      Format::Halves::loadGroup(slice + WEIGHT_BYTES - SCALES_OFFSET, group);
    }
  };

  static INLINE void copy(uint32_t to, const uint8_t* unit, int unitBytes, int firstWarp) {
    // Each warp copies its own weights.
    const int own = threadIdx.x / WARP * WARP_BYTES + threadIdx.x % WARP * 16, stored = firstWarp * WARP_BYTES + own;
    if (stored < unitBytes) {
#pragma unroll
      for (int offset = 0; offset < WARP_BYTES; offset += WARP * 16) {
        if (offset + threadIdx.x % WARP * 16 < WARP_BYTES) copy16(to + own + offset, unit + stored + offset);
      }
    }
    if constexpr (SCALE_BYTES > 0) copyScales(to + WEIGHT_BYTES, unit + SCALES_OFFSET, firstWarp);
  }

 private:
  // Of each group a warp has four pieces of scales and, in int4, one of zeros.
  static INLINE void copyScales(uint32_t to, const uint8_t* scales, int firstWarp) {
    const int group = threadIdx.x / (5 * WARPS), piece = threadIdx.x % (5 * WARPS);
    const bool zeros = piece >= 4 * WARPS;
    const int place = group * GROUP_BYTES + (zeros ? int4_whole::ZEROS_OFFSET + (piece - 4 * WARPS) * 16 : piece * 16);
    if (place < SCALE_BYTES) copy16(to + place, scales + place + firstWarp * (zeros ? 16 : 64));
  }
};

template <int ROWS, int STAGES, class Format>
INLINE void groupedProduct(const GroupedParams& p) {
  using Weights = Slice<Format, ROWS / 8>;
  using Gatherer = RowGatherer<ROWS, Format, 2, Weights::THREADS>;
  constexpr int ACTIVATION_BYTES = Gatherer::BOXES * ROWS * BOX_ROW_BYTES;
  constexpr int STAGE_BYTES = ACTIVATION_BYTES + Weights::BYTES;
  extern __shared__ __align__(128) uint8_t ring[];

  if (p.gated) awaitPrevious();  // see grouping.cuh
  releaseNext();
  const Group group = groupAt(p.grouping, blockIdx.y);
  if (group.rows == 0) return;
  const int firstOutput = blockIdx.x * Weights::THREADS, units = p.stack.tileUnits;
  const ExpertTile<Format> tile(p.stack, group.expert, firstOutput / TILE_OUTPUTS);
  const auto stage = [&](unsigned unit) { return ring + unit % STAGES * STAGE_BYTES; };
  const auto copyWeights = [&](int unit) {
    if (unit >= units) return;
    const uint32_t to = sharedAddress(stage(unit)) + ACTIVATION_BYTES;
    Weights::copy(to, tile.unit(unit), tile.unitBytes, firstOutput % TILE_OUTPUTS / WARP);
  };
  const Gatherer gatherer(p, group);
  const auto copyActivations = [&](int unit) {
    if (unit < units) gatherer.copy(sharedAddress(stage(unit)), unit);
    commitCopies();  // even if empty, so that awaitCopies counts units
  };

  // The second product's weights arrive while the first still runs. Activations would wait for all of them, since a
  // thread's copies are awaited in order, so the first product asks for one unit of each at a time.
  const int early = p.gated ? 0 : STAGES - 1;
  for (int unit = 0; unit < early; unit++) copyWeights(unit);
  awaitPrevious();
  for (int unit = 0; unit < STAGES - 1; unit++) {
    if (unit >= early) copyWeights(unit);
    copyActivations(unit);
  }

  const ThreadOutputs<Format> outputs(p, group.expert, firstOutput);
  TileSums<ROWS> sums;
  for (int unit = 0; unit < units; unit++) {
    awaitCopies<STAGES - 2>();
    __syncthreads();  // this unit has arrived for all, and all have left the stage that is refilled next
    copyWeights(unit + STAGES - 1);
    copyActivations(unit + STAGES - 1);
    sums.template multiply<Weights>(stage(unit) + ACTIVATION_BYTES, sharedAddress(stage(unit)));
  }
  outputs.store(p, group, sums);
}

// groupedStages in Go has the same stages, and their reasons.
#define GROUPED(ROWS, STAGES, FORMAT)                                                  \
  KERNEL __launch_bounds__(ROWS * 4) grouped_##ROWS##_##FORMAT(const GroupedParams p) { \
    groupedProduct<ROWS, STAGES, FORMAT>(p);                                           \
  }
#define EACH_FORMAT(...)                                                         \
  GROUPED(__VA_ARGS__, fp16) GROUPED(__VA_ARGS__, fp8) GROUPED(__VA_ARGS__, fp4) \
  GROUPED(__VA_ARGS__, int4_whole) GROUPED(__VA_ARGS__, int4_fine)
EACH_FORMAT(8, 8) EACH_FORMAT(16, 6)
#if !HOPPER
EACH_FORMAT(32, 4) EACH_FORMAT(64, 2)
#endif
