// What the grouped products share. Each takes a group's rows through some outputs of its expert, over all the inputs in
// order. So no sum comes in parts, and a row gets the same bits from every kernel, in any group.
#pragma once

#include <type_traits>

#include "copy.cuh"
#include "fp16.cuh"
#include "fp4.cuh"
#include "grouping.cuh"
#include "product_tile.cuh"

// The units of one tile of an expert.
template <class Format>
struct ExpertTile {
  const uint8_t* first;
  int unitBytes;

  INLINE ExpertTile(const StackView& stack, int expert, int tile)
      : first(stack.first + expert * stack.expertBytes + int64_t(tile) * stack.tileUnits * Format::UNIT_BYTES),
        unitBytes(storedUnitBytes<Format>(stack.outputs, tile)) {}

  INLINE const uint8_t* unit(int index) const { return first + index * unitBytes; }
};

// Turns some rows of a group into their rows of p.in, in one trip to L2. Those that it lacks become its last.
template <int COUNT>
INLINE void findInputs(int (&rows)[COUNT], const GroupedParams& p, Group group) {
#pragma unroll
  for (int& row : rows) row = group.first + min(row, group.rows - 1);
  if (p.inByPlace) return;
#pragma unroll
  for (int& row : rows) row = sourceOf(p.grouping, row);
}

// One of THREADS that gather a group's activations of SIZE bytes into the boxes of product_tile.cuh. Rows that the
// group lacks are left as they are: they reach only sums that are not stored.
template <int ROWS, class Format, int SIZE, int THREADS>
class RowGatherer {
 public:
  static constexpr int BOXES = CHUNKS<Format> * CHUNK_INPUTS * SIZE / BOX_ROW_BYTES;

  INLINE RowGatherer(const GroupedParams& p, Group group)
      : in(static_cast<const uint4*>(p.in)), rowPieces(p.stack.inputs * SIZE / 16), rowsLeft(group.rows - firstRow()) {
    int rows[PASSES];
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) rows[pass] = firstRow() + pass * PASS_ROWS;
    findInputs(rows, p, group);
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) starts[pass] = unsigned(rows[pass]) * rowPieces;
  }

  // Past the last input it writes zeros.
  INLINE void copy(uint32_t to, int unit, bool wanted = true) const {
#pragma unroll
    for (int box = 0; box < BOXES; box++) {
      const int piece = box * BOX_PIECES + threadIdx.x % BOX_PIECES, column = unit * BOXES * BOX_PIECES + piece;
      const bool present = column < rowPieces;
#pragma unroll
      for (int pass = 0; pass < PASSES; pass++) {
        // The swizzle repeats every eight rows. Saying so spares Hopper's loaders a register for each pass.
        const int row = pass * PASS_ROWS;
        const int offset = activationOffset<ROWS>(firstRow() + row % 8, piece) + row / 8 * 8 * BOX_ROW_BYTES;
        copy16If(wanted && row < rowsLeft, to + offset, in + (starts[pass] + (present ? column : 0)), present);
      }
    }
  }

 private:
  static constexpr int BOX_PIECES = BOX_ROW_BYTES / 16, PASS_ROWS = THREADS / BOX_PIECES, PASSES = ROWS / PASS_ROWS;
  static INLINE int firstRow() { return threadIdx.x % THREADS / BOX_PIECES; }

  const uint4* in;
  int rowPieces, rowsLeft;
  unsigned starts[PASSES];  // of each pass's row, in pieces
};

// This thread's first row of a group, as TileSums::eachRow counts.
INLINE int firstGroupRow() { return threadIdx.x % 4 * 2; }

// A thread's four outputs of an expert. It is made before the sums are, which hides its trip to memory.
template <class Format>
class ThreadOutputs {
 public:
  // firstOutput is that of the block's first warp.
  INLINE ThreadOutputs(const GroupedParams& p, int expert, int firstOutput) : output(firstOutput + threadOutput()) {
    const StackView& stack = p.stack;
    if (output >= stack.outputs) return;
    bias = load4Or(p.bias, expert * stack.outputs + output, 0);
    if constexpr (std::is_same_v<Format, Fp4>) {
      const int64_t offset = expert * stack.expertBytes + Fp4::factorsOffset(stack.outputs, stack.tileUnits);
      factors = load4(reinterpret_cast<const float*>(stack.first + offset) + output);
    }
  }

  template <int ROWS>
  INLINE void store(const GroupedParams& p, Group group, const TileSums<ROWS>& sums) const {
    const int outputs = p.stack.outputs, rowsLeft = group.rows - firstGroupRow();
    if (output >= outputs) return;
    const int64_t first = int64_t(group.first + firstGroupRow()) * outputs + output;
    if (p.gated) {
      uint32_t* out = static_cast<uint32_t*>(p.out) + first / 4;
      return sums.eachRow([&](int row, float4 four) {
        if (row < rowsLeft) out[row * (outputs / 4)] = activate(p.gate, finished(four));
      });
    }
    sums.eachRow([&](int row, float4 four) {
      if (row < rowsLeft) store4(static_cast<float*>(p.out) + first + row * outputs, finished(four));
    });
  }

 private:
  // Kernels must round alike, so the compiler gets no choice of what to fuse.
  INLINE float4 finished(float4 sums) const {
    return {__fmaf_rn(sums.x, factors.x, bias.x), __fmaf_rn(sums.y, factors.y, bias.y),
            __fmaf_rn(sums.z, factors.z, bias.z), __fmaf_rn(sums.w, factors.w, bias.w)};
  }

  int output;
  float4 bias, factors = {1, 1, 1, 1};
};
