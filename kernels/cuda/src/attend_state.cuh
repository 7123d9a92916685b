// One warp's 16 queries, and their running softmax over the keys seen so far. Lane 4g + t has queries g and g+8.
#pragma once

#include <type_traits>

#include "attend_teams.cuh"

INLINE float fastExp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

template <int HEAD>
INLINE float* partialRow(const AttendParams& p, int partial, int kvHead) {
  return p.partials + (partial * p.cache.kvHeads + kvHead) * (HEAD + PARTIAL_EXTRA);
}

// Finite, so that a query with no key yet gives 0 and not NaN when maxima are subtracted.
constexpr float NO_SCORE = -1e30f;

// A division would take 25 instructions, several times for each item.
INLINE int tokenOf(const AttendParams& p, unsigned query) { return uint64_t(query) * p.groupInverse >> 31; }
INLINE int ownQuery(int first, int half) { return first + threadIdx.x % WARP / 4 + 8 * half; }

// Of a query of the item, in the queries and in the result.
template <int HEAD>
INLINE int64_t queryOffset(const AttendParams& p, const AttendItem& item, int query) {
  const int index = item.firstQuery + query, token = tokenOf(p, index);
  return (int64_t(item.row + token) * p.cache.queryHeads + blockIdx.x * p.group + (index - token * p.group)) * HEAD;
}

// A lane's adjacent dims of one head, in fp16.
template <int HEAD>
struct alignas(4 * LANE_PAIRS<HEAD>) LanePairs {
  uint32_t pairs[LANE_PAIRS<HEAD>];
};

// The first of this lane's dims in the runs from a multiple of LANE_PAIRS on.
template <int HEAD>
INLINE int laneDim(int run) { return 8 * run + threadIdx.x % 4 * 2 * LANE_PAIRS<HEAD>; }

// head() counts within this block's group. A sink far above the scores weighs infinitely much, and rightly gives 0.
template <class Head>
INLINE float resultScale(const AttendParams& p, Head head, float largest, float totalWeight) {
  if (__builtin_expect(p.sinks != nullptr, false)) {
    const float sink = __ldg(p.sinks + blockIdx.x * p.group + head());
    totalWeight = __fadd_rn(totalWeight, fastExp2(__fmaf_rn(sink, LOG2_E, -largest)));
  }
  return p.outScale * __frcp_rn(totalWeight);
}

// Weighted values for FRAGMENTS runs of 8 dims, and their weights' maximum and total.
template <int HEAD, int FRAGMENTS>
struct RunningSums {
  float out[4 * FRAGMENTS] = {};  // as mma results
  float largest[2] = {NO_SCORE, NO_SCORE};
  float total[2] = {};  // each of a query's four lanes has its own share until store

  // Returns the factor that earlier weights shrink by, which it has applied to their total only.
  INLINE float raise(int half, float score) {
    const float before = largest[half];
    largest[half] = fmaxf(before, score);
    const float shrink = fastExp2(before - largest[half]);
    total[half] *= shrink;
    return shrink;
  }

  // Hands the sums to warps with the same queries, through SPILL_VECTORS vectors of shared memory.
  static constexpr int SPILL_VECTORS = (FRAGMENTS + 1) * WARP;

  INLINE void spill(float4* to) const {
    to += threadIdx.x % WARP;
    to[0] = {largest[0], largest[1], total[0], total[1]};
#pragma unroll
    for (int j = 0; j < FRAGMENTS; j++) {
      to[(j + 1) * WARP] = {out[4 * j], out[4 * j + 1], out[4 * j + 2], out[4 * j + 3]};
    }
  }

  INLINE void absorb(const float4* from, int firstFragment) {
    from += threadIdx.x % WARP;
    const float4 other = from[0];
    const float mine[2] = {raise(0, other.x), raise(1, other.y)};
    const float theirs[2] = {fastExp2(other.x - largest[0]), fastExp2(other.y - largest[1])};
    total[0] += other.z * theirs[0];
    total[1] += other.w * theirs[1];
#pragma unroll
    for (int j = 0; j < FRAGMENTS; j++) {
      const float4 four = from[(firstFragment + j + 1) * WARP];
      const float values[] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < 4; i++) out[4 * j + i] = out[4 * j + i] * mine[i / 2] + values[i] * theirs[i / 2];
    }
  }

  // Writes the results, or if partial is not negative the unfinished ones from there on.
  INLINE void store(const AttendParams& p, const AttendItem& item, int partial, int firstQuery,
                    int firstFragment = 0) const {
    constexpr int PAIRS = LANE_PAIRS<HEAD>;
    const int dim = laneDim<HEAD>(firstFragment);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float sum = laneSum<4>(total[half]);
      const auto own = [&](int j) { return float2{out[4 * j + 2 * half], out[4 * j + 2 * half + 1]}; };
      const int query = ownQuery(firstQuery, half);
      if (query >= item.queries) continue;
      if (partial < 0) {
        uint16_t* row = p.out + queryOffset<HEAD>(p, item, query) + dim;
        const auto head = [&] { return item.firstQuery + query - tokenOf(p, item.firstQuery + query) * p.group; };
        const float scale = resultScale(p, head, largest[half], sum);
#pragma unroll
        for (int j = 0; j < FRAGMENTS; j += PAIRS) {
          LanePairs<HEAD> dims;
#pragma unroll
          for (int i = 0; i < PAIRS; i++) dims.pairs[i] = packHalves(own(j + i).x * scale, own(j + i).y * scale);
          *reinterpret_cast<LanePairs<HEAD>*>(row + 8 * j) = dims;
        }
      } else {
        float* row = partialRow<HEAD>(p, partial + query, blockIdx.x) + dim;
#pragma unroll
        for (int j = 0; j < FRAGMENTS; j += 2) {
          store4(row + j / PAIRS * PAIRS * 8 + j % PAIRS * 2, {own(j).x, own(j).y, own(j + 1).x, own(j + 1).y});
        }
        if (dim == 0) *reinterpret_cast<float2*>(row + HEAD) = {largest[half], sum};
      }
    }
  }
};

