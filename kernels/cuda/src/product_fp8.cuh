// The inner loop of FP8 arithmetic.
//
// Weights enter the tensor cores exactly and without their scales. A group's sums therefore come apart from the rest,
// and are scaled as they are added. While one warpgroup does that, the other has the tensor cores.
#pragma once

#include "product_tile.cuh"

// Sums in fp32, for FP8 weights: their products with activations pass the range of fp16.
template <int ROWS>
struct SingleSums : TileSums<ROWS> {
  using Part = float[ROWS / 2];

  SingleSums() = default;
  INLINE SingleSums(const ProductParams&, int) {}

  INLINE void add(int strip, const Part& part, half2 scales) {
    const float2 wide = __half22float2(scales);
#pragma unroll
    for (int i = 0; i < ROWS / 2; i++) this->c[strip][i] += part[i] * (i / 2 % 2 ? wide.y : wide.x);
  }
};

// Adds a unit's products to sums that still lack their rows' scales and Format::Bytes::MISSING_FACTOR.
template <int ROWS, class Format, class Unscaled>
INLINE void multiplyRounded(Unscaled& unscaled, const uint8_t* unit, uint64_t activations) {
  constexpr int GROUP_CHUNKS = Format::GROUP_CHUNKS;
#pragma unroll
  for (int group = 0; group < Format::GROUPS; group++) {
    typename Format::Bytes bytes(unit, group);
    const half2* scales = reinterpret_cast<const half2*>(unit + Format::groupOffset(group)) + threadOutput() / 2;
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      bytes.beginStrip(strip);
      typename Unscaled::Part part;
#pragma unroll
      for (int i = 0; i < GROUP_CHUNKS; i++) {
        uint32_t a[4];
        bytes.expand(strip, i, a);
        pinRegisters(a);
        wgmmaBegin();
        wgmmaFp8<ROWS>(part, a, activations + (group * GROUP_CHUNKS + i) * CHUNK_INPUTS / 16, i > 0);
      }
      wgmmaCommit();
      const half2 stripScales = scales[strip];
      wgmmaAwait<0>();
      pinRegisters(part);
      unscaled.add(strip, part, stripScales);
      pinRegisters(unscaled.c[strip]);
    }
  }
}
