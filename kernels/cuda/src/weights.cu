// Bringing weights into the layouts that the products read, and out again for cuBLAS.
#include <cuda_bf16.h>

#include <type_traits>

#include "formats.cuh"
#include "fp16.cuh"
#include "fp4.cuh"

INLINE float toFloat(const void* data, int64_t index, int type) {
  if (type == TYPE_F16) return static_cast<const half*>(data)[index];
  if (type == TYPE_BF16) return static_cast<const __nv_bfloat16*>(data)[index];
  return static_cast<const float*>(data)[index];
}

// One output of a stored matrix. Outside the matrix everything reads as zero.
class StoredColumn {
 public:
  INLINE StoredColumn(const PackParams& p, int output) : p(p), present(output < p.outputs) {
    const StoredPart* from = p.parts;
    if (p.interleaved) {
      from += output % 2;
      output /= 2;
    } else {
      for (; present && output >= from->outputs; from++) output -= from->outputs;
    }
    part = *from;
    column = output;
  }

  INLINE uint32_t int4Weight(int input) const { return has(input) ? nibble(part.weights, input) : 0; }
  INLINE uint32_t fp8Weight(int input) const {
    return has(input) ? reinterpret_cast<const uint8_t*>(part.weights)[int64_t(column) * p.inputs + input] : 0;
  }
  // Those of an even input and the next.
  INLINE uint32_t fp4Pair(int input) const {
    return has(input) ? reinterpret_cast<const uint8_t*>(part.weights)[(int64_t(column) * p.inputs + input) / 2] : 0;
  }
  INLINE int fp4Exponent(int input) const {
    constexpr int BIAS = 127;
    const uint8_t* scales = static_cast<const uint8_t*>(part.scales);
    return (has(input) ? scales[(int64_t(column) * p.inputs + input) / CHUNK_INPUTS] : 0) - BIAS;
  }
  INLINE uint32_t zero(int input) const { return has(input) ? nibble(part.zeros, input / p.group) : 0; }
  INLINE float scale(int input) const {
    return has(input) ? toFloat(part.scales, input / p.group * part.outputs + column, p.scaleType) : 0;
  }

 private:
  INLINE bool has(int input) const { return present && input < p.inputs; }
  // AWQ puts a word's even columns in its low half and its odd columns in its high half.
  INLINE uint32_t nibble(const uint32_t* words, int row) const {
    return words[(row * part.outputs + column) / 8] >> (column % 2 * 16 + column % 8 / 2 * 4) & 15;
  }

  const PackParams& p;
  bool present;
  StoredPart part;
  int column;
};

INLINE int64_t blockUnit() { return int64_t(blockIdx.y) * gridDim.x + blockIdx.x; }

// One block for each unit: grid (units of a tile, tiles).
template <class Format>
INLINE void pack(const PackParams& p) {
  constexpr bool FP8 = std::is_same_v<Format, Fp8>;
  awaitPrevious();
  uint8_t* unit = p.packed + blockUnit() * Format::UNIT_BYTES;
  const int tileStart = blockIdx.y * TILE_OUTPUTS, unitStart = blockIdx.x * UNIT_INPUTS;
  for (int strip = 0; strip < STRIPS; strip++) {
    const int output = tileStart + threadOutput() + 2 * strip;
    const StoredColumn rows[2] = {{p, output}, {p, output + 1}};
    for (int chunk = 0; chunk < UNIT_CHUNKS; chunk++) {
      for (int step = 0; step < STEPS; step++) {
        uint32_t words[2] = {};  // a byte for each input, of rows g and g+8
#pragma unroll
        for (int i = 0; i < 8; i++) {
          const int input = unitStart + threadInput(chunk, step, i / 2);
          words[i % 2] |= (FP8 ? rows[i % 2].fp8Weight(input) : rows[i % 2].int4Weight(input)) << i / 2 * 8;
        }
        if constexpr (FP8) {
          reinterpret_cast<uint2*>(unit + Format::chunkOffset(chunk, strip))[step] = {words[0], words[1]};
        } else {
          uint32_t* out = reinterpret_cast<uint32_t*>(unit + Format::chunkOffset(chunk));
          out[step * STRIPS + strip] = words[0] | words[1] << 4;
        }
      }
    }
  }

  const StoredColumn column(p, tileStart + threadIdx.x);
  for (int group = 0; group < Format::GROUPS; group++) {
    uint8_t* out = unit + Format::groupOffset(group);
    const int input = unitStart + group * CHUNK_INPUTS;
    reinterpret_cast<half*>(out)[threadIdx.x] = column.scale(input) * (FP8 ? FP8_SCALE_FACTOR : 1);
    if constexpr (!FP8) {
      const uint32_t zero = column.zero(input), nextZero = __shfl_down_sync(ALL_LANES, zero, 1);
      if (threadIdx.x % 2 == 0) out[Format::ZEROS_OFFSET + threadIdx.x / 2] = zero | nextZero << 4;
    }
  }
}

