// Grouped products by mma.sync: for small groups on Hopper, and for all elsewhere.
//
// The grid is (outputs, groups). A block has one warp for every 8 rows of a group, and so only a slice of each unit:
// one row's eight experts then make hundreds of blocks, with no need to cut a sum. All threads both copy and multiply,
// over a ring whose stages hold the activations, the slice's weights, and its scales.
#include "grouped.cuh"

// A format, for a block that has only WARPS of a unit's warps. Scales that follow the weights lie where a unit's first
// warps have theirs.
template <class Format, int WARPS>
struct Slice : Format {
  static constexpr int THREADS = WARPS * WARP;
  static constexpr int SCALES_OFFSET = Format::groupOffset(0), SCALE_BYTES = Format::UNIT_BYTES - SCALES_OFFSET;
  static constexpr int WARP_BYTES = SCALES_OFFSET / PRODUCT_WARPS, WEIGHT_BYTES = WARPS * WARP_BYTES;
  static constexpr int BYTES = WEIGHT_BYTES + SCALE_BYTES;

  struct Halves : Format::Halves {
    INLINE void loadGroup(const uint8_t* slice, int group) {
      Format::Halves::loadGroup(SCALE_BYTES > 0 ? slice + WEIGHT_BYTES - SCALES_OFFSET : slice, group);
    }
  };

  // A thread's share of copying the slices of one unit after another. Each warp copies its own weights.
  class Copier {
   public:
    INLINE Copier(const ExpertTile<Format>& tile, int firstWarp)
        : weights(tile.first + firstWarp * WARP_BYTES + weightsPlace()), unitBytes(tile.unitBytes),
          stored(firstWarp * WARP_BYTES + weightsPlace() < unitBytes),
          scales(tile.first + SCALES_OFFSET + scalesPlace() + firstWarp * (takesZeros() ? 16 : 64)) {}

    INLINE void copyNext(uint32_t to, bool wanted) {
#pragma unroll
      for (int offset = 0; offset < WARP_BYTES; offset += WARP * 16) {
        const bool within = offset + threadIdx.x % WARP * 16 < WARP_BYTES;
        copy16If(wanted && stored && within, to + weightsPlace() + offset, weights + offset);
      }
      if (SCALE_BYTES > 0) copy16If(wanted && scalesPlace() < SCALE_BYTES, to + WEIGHT_BYTES + scalesPlace(), scales);
      weights += unitBytes, scales += unitBytes;
    }

   private:
    static INLINE int weightsPlace() { return threadIdx.x / WARP * WARP_BYTES + threadIdx.x % WARP * 16; }
    // Of each group a warp has four pieces of scales and, in int4, one of zeros.
    static INLINE bool takesZeros() { return threadIdx.x % (5 * WARPS) >= 4 * WARPS; }
    static INLINE int scalesPlace() {
      const int group = threadIdx.x / (5 * WARPS), piece = threadIdx.x % (5 * WARPS);
      return group * GROUP_BYTES + (takesZeros() ? int4_whole::ZEROS_OFFSET + (piece - 4 * WARPS) * 16 : piece * 16);
    }

    const uint8_t* weights;
    int unitBytes;
    bool stored;
    const uint8_t* scales;
  };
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
  typename Weights::Copier weights(tile, firstOutput % TILE_OUTPUTS / WARP);
  const Gatherer gatherer(p, group);
  const ThreadOutputs<Format> outputs(p, group.expert, firstOutput);
  const auto copyWeights = [&](uint32_t to, int unit) { weights.copyNext(to + ACTIVATION_BYTES, unit < units); };
  const auto copyActivations = [&](uint32_t to, int unit) {
    gatherer.copy(to, unit, unit < units);
    commitCopies();  // even if empty, so that awaitCopies counts units
  };

  // The second product's weights arrive while the first still runs. Activations would wait for all of them, since a
  // thread's copies are awaited in order, so the first product asks for one unit of each at a time.
  uint32_t stage = sharedAddress(ring), refilled = stage + (STAGES - 1) * STAGE_BYTES;
  for (int unit = 0; unit < STAGES - 1 && !p.gated; unit++) copyWeights(stage + unit * STAGE_BYTES, unit);
  awaitPrevious();
  for (int unit = 0; unit < STAGES - 1; unit++) {
    if (p.gated) copyWeights(stage + unit * STAGE_BYTES, unit);
    copyActivations(stage + unit * STAGE_BYTES, unit);
  }

  // One row leaves a scheduler a single warp, which waits out every latency. So the loop has no branch within it, and
  // carries its addresses along.
  TileSums<ROWS> sums;
#pragma unroll 1
  for (int unit = 0, stagesLeft = STAGES - 1; unit < units; unit++) {
    awaitCopies<STAGES - 2>();
    __syncthreads();  // this unit has arrived for all, and all have left the stage that is refilled next
    copyWeights(refilled, unit + STAGES - 1);
    copyActivations(refilled, unit + STAGES - 1);
    sums.template multiply<Weights>(static_cast<uint8_t*>(__cvta_shared_to_generic(stage + ACTIVATION_BYTES)), stage);
    refilled = stage;
    stage += stagesLeft > 0 ? STAGE_BYTES : (1 - STAGES) * STAGE_BYTES;
    stagesLeft = stagesLeft > 0 ? stagesLeft - 1 : STAGES - 1;
  }
  outputs.store(p, group, sums);
}

// groupedStages in Go chooses among these.
#define GROUPED(ROWS, STAGES, FORMAT)                                                              \
  KERNEL __launch_bounds__(ROWS * 4) grouped_##ROWS##_##STAGES##_##FORMAT(const GroupedParams p) { \
    groupedProduct<ROWS, STAGES, FORMAT>(p);                                                       \
  }
#define EACH_FORMAT(...)                                                         \
  GROUPED(__VA_ARGS__, fp16) GROUPED(__VA_ARGS__, fp8) GROUPED(__VA_ARGS__, fp4) \
  GROUPED(__VA_ARGS__, int4_whole) GROUPED(__VA_ARGS__, int4_fine)

EACH_FORMAT(8, 8) EACH_FORMAT(16, 6)
#if HOPPER
GROUPED(8, 12, fp16) GROUPED(8, 3, int4_whole)
#else
EACH_FORMAT(32, 4) EACH_FORMAT(64, 2)
#endif
