// device.Gate. A gated matrix alternates gate and up outputs, so four sums give two activations.
#pragma once

#include "common.cuh"

// Unlike fminf and fmaxf, these hide no NaN.
INLINE float atMost(float x, float limit) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
}

INLINE float atLeast(float x, float limit) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
}

// 1 / (1 + 2^x). The intrinsics would spend three more instructions on subnormals, which no activation can show.
INLINE float fallingStep(float x) {
  asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 1.0; rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE uint32_t activate(const Gate& gate, float4 sums) {
  const auto join = [&](float g, float u) {
    g = atMost(g, gate.limit), u = atLeast(atMost(u, gate.limit), -gate.limit);
    return g * fallingStep(g * fmaf(g * g, gate.cubic, gate.linear)) * fmaf(u, gate.scale, gate.offset);
  };
  return packHalves(join(sums.x, sums.y), join(sums.z, sums.w));
}

// The bits that activate gives for plain SiLU, in half the instructions.
INLINE uint32_t activateBySilu(float4 sums) {
  const auto join = [](float g, float u) { return g * fallingStep(g * -LOG2_E) * u; };
  return packHalves(join(sums.x, sums.y), join(sums.z, sums.w));
}
