// What both int4 products share: the division of work, the mma.sync inner loop and the way sums leave.
//
// Units are numbered along the inputs of one tile after another, and each worker takes an equal run of them:
//
//   tiles    |      0      |      1      |      2      |
//   workers  |   0    |    1    |    2    |    3    | 4|
//   slots    |   0    | 1  | 2  |   3    |4|   5    | 6|
//
// Every multiprocessor thus streams the same number of bytes whatever the shape. More rows than a block holds go to
// teams (blockIdx.x) that make the same division, and so ask L2 for the same weights at the same time.
#pragma once

#include "int4_layout.cuh"
#include "mma.cuh"
#include "sums.cuh"

// A unit's activations lie in shared memory as two boxes of [ROWS, 64]. In a box, 16-byte piece p of row r is at
// p ^ (r % 8): the copy engine's 128-byte swizzle, which also frees ldmatrix of bank conflicts.
constexpr int BOX_INPUTS = 64, BOX_ROW_BYTES = BOX_INPUTS * 2;

template <int ROWS>
constexpr int ACTIVATION_BYTES = ROWS * UNIT_INPUTS * 2;

template <int ROWS>
INLINE int activationOffset(int row, int piece) {
  return (piece / 8 * ROWS + row) * BOX_ROW_BYTES + ((piece ^ row) % 8) * 16;
}

struct UnitRange {
  int begin, end;

  INLINE explicit UnitRange(const ProductParams& p)
      : begin(blockIdx.y * p.sums.workerUnits), end(min(begin + p.sums.workerUnits, p.units)) {}
};

// One thread's sums over part of a tile: 4 outputs x ROWS / 4 batch rows.
template <int ROWS>
struct TileSums {
  float c[STRIPS][ROWS / 2] = {};

  template <int GROUPS>
  INLINE void multiply(const uint8_t* unit, uint32_t activations) {
    const int lane = threadIdx.x % WARP;
    Dequantiser dequantiser;
#pragma unroll
    for (int chunk = 0; chunk < UNIT_CHUNKS; chunk++) {
      if (chunk < GROUPS) dequantiser.loadGroup(unit, chunk);
      uint32_t a[STEPS][STRIPS][4];
      dequantiser.expand(*reinterpret_cast<const uint4*>(unit + chunkOffset(chunk)), a);
      const uint32_t eightRows = activations + activationOffset<ROWS>(lane % 8, chunk * 4 + lane / 8);
#pragma unroll
      for (int j = 0; j < ROWS / 8; j++) {
        const uint4 b = loadMatrices(eightRows + j * 8 * BOX_ROW_BYTES);
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) mma(&c[strip][4 * j], a[0][strip], b.x, b.y);
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) mma(&c[strip][4 * j], a[1][strip], b.z, b.w);
      }
    }
  }

  INLINE void store(const ProductParams& p, int tile, bool whole) const {
    const int output = tile * TILE_OUTPUTS + threadOutput();
    if (output >= p.outputs) return;
    const int firstRow = blockIdx.x * ROWS + threadIdx.x % 4 * 2;
    if (p.gated && whole) {
      uint32_t* out = reinterpret_cast<uint32_t*>(p.gated) + (int64_t(firstRow) * p.outputs + output) / 4;
      eachRow(p.rows - firstRow, [&](int row, float4 sums) { out[row * (p.outputs / 4)] = activate(sums); });
    } else {
      float* slot = p.sums.data + int64_t(tile + blockIdx.y) * p.sums.slotStride;
      float* out = slot + firstRow * TILE_OUTPUTS + threadOutput();
      eachRow(p.rows - firstRow,
              [&](int row, float4 sums) { *reinterpret_cast<float4*>(out + row * TILE_OUTPUTS) = sums; });
    }
  }

 private:
  template <class Visit>
  INLINE void eachRow(int rowsLeft, Visit visit) const {
#pragma unroll
    for (int j = 0; j < ROWS / 8; j++) {
#pragma unroll
      for (int odd = 0; odd < 2; odd++) {
        const int row = 8 * j + odd, i = 4 * j + odd;
        if (row < rowsLeft) visit(row, float4{c[0][i], c[0][i + 2], c[1][i], c[1][i + 2]});
      }
    }
  }
};

// Calls multiply(sums, count) for each tile that the range touches, and stores the result.
template <int ROWS, class Multiply>
INLINE void eachTile(const ProductParams& p, UnitRange range, Multiply multiply) {
  for (int unit = range.begin, tile = unit / p.sums.tileUnits; unit < range.end; tile++) {
    const int count = min(range.end, (tile + 1) * p.sums.tileUnits) - unit;
    TileSums<ROWS> sums;
    multiply(sums, count);
    sums.store(p, tile, count == p.sums.tileUnits);
    unit += count;
  }
}
