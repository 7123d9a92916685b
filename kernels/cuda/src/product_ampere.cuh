// The product for sm_80: all threads both copy and multiply, over a ring of STAGES units.
#pragma once

#include "copy.cuh"
#include "product_tile.cuh"

// As deep as the 99 KB of the smallest cards allows. sizeBlock in Go sizes shared memory by the same rule.
template <int ROWS, class Format>
constexpr int STAGES = Format::UNIT_BYTES == FP8_UNIT_BYTES ? 2 : ROWS <= 24 ? 4 : 3;

template <int ROWS>
constexpr int ACTIVATION_BYTES = ROWS * UNIT_INPUTS * 2;

template <int ROWS, class Format>
INLINE void copyUnit(const ProductParams& p, int unit, int firstInput, uint32_t stage) {
  const uint8_t* weights = p.weights + int64_t(unit) * Format::UNIT_BYTES;
#pragma unroll
  for (int base = 0; base < Format::UNIT_BYTES; base += PRODUCT_THREADS * 16) {
    const int offset = base + threadIdx.x * 16;
    if (base < UNIT_NIBBLE_BYTES || offset < Format::UNIT_BYTES) {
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

template <int ROWS, class Format>
INLINE void product(const ProductParams& p) {
  extern __shared__ __align__(128) uint8_t ring[];
  constexpr int STAGE_BYTES = ACTIVATION_BYTES<ROWS> + Format::UNIT_BYTES;
  const auto advance = [](int& stage) { stage = stage + 1 == STAGES<ROWS, Format> ? 0 : stage + 1; };
  const UnitRange range(p);

  int copyStage = 0, nextUnit = range.begin, nextInput = range.begin % p.sums.tileUnits * UNIT_INPUTS;
  const auto copyNext = [&] {
    const uint32_t to = sharedAddress(ring) + copyStage * STAGE_BYTES;
    if (nextUnit < range.end) copyUnit<ROWS, Format>(p, nextUnit, nextInput, to);
    commitCopies();  // even if empty, so that awaitCopies counts units
    nextUnit++;
    nextInput = nextInput + UNIT_INPUTS < p.inputs ? nextInput + UNIT_INPUTS : 0;
    advance(copyStage);
  };
  for (int i = 0; i < STAGES<ROWS, Format> - 1; i++) copyNext();

  int stage = 0;
  eachPart<ROWS>(p, range, [&](int, int count) {
    TileSums<ROWS> sums;
    for (int i = 0; i < count; i++, advance(stage)) {
      awaitCopies<STAGES<ROWS, Format> - 2>();
      __syncthreads();  // this unit has arrived for all, and all have left the stage that is refilled next
      copyNext();
      const uint8_t* activations = ring + stage * STAGE_BYTES;
      sums.template multiply<Format>(activations + ACTIVATION_BYTES<ROWS>, sharedAddress(activations));
    }
    return sums;
  });
}

#define PRODUCT(ROWS, FORMAT)                                                                     \
  KERNEL __launch_bounds__(PRODUCT_THREADS, 1) product_##ROWS##_##FORMAT(const ProductParams p) { \
    product<ROWS, FORMAT>(p);                                                                     \
  }
