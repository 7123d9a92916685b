// What attend.cu and attend_invariant.cu share. The grid is (key heads, workers).
#pragma once

#include "attend_stage.cuh"

// Calls visit(item, copies, shared memory) for each of the worker's items.
template <class Visit>
INLINE void eachOwnItem(const AttendParams& p, Visit visit) {
  extern __shared__ __align__(128) uint8_t memory[];
  if (!hasWork(p.batch->workers)) return;
  if (p.sinks) asm volatile("prefetch.global.L2 [%0];" ::"l"(p.sinks + blockIdx.x * p.group));
  const AttendItem* items = attendItems(p.batch);
  TileCopies copies;
  for (int index = blockIdx.y; index >= 0; index = items[index].next) {
    visit(items[index], copies, memory);
#if HOPPER
    fenceAsyncReaders();
#endif
    __syncthreads();  // the next item lays shared memory out anew
  }
}

// Adds a tile's share to the scores of its 16 keys, or to the sums, straight from the cache's own form.
template <class Layout>
INLINE void scoreTile(float* scores, const WarpQueries<Layout::HEAD>& state, const uint8_t* tile) {
  eachFragment<Layout::KEY, Layout::FRAGMENTS>(
      tile, [&](int i, uint32_t b0, uint32_t b1) { mma(scores + i % 2 * 4, state.q[i / 2], b0, b1); });
}

template <class Layout>
INLINE void accumulateTile(WarpQueries<Layout::HEAD>& state, const uint32_t (&weights)[4], const uint8_t* tile) {
  eachFragment<Layout::VALUE, Layout::FRAGMENTS>(
      tile + Layout::KEY_BYTES, [&](int i, uint32_t b0, uint32_t b1) { mma(state.sums.out + 4 * i, weights, b0, b1); });
}

// An item's keys, for warps that each have 16 queries of their own. Each widens its tile of a stage for all.
template <class Layout>
class WidenedKeys {
 public:
  INLINE WidenedKeys(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory)
      : stage{memory}, ring(p, item, copies, memory + Stage::BYTES) {}

  // Takes the item's next keys.
  INLINE void attend(WarpQueries<Layout::HEAD>& state, int firstKey, int endKey, int window) {
#pragma unroll 1
    for (int key = firstKey; key < endKey; key += ATTEND_KEYS) {
      const uint8_t* tile = ring.front(key);
      __syncthreads();  // all have finished with the stage before
      stage.fill(tile, warp);
      ring.refill();
      __syncthreads();
      stage.attend(state, key, window);
    }
  }

 private:
  using Stage = WideStage<Layout>;
  const Stage stage;
  const int warp = warpIndex();
  TileRing<Layout, Teams<Layout::HEAD>::RING_BYTES - Stage::BYTES> ring;
};

// The same for teams. A widened stage of such heads has no room beside the rings, so all read those.
template <class Layout>
class SlicedKeys {
 public:
  INLINE SlicedKeys(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory)
      : memory(memory), hasQueries(Block::team(warp) * WARP_QUERIES < __shfl_sync(ALL_LANES, item.queries, 0)),
        ring(p, item, copies, memory) {}

  INLINE void attend(WarpQueries<Layout::HEAD>& state, int firstKey, int endKey, int window) {
#pragma unroll 1
    for (int key = firstKey; key < endKey; key += Block::KEYS) {
      const uint8_t* own = ring.front(key);
      __syncthreads();  // every tile of the stage is there
      if (hasQueries) {
        float scores[TILES * 8] = {};
#pragma unroll
        for (int i = 0; i < TILES; i++) scoreTile<Layout>(scores + 8 * i, state, ring.beside(own, i));
        Block::addUp(scores, memory, warp);
        uint32_t weights[TILES][4];
        state.weigh(scores, key, window, weights);
#pragma unroll
        for (int i = 0; i < TILES; i++) accumulateTile<Layout>(state, weights[i], ring.beside(own, i));
      }
      __syncthreads();
      ring.refill();
    }
  }

 private:
  using Block = Teams<Layout::HEAD>;
  static constexpr int TILES = Block::COUNT;
  uint8_t* const memory;
  const int warp = warpIndex();
  const bool hasQueries;
  TileRing<Layout, Block::RING_BYTES> ring;
};

template <class Layout>
using SharedKeys = std::conditional_t<Layout::SLICES == 1, WidenedKeys<Layout>, SlicedKeys<Layout>>;

// Where a warp's queries and dims begin, if its team has queries of its own.
template <class Layout>
struct OwnShare {
  const int warp = warpIndex();
  const int query = Teams<Layout::HEAD>::team(warp) * WARP_QUERIES;
  const int fragment = Teams<Layout::HEAD>::slice(warp) * Layout::FRAGMENTS;
};

INLINE const MergeItem* mergeItems(const BatchHeader* batch) {
  return reinterpret_cast<const MergeItem*>(batchWords(batch) + batch->mergeOffset);
}

template <int HEAD>
INLINE uint16_t* mergedRow(const AttendParams& p, const MergeItem& item) {
  return p.out + (int64_t(item.row) * p.cache.queryHeads + blockIdx.x * p.group + item.head) * HEAD;
}
