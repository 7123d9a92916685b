// Paged attention. The host cuts the batch into equal runs of work (attention_plan.go); the grid is (key heads,
// workers). All of a sequence's new tokens and all the query heads of a key head share one read of the cache.
//
// Of each stage of keys, a team of warps (attend_teams.cuh) fetches one tile. What happens next depends on the item:
//
//   up to 16 queries (a decode)              more (a verification, or a chunk)
//   every team has all the queries, takes    every team has 16 queries and needs all the tiles, which
//   its own tile straight from the ring,     attend_block.cuh shares out
//   and the teams' results are merged
#include "attend_block.cuh"

template <class Layout>
INLINE void attendNarrow(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory) {
  using Queries = WarpQueries<Layout::HEAD>;
  using Block = Teams<Layout::HEAD>;
  const int warp = warpIndex(), team = Block::team(warp), slice = Block::slice(warp);
  TileRing<Layout, Block::RING_BYTES> ring(p, item, copies, memory);
  Queries state(p, item, 0, slice * Layout::FRAGMENTS);
  for (int key = item.firstKey, endKey = item.endKey; key < endKey; key += Block::KEYS) {
    const uint8_t* tile = ring.front(key);
    float scores[8] = {};
    scoreTile<Layout>(scores, state, tile);
    Block::addUp(scores, memory, warp, key / Block::KEYS % 2);
    uint32_t weights[1][4];
    state.weigh(scores, key + team * TILE_TOKENS, p.window, weights);
    accumulateTile<Layout>(state, weights[0], tile);
    ring.refill();
  }

  const auto spilled = [&](int of) { return reinterpret_cast<float4*>(memory) + of * Queries::Sums::SPILL_VECTORS; };
  __syncthreads();
  state.sums.spill(spilled(warp));
  __syncthreads();
  // For a warp: whole LANE_PAIRS.
  constexpr int SHARE = Layout::FRAGMENTS % 4 == 0 ? SLICE_DIMS / 8 / Block::COUNT : Layout::FRAGMENTS;
  const int firstFragment = team * SHARE;
  if (firstFragment >= Layout::FRAGMENTS) return;
  RunningSums<Layout::HEAD, SHARE> merged;
#pragma unroll
  for (int from = 0; from < Block::COUNT; from++) merged.absorb(spilled(Block::warpOf(from, slice)), firstFragment);
  merged.store(p, item, item.partial, 0, slice * Layout::FRAGMENTS + firstFragment);
}

template <class Layout>
INLINE void attendWide(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory) {
  const OwnShare<Layout> first;
  SharedKeys<Layout> keys(p, item, copies, memory);
  WarpQueries<Layout::HEAD> state(p, item, first.query, first.fragment);
  keys.attend(state, item.firstKey, item.endKey, p.window);
  state.sums.store(p, item, item.partial, first.query, first.fragment);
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

#define ATTEND(HEAD, KEY, VALUE)                                                                            \
  KERNEL __launch_bounds__(Teams<HEAD>::THREADS, HEAD > SLICE_DIMS ? 1 : HOPPER ? ATTEND_BLOCKS_PER_SM : 2) \
      attend_##HEAD##_##KEY##_##VALUE(const __grid_constant__ AttendParams p) {                             \
    attend<CacheLayout<HEAD, KEY, VALUE>>(p);                                                               \
  }
FOR_EACH_CACHE_LAYOUT(ATTEND)

// Finishes the queries whose keys were split. A warp takes 16 dims of one query: its lanes are 8 parts x 4 vectors,
// so that the dozens of parts of a long context are in flight together.
template <int HEAD>
INLINE void merge(const AttendParams& p) {
  constexpr int RUNS = HEAD / 16, BLOCK_WARPS = ROW_THREADS / WARP, PART_LANES = 8, IN_FLIGHT = 7;
  releaseNext();
  const MergeItem* items = mergeItems(p.batch);
  const int lane = threadIdx.x % WARP, kvHead = blockIdx.x, jobs = p.batch->merges * RUNS;
  for (int job = blockIdx.y * BLOCK_WARPS + threadIdx.x / WARP; job < jobs; job += gridDim.y * BLOCK_WARPS) {
    const MergeItem item = items[job / RUNS];
    const int dim = job % RUNS * 16 + lane % 4 * 4;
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
    const float scale = resultScale(p, [&] { return item.head; }, largest, total);
    if (lane < 4) storeHalves(mergedRow<HEAD>(p, item) + dim, out * scale);
  }
  if (blockIdx.y == 0) awaitPrevious();  // with nothing to merge too, the next kernel counts on this one's end
}

#define MERGE(HEAD) \
  KERNEL __launch_bounds__(ROW_THREADS, 4) merge_##HEAD(const AttendParams p) { merge<HEAD>(p); }
FOR_EACH_HEAD(MERGE)
