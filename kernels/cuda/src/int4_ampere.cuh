// The int4 product for sm_80: all threads both copy and multiply, over a ring of STAGES units.
#pragma once

#include "copy.cuh"
#include "int4_tile.cuh"

// As deep as the 99 KB of the smallest cards allows. productPlan in Go sizes shared memory by the same rule.
template <int ROWS>
constexpr int STAGES = ROWS <= 24 ? 4 : 3;

template <int ROWS, int GROUPS>
INLINE void copyUnit(const ProductParams& p, int unit, int firstInput, uint32_t stage) {
  const uint8_t* weights = p.weights + int64_t(unit) * unitBytes(GROUPS);
#pragma unroll
  for (int base = 0; base < unitBytes(GROUPS); base += PRODUCT_THREADS * 16) {
    const int offset = base + threadIdx.x * 16;
    if (base < UNIT_NIBBLE_BYTES || offset < unitBytes(GROUPS)) {
      copy16(stage + ACTIVATION_BYTES<ROWS> + offset, weights + offset);
    }
  }
  constexpr int ROW_PIECES = UNIT_INPUTS / 8;
  const int piece = threadIdx.x % ROW_PIECES, input = firstInput + piece * 8;
#pragma unroll
  for (int base = 0; base < ROWS; base += PRODUCT_THREADS / ROW_PIECES) {
    const int row = base + threadIdx.x / ROW_PIECES, batchRow = blockIdx.x * ROWS + row;
    const bool present = batchRow < p.rows && input < p.inputs;
    if (ROWS % 16 == 0 || row < ROWS) {
      copy16(stage + activationOffset<ROWS>(row, piece), p.in + (present ? batchRow * p.inputs + input : 0), present);
    }
  }
}

template <int ROWS, int GROUPS>
INLINE void product(const ProductParams& p) {
  extern __shared__ __align__(128) uint8_t ring[];
  constexpr int STAGE_BYTES = ACTIVATION_BYTES<ROWS> + unitBytes(GROUPS);
  const auto advance = [](int& stage) { stage = stage + 1 == STAGES<ROWS> ? 0 : stage + 1; };
  const UnitRange range(p);

  int copyStage = 0, nextUnit = range.begin, nextInput = range.begin % p.sums.tileUnits * UNIT_INPUTS;
  const auto copyNext = [&] {
    const uint32_t to = sharedAddress(ring) + copyStage * STAGE_BYTES;
    if (nextUnit < range.end) copyUnit<ROWS, GROUPS>(p, nextUnit, nextInput, to);
    commitCopies();  // even if empty, so that awaitCopies counts units
    nextUnit++;
    nextInput = nextInput + UNIT_INPUTS < p.inputs ? nextInput + UNIT_INPUTS : 0;
    advance(copyStage);
  };
  for (int i = 0; i < STAGES<ROWS> - 1; i++) copyNext();

  int stage = 0;
  eachTile<ROWS>(p, range, [&](TileSums<ROWS>& sums, int count) {
    for (int i = 0; i < count; i++, advance(stage)) {
      awaitCopies<STAGES<ROWS> - 2>();
      __syncthreads();  // this unit has arrived for all, and all have left the stage that is refilled next
      copyNext();
      const uint8_t* activations = ring + stage * STAGE_BYTES;
      sums.template multiply<GROUPS>(activations + ACTIVATION_BYTES<ROWS>, sharedAddress(activations));
    }
  });
}

#define PRODUCT(ROWS, GROUPS)                                                                     \
  KERNEL __launch_bounds__(PRODUCT_THREADS, 1) product_##ROWS##_##GROUPS(const ProductParams p) { \
    product<ROWS, GROUPS>(p);                                                                     \
  }

PRODUCT(8, 1) PRODUCT(16, 1) PRODUCT(24, 1) PRODUCT(32, 1) PRODUCT(40, 1) PRODUCT(48, 1) PRODUCT(56, 1) PRODUCT(64, 1)
PRODUCT(8, 4) PRODUCT(16, 4) PRODUCT(32, 4)
