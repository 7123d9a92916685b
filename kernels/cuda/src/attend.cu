// Paged attention. The host cuts the batch into equal runs of work (attention_plan.go); the grid is (key heads,
// workers). All of a sequence's new tokens and all the query heads of a key head share one read of the cache.
//
// Each warp streams every fourth tile of the keys through a ring of its own. What happens next depends on the item:
//
//   up to 16 queries (a decode)              up to 64 (a verification, or a short chunk)
//   every warp has all the queries, takes    every warp has 16 queries and needs all four tiles, so each widens its
//   its own tile straight from the ring,     tile to fp16 once, in shared memory, for the others
//   and the four results are merged
#include "attend_block.cuh"

template <class Layout>
INLINE void attendNarrow(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory) {
  using Queries = WarpQueries<Layout::HEAD>;
  const int warp = warpIndex();
  TileRing<Layout, Layout::HEAD * ATTEND_SHARED_PER_DIM> ring(p, item, copies, memory);
  Queries state(p, item, 0);
  for (int key = item.firstKey, endKey = item.endKey; key < endKey; key += ATTEND_KEYS) {
    const uint8_t* tile = ring.front(key);
    float scores[8] = {};
    eachFragment<Layout::KEY, Layout::FRAGMENTS>(
        tile, [&](int i, uint32_t b0, uint32_t b1) { mma(scores + i % 2 * 4, state.q[i / 2], b0, b1); });
    uint32_t weights[1][4];
    state.weigh(scores, key + warp * TILE_TOKENS, p.window, weights);
    eachFragment<Layout::VALUE, Layout::FRAGMENTS>(tile + Layout::KEY_BYTES, [&](int i, uint32_t b0, uint32_t b1) {
      mma(state.sums.out + 4 * i, weights[0], b0, b1);
    });
    ring.refill();
  }

  float4* spilled = reinterpret_cast<float4*>(memory);
  __syncthreads();
  state.sums.spill(spilled + warp * Queries::Sums::SPILL_VECTORS);
  __syncthreads();
  constexpr int SHARE = Layout::FRAGMENTS % 4 == 0 ? 4 : Layout::FRAGMENTS;  // for a warp: whole LANE_PAIRS
  const int firstFragment = warp * SHARE;
  if (firstFragment >= Layout::FRAGMENTS) return;
  RunningSums<Layout::HEAD, SHARE> merged;
#pragma unroll
  for (int from = 0; from < WARPS; from++) merged.absorb(spilled + from * Queries::Sums::SPILL_VECTORS, firstFragment);
  merged.store(p, item, item.partial, 0, firstFragment);
}

template <class Layout>
INLINE void attendWide(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory) {
  const int firstQuery = warpIndex() * WARP_QUERIES;
  WideKeys<Layout> keys(p, item, copies, memory);
  WarpQueries<Layout::HEAD> state(p, item, firstQuery);
  keys.attend(state, item.firstKey, item.endKey, p.window);
  state.sums.store(p, item, item.partial, firstQuery);
}

template <class Layout>
INLINE void attend(const AttendParams& p) {
  eachOwnItem(p, [&](const AttendItem& item, TileCopies& copies, uint8_t* memory) {
    const bool narrow = __shfl_sync(ALL_LANES, item.queries, 0) <= WARP_QUERIES;
    if (narrow) {
      attendNarrow<Layout>(p, item, copies, memory);
    } else {
      attendWide<Layout>(p, item, copies, memory);
    }
  });
}

#define ATTEND(HEAD, KEY, VALUE)                                                                                  \
  KERNEL __launch_bounds__(ATTEND_THREADS, HOPPER ? ATTEND_BLOCKS_PER_SM : 2) attend_##HEAD##_##KEY##_##VALUE(    \
      const __grid_constant__ AttendParams p) {                                                                   \
    attend<CacheLayout<HEAD, KEY, VALUE>>(p);                                                                     \
  }
FOR_EACH_CACHE_LAYOUT(ATTEND)

// Finishes the queries whose keys were split. A warp takes 16 dims of one query: its lanes are 8 parts x 4 vectors,
// so that the dozens of parts of a long context are in flight together.
template <int HEAD>
INLINE void merge(const AttendParams& p) {
  constexpr int SLICES = HEAD / 16, BLOCK_WARPS = ROW_THREADS / WARP, PART_LANES = 8, IN_FLIGHT = 7;
  releaseNext();
  const MergeItem* items = mergeItems(p.batch);
  const int lane = threadIdx.x % WARP, kvHead = blockIdx.x, jobs = p.batch->merges * SLICES;
  for (int job = blockIdx.y * BLOCK_WARPS + threadIdx.x / WARP; job < jobs; job += gridDim.y * BLOCK_WARPS) {
    const MergeItem item = items[job / SLICES];
    const int dim = job % SLICES * 16 + lane % 4 * 4;
    awaitPrevious();
    float largest = NO_SCORE, total = 0;
    float4 out = {};
    const auto add = [&](float2 weight, float4 values) {
      const float raised = fmaxf(largest, weight.x);
      const float mine = fastExp2(largest - raised), theirs = fastExp2(weight.x - raised);
      largest = raised;
      total = total * mine + weight.y * theirs;
      out = out * mine + values * theirs;
    };
    for (int base = lane / 4; base < item.partials; base += PART_LANES * IN_FLIGHT) {
      float2 weights[IN_FLIGHT];
      float4 values[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        const int part = base + i * PART_LANES;
        const float* row = partialRow<HEAD>(p, item.firstPartial + part * item.stride, kvHead);
        weights[i] = part < item.partials ? __ldcg(reinterpret_cast<const float2*>(row + HEAD)) : float2{largest, 0};
        values[i] = part < item.partials ? load4(row + dim) : float4{};
      }
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) add(weights[i], values[i]);
    }
    for (int distance = 4; distance < WARP; distance *= 2) {
      const auto other = [&](float x) { return __shfl_xor_sync(ALL_LANES, x, distance); };
      add({other(largest), other(total)}, {other(out.x), other(out.y), other(out.z), other(out.w)});
    }
    if (lane < 4) storeHalves(mergedRow<HEAD>(p, item) + dim, out * (p.outScale / total));
  }
  if (blockIdx.y == 0) awaitPrevious();  // with nothing to merge too, the next kernel counts on this one's end
}

KERNEL __launch_bounds__(ROW_THREADS, 4) merge_64(const AttendParams p) { merge<64>(p); }
KERNEL __launch_bounds__(ROW_THREADS, 4) merge_80(const AttendParams p) { merge<80>(p); }
KERNEL __launch_bounds__(ROW_THREADS, 4) merge_96(const AttendParams p) { merge<96>(p); }
KERNEL __launch_bounds__(ROW_THREADS, 4) merge_128(const AttendParams p) { merge<128>(p); }
