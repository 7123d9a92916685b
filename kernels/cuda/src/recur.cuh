// What the kernels of device.Recur share. D is the size of a head, and a block that holds a head's matrix has 2 D
// threads. Across the blocks of their tables, in floats:
//
//   a state          [layer]([value head][D x D], [age - 1][channel])    a matrix, and the convolution's history
//   pending inputs   [row][layer]([channel], [b, a][value head])
//
// No other kernel of a pass touches a layer's part of these, and the upload of the batch has waited for the pass
// before. So unlike other results they may be used before awaitPrevious.
#pragma once

#include "../recur_params.h"
#include "logistic.cuh"
#include "sums.cuh"

constexpr int HISTORY = MAX_TAPS - 1;

template <class T>
INLINE T* inPlan(const RecurParams& p, int offset) {
  return reinterpret_cast<T*>(reinterpret_cast<int32_t*>(p.plan) + offset);
}

INLINE const Stretch* steps(const RecurParams& p) { return reinterpret_cast<const Stretch*>(p.plan + 1); }
INLINE const Stretch* prompts(const RecurParams& p) { return steps(p) + p.plan->steps; }

INLINE int stopPosition(const Stretch& s, int stop) { return stop < s.stopCount ? s.stops[stop].position : INT_MAX; }

// A block may end after any 32 floats.
INLINE float* paged(const RecurParams& p, int table, unsigned index) {
  const unsigned entry = index / p.blockFloats, block = __ldg(inPlan<int32_t>(p, table) + entry);
  return p.arena + uint64_t(block) * p.blockFloats + (index - entry * p.blockFloats);
}

template <int D>
struct Geometry {
  const RecurParams& p;

  INLINE int group() const { return p.valueHeads / p.keyHeads; }
  INLINE int channels() const { return (2 * p.keyHeads + p.valueHeads) * D; }

  // Where a head begins among the product's outputs.
  INLINE int query(int keyHead) const { return keyHead * D; }
  INLINE int key(int keyHead) const { return (p.keyHeads + keyHead) * D; }
  INLINE int value(int head) const { return (2 * p.keyHeads + head) * D; }
  INLINE int z(int head) const { return channels() + head * D; }

  INLINE unsigned matrix(int head) const {
    return unsigned(p.layer) * (p.valueHeads * D * D + (p.tapCount - 1) * channels()) + head * D * D;
  }
  INLINE unsigned history(int age, int channel) const {
    return matrix(p.valueHeads) + (age - 1) * channels() + channel;
  }
  INLINE unsigned input(int row, int output) const {
    return unsigned(row * p.layers + p.layer) * (channels() + 2 * p.valueHeads) + output;
  }
  INLINE uint16_t* out(int row, int head) const { return p.out + (int64_t(row) * p.valueHeads + head) * D; }
};

// Where a warp's 16 columns of a head's matrix lie in a state. They are kept as mma results of the transpose: a piece
// is a float4 with a pair of keys of a column, then the same of the column 8 further on. The order is that in which
// recur_steps.cu reads whole lines:
//
//   [16 keys][column / 4][warp][pair][column % 4] pieces
//
// A block may end after any line. So each lane looks up one or two, and tells the lanes that need them.
template <int D>
class MatrixPlace {
 public:
  INLINE MatrixPlace(const RecurParams& p, int table, int head) : arena(p.arena) {
    const unsigned first = Geometry<D>{p}.matrix(head) + threadIdx.x / WARP * RUN_FLOATS;
#pragma unroll
    for (int i = 0; i < LANE_LINES; i++) {
      const int line = (i * WARP + threadIdx.x % WARP) % LINES;
      const unsigned index = first + line / RUN_LINES * WARPS * RUN_FLOATS + line % RUN_LINES * LINE_FLOATS;
      lines[i] = size_t(paged(p, table, index) - arena) / LINE_FLOATS;
    }
  }

  // The whole warp calls this, with the same sixteen. Pair and column are below 8.
  INLINE float* piece(int sixteen, int pair, int column) const {
    const int line = (2 * sixteen + column / 4) * RUN_LINES + pair / 2;
    const unsigned found = __shfl_sync(ALL_LANES, lines[2 * sixteen * RUN_LINES / WARP], line);
    return arena + (pair % 2 * 4 + column % 4) * 4 + uint64_t(found) * LINE_FLOATS;
  }

