// A format's masks before sampling. device.Mask defines them.
// Beside the kernels of logits.cu, this one crashes the assembler of CUDA 12 for sm_80.
#include "logit_row.cuh"

// A grid of (rows, stretches of a row), with a thread for each word of a mask. The words cross the bus once, a warp's
// in one read of 128 bytes, while the head still runs. Then a warp takes them in turn, so that its stores are adjacent.
KERNEL __launch_bounds__(ROW_THREADS) mask(const MaskParams p) {
  releaseNext();
  const MaskRow& row = readOnce(p.rows[blockIdx.x]);
  const int lane = threadIdx.x % WARP, word = blockIdx.y * ROW_THREADS + threadIdx.x;
  const uint32_t own = word * 32 < p.drawable ? row.allowed[word] : 0;
  awaitPrevious();

  // All loads come before any store, so that they are in flight together.
  const int first = (word - lane) * 32 + lane;
  float logits[WARP];
  uint32_t banned = 0;
#pragma unroll
  for (int i = 0; i < WARP; i++) {
    const bool allowed = __shfl_sync(ALL_LANES, own, i) >> lane & 1;
    if (allowed || first + 32 * i >= p.drawable) continue;
    banned |= 1u << i;
    logits[i] = __ldcg(row.logits + first + 32 * i);
  }
#pragma unroll
  for (int i = 0; i < WARP; i++) {
    if (banned >> i & 1) row.logits[first + 32 * i] = fmaf(logits[i], 0, BANNED);  // NaN if it is not finite
  }
}
