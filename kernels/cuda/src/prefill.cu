// Attention for long chunks of a prompt, on Hopper, with heads of one slice. The grid is (key heads, workers), one
// block to a multiprocessor.
//
// In attend.cu, widening the keys and values costs as much as multiplying them. Here one warpgroup only fetches and
// widens, and three others share its work, each with 64 queries. They wait for nothing but their stage, so one's
// softmax falls beside the others' products.
#include "attend_stage.cuh"

#if HOPPER

constexpr int CONSUMERS = PREFILL_QUERIES / ATTEND_QUERIES;
static_assert(PREFILL_THREADS == (1 + CONSUMERS) * ATTEND_THREADS);

// A place in the ring of widened stages. It goes on from one item to the next.
template <class Layout>
struct StageRing {
  static constexpr int STAGES = 4, BYTES = STAGES * WideStage<Layout>::BYTES;
  uint8_t* memory;
  unsigned turn = 0;

  static INLINE Barrier& filled(unsigned turn) {
    __shared__ Barrier barriers[STAGES];
    return barriers[turn % STAGES];
  }
  static INLINE Barrier& drained(unsigned turn) {
    __shared__ Barrier barriers[STAGES];
    return barriers[turn % STAGES];
  }
  INLINE int phase() const { return turn / STAGES % 2; }
  INLINE WideStage<Layout> stage() const { return {memory + turn % STAGES * WideStage<Layout>::BYTES}; }
};

template <class Visit>
INLINE void eachItem(const AttendParams& p, Visit visit) {
  const AttendItem* items = attendItems(p.batch);
  for (int index = p.batch->firstPrefillItem + blockIdx.y; index >= 0; index = items[index].next) visit(items[index]);
}

// The producer is some stages ahead, so this spares the consumers a trip to memory between two items.
template <int HEAD>
INLINE void prefetchQueries(const AttendParams& p, const AttendItem& item) {
  constexpr int LINE_DIMS = 64;
  for (int query = threadIdx.x; query < item.queries; query += ATTEND_THREADS) {
    const uint16_t* row = p.queries + queryOffset<HEAD>(p, item, query);
    for (int dim = 0; dim < HEAD; dim += LINE_DIMS) asm volatile("prefetch.global.L2 [%0];" ::"l"(row + dim));
  }
}

template <class Layout>
INLINE void produce(const AttendParams& p, StageRing<Layout> stages) {
  constexpr int TILE_RING_BYTES = Layout::HEAD * PREFILL_SHARED_PER_DIM - StageRing<Layout>::BYTES;
  const int warp = warpIndex();
  TileCopies copies;
  eachItem(p, [&](const AttendItem& item) {
    prefetchQueries<Layout::HEAD>(p, item);
    TileRing<Layout, TILE_RING_BYTES> tiles(p, item, copies, stages.memory + StageRing<Layout>::BYTES);
    for (int key = item.firstKey, endKey = item.endKey; key < endKey; key += ATTEND_KEYS, stages.turn++) {
      const uint8_t* tile = tiles.front(key);
      stages.drained(stages.turn).await(stages.phase() ^ 1);
      stages.stage().fill(tile, warp);
      tiles.refill();
      stages.filled(stages.turn).arriveIf(speaksForWarp());
    }
  });
}

template <class Layout>
INLINE void consume(const AttendParams& p, StageRing<Layout> stages) {
  const int firstQuery = (warpIndex() - WARPS) * WARP_QUERIES;
  awaitPrevious();
  eachItem(p, [&](const AttendItem& item) {
    WarpQueries<Layout::HEAD> state(p, item, firstQuery);
    for (int key = item.firstKey, endKey = item.endKey; key < endKey; key += ATTEND_KEYS, stages.turn++) {
      stages.filled(stages.turn).await(stages.phase());
      stages.stage().attend(state, key, p.window);
      stages.drained(stages.turn).arriveIf(speaksForWarp());
    }
    state.sums.store(p, item, item.partial, firstQuery);
  });
}

template <class Layout>
INLINE void prefill(const AttendParams& p) {
  extern __shared__ __align__(128) uint8_t memory[];
  if (!hasWork(p.batch->prefillWorkers)) return;
  const StageRing<Layout> stages{memory};
  if (threadIdx.x < stages.STAGES) {
    stages.filled(threadIdx.x).init(WARPS);
    stages.drained(threadIdx.x).init(CONSUMERS * WARPS);
  }
  __syncthreads();

  // 128 x 32 + 384 x 160 registers are the 512 x 128 that the block started with.
  if (warpIndex() < WARPS) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
    produce(p, stages);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
    consume(p, stages);
  }
}

#define PREFILL(HEAD, KEY, VALUE)                                                   \
  KERNEL __launch_bounds__(PREFILL_THREADS, 1) prefill_##HEAD##_##KEY##_##VALUE(    \
      const __grid_constant__ AttendParams p) {                                     \
    prefill<CacheLayout<HEAD, KEY, VALUE>>(p);                                      \
  }
FOR_EACH_UNSLICED_LAYOUT(PREFILL)

#endif
