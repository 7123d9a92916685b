// device.Rescore. The ids that are equal modulo RESCORED_IDS are a class, and a block has one for each of its warps.
#include "../drafter_params.h"
#include "logit_row.cuh"

KERNEL __launch_bounds__(ROW_THREADS) rescore(const RescoreParams p) {
  constexpr int CLASSES = ROW_THREADS / WARP;
  __shared__ uint64_t offers[ROW_THREADS];
  releaseNext();
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  float* logits = p.logits + int64_t(blockIdx.x) * p.exact.vocabulary;
  awaitPrevious();

  // For the search, adjacent threads have adjacent classes, and so share a sector of memory.
  Best own;
  const int first = threadIdx.x / CLASSES * RESCORED_IDS + blockIdx.y * CLASSES + threadIdx.x % CLASSES;
#pragma unroll 8
  for (int id = first; id < p.exact.vocabulary; id += WARP * RESCORED_IDS) own.offer(__ldcg(logits + id), id);
  offers[threadIdx.x] = uint64_t(rankOf(own.score)) << 32 | uint32_t(~own.id);
  __syncthreads();

  uint64_t best = offers[lane * CLASSES + warp];
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    best = max(best, __shfl_xor_sync(ALL_LANES, best, distance));
  }
  const int id = ~int32_t(best);
  if (id == INVALID) return;
  const uint16_t* in = p.in + int64_t(blockIdx.x) * p.exact.width;
  const uint16_t* weights = p.exact.rows + int64_t(id) * p.exact.width;
  float sum = 0;
#pragma unroll 8
  for (int i = 4 * lane; i < p.exact.width; i += 4 * WARP) sum += sumOf(loadHalves(in + i) * loadHalves(weights + i));
  sum = laneSum(sum);
  if (lane == 0) logits[id] = sum;
}
