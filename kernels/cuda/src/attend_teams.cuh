// How a block of attention divides a head. A team has one warp for each slice, so up to 128 dims it is a single warp.
// Each warp multiplies only its own dims, and the team adds up the scores; all its warps then find the same weights.
#pragma once

#include "cache_layout.cuh"

constexpr int WARP_QUERIES = 16;  // the height of an mma

// The shuffle shows the compiler that a warp agrees, so that what follows from this can live in uniform registers.
INLINE int warpIndex() { return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0); }

template <int HEAD>
struct Teams {
  static constexpr int SLICES = HEAD / SLICE_OF<HEAD>;
  static constexpr int THREADS = SLICES == 1 ? ATTEND_THREADS : SLICED_THREADS, WARPS = THREADS / WARP;
  static constexpr int COUNT = WARPS / SLICES;
  static constexpr int KEYS = COUNT * TILE_TOKENS;  // of a stage: one tile for each team
  static_assert(ATTEND_KEYS % KEYS == 0);
  // The block's shared memory, less the room for scores, which lies behind that.
  static constexpr int RING_BYTES = SLICES == 1 ? HEAD * ATTEND_SHARED_PER_DIM : SLICED_RING_BYTES << HOPPER;

  // Adjacent warps run on different schedulers, so a team that works alone still has several tensor cores.
  static INLINE int team(int warp) { return unsigned(warp) / SLICES; }
  static INLINE int slice(int warp) { return unsigned(warp) % SLICES; }
  static INLINE int warpOf(int team, int slice) { return team * SLICES + slice; }

  // Turns each warp's scores into the sum of its team's, in an order that is the same for all. A part of the room may
  // be used again only after another barrier.
  template <int N>
  static INLINE void addUp(float (&scores)[N], uint8_t* memory, int warp, int part = 0) {
    if constexpr (SLICES > 1) {
      constexpr int VECTORS = N / 4, PART_BYTES = THREADS * N * sizeof(float);
      static_assert(PART_BYTES <= SLICED_SCORE_BYTES);
      float4* room = reinterpret_cast<float4*>(memory + RING_BYTES + part * PART_BYTES) + threadIdx.x % WARP;
#pragma unroll
      for (int i = 0; i < VECTORS; i++) {
        room[(warp * VECTORS + i) * WARP] = {scores[4 * i], scores[4 * i + 1], scores[4 * i + 2], scores[4 * i + 3]};
      }
      asm volatile("bar.sync %0, %1;" ::"r"(1 + team(warp)), "n"(SLICES * WARP) : "memory");  // 0 is __syncthreads's
      const float4* shares = room + warpOf(team(warp), 0) * VECTORS * WARP;
#pragma unroll
      for (int i = 0; i < VECTORS; i++) {
        float4 sum = shares[i * WARP];
#pragma unroll
        for (int slice = 1; slice < SLICES; slice++) sum = sum + shares[(slice * VECTORS + i) * WARP];
        scores[4 * i] = sum.x, scores[4 * i + 1] = sum.y, scores[4 * i + 2] = sum.z, scores[4 * i + 3] = sum.w;
      }
    }
  }
};
