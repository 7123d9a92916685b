// FP8 arithmetic, on Hopper: rounding activations to e4m3, and their products with quantised weights.
#include "common.cuh"

#if HOPPER

#include <cuda_fp8.h>

#include <type_traits>

#include "product_fp8.cuh"
#include "product_ring.cuh"

constexpr float LARGEST_E4M3 = 448;

// One block for each row. A thread takes a step of inputs at a time, and keeps its first in registers.
KERNEL __launch_bounds__(WIDE_ROW_THREADS, 1) narrow(const NarrowParams p) {
  struct Step {
    half2 pairs[STEP_INPUTS / 2];
  };
  __shared__ float warpPeaks[WIDE_ROW_THREADS / WARP];
  releaseNext();
  const int steps = p.width / STEP_INPUTS, lane = threadIdx.x % WARP;
  const uint4* in = reinterpret_cast<const uint4*>(p.in + int64_t(blockIdx.x) * p.width);
  const auto load = [&](int step) {
    const struct { uint4 low, high; } both = {__ldcg(in + 2 * step), __ldcg(in + 2 * step + 1)};
    return bitCast<Step>(both);
  };
  awaitPrevious();
  const Step first = threadIdx.x < steps ? load(threadIdx.x) : Step{};
  const auto eachStep = [&](auto visit) {
    if (threadIdx.x < steps) visit(threadIdx.x, first);
    for (int step = threadIdx.x + blockDim.x; step < steps; step += blockDim.x) visit(step, load(step));
  };

  // A NaN is passed over here and stays one below. An infinity makes the inverse 0, and so becomes a NaN too.
  half2 peaks = {};
  eachStep([&](int, const Step& values) {
    for (half2 pair : values.pairs) peaks = __hmax2(peaks, __habs2(pair));
  });
  const float warpPeak = laneMax(fmaxf(__low2float(peaks), __high2float(peaks)));
  if (lane == 0) warpPeaks[threadIdx.x / WARP] = warpPeak;
  __syncthreads();
  const float peak = laneMax(lane < blockDim.x / WARP ? warpPeaks[lane] : 0);
  if (threadIdx.x == 0) p.rowScales[blockIdx.x] = peak / LARGEST_E4M3;

  const float inverse = peak > 0 ? LARGEST_E4M3 / peak : 0;
  const auto twoBytes = [&](float low, float high) -> uint32_t {
    return __nv_cvt_float2_to_fp8x2({low * inverse, high * inverse}, __NV_SATFINITE, __NV_E4M3);
  };
  eachStep([&](int step, const Step& values) {
    const auto word = [&](int t) {
      const float2 early = __half22float2(values.pairs[t]), late = __half22float2(values.pairs[t + 4]);
      return twoBytes(early.x, late.x) | twoBytes(early.y, late.y) << 16;
    };
    reinterpret_cast<uint4*>(p.out + int64_t(blockIdx.x) * p.width)[step] = {word(0), word(1), word(2), word(3)};
  });
}

// The most that an int4 weight, as Int4::Bytes makes it, and an activation add to a sum.
constexpr float LARGEST_TERM = 15 / int4_whole::Bytes::MISSING_FACTOR * LARGEST_E4M3;

// Finds the largest powers of two by which each output's scales may be multiplied, so that no sum overflows fp16.
// One block for each tile.
KERNEL __launch_bounds__(TILE_OUTPUTS) headroom(const HeadroomParams p) {
  constexpr float LARGEST_SUM = 60000;  // leaves a twelfth of fp16's range for what rounding may add
  awaitPrevious();
  const int unitBytes = UNIT_NIBBLE_BYTES + p.unitGroups * GROUP_BYTES;
  float largest = 0;
  for (int i = 0; i < p.tileUnits * p.unitGroups; i++) {
    const uint8_t* unit = p.packed + int64_t(blockIdx.x * p.tileUnits + i / p.unitGroups) * unitBytes;
    const half* scales = reinterpret_cast<const half*>(unit + int4_whole::groupOffset(i % p.unitGroups));
    largest = fmaxf(largest, fabsf(__half2float(scales[threadIdx.x])));
  }
  const float room = LARGEST_SUM / (LARGEST_TERM * UNIT_INPUTS * p.tileUnits * largest);
  const half power = ldexpf(1, min(max(ilogbf(room), -24), 15));  // those that fp16 has
  p.headroom[blockIdx.x * TILE_OUTPUTS + threadIdx.x] = bitCast<uint16_t>(power);
}

