// Attention whose result for a query depends only on that query and its keys: not on the batch, nor on whether the
// token is read in a prompt, decoded or verified.
//
// Contexts are cut into segments at fixed positions. Each segment begins a softmax of its own, and a query's segments
// are joined one by one, from the first. A block that has all of them does that in its registers; otherwise each is
// stored, and merge does the same arithmetic. Keys that a query cannot see change none of its bits.
#include "attend_block.cuh"

// segmentEnd in Go is the same.
INLINE int segmentEnd(int key) {
  const int doubling = 1 << (31 - __clz(key | 1));
  return (key | (max(int(SHORTEST_SEGMENT), doubling / DOUBLING_SEGMENTS) - 1)) + 1;
}

// The joining of a query's next segment to those before. Intrinsics keep the compiler from fusing it in two ways.
class Joint {
 public:
  INLINE Joint(float& largest, float nextLargest) {
    const float raised = fmaxf(largest, nextLargest);
    earlier = fastExp2(__fsub_rn(largest, raised)), later = fastExp2(__fsub_rn(nextLargest, raised));
    largest = raised;
  }

  INLINE void join(float& sum, float next) const { sum = __fmaf_rn(next, later, __fmul_rn(sum, earlier)); }

 private:
  float earlier, later;
};

template <class Sums>
INLINE void joinSegment(Sums& sums, const Sums& next) {
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const Joint joint(sums.largest[half], next.largest[half]);
    const float total = laneSum<4>(next.total[half]);
    joint.join(sums.total[half], threadIdx.x % 4 == 0 ? total : 0);  // store adds up the lanes
#pragma unroll
    for (int i = 2 * half; i < sizeof sums.out / sizeof(float); i += 4) {
      joint.join(sums.out[i], next.out[i]);
      joint.join(sums.out[i + 1], next.out[i + 1]);
    }
  }
}

template <class Layout>
INLINE void attend(const AttendParams& p) {
  eachOwnItem(p, [&](const AttendItem& item, TileCopies& copies, uint8_t* memory) {
    const OwnShare<Layout> first;
    const int endKey = item.endKey;
    SharedKeys<Layout> keys(p, item, copies, memory);
    WarpQueries<Layout::HEAD> state(p, item, first.query, first.fragment);
    decltype(state.sums) joined;
    int partial = item.partial;
#pragma unroll 1
    for (int key = item.firstKey; key < endKey; key = segmentEnd(key)) {
      state.sums = {};
      keys.attend(state, key, min(segmentEnd(key), endKey), p.window);
      if (partial < 0) {
        joinSegment(joined, state.sums);
      } else {
        state.sums.store(p, item, partial, first.query, first.fragment);
        partial += item.queries;
      }
    }
    if (partial < 0) joined.store(p, item, -1, first.query, first.fragment);
  });
}

#define ATTEND(HEAD, KEY, VALUE)                                                                  \
  KERNEL __launch_bounds__(Teams<HEAD>::THREADS, HEAD > SLICE_DIMS ? 1 : INVARIANT_BLOCKS_PER_SM) \
      attend_invariant_##HEAD##_##KEY##_##VALUE(const __grid_constant__ AttendParams p) {         \
    attend<CacheLayout<HEAD, KEY, VALUE>>(p);                                                     \
  }
FOR_EACH_CACHE_LAYOUT(ATTEND)

// Finishes the queries whose segments were stored. A thread takes two dims of one.
template <int HEAD>
INLINE void merge(const AttendParams& p) {
  constexpr int IN_FLIGHT = 10;  // as many as 64 registers hold
  releaseNext();
  const int jobs = p.batch->merges * (HEAD / 2);
  for (int job = blockIdx.y * ROW_THREADS + threadIdx.x; job < jobs; job += gridDim.y * ROW_THREADS) {
    const MergeItem item = mergeItems(p.batch)[job / (HEAD / 2)];
    const int dim = job % (HEAD / 2) * 2;
    awaitPrevious();
    float largest = NO_SCORE, total = 0;
    float2 out = {};
#pragma unroll 1
    for (int base = 0; base < item.partials; base += IN_FLIGHT) {
      float2 weights[IN_FLIGHT], values[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        const int part = min(base + i, item.partials - 1);
        const float* row = partialRow<HEAD>(p, item.firstPartial + part * item.stride, blockIdx.x);
        weights[i] = __ldcg(reinterpret_cast<const float2*>(row + HEAD));
        values[i] = __ldcg(reinterpret_cast<const float2*>(row + dim));
      }
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        if (base + i >= item.partials) continue;
        const Joint joint(largest, weights[i].x);
        joint.join(total, weights[i].y);
        joint.join(out.x, values[i].x);
        joint.join(out.y, values[i].y);
      }
    }
    const float scale = resultScale(p, [&] { return item.head; }, largest, total);
    *reinterpret_cast<uint32_t*>(mergedRow<HEAD>(p, item) + dim) = packHalves(out.x * scale, out.y * scale);
  }
  if (blockIdx.y == 0) awaitPrevious();  // with nothing to merge too, the next kernel counts on this one's end
}

#define MERGE(HEAD) \
  KERNEL __launch_bounds__(ROW_THREADS, 4) merge_##HEAD(const AttendParams p) { merge<HEAD>(p); }
FOR_EACH_HEAD(MERGE)
