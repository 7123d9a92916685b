// device.Route.
#include "../expert_params.h"
#include "copy.cuh"
#include "mma.cuh"

// Turns the bits of a float into an integer of the same order, and back. A warp finds the largest in one instruction.
INLINE int ordered(int bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }

// One warp writes a row's routes. A lane has EACH consecutive experts, whose scores it gets from score(expert).
// gains may be null.
template <int EACH, class Score>
INLINE void choose(const RouteParams& p, int row, const float* gains, Score score) {
  constexpr int ABSENT = INT32_MIN;
  const int lane = threadIdx.x % WARP, first = lane * EACH;
  float scores[EACH];
  int keys[EACH], ranks[EACH];
#pragma unroll
  for (int i = 0; i < EACH; i++) scores[i] = score(min(first + i, p.experts - 1));
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    const int bits = isfinite(scores[i]) && scores[i] != 0 ? __float_as_int(scores[i]) : 0;  // -0 must tie with 0
    keys[i] = first + i < p.experts ? ordered(bits) : ABSENT;
    ranks[i] = -1;
  }

  float top = 0;
#pragma unroll 1
  for (int rank = 0; rank < p.active; rank++) {
    int own = ABSENT;
#pragma unroll
    for (int key : keys) own = max(own, key);
    const int best = __reduce_max_sync(ALL_LANES, own);
    if (rank == 0) top = __int_as_float(ordered(best));
    bool wins = __ballot_sync(ALL_LANES, own == best) << (WARP - 1 - lane) == 1u << (WARP - 1);  // the lowest such lane
#pragma unroll
    for (int i = 0; i < EACH; i++) {
      if (wins && keys[i] == best) keys[i] = ABSENT, ranks[i] = rank, wins = false;
    }
  }

  float shares[EACH], mass = 0;
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    const bool counts = ranks[i] >= 0 || !p.normalised && first + i < p.experts;
    shares[i] = !isfinite(scores[i]) ? NAN : counts ? expf(scores[i] - top) : 0;
    mass += shares[i];
  }
  const float inverse = 1 / laneSum(mass);
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    if (ranks[i] < 0) continue;
    p.routes[row * p.active + ranks[i]] = {first + i, shares[i] * inverse * (gains ? gains[first + i] : 1)};
  }
}

// One warp for each row.
KERNEL __launch_bounds__(WARP) route(const RouteParams p) {
  releaseNext();
  if (blockIdx.x >= p.batch->liveRows) return;
  const float* scores = p.scores + int64_t(blockIdx.x) * p.experts;
  const auto score = [&](int expert) { return __ldcg(scores + expert) + (p.bias ? __ldcg(p.bias + expert) : 0); };
  awaitPrevious();
  if (p.experts <= FUSED_EXPERTS) return choose<FUSED_EXPERTS / WARP>(p, blockIdx.x, p.gains, score);
  choose<MAX_EXPERTS / WARP>(p, blockIdx.x, p.gains, score);
}

#if HOPPER

constexpr int WARPS = ROW_THREADS / WARP;

// A thread's share of a round of the inputs of one row of a matrix, as fp16 operands. A sum may take its inputs in any
// order, so a lane has eight adjacent ones of every 32, and needs no shared memory.
struct Pieces {
  // The most that leave a block half of the registers, so that it starts beside the kernels before it.
  static constexpr int COUNT = 8, ROUND_INPUTS = COUNT * WARPS * 32;
  uint4 at[COUNT];

  INLINE Pieces(const uint16_t* matrix, int row, int inputs, int first) {
    const int own = first + threadIdx.x / WARP * 32 + threadIdx.x % 4 * 8;
    const uint4* from = reinterpret_cast<const uint4*>(matrix + int64_t(row) * inputs + own);
#pragma unroll
    for (int i = 0; i < COUNT; i++) at[i] = own + i * WARPS * 32 < inputs ? __ldcg(from + i * WARPS * 4) : uint4{};
  }
};

// The router's product as well, since memory idles until the experts are known. A cluster takes MAX_CLUSTER rows. Each
// of its blocks scores them for 16 experts, and then routes one.
KERNEL __launch_bounds__(ROW_THREADS, 2) score_and_route(const RouteParams p) {
  static_assert(MAX_CLUSTER == DENSE_ROWS && FUSED_EXPERTS == MAX_CLUSTER * DENSE_OUTPUTS);
  __shared__ float parts[WARPS][DENSE_ROWS * DENSE_OUTPUTS], scores[FUSED_EXPERTS], gains[FUSED_EXPERTS];
  __shared__ Barrier scored;
  releaseNext();
  const int firstRow = blockIdx.x * DENSE_ROWS, liveRows = p.batch->liveRows;
  if (firstRow >= liveRows) return;
  if (threadIdx.x == 0) scored.init(1);
  syncCluster();  // a block may send to another only once that one's barrier is ready
  if (threadIdx.x == 0) scored.arriveExpecting(sizeof scores);

  const int firstExpert = blockIdx.y * DENSE_OUTPUTS, g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
  const auto weights = [&](int expert, int first) {
    return Pieces(p.weights, min(firstExpert + expert, p.experts - 1), p.inputs, first);
  };
  Pieces low = weights(g, 0), high = weights(g + 8, 0);
  // Whatever else comes from memory is asked for now, so that the wait for it hides behind the kernel before.
  const int ownExpert = min(firstExpert + threadIdx.x % DENSE_OUTPUTS, p.experts - 1);
  if (const int later = p.inputs - Pieces::ROUND_INPUTS; later > 0 && threadIdx.x < DENSE_OUTPUTS) {
    prefetchBulk(p.weights + int64_t(ownExpert) * p.inputs + Pieces::ROUND_INPUTS, later * 2, cachePolicy(false));
  }
  float score = p.bias ? __ldcg(p.bias + ownExpert) : 0;
  if (threadIdx.x < p.experts) gains[threadIdx.x] = p.gains ? __ldcg(p.gains + threadIdx.x) : 1;
  awaitPrevious();
  float sums[2][4] = {};  // two chains, for half the latency
  for (int first = 0;; low = weights(g, first), high = weights(g + 8, first)) {
    const Pieces in(p.in, min(firstRow + g, liveRows - 1), p.inputs, first);
#pragma unroll
    for (int i = 0; i < Pieces::COUNT; i++) {
      mma(sums[0], {low.at[i].x, high.at[i].x, low.at[i].y, high.at[i].y}, in.at[i].x, in.at[i].y);
      mma(sums[1], {low.at[i].z, high.at[i].z, low.at[i].w, high.at[i].w}, in.at[i].z, in.at[i].w);
    }
    if ((first += Pieces::ROUND_INPUTS) >= p.inputs) break;
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    parts[threadIdx.x / WARP][(2 * t + i % 2) * DENSE_OUTPUTS + g + i / 2 * 8] = sums[0][i] + sums[1][i];
  }
  __syncthreads();

  if (threadIdx.x < DENSE_ROWS * DENSE_OUTPUTS) {
#pragma unroll
    for (const auto& part : parts) score += part[threadIdx.x];
    sendToBlock(threadIdx.x / DENSE_OUTPUTS, &scores[firstExpert + threadIdx.x % DENSE_OUTPUTS], score, scored);
  }
  scored.await(0);  // even without a row: a block must outlive what is sent to it
  const int row = firstRow + blockIdx.y;
  if (threadIdx.x >= WARP || row >= liveRows) return;
  choose<FUSED_EXPERTS / WARP>(p, row, gains, [&](int i) { return scores[i]; });
}

#endif
