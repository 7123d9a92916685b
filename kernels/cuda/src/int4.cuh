// The format of int4 weights, with GROUP_COUNT sets of scales in a unit.
//
//   chunk  [lane][step][strip] words, with row g in the low nibbles and row g+8 in the high
//   group  scales [256] fp16, zeros [256] nibbles
#pragma once

#include "unit.cuh"

template <int GROUP_COUNT>
struct Int4 {
  static constexpr int GROUPS = GROUP_COUNT, UNIT_BYTES = UNIT_NIBBLE_BYTES + GROUPS * GROUP_BYTES;
  static constexpr int GROUP_CHUNKS = UNIT_CHUNKS / GROUPS, ZEROS_OFFSET = TILE_OUTPUTS * 2;

  using Chunk = uint4;
  static INLINE int chunkOffset(int chunk) {
    return ((threadIdx.x / WARP * UNIT_CHUNKS + chunk) * WARP + threadIdx.x % WARP) * sizeof(Chunk);
  }
  static INLINE Chunk load(const uint8_t* unit, int chunk) {
    return *reinterpret_cast<const Chunk*>(unit + chunkOffset(chunk));
  }
  static constexpr INLINE int groupOffset(int group) { return UNIT_NIBBLE_BYTES + group * GROUP_BYTES; }

  // Makes fp16 operands: (nibble - zero) x scale, rounded once, as AWQ defines it.
  //
  // fp16 1024 has a last place of 1, so a nibble set into its mantissa reads 1024 + n with no conversion; one that sits
  // four bits higher reads 1024 + 16n, and saves a shift.
  class Halves {
   public:
    INLINE void loadGroup(const uint8_t* unit, int group) {
      const uint8_t* base = unit + groupOffset(group);
      const uint2 four = *reinterpret_cast<const uint2*>(base + threadOutput() * 2);
      const uint32_t zeros = *reinterpret_cast<const uint16_t*>(base + ZEROS_OFFSET + threadOutput() / 2);
      scales[0] = bitCast<half2>(four.x);
      scales[1] = bitCast<half2>(four.y);
      // Each strip's byte goes into both halves, to become -(1024 + low nibble) and -(64 + high nibble).
      offsets[0] = bitCast<half2>(maskAndSet(__byte_perm(zeros, 0, 0x4040), 0x00f0000f, 0xd400e400));
      offsets[1] = bitCast<half2>(maskAndSet(__byte_perm(zeros, 0, 0x4141), 0x00f0000f, 0xd400e400));
    }

    INLINE void expand(Chunk chunk, int step, uint32_t (&a)[STRIPS][4]) const {
      expandWord(step ? chunk.z : chunk.x, 0, a[0]);
      expandWord(step ? chunk.w : chunk.y, 1, a[1]);
    }

   private:
    INLINE void expandWord(uint32_t word, int strip, uint32_t (&a)[4]) const {
      const auto over1024 = [&](uint32_t mask) { return bitCast<half2>(maskAndSet(word, mask, 0x64006400)); };
      const half2 sixteenth = __float2half2_rn(1.0f / 16);
#pragma unroll
      for (int i = 0; i < 4; i += 2, word >>= 8) {
        const half2 low = __hadd2(over1024(0x000f000f), __low2half2(offsets[strip]));
        const half2 high = __hfma2(over1024(0x00f000f0), sixteenth, __high2half2(offsets[strip]));
        a[i] = bitCast<uint32_t>(__hmul2(low, __low2half2(scales[strip])));
        a[i + 1] = bitCast<uint32_t>(__hmul2(high, __high2half2(scales[strip])));
      }
    }

    half2 scales[STRIPS], offsets[STRIPS];  // row g in the low half, row g+8 in the high
  };

  // Makes a group's FP8 operands: nibble - zero, exactly and without its scale.
  //
  // The first sixteen e4m3 numbers are 0 to 15 times 2^-9, so a sign and a magnitude are all the conversion there is.
  class Bytes {
   public:
    static constexpr float MISSING_FACTOR = 512;

    INLINE Bytes(const uint8_t* unit, int group)
        : storedZeros(unit + groupOffset(group) + ZEROS_OFFSET + threadOutput() / 2) {
#pragma unroll
      for (int i = 0; i < GROUP_CHUNKS; i++) chunks[i] = load(unit, group * GROUP_CHUNKS + i);
    }

    INLINE void beginStrip(int strip) {
      zeros[0] = (storedZeros[strip] & 15) * EACH_BYTE;
      zeros[1] = (storedZeros[strip] >> 4) * EACH_BYTE;
    }

    INLINE void expand(int strip, int chunkInGroup, uint32_t (&a)[4]) const {
      const Chunk chunk = chunks[chunkInGroup];
      const uint32_t words[STEPS] = {strip ? chunk.y : chunk.x, strip ? chunk.w : chunk.z};
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const uint32_t nibbles = words[i / 2] >> i % 2 * 4 & 15 * EACH_BYTE, zero = zeros[i % 2];
        // 127 + zero - nibble has its top bit set just where the weight is negative.
        a[i] = maskAndSet(127 * EACH_BYTE + zero - nibbles, 128 * EACH_BYTE, __vabsdiffu4(nibbles, zero));
      }
    }

   private:
    static constexpr uint32_t EACH_BYTE = 0x01010101;
    const uint8_t* storedZeros;
    Chunk chunks[GROUP_CHUNKS];
    uint32_t zeros[2];  // of rows g and g+8
  };
};
