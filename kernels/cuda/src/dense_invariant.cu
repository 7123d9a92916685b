// Products of any number of rows with fp16 weights, with the bits that dense.cu gives a few. There each of four warps
// sums every fourth turn of the inputs, and the four sums are added in order. Here a warp makes one after another.
//
// The grid is (rows, outputs), so that blocks with the same weights run together. A stage of the ring holds
// [OUTPUTS + ROWS][DENSE_STAGE_INPUTS]: the weights, then the activations.
#include "copy.cuh"
#include "mma.cuh"

constexpr int CHAINS = DENSE_THREADS / WARP, OUTPUT_WARPS = 4;
constexpr int ROW_BYTES = DENSE_STAGE_INPUTS * 2, ROW_PIECES = ROW_BYTES / 16;

// The swizzle frees ldmatrix of bank conflicts.
INLINE int pieceOffset(int row, int piece) { return row * ROW_BYTES + (piece ^ row % 8) * 16; }

// A stage's place among the inputs. Like dense.cu, this fills the last turn up with zeros.
struct Cursor {
  int chain = 0, input = 0;

  INLINE bool within(const DenseParams& p) const { return chain < CHAINS && chain * DENSE_TURN_INPUTS < p.inputs; }

  // Reports whether a chain has ended.
  INLINE bool advance(const DenseParams& p) {
    input += DENSE_STAGE_INPUTS;
    if (input % DENSE_TURN_INPUTS != 0) return false;
    input += (CHAINS - 1) * DENSE_TURN_INPUTS;
    if (input < p.inputs) return false;
    input = ++chain * DENSE_TURN_INPUTS;
    return true;
  }
};

// A warp takes STRIPS x 16 outputs and WARP_ROWS rows.
template <int STRIPS, int WARP_ROWS, int ROW_WARPS>
struct Block {
  static constexpr int THREADS = OUTPUT_WARPS * ROW_WARPS * WARP;
  static constexpr int OUTPUTS = OUTPUT_WARPS * STRIPS * DENSE_OUTPUTS, ROWS = ROW_WARPS * WARP_ROWS;
  static constexpr int STAGE_BYTES = (OUTPUTS + ROWS) * ROW_BYTES, SUMS = STRIPS * WARP_ROWS / 2;

  static INLINE int firstOutput() { return threadIdx.x / WARP % OUTPUT_WARPS * STRIPS * DENSE_OUTPUTS; }
  static INLINE int firstRow() { return threadIdx.x / WARP / OUTPUT_WARPS * WARP_ROWS; }

  // Copies COUNT rows of a matrix from the first, with zeros for what it lacks.
  template <int COUNT>
  static INLINE void copy(uint32_t to, const uint16_t* matrix, int first, int rows, int inputs, int firstInput) {
    const int piece = threadIdx.x % ROW_PIECES, input = firstInput + piece * 8;
#pragma unroll
    for (int base = 0; base < COUNT; base += THREADS / ROW_PIECES) {
      const int row = base + threadIdx.x / ROW_PIECES;
      const bool present = first + row < rows && input < inputs;
      copy16(to + pieceOffset(row, piece), matrix + (present ? int64_t(first + row) * inputs + input : 0), present);
    }
  }

  // sums are [strip][8 rows] mma results.
  static INLINE void multiply(float (&sums)[SUMS], uint32_t stage) {
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int piece = 0; piece < ROW_PIECES; piece += 4) {
      uint4 a[STRIPS][2];
#pragma unroll
      for (int i = 0; i < 2 * STRIPS; i++) {
        const int output = firstOutput() + i / 2 * DENSE_OUTPUTS + lane % 16;
        a[i / 2][i % 2] = loadMatrices(stage + pieceOffset(output, piece + i % 2 * 2 + lane / 16));
      }
#pragma unroll
      for (int row = 0; row < WARP_ROWS; row += 8) {
        const uint4 b = loadMatrices(stage + pieceOffset(OUTPUTS + firstRow() + row + lane % 8, piece + lane / 8));
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) {
          const int strip = i % STRIPS, step = i / STRIPS;
          const uint4 w = a[strip][step];
          mma(sums + (strip * WARP_ROWS + row) / 2, {w.x, w.y, w.z, w.w}, step ? b.z : b.x, step ? b.w : b.y);
        }
      }
    }
  }

  static INLINE void store(const DenseParams& p, const float (&sums)[SUMS]) {
    const int ownOutput = blockIdx.y * OUTPUTS + firstOutput() + threadIdx.x % WARP / 4;
    const int ownRow = blockIdx.x * ROWS + firstRow() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < SUMS; i++) {
      const int output = ownOutput + i / (WARP_ROWS / 2) * DENSE_OUTPUTS + i / 2 % 2 * 8;
      const int row = ownRow + i % (WARP_ROWS / 2) / 4 * 8 + i % 2;
      if (output < p.outputs && row < p.rows) p.out[int64_t(row) * p.outputs + output] = sums[i];
    }
  }

  static INLINE void run(const DenseParams& p) {
    extern __shared__ __align__(128) uint8_t ring[];
    const auto stage = [&](unsigned turn) { return sharedAddress(ring) + turn % DENSE_STAGES * STAGE_BYTES; };
    Cursor copied, multiplied;
    const auto copyNext = [&](uint32_t to) {
      if (copied.within(p)) {
        copy<OUTPUTS>(to, p.weights, blockIdx.y * OUTPUTS, p.outputs, p.inputs, copied.input);
        copy<ROWS>(to + OUTPUTS * ROW_BYTES, p.in, blockIdx.x * ROWS, p.rows, p.inputs, copied.input);
        copied.advance(p);
      }
      commitCopies();  // even if empty, so that awaitCopies counts stages
    };
    releaseNext();
    awaitPrevious();
    for (int turn = 0; turn < DENSE_STAGES - 1; turn++) copyNext(stage(turn));

    float total[SUMS] = {};
    for (unsigned turn = 0; multiplied.within(p);) {
      float chain[SUMS] = {};
      do {
        awaitCopies<DENSE_STAGES - 2>();
        __syncthreads();  // this stage has arrived for all, and all have left the one that is refilled next
        copyNext(stage(turn + DENSE_STAGES - 1));
        multiply(chain, stage(turn++));
      } while (!multiplied.advance(p));
#pragma unroll
      for (int i = 0; i < SUMS; i++) total[i] += chain[i];
    }
    store(p, total);
  }
};

// Kernels are named by their rows, and denseBlockFor in Go has their sizes. Few rows take few outputs, so that a small
// matrix still reaches most multiprocessors. With more, a thread's two sets of sums fill half of its registers.
#define DENSE(ROWS, ...)                                                                      \
  KERNEL __launch_bounds__((Block<__VA_ARGS__>::THREADS)) dense_##ROWS(const DenseParams p) { \
    Block<__VA_ARGS__>::run(p);                                                               \
  }
DENSE(32, 1, 32, 1) DENSE(64, 2, 64, 1) DENSE(128, 2, 64, 2)
