// What the attention kernels of one warpgroup to a block share. The grid is (key heads, workers).
#pragma once

#include "attend_stage.cuh"

// Calls visit(item, copies, shared memory) for each of the worker's items.
template <class Visit>
INLINE void eachOwnItem(const AttendParams& p, Visit visit) {
  extern __shared__ __align__(128) uint8_t memory[];
  if (!hasWork(p.batch->workers)) return;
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

// An item's keys, for warps that each have 16 queries of their own. Each widens its tile of a stage for all.
template <class Layout>
class WideKeys {
 public:
  INLINE WideKeys(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory)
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
  TileRing<Layout, Layout::HEAD * ATTEND_SHARED_PER_DIM - Stage::BYTES> ring;
};

INLINE const MergeItem* mergeItems(const BatchHeader* batch) {
  return reinterpret_cast<const MergeItem*>(batchWords(batch) + batch->mergeOffset);
}

template <int HEAD>
INLINE uint16_t* mergedRow(const AttendParams& p, const MergeItem& item) {
  return p.out + (int64_t(item.row) * p.cache.queryHeads + blockIdx.x * p.group + item.head) * HEAD;
}
