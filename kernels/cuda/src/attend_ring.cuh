// How tiles of the cache reach attention: of every stage, each warp streams one through a ring of its own.
#pragma once

#include "attend_teams.cuh"
#include "copy.cuh"

constexpr int WARPS = ATTEND_THREADS / WARP;
constexpr int WARP_BYTES = WARP * 16;  // one 16-byte access by every lane
// On Hopper more than this in flight only lengthens the queues that the kernels before and after wait in.
constexpr int DEEPEST_RING = HOPPER ? 2 : 4;

INLINE int laneBytes() { return threadIdx.x % WARP * 16; }

// Whether this lane has a part in an access from start on. Only heads of 80 in fp8 end in the middle of one.
INLINE bool laneWithin(int start, int end) { return start + WARP_BYTES <= end || start + laneBytes() < end; }

// One warp's copies of tiles, which it awaits in the order of starting them. Every turn of a ring calls start or skip.
#if HOPPER
class TileCopies {
 public:
  INLINE TileCopies() {
    if (threadIdx.x % WARP < DEEPEST_RING) barrier(threadIdx.x % WARP).init(1);
    fenceAsyncReaders();
    __syncwarp();
  }

  template <int BYTES>
  INLINE void start(int stage, uint32_t to, const uint8_t* from) const {
    copyBulkForWarp(to, from, BYTES, barrier(stage), cachePolicy(readOnce));
  }

  INLINE void skip() const {}

  template <int STAGES>
  INLINE void await(int stage) {
    barrier(stage).await(phases >> stage & 1);
    phases ^= 1 << stage;
  }

  bool readOnce = false;

 private:
  INLINE Barrier& barrier(int stage) const {
    __shared__ Barrier barriers[SLICED_THREADS / WARP][DEEPEST_RING];
    return barriers[warp][stage];
  }

  const int warp = warpIndex();
  uint32_t phases = 0;
};
#else
struct TileCopies {
  template <int BYTES>
  INLINE void start(int, uint32_t to, const uint8_t* from) const {
#pragma unroll
    for (int done = 0; done < BYTES; done += WARP_BYTES) {
      if (laneWithin(done, BYTES)) copy16(to + done + laneBytes(), from + done + laneBytes());
    }
    commitCopies();
  }

  INLINE void skip() const { commitCopies(); }  // so that awaitCopies counts turns

  template <int STAGES>
  INLINE void await(int) const {
    awaitCopies<STAGES - 1>();
    __syncwarp();
  }

  bool readOnce = false;
};
#endif

// One warp's ring of tiles, in BYTES of shared memory for the block. Where an item's stages reach past the tiles that
// exist, it repeats the nearest, whose scores are masked.
template <class Layout, int BYTES>
class TileRing {
 public:
  // Keys of earlier batches depend on no kernel, so the ring fills with them while the previous one still runs.
  INLINE TileRing(const AttendParams& p, const AttendItem& item, TileCopies& copies, uint8_t* memory)
      : p(p), item(item), copies(copies), warp(warpIndex()), memory(memory + warp * STAGES * Layout::TILE_BYTES),
        nextKey(item.firstKey), endKey(item.endKey), cleanEnd(endKey - item.firstHeld < TILE_TOKENS ? 0 : endKey) {
    copies.readOnce = item.firstQuery == 0 && item.queries < Block::COUNT * WARP_QUERIES;  // else items share the keys
#pragma unroll 1
    for (int i = 0; i < STAGES; i++) {
      if (nextKey < endKey && nextKey + ATTEND_KEYS > item.start) awaitPrevious();
      refill();
    }
    awaitPrevious();
  }

  // Waits for the oldest tile, which belongs to the stage of keys that begins at key.
  INLINE const uint8_t* front(int key) {
    copies.await<STAGES>(stage);
    uint8_t* tile = memory + stage * Layout::TILE_BYTES;
    if (key + (Block::team(warp) + 1) * TILE_TOKENS > cleanEnd) {
      Layout::keepValues(tile, (endKey - 1) % TILE_TOKENS + 1);
      __syncwarp();
    }
    return tile;
  }

  // A team's tile of the same stage and slice as this warp's.
  INLINE const uint8_t* beside(const uint8_t* tile, int team) const {
    return tile + Block::warpOf(team - Block::team(warp), 0) * STAGES * Layout::TILE_BYTES;
  }

  // Gives the oldest tile's place to the next.
  INLINE void refill() {
    __syncwarp();
    if (nextKey < endKey) {
      if (turn % WARP == 0) lookUp();
      const uint8_t* from = p.cache.layer + __shfl_sync(ALL_LANES, ownLine, turn++ % WARP) * int64_t(LINE);
      copies.start<Layout::TILE_BYTES>(stage, sharedAddress(memory) + stage * Layout::TILE_BYTES, from);
      nextKey += Block::KEYS;
    } else {
      copies.skip();
    }
    stage = (stage + 1) % STAGES;
  }

 private:
  using Block = Teams<Layout::HEAD>;
  static constexpr int FITTING = BYTES / (Block::WARPS * Layout::TILE_BYTES);
  static constexpr int STAGES = FITTING < DEEPEST_RING ? FITTING : DEEPEST_RING;
  static constexpr int LINE = 128;  // divides every tile's offset, which so fits 32 bits in an arena of up to 512 GiB

  // Each lane finds the tile of one of the next 32 turns: under load a trip to the block table takes several turns.
  INLINE void lookUp() {
    const int key = nextKey + threadIdx.x % WARP * Block::KEYS + Block::team(warp) * TILE_TOKENS;
    const unsigned index = max(min(key, endKey - 1), item.firstHeld) / TILE_TOKENS;
    const int block = batchWords(p.batch)[item.table + int(index / p.cache.blockTiles)];
    const uint8_t* tile = Layout::tile(p.cache, block, blockIdx.x, Block::slice(warp), index % p.cache.blockTiles);
    ownLine = (tile - p.cache.layer) / LINE;
  }

  const AttendParams& p;
  const AttendItem& item;
  TileCopies& copies;
  const int warp;
  uint8_t* memory;
  int nextKey, endKey;
  // Tiles that end by here have no unused values. None does if the first that is held is a part of one, and repeated.
  int cleanEnd;
  unsigned stage = 0, turn = 0, ownLine = 0;
};
