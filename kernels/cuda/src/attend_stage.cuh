// Multiplying queries with tiles of the cache in shared memory.
#pragma once

#include "attend_ring.cuh"
#include "attend_state.cuh"
#include "mma.cuh"

static_assert(ATTEND_KEYS == WARPS * TILE_TOKENS && ATTEND_QUERIES == WARPS * WARP_QUERIES);

INLINE const AttendItem* attendItems(const BatchHeader* batch) {
  return reinterpret_cast<const AttendItem*>(batch + 1);
}

// Lets the next kernel start. That one counts on this one's end, so even with no work at all one block awaits.
INLINE bool hasWork(int workers) {
  releaseNext();
  if (workers == 0 && blockIdx.y == 0) awaitPrevious();
  return blockIdx.y < workers;
}

// Calls use(i, b0, b1) for each of COUNT consecutive fragments in shared memory.
template <int SIZE, int COUNT, class Use>
INLINE void eachFragment(const uint8_t* fragments, Use use) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 4 / SIZE) {
    constexpr int BYTES = FRAGMENT_ELEMENTS * SIZE;
    const int row = laneWithin(i * BYTES, COUNT * BYTES) ? laneBytes() : 0;
    const uint4 m = loadMatrices(sharedAddress(fragments) + i * BYTES + row);
    if constexpr (SIZE == 2) {
      use(i, m.x, m.y);
      use(i + 1, m.z, m.w);
    } else {
      const uint2 b[] = {widen(m.x), widen(m.y), widen(m.z), widen(m.w)};
#pragma unroll
      for (int j = 0; j < 4 && i + j < COUNT; j++) use(i + j, b[j].x, b[j].y);
    }
  }
}

// A stage's four tiles as fp16 fragments: keys [16 dims][8 keys], then values [tile][8 dims].
template <class Layout>
struct WideStage {
  static constexpr int HEAD = Layout::HEAD, FRAGMENTS = Layout::FRAGMENTS, FRAGMENT_BYTES = FRAGMENT_ELEMENTS * 2;
  static constexpr int STEP_BYTES = ATTEND_KEYS / 8 * FRAGMENT_BYTES, TILE_BYTES = FRAGMENTS * FRAGMENT_BYTES;
  static constexpr int BYTES = 2 * WARPS * TILE_BYTES;
  uint8_t* keys;
  uint8_t* values = keys + WARPS * TILE_BYTES;

  INLINE void fill(const uint8_t* tile, int warp) const {
    widenFragments<Layout::KEY, STEP_BYTES>(tile, keys + warp * 2 * FRAGMENT_BYTES);
    widenFragments<Layout::VALUE, 2 * FRAGMENT_BYTES>(tile + Layout::KEY_BYTES, values + warp * TILE_BYTES);
#if HOPPER
    fenceAsyncReaders();
#endif
  }

  // Brings the stage's keys, which begin at key, into a warpgroup's sums.
  INLINE void attend(WarpQueries<HEAD>& state, int key, int window) const {
    float scores[WARPS * 8];
    score(scores, state.q);
    uint32_t weights[WARPS][4];
    state.weigh(scores, key, window, weights);
    accumulate(state.sums.out, weights);
  }

 private:
  INLINE void score(float (&scores)[WARPS * 8], const uint32_t (&q)[HEAD / 16][4]) const {
#if HOPPER
    wgmmaBegin();
#pragma unroll
    for (int step = 0; step < HEAD / 16; step++) {
      wgmma<ATTEND_KEYS>(scores, q[step], plainOperand(sharedAddress(keys)) + step * STEP_BYTES / 16, step > 0);
    }
    wgmmaCommit();
    wgmmaAwait<0>();
    pinRegisters(scores);
#else
    for (float& score : scores) score = 0;
    eachFragment<2, WARPS * FRAGMENTS>(
        keys, [&](int i, uint32_t b0, uint32_t b1) { mma(scores + i % 8 * 4, q[i / 8], b0, b1); });
#endif
  }

  INLINE void accumulate(float (&out)[HEAD / 2], uint32_t (&weights)[WARPS][4]) const {
#if HOPPER
    pinRegisters(out);
    for (auto& operand : weights) pinRegisters(operand);
    wgmmaBegin();
#pragma unroll
    for (int tile = 0; tile < WARPS; tile++) {
      wgmma<HEAD>(out, weights[tile], plainOperand(sharedAddress(values)) + tile * TILE_BYTES / 16);
    }
    wgmmaCommit();
    wgmmaAwait<0>();
    pinRegisters(out);
#else
    eachFragment<2, WARPS * FRAGMENTS>(
        values, [&](int i, uint32_t b0, uint32_t b1) { mma(out + i % FRAGMENTS * 4, weights[i / FRAGMENTS], b0, b1); });
#endif
  }

  // Pairs of fragments land PAIR_STRIDE apart.
  template <int SIZE, int PAIR_STRIDE>
  static INLINE void widenFragments(const uint8_t* from, uint8_t* to) {
    // Loads cannot pass the stores by themselves, and each takes over 100 cycles while wgmma reads shared memory.
    constexpr int BYTES = FRAGMENTS * FRAGMENT_ELEMENTS * SIZE, AHEAD = 4;
    const int lane = threadIdx.x % WARP;
    uint4 rows[AHEAD];
    const auto load = [&](int i) {
      if (i * WARP_BYTES >= BYTES || !laneWithin(i * WARP_BYTES, BYTES)) return;
      rows[i % AHEAD] = *reinterpret_cast<const uint4*>(from + i * WARP_BYTES + laneBytes());
    };
#pragma unroll
    for (int i = 0; i < AHEAD; i++) load(i);
#pragma unroll
    for (int i = 0; i * WARP_BYTES < BYTES; load(i++ + AHEAD)) {
      if (!laneWithin(i * WARP_BYTES, BYTES)) break;
      const uint4 row = rows[i % AHEAD];
      if constexpr (SIZE == 2) {
        *reinterpret_cast<uint4*>(to + i * PAIR_STRIDE + laneBytes()) = row;
      } else {
        const uint2 a = widen(row.x), b = widen(row.y), c = widen(row.z), d = widen(row.w);
        uint8_t* fragment = to + (2 * i + lane / 16) * PAIR_STRIDE + lane / 8 % 2 * FRAGMENT_BYTES;
        uint4* out = reinterpret_cast<uint4*>(fragment) + lane % 8;
        out[0] = {a.x, b.x, c.x, d.x};
        out[8] = {a.y, b.y, c.y, d.y};
      }
    }
  }
};
