// The format of an expert's 16-bit weights. Its units have FP16_UNIT_INPUTS, and no scales.
//
//   chunk  [step][strip][lane] operands
#pragma once

#include "../expert_params.h"
#include "unit.cuh"

struct Fp16 {
  static constexpr int GROUPS = 1, GROUP_CHUNKS = FP16_UNIT_INPUTS / CHUNK_INPUTS;
  static constexpr int UNIT_BYTES = TILE_OUTPUTS * FP16_UNIT_INPUTS * 2;

  static INLINE int operandOffset(int chunk, int step, int strip) {
    const int operand = ((threadIdx.x / WARP * GROUP_CHUNKS + chunk) * STEPS + step) * STRIPS + strip;
    return (operand * WARP + threadIdx.x % WARP) * sizeof(uint4);
  }
  static constexpr INLINE int groupOffset(int) { return UNIT_BYTES; }

  struct Chunk {
    uint4 operands[STEPS][STRIPS];
  };
  static INLINE Chunk load(const uint8_t* unit, int chunk) {
    const auto operand = [&](int step, int strip) {
      return *reinterpret_cast<const uint4*>(unit + operandOffset(chunk, step, strip));
    };
    return {{{operand(0, 0), operand(0, 1)}, {operand(1, 0), operand(1, 1)}}};
  }

  struct Halves {
    INLINE void loadGroup(const uint8_t*, int) {}

    INLINE void expand(Chunk chunk, int step, uint32_t (&a)[STRIPS][4]) const {
#pragma unroll
      for (int strip = 0; strip < STRIPS; strip++) {
        const uint4 stored = chunk.operands[step][strip];
        a[strip][0] = stored.x, a[strip][1] = stored.y, a[strip][2] = stored.z, a[strip][3] = stored.w;
      }
    }
  };
};

using fp16 = Fp16;