// Sums in fp16, for int4 weights. Half the registers let a block take twice the rows, so that dequantising and scaling
// each cost half as much. The rounding is about a tenth of what e4m3 does to the activations.
template <int ROWS>
struct HalfSums {
  using Part = uint32_t[ROWS / 4];
  uint32_t c[STRIPS][ROWS / 4] = {};
  half2 headroom[STRIPS];

  INLINE HalfSums(const ProductParams& p, int tile) {
    const uint2 four = *reinterpret_cast<const uint2*>(p.headroom + tile * TILE_OUTPUTS + threadOutput());
    headroom[0] = bitCast<half2>(four.x), headroom[1] = bitCast<half2>(four.y);
  }

  INLINE void add(int strip, const Part& part, half2 scales) {
    scales = __hmul2(scales, headroom[strip]);
#pragma unroll
    for (int i = 0; i < ROWS / 4; i++) {
      const half2 scale = i % 2 ? __high2half2(scales) : __low2half2(scales);
      c[strip][i] = bitCast<uint32_t>(__hfma2(bitCast<half2>(part[i]), scale, bitCast<half2>(c[strip][i])));
    }
  }

  template <class Visit>
  INLINE void eachRow(Visit visit) const {
    const float2 low = __half22float2(headroom[0]), high = __half22float2(headroom[1]);
    const float4 undo = {__frcp_rn(low.x), __frcp_rn(low.y), __frcp_rn(high.x), __frcp_rn(high.y)};
#pragma unroll
    for (int j = 0; j < ROWS / 8; j++) {
      const auto rows = [&](int i) { return __half22float2(bitCast<half2>(c[i / 2][2 * j + i % 2])); };
      visit(8 * j, float4{rows(0).x, rows(1).x, rows(2).x, rows(3).x} * undo);
      visit(8 * j + 1, float4{rows(0).y, rows(1).y, rows(2).y, rows(3).y} * undo);
    }
  }
};

// Sums that get their rows' scales as they leave.
template <int ROW_COUNT, class Format>
struct RoundedSums {
  static constexpr int ROWS = ROW_COUNT;
  using Unscaled = std::conditional_t<std::is_same_v<Format, Fp8>, SingleSums<ROWS>, HalfSums<ROWS>>;
  Unscaled unscaled;
  const float* rowScales;

  INLINE RoundedSums(const ProductParams& p, int tile) : unscaled(p, tile), rowScales(p.rowScales) {}

  template <class Visit>
  INLINE void eachRow(Visit visit) const {
    const float2* own = reinterpret_cast<const float2*>(rowScales + threadRow<ROWS>());
    float2 pairs[ROWS / 8];  // loaded together, ahead of the stores
#pragma unroll
    for (int j = 0; j < ROWS / 8; j++) pairs[j] = __ldcg(own + 4 * j);
    unscaled.eachRow([&](int row, float4 sums) {
      visit(row, sums * ((row % 2 ? pairs[row / 8].y : pairs[row / 8].x) * Format::Bytes::MISSING_FACTOR));
    });
  }
};

template <int ROWS, class Format>
INLINE void product(const ProductParams& p, const TensorMap& in) {
  ringProduct<Ring<ROWS, Format, 1>>(p, in, [&](auto& ring, int tile, int count) {
    RoundedSums<ROWS, Format> sums(p, tile);
#pragma unroll 1
    for (int i = 0; i < count; i++, ring.advance()) {
      ring.awaitUnit();
      multiplyRounded<ROWS, Format>(sums.unscaled, ring.unit(), swizzledOperand(ring.activations()));
      ring.drained().arriveIf(speaksForWarp());
    }
    return sums;
  });
}

PRODUCT(16, int4_whole) PRODUCT(16, int4_fine) PRODUCT(16, fp8)
PRODUCT(48, int4_whole) PRODUCT(64, int4_whole) PRODUCT(80, int4_whole) PRODUCT(96, int4_whole)
PRODUCT(112, int4_whole) PRODUCT(128, int4_whole) PRODUCT(144, int4_whole) PRODUCT(160, int4_whole)
PRODUCT(176, int4_whole) PRODUCT(192, int4_whole) PRODUCT(208, int4_whole) PRODUCT(224, int4_whole)
PRODUCT(240, int4_whole) PRODUCT(256, int4_whole)
PRODUCT(64, int4_fine) PRODUCT(128, int4_fine) PRODUCT(192, int4_fine) PRODUCT(256, int4_fine)
PRODUCT(64, fp8) PRODUCT(96, fp8) PRODUCT(128, fp8)

#endif
