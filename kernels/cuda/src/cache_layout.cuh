// The layout of the KV cache. Keys and values are stored as the B operands that attention feeds to the tensor cores,
// so a tile is one run of memory, and is read with no bank conflict and no transposition.
//
//   block     [layer][key head][slice of up to 128 dims][tile of 16 tokens]
//   tile      keys   [16 dims][8 tokens] fragments: n is the token, k the dim
//             values [8 dims] fragments:            n is the dim, k the token
//   fragment  8 n x 16 k. fp16: [half of k][n][8 k], which is wgmma's unswizzled layout.
//                         fp8:  [n][t][k = 2t, 2t+1, 2t+8, 2t+9], so lane 4g + t needs only word t of row g.
//
// A weight of zero would not hide a NaN, so stored values are finite, and attention clears the unused values of its
// copy of a last tile. Keys need no such care: their scores are replaced, not multiplied.
#pragma once

#include <cuda_fp8.h>

#include "../attention_params.h"
#include "common.cuh"

constexpr int TILE_TOKENS = 16;
constexpr int FRAGMENT_ELEMENTS = 8 * 16;

// Of each 8 dims of a query or a result, an mma gives lane 4g + t only dims 2t and 2t+1. So that a lane's pairs from
// LANE_PAIRS such runs are adjacent in memory, and move as one vector, the cache holds dims in that shuffled order.
template <int HEAD>
constexpr int LANE_PAIRS = HEAD % 32 == 0 ? 4 : 2;

template <int HEAD>
constexpr int SLICE_OF = HEAD < SLICE_DIMS ? HEAD : SLICE_DIMS;

// KEY and VALUE are element sizes: 1 for fp8 e4m3, 2 for fp16. Dims count within a slice.
template <int HEAD_SIZE, int KEY_SIZE, int VALUE_SIZE>
struct CacheLayout {
  static constexpr int HEAD = HEAD_SIZE, KEY = KEY_SIZE, VALUE = VALUE_SIZE;
  static constexpr int SLICE = SLICE_OF<HEAD>, SLICES = HEAD / SLICE;
  static constexpr int FRAGMENTS = SLICE / 8;  // of keys, and of values, in a tile
  static constexpr int KEY_BYTES = TILE_TOKENS * SLICE * KEY;
  static constexpr int TILE_BYTES = KEY_BYTES + TILE_TOKENS * SLICE * VALUE;

  static INLINE uint8_t* tile(const CacheView& cache, int block, int head, int slice, int tileInBlock) {
    const int index = (head * SLICES + slice) * cache.blockTiles + tileInBlock;
    return cache.layer + block * cache.blockBytes + index * TILE_BYTES;
  }
  static INLINE int keyOffset(int token, int dim) { return offset<KEY>(dim / 16 * 2 + token / 8, token % 8, dim % 16); }
  static INLINE int valueOffset(int token, int dim) { return KEY_BYTES + offset<VALUE>(dim / 8, dim % 8, token); }
  // Where the cache holds a dim of a head.
  static INLINE int shuffled(unsigned dim) {
    constexpr int OWN = 2 * LANE_PAIRS<HEAD>, GROUP = 4 * OWN;
    return dim / GROUP * GROUP + dim % OWN / 2 * 8 + dim % GROUP / OWN * 2 + dim % 2;
  }

  // One warp zeroes the values of all but the first tokens. A lane takes 16 bytes, each word of which has two pairs of
  // tokens in fp8, or one in fp16.
  static INLINE void keepValues(uint8_t* tile, int tokens) {
    const int lane = threadIdx.x % WARP;
    const auto pair = [&](int k) { return uint32_t((1ull << 8 * VALUE * max(0, min(tokens - k, 2))) - 1); };
    const auto word = [&](int t) {
      return VALUE == 1 ? pair(2 * t) | pair(2 * t + 8) << 16 : pair((lane & 8) + 2 * t);
    };
    const uint4 mask = {word(0), word(1), word(2), word(3)};
    uint4* rows = reinterpret_cast<uint4*>(tile + KEY_BYTES) + lane;
#pragma unroll
    for (int i = 0; i < SLICE * VALUE; i += WARP) {
      if (i + WARP > SLICE * VALUE && i + lane >= SLICE * VALUE) break;
      const uint4 row = rows[i];
      rows[i] = {row.x & mask.x, row.y & mask.y, row.z & mask.z, row.w & mask.w};
    }
  }

 private:
  template <int SIZE>
  static INLINE int offset(int fragment, int n, int k) {
    const int within = SIZE == 1 ? n * 16 + k % 8 / 2 * 4 + k / 8 * 2 + k % 2 : k / 8 * 64 + n * 8 + k % 8;
    return (fragment * FRAGMENT_ELEMENTS + within) * SIZE;
  }
};

// Kernels are named NAME_HEAD_KEY_VALUE.
#define FOR_EACH_CACHE_TYPE(DEFINE, HEAD) DEFINE(HEAD, 1, 1) DEFINE(HEAD, 2, 1) DEFINE(HEAD, 2, 2)
#define FOR_EACH_UNSLICED_LAYOUT(DEFINE)                          \
  FOR_EACH_CACHE_TYPE(DEFINE, 64) FOR_EACH_CACHE_TYPE(DEFINE, 80) \
  FOR_EACH_CACHE_TYPE(DEFINE, 96) FOR_EACH_CACHE_TYPE(DEFINE, 128)
#define FOR_EACH_CACHE_LAYOUT(DEFINE) \
  FOR_EACH_UNSLICED_LAYOUT(DEFINE) FOR_EACH_CACHE_TYPE(DEFINE, 256) FOR_EACH_CACHE_TYPE(DEFINE, 512)
#define FOR_EACH_HEAD(DEFINE) DEFINE(64) DEFINE(80) DEFINE(96) DEFINE(128) DEFINE(256) DEFINE(512)

// Stores one element, rounded to nearest even and saturated. NaN stays NaN.
template <int SIZE>
INLINE void storeElement(uint8_t* to, float value) {
  if constexpr (SIZE == 1) {
    *to = __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3);
  } else {
    constexpr float LARGEST = 65504;
    *reinterpret_cast<half*>(to) = __float2half_rn(fabsf(value) > LARGEST ? copysignf(LARGEST, value) : value);
  }
}

// Four e4m3 values as two pairs of fp16.
INLINE uint2 widen(uint32_t four) {
#if HOPPER
  uint2 pairs;  // by way of the register's halves, which spares a shift
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2;\n"
      "cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, high; }"
      : "=r"(pairs.x), "=r"(pairs.y)
      : "r"(four));
  return pairs;
#else
  // With its exponent and mantissa one bit down from the sign, an e4m3 is an fp16 of 1/256 its value, subnormals too.
  const auto pair = [](uint32_t highBytes) {
    const uint32_t bits = (highBytes & 0x80008000) | (highBytes >> 1 & 0x3f803f80);
    return bitCast<uint32_t>(__hmul2(bitCast<half2>(bits), __float2half2_rn(256)));
  };
  return {pair(__byte_perm(four, 0, 0x1404)), pair(__byte_perm(four, 0, 0x3424))};
#endif
}
