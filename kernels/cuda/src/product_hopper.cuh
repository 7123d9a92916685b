// The 16-bit product for sm_90a: weights are dequantised into registers, and activations stay in shared memory.
#pragma once

#include "product_ring.cuh"

template <int ROWS, class Format>
INLINE void multiplyByWarps(TileSums<ROWS>& sums, Ring<ROWS, Format, 2>& ring, int count) {
#pragma unroll 1
  for (int i = 0; i < count; i++, ring.advance()) {
    ring.awaitUnit();
    sums.template multiply<Format>(ring.unit(), ring.activations());
    __syncwarp();
    ring.drained().arriveIf(speaksForWarp());
  }
}

// Each batch of steps is dequantised while the tensor cores work on the one before it.
template <int ROWS, class Format>
INLINE void multiplyByWarpgroups(TileSums<ROWS>& sums, Ring<ROWS, Format, 2>& ring, int count) {
  constexpr int BATCH = ROWS > 128 ? 1 : STEPS;  // the widest sums leave registers for the operands of only two steps
  Barrier* previous = &ring.drained();
  for (auto& strip : sums.c) pinRegisters(strip);
#pragma unroll 1
  for (int i = 0; i < count; i++, ring.advance()) {
    ring.awaitUnit();
    const uint8_t* unit = ring.unit();
    const uint64_t activations = swizzledOperand(ring.activations());
    typename Format::Halves halves;
    auto stored = Format::load(unit, 0);
#pragma unroll
    for (int first = 0; first < UNIT_CHUNKS * STEPS; first += BATCH) {
      const int chunk = first / STEPS;
      if (first % STEPS == 0 && chunk < Format::GROUPS) halves.loadGroup(unit, chunk);
      uint32_t a[BATCH][STRIPS][4];
#pragma unroll
      for (int step = 0; step < BATCH; step++) halves.expand(stored, (first + step) % STEPS, a[step]);
      if ((first + BATCH) % STEPS == 0 && chunk + 1 < UNIT_CHUNKS) stored = Format::load(unit, chunk + 1);
      for (auto& step : a) for (auto& strip : step) pinRegisters(strip);
      wgmmaBegin();
#pragma unroll
      for (int step = 0; step < BATCH; step++) {
        const uint64_t operand = activations + activationOffset<ROWS>(0, (first + step) * 2) / 16;
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) wgmma<ROWS>(sums.c[strip], a[step][strip], operand);
      }
      wgmmaCommit();
      wgmmaAwait<1>();
      if (first == 0) previous->arriveIf(i > 0 && speaksForWarp());  // only now is its last batch done
    }
    previous = &ring.drained();
  }
  wgmmaAwait<0>();
  for (auto& strip : sums.c) pinRegisters(strip);
  previous->arriveIf(speaksForWarp());
}

template <int ROWS, class Format>
INLINE void product(const ProductParams& p, const TensorMap& in) {
  ringProduct<Ring<ROWS, Format, 2>>(p, in, [](auto& ring, int, int count) {
    TileSums<ROWS> sums;
    if constexpr (ROWS > 8) {  // one mma wide, a warp is quicker on its own
      multiplyByWarpgroups(sums, ring, count);
    } else {
      multiplyByWarps(sums, ring, count);
    }
    return sums;
  });
}
