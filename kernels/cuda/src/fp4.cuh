// The format of an expert's MXFP4 weights, whose groups are chunks.
//
//   expert  its units, then a factor in fp32 for each output
//   warp    [chunk][lane][step][strip] words, then the scales as [g][chunk][output] bytes
//
// An e2m1 number whose bits are moved to their places in an fp16 one reads 2^14 times too small, even if it is
// subnormal. One product, with 2^14 times its scale, thus makes the weight. fp16 has that power of two only for scales
// up to 2, so an output with a larger one has all of its scales divided by a factor, and its sums multiplied.
#pragma once

#include "../expert_params.h"
#include "unit.cuh"

struct Fp4 {
  static constexpr int GROUPS = UNIT_CHUNKS, GROUP_CHUNKS = 1, UNIT_BYTES = FP4_UNIT_BYTES;
  static constexpr int WARP_BYTES = UNIT_BYTES / PRODUCT_WARPS, LARGEST_EXPONENT = 1;

  using Chunk = uint4;
  static INLINE int chunkOffset(int chunk) {
    return threadIdx.x / WARP * WARP_BYTES + (chunk * WARP + threadIdx.x % WARP) * sizeof(Chunk);
  }
  static INLINE Chunk load(const uint8_t* unit, int chunk) {
    return *reinterpret_cast<const Chunk*>(unit + chunkOffset(chunk));
  }
  // Of the scales of this thread's four outputs.
  static INLINE int scalesOffset(int group) {
    const int word = threadIdx.x % WARP / 4 * GROUPS + group;
    return threadIdx.x / WARP * WARP_BYTES + UNIT_NIBBLE_BYTES / PRODUCT_WARPS + word * 4;
  }
  static constexpr INLINE int groupOffset(int) { return UNIT_BYTES; }
  static INLINE int64_t factorsOffset(int outputs, int tileUnits) {
    return int64_t(outputs / WARP) * tileUnits * WARP_BYTES;
  }

  // The high byte of 2^(14 + exponent) in fp16. That is all of it, but for scales whose weights round to zero anyway.
  static INLINE uint8_t storedScale(int exponent) {
    return bitCast<uint16_t>(__float2half_rn(ldexpf(1, 14 + exponent))) >> 8;
  }

  // Each half of a word has one weight of each register of an operand. With s for a sign and m for a magnitude:
  //
  //   s0 s2 s3 s1  m0 m0 m0 m1  m1 m1 m2 m2  m2 m3 m3 m3
  //
  // Register 0 is in place, and register 1 three bits off. For the others one multiplication moves both parts.
  static INLINE uint32_t placed(uint32_t weight, int i) {
    const int sign = i == 0 ? 15 : i == 1 ? 12 : 16 - i;
    return weight >> 3 << sign | (weight & 7) << 9 - 3 * i;
  }

  // Makes fp16 operands: value x scale, rounded once.
  class Halves {
   public:
    INLINE void loadGroup(const uint8_t* unit, int group) {
      const uint32_t four = *reinterpret_cast<const uint32_t*>(unit + scalesOffset(group));
      scales[0] = bitCast<half2>(__byte_perm(four, 0, 0x1404));
      scales[1] = bitCast<half2>(__byte_perm(four, 0, 0x3424));
    }

    INLINE void expand(Chunk chunk, int step, uint32_t (&a)[STRIPS][4]) const {
      expandWord(step ? chunk.z : chunk.x, scales[0], a[0]);
      expandWord(step ? chunk.w : chunk.y, scales[1], a[1]);
    }

   private:
    static INLINE void expandWord(uint32_t word, half2 scales, uint32_t (&a)[4]) {
      const auto weights = [](uint32_t moved, half2 scale) {
        return bitCast<uint32_t>(__hmul2(bitCast<half2>(moved & 0x8e008e00), scale));
      };
      a[0] = weights(word, __low2half2(scales));
      a[1] = weights(word << 3, __high2half2(scales));
      // The stray copies of a sign and a magnitude, and their carries, land outside the mask.
      a[2] = weights((word & 0x40384038) * (1 << 1 | 1 << 6), __low2half2(scales));
      a[3] = weights((word & 0x20072007) * (1 << 2 | 1 << 9), __high2half2(scales));
    }

    half2 scales[STRIPS];  // row g in the low half, row g+8 in the high
  };
};

using fp4 = Fp4;