 private:
  static constexpr int WARPS = D / 16, LINE_FLOATS = 32, RUN_FLOATS = 4 * WARP, RUN_LINES = RUN_FLOATS / LINE_FLOATS;
  static constexpr int LINES = 16 * D / LINE_FLOATS, LANE_LINES = (LINES + WARP - 1) / WARP;
  float* arena;
  unsigned lines[LANE_LINES];  // counted from its start
};

// What four channels had so many tokens before the first of a stretch.
template <int D>
INLINE float4 storedHistory(const RecurParams& p, const Stretch& s, int age, int channel) {
  if (s.first == 0 || age >= p.tapCount) return {};
  return load4(paged(p, s.from, Geometry<D>{p}.history(age, channel)));
}

// The weights of four channels for the token of that age.
INLINE float4 loadTaps(const RecurParams& p, int age, int channel) {
  if (age >= p.tapCount) return {};
  const float* tap = p.taps + (channel + 1) * p.tapCount - 1 - age;
  return {__ldg(tap), __ldg(tap + p.tapCount), __ldg(tap + 2 * p.tapCount), __ldg(tap + 3 * p.tapCount)};
}

// The sums of ROWS rows that are APART, counted from the reader's. Those outside [begin, end) are 0. A trip to L2
// brings so many PARTS of each.
template <int PARTS, int APART, int ROWS>
INLINE void readRows(float4 (&totals)[ROWS], const RecurParams& p, const SumsReader& sums, int first, int begin,
                     int end) {
#pragma unroll
  for (float4& total : totals) total = {};
#pragma unroll 1
  for (int base = 0; base < sums.partCount(); base += PARTS) {
    float4 parts[PARTS * ROWS];
#pragma unroll
    for (int i = 0; i < PARTS * ROWS; i++) {
      const int part = base + i / ROWS, row = first + i % ROWS * APART;
      const bool present = part < sums.partCount() && row >= begin && row < end;
      parts[i] = present ? load4(sums.part(part) + int64_t(row) * p.sums.rowStride) : float4{};
    }
#pragma unroll
    for (int i = 0; i < PARTS * ROWS; i++) totals[i % ROWS] = totals[i % ROWS] + parts[i];
  }
}

// b and a.
INLINE float2 loadGates(const RecurParams& p, int row, int head) {
  const float* b = p.gates + row * 2 * p.valueHeads + head;
  return {__ldcg(b), __ldcg(b + p.valueHeads)};
}

// A head's log α, from its a.
struct LogDecay {
  float rate, bias;

  INLINE float operator()(float a) const {
    const float x = a + bias;
    return -rate * (x > 20 ? x : log1pf(expf(x)));  // from there on softplus(x) rounds to x
  }
};

INLINE LogDecay logDecayOf(const RecurParams& p, int head) {
  return {expf(__ldg(p.logRates + head)), __ldg(p.rateBias + head)};
}

INLINE float4 silu(float4 x) { return x * logistic(x); }

// inputs(age) and taps(age) each give four channels.
template <class Inputs, class Taps>
INLINE float4 convolve(Inputs inputs, Taps taps) {
  float4 sum = {};
#pragma unroll
  for (int age = 0; age < MAX_TAPS; age++) sum = sum + inputs(age) * taps(age);
  return silu(sum);
}

// The sum of squares of a head that D / 4 lanes hold. The other lanes of the warp may be elsewhere.
template <int D>
INLINE float headSquares(float4 x) {
  constexpr int LANES = D / 4;
  const unsigned lanes = ALL_LANES >> (WARP - LANES) << (threadIdx.x % WARP / LANES * LANES);
  float sum = sumOfSquares(x);
#pragma unroll
  for (int distance = LANES / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(lanes, sum, distance);
  return sum;
}

// Calls work(task) for this block's share of tasks that come longest first, dealt back and forth.
template <class Work>
INLINE void eachTask(int tasks, Work work) {
#pragma unroll 1
  for (int base = 0, place = blockIdx.x; base + place < tasks; base += gridDim.x, place = gridDim.x - 1 - place) {
    work(base + place);
  }
  if (blockIdx.x == 0) awaitPrevious();  // it may have had no task
}
