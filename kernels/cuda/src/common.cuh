// What every kernel needs. Each .cu file is compiled twice: for compute_80, and for sm_90a with HOPPER set.
#pragma once

#include <cuda_fp16.h>

#include "../params.h"

#if __CUDA_ARCH__ >= 900
#define HOPPER 1
#else
#define HOPPER 0
#endif

#define INLINE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;
constexpr float LOG2_E = 1.44269504089f;  // the hardware's exponential has base 2

// On Hopper a kernel starts while the one before it still runs. Until awaitPrevious returns it may read only weights
// and the batch, and write nothing. Every kernel awaits, so the order holds along the whole chain.
INLINE void awaitPrevious() {
#if HOPPER
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel starts once every block has called this or ended.
INLINE void releaseNext() {
#if HOPPER
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <class To, class From>
INLINE To bitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

INLINE uint32_t packHalves(float low, float high) { return bitCast<uint32_t>(__floats2half2_rn(low, high)); }

INLINE void storeHalves(uint16_t* out, float4 v) {
  *reinterpret_cast<uint2*>(out) = {packHalves(v.x, v.y), packHalves(v.z, v.w)};
}

INLINE float4 loadHalves(const uint16_t* in) {
  const uint2 four = __ldcg(reinterpret_cast<const uint2*>(in));
  const float2 low = __half22float2(bitCast<half2>(four.x)), high = __half22float2(bitCast<half2>(four.y));
  return {low.x, low.y, high.x, high.y};
}

INLINE float4 load4(const float* p) { return __ldcg(reinterpret_cast<const float4*>(p)); }
INLINE void store4(float* p, float4 v) { *reinterpret_cast<float4*>(p) = v; }

// From an array that may be null.
INLINE float4 load4Or(const float* array, int index, float absent) {
  return array ? load4(array + index) : float4{absent, absent, absent, absent};
}

INLINE float4 operator-(float4 a, float b) { return {a.x - b, a.y - b, a.z - b, a.w - b}; }
INLINE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
INLINE float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
INLINE float4 operator*(float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }
INLINE float sumOf(float4 v) { return v.x + v.y + v.z + v.w; }
INLINE float sumOfSquares(float4 v) { return v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w; }

// Reductions over aligned runs of LANES lanes; every lane gets the result.
template <int LANES = WARP>
INLINE float laneSum(float v) {
  for (int distance = LANES / 2; distance > 0; distance /= 2) v += __shfl_xor_sync(ALL_LANES, v, distance);
  return v;
}

template <int LANES = WARP>
INLINE float laneMax(float v) {
  for (int distance = LANES / 2; distance > 0; distance /= 2) v = fmaxf(v, __shfl_xor_sync(ALL_LANES, v, distance));
  return v;
}

INLINE const int32_t* batchWords(const BatchHeader* batch) { return reinterpret_cast<const int32_t*>(batch); }

INLINE BatchRow batchRow(const BatchHeader* batch, int row) {
  return reinterpret_cast<const BatchRow*>(batchWords(batch) + batch->rowOffset)[row];
}
