// Products with an fp16 matrix of few outputs, such as a layer's gates. It is too small to fill the card, so all that
// counts is latency: the warps of a block divide the inputs, and their operands come straight from L2.
//
// The grid is (outputs, rows). Lane 4g + t loads 8 inputs of output g and of row g. That is not the order of an mma's
// k, but it is the same one for both operands.
#include "../recur_params.h"
#include "mma.cuh"

constexpr int WARPS = THIN_THREADS / WARP, WARP_INPUTS = 32, TURN_INPUTS = WARPS * WARP_INPUTS;
constexpr int IN_FLIGHT = 5;  // turns: what 64 registers hold, which leaves room for a block of the next product

KERNEL __launch_bounds__(THIN_THREADS, 2) thin(const DenseParams p) {
  __shared__ float2 parts[WARPS][WARP];
  releaseNext();
  const int lane = threadIdx.x % WARP, g = lane / 4, t = lane % 4;
  const int firstInput = threadIdx.x / WARP * WARP_INPUTS + 8 * t;
  const int output = blockIdx.x * THIN_SIDE + g, row = blockIdx.y * THIN_SIDE + g;
  const uint16_t* weights = p.weights + min(output, p.outputs - 1) * p.inputs;
  const uint16_t* in = p.in + int64_t(row) * p.inputs;
  for (int input = firstInput; input < p.inputs; input += TURN_INPUTS) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(weights + input));
  }
  awaitPrevious();

  float sums[4] = {};
#pragma unroll 1
  for (int base = firstInput; base < p.inputs; base += IN_FLIGHT * TURN_INPUTS) {
    uint4 a[IN_FLIGHT], b[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
      const int input = base + i * TURN_INPUTS;
      a[i] = input < p.inputs && row < p.rows ? __ldcg(reinterpret_cast<const uint4*>(in + input)) : uint4{};
      b[i] = input < p.inputs ? __ldcg(reinterpret_cast<const uint4*>(weights + input)) : uint4{};
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
      mma(sums, {a[i].x, 0, a[i].y, 0}, b[i].x, b[i].y);
      mma(sums, {a[i].z, 0, a[i].w, 0}, b[i].z, b[i].w);
    }
  }

  parts[threadIdx.x / WARP][lane] = {sums[0], sums[1]};
  __syncthreads();
  if (threadIdx.x >= WARP || row >= p.rows) return;
  float2 total = {};
#pragma unroll
  for (const auto& part : parts) total.x += part[lane].x, total.y += part[lane].y;
  const int first = blockIdx.x * THIN_SIDE + 2 * t;
  if (first < p.outputs) p.out[row * p.outputs + first] = total.x;
  if (first + 1 < p.outputs) p.out[row * p.outputs + first + 1] = total.y;
}