// It has the dims of one slice.
template <int HEAD>
struct WarpQueries {
  static constexpr int DIMS = SLICE_OF<HEAD>;
  using Sums = RunningSums<HEAD, DIMS / 8>;
  // log2(e) / sqrt(HEAD): scores are kept in units of log 2.
  static constexpr float SCORE_SCALE = HEAD == 64    ? 0.18033688f
                                       : HEAD == 80  ? 0.16129821f
                                       : HEAD == 96  ? 0.14724445f
                                       : HEAD == 128 ? 0.12751743f
                                       : HEAD == 256 ? 0.09016844f
                                                     : 0.063758716f;

  // Scores may pass the running maximum by this much before it is raised, which takes shuffles and scales every sum.
  // That leaves few stages that do so, and weights of at most 256, well inside fp16.
  static constexpr float SLACK = 8;

  uint32_t q[DIMS / 16][4];  // A operands
  Sums sums;
  int position[2];

  // Queries past the item's last repeat it, and are not stored.
  INLINE WarpQueries(const AttendParams& p, const AttendItem& item, int first, int firstFragment = 0) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int query = min(ownQuery(first, half), item.queries - 1);
      position[half] = item.start + tokenOf(p, item.firstQuery + query);
      const uint16_t* row = p.queries + queryOffset<HEAD>(p, item, query) + laneDim<HEAD>(firstFragment);
#pragma unroll
      for (int run = 0; run < DIMS / 8; run += LANE_PAIRS<HEAD>) {
        using Vector = std::conditional_t<LANE_PAIRS<HEAD> == 4, uint4, uint2>;
        const auto dims = bitCast<LanePairs<HEAD>>(__ldcg(reinterpret_cast<const Vector*>(row + 8 * run)));
#pragma unroll
        for (int i = 0; i < LANE_PAIRS<HEAD>; i++) q[(run + i) / 2][half + i % 2 * 2] = dims.pairs[i];
      }
    }
  }

  // Takes the scores of consecutive keys as mma results, and gives their weights as A operands.
  template <int TILES>
  INLINE void weigh(float (&scores)[TILES * 8], int firstKey, int window, uint32_t (&weights)[TILES][4]) {
    if (firstKey + TILES * TILE_TOKENS - 1 > position[0] || position[1] - firstKey >= window) {
      const int ownKey = firstKey + threadIdx.x % 4 * 2;
#pragma unroll
      for (int i = 0; i < TILES * 8; i++) {
        const unsigned age = position[i / 2 % 2] - ownKey - (i / 4 * 8 + i % 2);  // huge for a later key
        if (age >= window) scores[i] = -INFINITY;
      }
    }
    float best[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      best[half] = fmaxf(scores[2 * half], scores[2 * half + 1]);
#pragma unroll
      for (int i = 2 * half + 4; i < TILES * 8; i += 4) best[half] = fmaxf(best[half], fmaxf(scores[i], scores[i + 1]));
    }
    const auto exponent = [&](float score, int half) { return fmaf(score, SCORE_SCALE, -sums.largest[half]); };
    if (__any_sync(ALL_LANES, fmaxf(exponent(best[0], 0), exponent(best[1], 1)) > SLACK)) {
      // Only a query's own scores raise its maximum, so that its result does not depend on the others of the warp.
      const auto raise = [&](int half) {
        const float score = laneMax<4>(best[half]);
        return sums.raise(half, exponent(score, half) > SLACK ? score * SCORE_SCALE : NO_SCORE);
      };
      const float shrink[2] = {raise(0), raise(1)};
#pragma unroll
      for (int i = 0; i < DIMS / 2; i++) sums.out[i] *= shrink[i / 2 % 2];
      // ptxas 13.0 can give away the registers of a wgmma operand that its loop never writes. So this path does, with a
      // zero that the compiler cannot see.
      if constexpr (HOPPER && TILES > 1 && DIMS == HEAD) {
#pragma unroll
        for (int i = 0; i < HEAD / 4; i++) q[i / 4][i % 4] ^= firstKey >> 31;
      }
    }
#pragma unroll
    for (int i = 0; i < TILES * 8; i += 2) {
      const int half = i / 2 % 2;
      const float even = fastExp2(exponent(scores[i], half)), odd = fastExp2(exponent(scores[i + 1], half));
      sums.total[half] += even + odd;
      weights[i / 8][i / 2 % 4] = packHalves(even, odd);
    }
  }
};
