// Products of up to 8 rows with fp16 weights [outputs, inputs]. cuBLAS takes more rows, but it cannot start before the
// kernel ahead of it has ended, and with few rows that wait is a large share of the time.
//
// A block takes 16 outputs. Its warps take turns along the inputs, each through a ring of its own whose stages hold
// [DENSE_OUTPUTS + DENSE_ROWS][DENSE_TURN_INPUTS]: the weights, then the activations.
#include "copy.cuh"
#include "gate.cuh"
#include "mma.cuh"

constexpr int WARPS = DENSE_THREADS / WARP;
constexpr int ROW_BYTES = DENSE_TURN_INPUTS * 2, ROW_PIECES = ROW_BYTES / 16;
constexpr int STAGE_BYTES = (DENSE_OUTPUTS + DENSE_ROWS) * ROW_BYTES;

// The swizzle frees ldmatrix of bank conflicts.
INLINE int pieceOffset(int row, int piece) { return row * ROW_BYTES + (piece ^ row % 8) * 16; }

// Copies one turn of a matrix's first rows, with zeros past its last input. Rows that it lacks are left as they are:
// they reach only sums that are not stored.
template <int ROWS>
INLINE void copyTurn(uint32_t to, const uint16_t* matrix, int rows, int inputs, int turn) {
  const int lane = threadIdx.x % WARP, piece = lane % ROW_PIECES;
  const int first = (turn * WARPS + threadIdx.x / WARP) * DENSE_TURN_INPUTS, input = first + piece * 8;
  if (first >= inputs) return;
#pragma unroll
  for (int base = 0; base < ROWS; base += WARP / ROW_PIECES) {
    const int row = base + lane / ROW_PIECES;
    const uint16_t* from = matrix + row * inputs + min(input, inputs - 8);
    if (row < rows) copy16(to + pieceOffset(row, piece), from, input < inputs);
  }
}

INLINE void multiplyTurn(float (&sums)[4], uint32_t stage) {
  const int lane = threadIdx.x % WARP;
#pragma unroll
  for (int piece = 0; piece < ROW_PIECES; piece += 4) {
    const uint4 b = loadMatrices(stage + pieceOffset(DENSE_OUTPUTS + lane % 8, piece + lane / 8));
    const uint4 first = loadMatrices(stage + pieceOffset(lane % 16, piece + lane / 16));
    const uint4 second = loadMatrices(stage + pieceOffset(lane % 16, piece + 2 + lane / 16));
    mma(sums, {first.x, first.y, first.z, first.w}, b.x, b.y);
    mma(sums, {second.x, second.y, second.z, second.w}, b.z, b.w);
  }
}

// Adds up the warps' sums.
INLINE void store(const DenseParams& p, const float (&sums)[4]) {
  __shared__ __align__(16) float parts[WARPS][DENSE_ROWS][DENSE_OUTPUTS];
  const int warp = threadIdx.x / WARP, g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < 4; i++) parts[warp][2 * t + i % 2][g + i / 2 * 8] = sums[i];
  __syncthreads();
  if (warp > 0 || g >= p.rows) return;
  float4 total = {};
#pragma unroll
  for (const auto& part : parts) total = total + *reinterpret_cast<const float4*>(&part[g][4 * t]);

  const int output = blockIdx.x * DENSE_OUTPUTS + 4 * t;
  const int64_t place = int64_t(g) * p.outputs + output;
  if (p.gated) {
    reinterpret_cast<uint32_t*>(p.gated)[place / 4] = activate(p.gate, total);
    return;
  }
  const float values[] = {total.x, total.y, total.z, total.w};  // singly: a vocabulary may have any size
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (output + i < p.outputs) p.out[place + i] = values[i];
  }
}

KERNEL __launch_bounds__(DENSE_THREADS) dense(const DenseParams p) {
  extern __shared__ __align__(128) uint8_t rings[];
  const int warp = threadIdx.x / WARP, firstOutput = blockIdx.x * DENSE_OUTPUTS;
  const uint16_t* weights = p.weights + int64_t(firstOutput) * p.inputs;
  const uint32_t ring = sharedAddress(rings) + warp * DENSE_STAGES * STAGE_BYTES;
  const auto stage = [&](int turn) { return ring + turn % DENSE_STAGES * STAGE_BYTES; };
  const auto copyWeights = [&](int turn) {
    copyTurn<DENSE_OUTPUTS>(stage(turn), weights, p.outputs - firstOutput, p.inputs, turn);
  };
  const auto copyActivations = [&](int turn) {
    copyTurn<DENSE_ROWS>(stage(turn) + DENSE_OUTPUTS * ROW_BYTES, p.in, p.rows, p.inputs, turn);
    commitCopies();  // even if empty, so that awaitCopies counts turns
  };

  releaseNext();
  for (int turn = 0; turn < DENSE_STAGES; turn++) copyWeights(turn);
  awaitPrevious();
  for (int turn = 0; turn < DENSE_STAGES; turn++) copyActivations(turn);

  float sums[4] = {};
  for (int turn = 0; (turn * WARPS + warp) * DENSE_TURN_INPUTS < p.inputs; turn++) {
    awaitCopies<DENSE_STAGES - 1>();
    __syncwarp();
    multiplyTurn(sums, stage(turn));
    __syncwarp();
    copyWeights(turn + DENSE_STAGES);
    copyActivations(turn + DENSE_STAGES);
  }
  store(p, sums);
}
