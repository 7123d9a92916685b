// A row of logits, spread over the threads of a grid of (rows, slices of a row). On Hopper a row's slices form a
// cluster, and elsewhere it has one. Every thread of a row calls everything here that combines values.
#pragma once

#include "copy.cuh"

constexpr int WARPS = SAMPLE_THREADS / WARP;
constexpr int32_t INVALID = -1;
constexpr float BANNED = -1e30f;

// An integer that orders as the float does, with both zeros equal.
INLINE uint32_t rankOf(float x) {
  const uint32_t bits = __float_as_uint(x + 0.0f);
  return bits ^ (int32_t(bits) >> 31 | 0x80000000);
}

INLINE float valueOf(uint32_t rank) { return __uint_as_float(rank ^ (int32_t(~rank) >> 31 | 0x80000000)); }

INLINE void syncRow() {
#if HOPPER
  if (gridDim.y > 1) return syncCluster();
#endif
  __syncthreads();
}

// The same shared variable in another slice of the row.
template <class T>
INLINE T inSlice(const T& variable, int slice) {
#if HOPPER
  if (gridDim.y > 1) return *static_cast<const T*>(__cluster_map_shared_rank(&variable, slice));
#endif
  return variable;
}

template <class T, class Combine>
INLINE T overRow(T value, Combine combine) {
  static_assert(WARPS == WARP, "one warp's lanes read all warps' results");
  __shared__ T results[WARPS], answer;
  const auto overLanes = [&](int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
  };
  overLanes(WARP);
  if (threadIdx.x % WARP == 0) results[threadIdx.x / WARP] = value;
  __syncthreads();
  value = results[threadIdx.x % WARP];
  overLanes(WARP);
  if (threadIdx.x == 0) answer = value;
  syncRow();
  value = inSlice(answer, threadIdx.x % gridDim.y);
  overLanes(gridDim.y);
  syncRow();  // all have read, so a slice may go on, or end
  return value;
}

template <class T>
INLINE T sumOverRow(T value) {
  return overRow(value, [](T a, T b) { return a + b; });
}

// Brings a block's arguments from host memory: one thread pays the trip over the bus.
template <class T>
INLINE const T& readOnce(const T& onHost) {
  __shared__ T copy;
  if (threadIdx.x == 0) copy = onHost;
  __syncthreads();
  return copy;
}

// The highest score offered, with the lowest id among equals. Each thread offers ids in rising order.
struct Best {
  float score = -INFINITY;
  int id = INVALID;

  INLINE void offer(float candidate, int candidateId) {
    if (candidate > score) score = candidate, id = candidateId;
  }
  INLINE bool precedes(Best other) const { return score > other.score || score == other.score && id < other.id; }
  INLINE Best ofRow() const {
    const uint64_t own = uint64_t(rankOf(score)) << 32 | uint32_t(~id);
    const uint64_t best = overRow(own, [](uint64_t a, uint64_t b) { return max(a, b); });
    return {valueOf(best >> 32), ~int32_t(best)};
  }
};

struct LogitRow {
  const float* logits;
  int size;
  Best top;  // with the id INVALID if a logit is not finite

  INLINE LogitRow(const float* logits, int size) : logits(logits), size(size) {
    float poison = 0;  // NaN once any logit is not finite
    each([&](int id, float logit) {
      top.offer(logit, id);
      poison = fmaf(logit, 0, poison);
    });
    top = (isnan(poison) ? Best{INFINITY, INVALID} : top).ofRow();
  }

  template <class Visit>
  INLINE void each(Visit visit) const {
    constexpr int IN_FLIGHT = 8;  // more would not fit the 64 registers that 1,024 threads have
    const int stride = gridDim.y * SAMPLE_THREADS;
    for (int base = blockIdx.y * SAMPLE_THREADS + threadIdx.x; base < size; base += IN_FLIGHT * stride) {
      float batch[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) batch[i] = __ldcg(logits + min(base + i * stride, size - 1));
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        if (base + i * stride < size) visit(base + i * stride, batch[i]);
      }
    }
  }
};