// The same grid as pack.
template <class Format>
INLINE void unpack(const UnpackParams& p) {
  // 16 bytes of padding put the eight rows that a warp writes at once, four apart, into two sets of banks, not one.
  constexpr int ROW_WORDS = CHUNK_INPUTS + 4;
  __shared__ __align__(16) uint32_t staged[TILE_OUTPUTS][ROW_WORDS];  // two chunks: 128 bytes, a line, of each output
  awaitPrevious();
  const uint8_t* unit = p.packed + blockUnit() * Format::UNIT_BYTES;
  const int lane = threadIdx.x % WARP, warpStart = threadIdx.x - lane;
  typename Format::Halves halves;
#pragma unroll
  for (int chunk = 0; chunk < UNIT_CHUNKS; chunk++) {
    if (chunk < Format::GROUPS) halves.loadGroup(unit, chunk);
    uint32_t a[STEPS][STRIPS][4];
    const auto stored = Format::load(unit, chunk);
#pragma unroll
    for (int step = 0; step < STEPS; step++) halves.expand(stored, step, a[step]);
    for (int step = 0; step < STEPS; step++) {
      for (int strip = 0; strip < STRIPS; strip++) {
        for (int i = 0; i < 4; i++) {
          const int word = threadInput(chunk, step, i / 2) / 2 % CHUNK_INPUTS;
          staged[threadOutput() + 2 * strip + i % 2][word] = a[step][strip][i];
        }
      }
    }
    if (chunk % 2 == 0) continue;
    __syncwarp();
    const int input = blockIdx.x * UNIT_INPUTS + (chunk - 1) * CHUNK_INPUTS + lane % 8 * 8;
    for (int row = warpStart + lane / 8; row < warpStart + WARP && input < p.inputs; row += 4) {
      *reinterpret_cast<uint4*>(p.out + int64_t(blockIdx.y * TILE_OUTPUTS + row) * p.inputs + input) =
          *reinterpret_cast<const uint4*>(&staged[row][lane % 8 * 4]);
    }
    __syncwarp();
  }
}

#define LAYOUTS(FORMAT)                                                                            \
  KERNEL __launch_bounds__(PRODUCT_THREADS) pack_##FORMAT(const PackParams p) { pack<FORMAT>(p); } \
  KERNEL __launch_bounds__(PRODUCT_THREADS) unpack_##FORMAT(const UnpackParams p) { unpack<FORMAT>(p); }
LAYOUTS(int4_whole) LAYOUTS(int4_fine) LAYOUTS(fp8)

