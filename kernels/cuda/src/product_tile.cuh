// What all products of quantised weights share: the division of work, the mma.sync inner loop and the way sums leave.
//
// Units are numbered along the inputs of one tile after another, and cut into equal runs, usually one to a worker:
//
//   tiles    |      0      |      1      |      2      |
//   runs     |   0    |    1    |    2    |    3    | 4|
//   slots    |   0    | 1  | 2  |   3    |4|   5    | 6|
//
// Every multiprocessor thus streams the same number of bytes whatever the shape. More rows than a block holds go to
// teams (blockIdx.x) that make the same division, and so ask L2 for the same weights at the same time.
//
// Where the runs may not depend on the rows, a worker of many teams takes several. If it has a tile's first part, it
// adds up its parts of that tile in the slot of the last, in the order in which SumsReader would.
#pragma once

#include "formats.cuh"
#include "gate.cuh"
#include "mma.cuh"

// Hopper's tensor cores idle while a tile's sums leave, and its widest kernels have no register for a choice of two
// endings. So they know only plain SiLU, and are compiled a second time for the other gates.
#ifndef ANY_GATE
#define ANY_GATE !HOPPER
#endif

// A unit's activations lie in shared memory as boxes of [ROWS, 128 bytes]: two in fp16, one in FP8. In a box, 16-byte
// piece p of row r is at p ^ (r % 8): the copy engine's 128-byte swizzle, which also frees ldmatrix of bank conflicts.
constexpr int BOX_ROW_BYTES = 128;

template <int ROWS>
INLINE int activationOffset(int row, int piece) {
  return (piece / 8 * ROWS + row) * BOX_ROW_BYTES + ((piece ^ row) % 8) * 16;
}

struct UnitRange {
  int begin, end;

  INLINE explicit UnitRange(const ProductParams& p)
      : begin(blockIdx.y * p.sums.workerRuns * p.sums.runUnits),
        end(min(begin + p.sums.workerRuns * p.sums.runUnits, p.units)) {}
};

// One thread's sums over part of a tile: 4 outputs x ROWS / 4 batch rows.
template <int ROW_COUNT>
struct TileSums {
  static constexpr int ROWS = ROW_COUNT;
  float c[STRIPS][ROWS / 2] = {};

  template <class Format>
  INLINE void multiply(const uint8_t* unit, uint32_t activations) {
    const int lane = threadIdx.x % WARP;
    typename Format::Halves halves;
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS<Format>; chunk++) {
      if (chunk < Format::GROUPS) halves.loadGroup(unit, chunk);
      uint32_t a[STEPS][STRIPS][4];
      const auto stored = Format::load(unit, chunk);
#pragma unroll
      for (int step = 0; step < STEPS; step++) halves.expand(stored, step, a[step]);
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

  // Calls visit(row, sums) for this thread's rows, counted from its first.
  template <class Visit>
  INLINE void eachRow(Visit visit) const {
#pragma unroll
    for (int j = 0; j < ROWS / 8; j++) {
#pragma unroll
      for (int odd = 0; odd < 2; odd++) {
        const int i = 4 * j + odd;
        visit(8 * j + odd, float4{c[0][i], c[0][i + 2], c[1][i], c[1][i + 2]});
      }
    }
  }
};

template <int ROWS>
INLINE int threadRow() { return blockIdx.x * ROWS + threadIdx.x % 4 * 2; }

// No other thread touches these sums: the atomic only spares a trip to L2. It flushes subnormals, but sums of products
// of fp16 are never so small.
INLINE void add4(float* to, float4 v) {
#if HOPPER
  atomicAdd(reinterpret_cast<float4*>(to), v);
#else
  atomicAdd(to, v.x), atomicAdd(to + 1, v.y), atomicAdd(to + 2, v.z), atomicAdd(to + 3, v.w);
#endif
}

// A run's share of a tile.
struct TilePart {
  int tile, slot;
  bool whole, adds;
};

template <class ThreadSums>
INLINE void storePart(const ProductParams& p, TilePart part, const ThreadSums& sums) {
  const int output = part.tile * TILE_OUTPUTS + threadOutput();
  if (output >= p.outputs) return;
  const int firstRow = threadRow<ThreadSums::ROWS>(), rowsLeft = p.rows - firstRow;
  const auto eachRow = [&](auto visit) {
    sums.eachRow([&](int row, float4 four) {
      if (row < rowsLeft) visit(row, four);
    });
  };
  if (p.gated && part.whole) {
    uint32_t* out = reinterpret_cast<uint32_t*>(p.gated) + (int64_t(firstRow) * p.outputs + output) / 4;
    return eachRow([&](int row, float4 four) {
      out[row * (p.outputs / 4)] = ANY_GATE ? activate(p.gate, four) : activateBySilu(four);
    });
  }
  float* out = p.sums.data + int64_t(part.slot) * p.sums.slotStride + firstRow * TILE_OUTPUTS + threadOutput();
  if (part.adds) return eachRow([&](int row, float4 four) { add4(out + row * TILE_OUTPUTS, four); });
  eachRow([&](int row, float4 four) { store4(out + row * TILE_OUTPUTS, four); });
}

// Stores the sums that multiply(tile, count) returns, for each part of the range.
template <int ROWS, class Multiply>
INLINE void eachPart(const ProductParams& p, UnitRange range, Multiply multiply) {
  const int tileUnits = p.sums.tileUnits, runUnits = p.sums.runUnits;
  for (int unit = range.begin, tile = unit / tileUnits; unit < range.end; tile++) {
    const int count = min(range.end, (tile + 1) * tileUnits) - unit;
    if constexpr (HOPPER && ROWS <= ONE_TEAM_ROWS) {
      // One team's workers have one run each, and here every instruction shows in the step's time.
      storePart(p, {tile, int(tile + blockIdx.y), count == tileUnits, false}, multiply(tile, count));
    } else {
      const int end = unit + count, lastRun = (end - 1) / runUnits;
      const bool gathers = unit == tile * tileUnits;
      for (int run = unit / runUnits; run <= lastRun; run++) {
        const int first = max(unit, run * runUnits), units = min(end, (run + 1) * runUnits) - first;
        const TilePart part{tile, tile + (gathers ? lastRun : run), units == tileUnits, gathers && first > unit};
        storePart(p, part, multiply(tile, units));
      }
    }
    unit += count;
  }
}
