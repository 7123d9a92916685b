// The format of e4m3 weights.
//
//   chunk  [strip][lane][step][row g, row g+8] words
//   group  scales [256] fp16, times FP8_SCALE_FACTOR
#pragma once

#include "unit.cuh"

// The bits of an e4m3 number, moved to their places in an fp16 one, read this many times too small.
constexpr float FP8_SCALE_FACTOR = 256;

struct Fp8 {
  static constexpr int GROUPS = 1, GROUP_CHUNKS = UNIT_CHUNKS, UNIT_BYTES = FP8_UNIT_BYTES;

  struct Chunk {
    uint4 strips[STRIPS];
  };
  static INLINE int chunkOffset(int chunk, int strip) {
    return (((threadIdx.x / WARP * UNIT_CHUNKS + chunk) * STRIPS + strip) * WARP + threadIdx.x % WARP) * sizeof(uint4);
  }
  static INLINE Chunk load(const uint8_t* unit, int chunk) {
    const auto strip = [&](int i) { return *reinterpret_cast<const uint4*>(unit + chunkOffset(chunk, i)); };
    return {{strip(0), strip(1)}};
  }
  static constexpr INLINE int groupOffset(int) { return TILE_OUTPUTS * UNIT_INPUTS; }

  // Makes fp16 operands: weight x scale, rounded once.
  class Halves {
   public:
    INLINE void loadGroup(const uint8_t* unit, int group) {
      const uint2 four = *reinterpret_cast<const uint2*>(unit + groupOffset(group) + threadOutput() * 2);
      scales[0] = bitCast<half2>(four.x);
      scales[1] = bitCast<half2>(four.y);
    }

    INLINE void expand(Chunk chunk, int step, uint32_t (&a)[STRIPS][4]) const {
#pragma unroll
      for (int strip = 0; strip < STRIPS; strip++) {
        const uint4 stored = chunk.strips[strip];
        const uint32_t words[2] = {step ? stored.z : stored.x, step ? stored.w : stored.y};
#pragma unroll
        for (int row = 0; row < 2; row++) {
          const half2 scale = row ? __high2half2(scales[strip]) : __low2half2(scales[strip]);
          a[strip][row] = widenOddBytes(words[row] << 8, scale);
          a[strip][row + 2] = widenOddBytes(words[row], scale);
        }
      }
    }

   private:
    static INLINE uint32_t widenOddBytes(uint32_t word, half2 scale) {
      const uint32_t halves = maskAndSet(word >> 1, 0x3f803f80, word & 0x80008000);
      return bitCast<uint32_t>(__hmul2(bitCast<half2>(halves), scale));
    }

    half2 scales[STRIPS];  // row g in the low half, row g+8 in the high
  };

  // FP8 operands are the weights as stored.
  class Bytes {
   public:
    static constexpr float MISSING_FACTOR = 1 / FP8_SCALE_FACTOR;

    INLINE Bytes(const uint8_t* unit, int) : unit(unit) {}

    INLINE void beginStrip(int strip) {
#pragma unroll
      for (int i = 0; i < UNIT_CHUNKS; i++) chunks[i] = *reinterpret_cast<const uint4*>(unit + chunkOffset(i, strip));
    }

    INLINE void expand(int, int chunk, uint32_t (&a)[4]) const {
      a[0] = chunks[chunk].x, a[1] = chunks[chunk].y, a[2] = chunks[chunk].z, a[3] = chunks[chunk].w;
    }

   private:
    const uint8_t* unit;
    uint4 chunks[UNIT_CHUNKS];
  };
};