// The same grid as pack.
KERNEL __launch_bounds__(PRODUCT_THREADS) pack_fp4(const PackParams p) {
  awaitPrevious();
  const int tileStart = blockIdx.y * TILE_OUTPUTS, unitStart = blockIdx.x * UNIT_INPUTS;
  if (tileStart + threadIdx.x >= p.outputs) return;
  uint8_t* tile = p.packed + int64_t(blockIdx.y) * gridDim.x * Fp4::UNIT_BYTES;
  uint8_t* unit = tile + blockIdx.x * storedUnitBytes<Fp4>(p.outputs, blockIdx.y);
  for (int strip = 0; strip < STRIPS; strip++) {
    const int output = tileStart + threadOutput() + 2 * strip;
    const StoredColumn rows[2] = {{p, output}, {p, output + 1}};
    for (int chunk = 0; chunk < UNIT_CHUNKS; chunk++) {
      for (int step = 0; step < STEPS; step++) {
        uint32_t word = 0;
#pragma unroll
        for (int i = 0; i < 4; i++) {
          const uint32_t pair = rows[i % 2].fp4Pair(unitStart + threadInput(chunk, step, i / 2));
          word |= Fp4::placed(pair & 15, i) | Fp4::placed(pair >> 4, i) << 16;
        }
        reinterpret_cast<uint32_t*>(unit + Fp4::chunkOffset(chunk))[step * STRIPS + strip] = word;
      }
    }
  }

  const StoredColumn column(p, tileStart + threadIdx.x);
  int excess = 0;
  for (int input = 0; input < p.inputs; input += CHUNK_INPUTS) {
    excess = max(excess, column.fp4Exponent(input) - Fp4::LARGEST_EXPONENT);
  }
  for (int group = 0; group < Fp4::GROUPS; group++) {
    const int exponent = column.fp4Exponent(unitStart + group * CHUNK_INPUTS) - excess;
    unit[Fp4::scalesOffset(group) + threadIdx.x % 4] = Fp4::storedScale(exponent);
  }
  float* factors = reinterpret_cast<float*>(p.packed + Fp4::factorsOffset(p.outputs, gridDim.x));
  if (blockIdx.x == 0) factors[tileStart + threadIdx.x] = ldexpf(1, excess);
}

// Rounds a dense matrix to fp16, one block for each output.
KERNEL __launch_bounds__(ROW_THREADS) convert(const ConvertParams p) {
  awaitPrevious();
  half* out = reinterpret_cast<half*>(p.out) + int64_t(blockIdx.x) * p.outStride;
  const int64_t first = int64_t(blockIdx.x) * p.width;
  for (int i = threadIdx.x; i < p.width; i += ROW_THREADS) out[i] = toFloat(p.in, first + i, p.inType);
}

// Brings what convert made of an expert into its format. The same grid as pack.
KERNEL __launch_bounds__(PRODUCT_THREADS) arrange(const ArrangeParams p) {
  awaitPrevious();
  const int firstOutput = blockIdx.y * TILE_OUTPUTS + threadOutput();
  if (firstOutput >= p.outputs) return;
  uint8_t* tile = p.packed + int64_t(blockIdx.y) * gridDim.x * Fp16::UNIT_BYTES;
  uint8_t* unit = tile + blockIdx.x * storedUnitBytes<Fp16>(p.outputs, blockIdx.y);
  for (int chunk = 0; chunk < CHUNKS<Fp16>; chunk++) {
    for (int step = 0; step < STEPS; step++) {
      for (int strip = 0; strip < STRIPS; strip++) {
        const auto pair = [&](int i) {
          const int input = blockIdx.x * FP16_UNIT_INPUTS + threadInput(chunk, step, i / 2);
          const uint16_t* output = p.in + int64_t(firstOutput + 2 * strip + i % 2) * p.inputs;
          return input < p.inputs ? __ldcg(reinterpret_cast<const uint32_t*>(output + input)) : 0;
        };
        uint4* operand = reinterpret_cast<uint4*>(unit + Fp16::operandOffset(chunk, step, strip));
        *operand = {pair(0), pair(1), pair(2), pair(3)};
      }
    }
  }
}
