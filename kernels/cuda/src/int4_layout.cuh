// The one layout of int4 weights. They are the A operand of the tensor cores, so that a batch of few rows wastes
// only the narrow side of an instruction, and they are stored in register order, so that no lane exchanges any.
//
//   matrix  [tile of 256 outputs][unit of 128 inputs]       any run of units is one run of memory
//   unit    nibbles [warp: 32 outputs][chunk: 32 inputs][lane][step: 16 inputs][strip] words
//           then for each group: scales [256] fp16, zeros [256] nibbles
//
// Lane 4g + t has outputs 4g to 4g+3 of its warp's 32: rows g and g+8 of strip 0, then of strip 1. Its sums for one
// batch row are thus 16 adjacent bytes. Register a[i] of an A operand comes from nibbles i and i+4 of a word.
#pragma once

#include "common.cuh"

constexpr int PRODUCT_WARPS = PRODUCT_THREADS / WARP;
constexpr int UNIT_CHUNKS = 4, CHUNK_INPUTS = UNIT_INPUTS / UNIT_CHUNKS;
constexpr int STEPS = 2, STRIPS = 2;
constexpr int ZEROS_OFFSET = TILE_OUTPUTS * 2;

__host__ __device__ constexpr int unitBytes(int groups) { return UNIT_NIBBLE_BYTES + groups * GROUP_BYTES; }

// The first of this thread's four outputs within a tile.
INLINE int threadOutput() { return threadIdx.x & ~3; }

INLINE int chunkOffset(int chunk) {
  return ((threadIdx.x / WARP * UNIT_CHUNKS + chunk) * WARP + threadIdx.x % WARP) * sizeof(uint4);
}

// (word & mask) | bits in one instruction; the compiler would spend two on two immediates.
INLINE half2 maskAndSet(uint32_t word, uint32_t mask, uint32_t bits) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return bitCast<half2>(result);
}

// Turns one thread's nibbles into A operands: (nibble - zero) x scale, rounded once, as AWQ defines it.
//
// fp16 1024 has a last place of 1, so a nibble set into its mantissa reads 1024 + n with no conversion; one that sits
// four bits higher reads 1024 + 16n, and saves a shift.
class Dequantiser {
 public:
  INLINE void loadGroup(const uint8_t* unit, int group) {
    const uint8_t* base = unit + UNIT_NIBBLE_BYTES + group * GROUP_BYTES;
    const uint2 four = *reinterpret_cast<const uint2*>(base + threadOutput() * 2);
    const uint32_t zeros = *reinterpret_cast<const uint16_t*>(base + ZEROS_OFFSET + threadOutput() / 2);
    scales[0] = bitCast<half2>(four.x);
    scales[1] = bitCast<half2>(four.y);
    // Each strip's byte goes into both halves, to become -(1024 + low nibble) and -(64 + high nibble).
    offsets[0] = maskAndSet(__byte_perm(zeros, 0, 0x4040), 0x00f0000f, 0xd400e400);
    offsets[1] = maskAndSet(__byte_perm(zeros, 0, 0x4141), 0x00f0000f, 0xd400e400);
  }

  INLINE void expand(uint4 chunk, uint32_t (&a)[STEPS][STRIPS][4]) const {
    expandWord(chunk.x, 0, a[0][0]);
    expandWord(chunk.y, 1, a[0][1]);
    expandWord(chunk.z, 0, a[1][0]);
    expandWord(chunk.w, 1, a[1][1]);
  }

 private:
  INLINE void expandWord(uint32_t word, int strip, uint32_t (&a)[4]) const {
    constexpr uint32_t BOTH_1024 = 0x64006400;
    const half2 sixteenth = __float2half2_rn(1.0f / 16);
#pragma unroll
    for (int i = 0; i < 4; i += 2, word >>= 8) {
      const half2 low = __hadd2(maskAndSet(word, 0x000f000f, BOTH_1024), __low2half2(offsets[strip]));
      const half2 high = __hfma2(maskAndSet(word, 0x00f000f0, BOTH_1024), sixteenth, __high2half2(offsets[strip]));
      a[i] = bitCast<uint32_t>(__hmul2(low, __low2half2(scales[strip])));
      a[i + 1] = bitCast<uint32_t>(__hmul2(high, __high2half2(scales[strip])));
    }
  }

  half2 scales[STRIPS], offsets[STRIPS];  // row g in the low half, row g+8 in the high
};
