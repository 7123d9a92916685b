// How quantised weights lie in memory. They are the A operand of the tensor cores, so that a batch of few rows wastes
// only the narrow side of an instruction, and they are stored in register order, so that no lane exchanges any.
//
//   matrix  [tile of 256 outputs][unit of 128 inputs]       any run of units is one run of memory
//   unit    [warp: 32 outputs][chunk: 32 inputs] weights, then the scales of each group
//
// Lane 4g + t has outputs 4g to 4g+3 of its warp's 32: rows g and g+8 of strip 0, then of strip 1. Its sums for one
// batch row are thus 16 adjacent bytes. A chunk is two steps of 16 inputs, and of a step the lane has inputs 2t, 2t+8,
// 2t+1 and 2t+9, in that order: masks then give fp16 operands, and FP8 activations are stored in the same order.
//
// A format (such as int4.cuh) says how a chunk and a group are stored, and turns them into operands of either width.
#pragma once

#include "common.cuh"

constexpr int PRODUCT_WARPS = PRODUCT_THREADS / WARP;
constexpr int UNIT_CHUNKS = 4, CHUNK_INPUTS = UNIT_INPUTS / UNIT_CHUNKS;
constexpr int STEPS = CHUNK_INPUTS / STEP_INPUTS, STRIPS = 2;

// The chunks of a unit of some format: UNIT_CHUNKS, unless its weights are so wide that it takes fewer.
template <class Format>
constexpr int CHUNKS = Format::GROUPS * Format::GROUP_CHUNKS;

// Experts are many and narrow. So where a format keeps nothing after its warps, the units of a last tile store only the
// warps that have outputs.
template <class Format>
INLINE int storedUnitBytes(int outputs, int tile) {
  if (Format::groupOffset(0) < Format::UNIT_BYTES) return Format::UNIT_BYTES;
  return min(outputs - tile * TILE_OUTPUTS, TILE_OUTPUTS) * (Format::UNIT_BYTES / TILE_OUTPUTS);
}

// The first of this thread's four outputs within a tile.
INLINE int threadOutput() { return threadIdx.x & ~3; }

// The input of a unit that is the i-th of this thread's four in a step.
INLINE int threadInput(int chunk, int step, int i) {
  return chunk * CHUNK_INPUTS + step * STEP_INPUTS + threadIdx.x % 4 * 2 + i % 2 * 8 + i / 2;
}

// (word & mask) | bits in one instruction; the compiler would spend two on two immediates.
INLINE uint32_t maskAndSet(uint32_t word, uint32_t mask, uint32_t bits) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}
