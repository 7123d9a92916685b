// Bringing weights into the layouts that the products read, and out again for cuBLAS.
#include <cuda_bf16.h>

#include "int4_layout.cuh"

INLINE half toHalf(const void* data, int64_t index, int type) {
  if (type == TYPE_F16) return static_cast<const half*>(data)[index];
  if (type == TYPE_BF16) return __float2half_rn(__bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]));
  return __float2half_rn(static_cast<const float*>(data)[index]);
}

// One output of an AWQ matrix. Outside the matrix everything reads as zero.
class AwqColumn {
 public:
  INLINE AwqColumn(const PackParams& p, int output) : p(p), present(output < p.outputs) {
    const AwqPart* from = p.parts;
    if (p.interleaved) {
      from += output % 2;
      output /= 2;
    } else {
      for (; present && output >= from->outputs; from++) output -= from->outputs;
    }
    part = *from;
    column = output;
  }

  INLINE uint32_t weight(int input) const { return has(input) ? nibble(part.weights, input) : 0; }
  INLINE uint32_t zero(int input) const { return has(input) ? nibble(part.zeros, input / p.group) : 0; }
  INLINE half scale(int input) const {
    return has(input) ? toHalf(part.scales, input / p.group * part.outputs + column, p.scaleType) : half(0);
  }

 private:
  INLINE bool has(int input) const { return present && input < p.inputs; }
  // AWQ puts a word's even columns in its low half and its odd columns in its high half.
  INLINE uint32_t nibble(const uint32_t* words, int row) const {
    return words[(row * part.outputs + column) / 8] >> (column % 2 * 16 + column % 8 / 2 * 4) & 15;
  }

  const PackParams& p;
  bool present;
  AwqPart part;
  int column;
};

INLINE int64_t blockUnit() { return int64_t(blockIdx.y) * gridDim.x + blockIdx.x; }

// The first input of register i of this thread's A operand.
INLINE int operandInput(int chunk, int step, int i) {
  return blockIdx.x * UNIT_INPUTS + chunk * CHUNK_INPUTS + step * 16 + i / 2 * 8 + threadIdx.x % 4 * 2;
}

// One block for each unit: grid (units of a tile, tiles).
KERNEL __launch_bounds__(PRODUCT_THREADS) pack(const PackParams p) {
  awaitPrevious();
  uint8_t* unit = p.packed + blockUnit() * unitBytes(p.unitGroups);
  const int tileStart = blockIdx.y * TILE_OUTPUTS;
  for (int strip = 0; strip < STRIPS; strip++) {
    const int output = tileStart + threadOutput() + 2 * strip;
    const AwqColumn rows[2] = {{p, output}, {p, output + 1}};
    for (int chunk = 0; chunk < UNIT_CHUNKS; chunk++) {
      for (int step = 0; step < STEPS; step++) {
        uint32_t word = 0;
#pragma unroll
        for (int i = 0; i < 4; i++) {
          const int input = operandInput(chunk, step, i);
          word |= (rows[i % 2].weight(input) | rows[i % 2].weight(input + 1) << 16) << 4 * i;
        }
        reinterpret_cast<uint32_t*>(unit + chunkOffset(chunk))[step * STRIPS + strip] = word;
      }
    }
  }

  const AwqColumn column(p, tileStart + threadIdx.x);
  for (int group = 0; group < p.unitGroups; group++) {
    uint8_t* out = unit + UNIT_NIBBLE_BYTES + group * GROUP_BYTES;
    const int input = blockIdx.x * UNIT_INPUTS + group * CHUNK_INPUTS;
    reinterpret_cast<half*>(out)[threadIdx.x] = column.scale(input);
    const uint32_t zero = column.zero(input), nextZero = __shfl_down_sync(ALL_LANES, zero, 1);
    if (threadIdx.x % 2 == 0) out[ZEROS_OFFSET + threadIdx.x / 2] = zero | nextZero << 4;
  }
}

// The same grid as pack.
KERNEL __launch_bounds__(PRODUCT_THREADS) unpack(const UnpackParams p) {
  // 16 bytes of padding put the eight rows that a warp writes at once, four apart, into two sets of banks, not one.
  constexpr int ROW_WORDS = CHUNK_INPUTS + 4;
  __shared__ __align__(16) uint32_t staged[TILE_OUTPUTS][ROW_WORDS];  // two chunks: 128 bytes, a line, of each output
  awaitPrevious();
  const uint8_t* unit = p.packed + blockUnit() * unitBytes(p.unitGroups);
  const int lane = threadIdx.x % WARP, warpStart = threadIdx.x - lane;
  Dequantiser dequantiser;
#pragma unroll
  for (int chunk = 0; chunk < UNIT_CHUNKS; chunk++) {
    if (chunk < p.unitGroups) dequantiser.loadGroup(unit, chunk);
    uint32_t a[STEPS][STRIPS][4];
    dequantiser.expand(*reinterpret_cast<const uint4*>(unit + chunkOffset(chunk)), a);
    for (int step = 0; step < STEPS; step++) {
      for (int strip = 0; strip < STRIPS; strip++) {
        for (int i = 0; i < 4; i++) {
          const int word = operandInput(chunk, step, i) / 2 % CHUNK_INPUTS;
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

// Rounds a dense matrix to fp16, one block for each output.
KERNEL __launch_bounds__(ROW_THREADS) convert(const ConvertParams p) {
  awaitPrevious();
  half* out = reinterpret_cast<half*>(p.out) + int64_t(blockIdx.x) * p.outStride;
  const int64_t first = int64_t(blockIdx.x) * p.width;
  for (int i = threadIdx.x; i < p.width; i += ROW_THREADS) out[i] = toHalf(p.in, first + i, p.inType);
}
