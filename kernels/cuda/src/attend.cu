// Paged attention. The host cuts the batch into equal runs of work (attention_plan.go); the grid is (key heads,
// workers). All of a sequence's new tokens and all the query heads of a key head share one read of the cache.
//
// Each warp streams every fourth tile of the keys through a ring of its own. What happens next depends on the item:
//
//   up to 16 queries (a decode)              up to 64 (a verification, or part of a prefill)
//   every warp has all the queries, takes    every warp has 16 queries and needs all four tiles, so each widens its
//   its own tile straight from the ring,     tile to fp16 once, in shared memory, for the others
//   and the four results are merged
#include "attend_state.cuh"
#include "copy.cuh"
#include "mma.cuh"

constexpr int WARPS = ATTEND_THREADS / WARP;
static_assert(ATTEND_KEYS == WARPS * TILE_TOKENS && ATTEND_QUERIES == WARPS * WARP_QUERIES);

constexpr int WARP_BYTES = WARP * 16;  // one 16-byte access by every lane

INLINE int warpIndex() { return threadIdx.x / WARP; }
INLINE int laneBytes() { return threadIdx.x % WARP * 16; }

// The tiles that one warp takes from an item. Past the last tile it repeats that one, whose values are finite.
template <class Layout>
class TileCursor {
 public:
  INLINE TileCursor(const AttendParams& p, const AttendItem& item)
      : cache(p.cache), table(batchWords(p.batch) + item.table), key(item.firstKey), endKey(item.endKey) {
    lookUp();
  }

  INLINE bool done() const { return key >= endKey; }
  INLINE const uint8_t* tile() const { return Layout::tile(cache, block, blockIdx.x, tileInBlock); }
  INLINE void advance() {
    key += ATTEND_KEYS;
    lookUp();
  }

 private:
  // A stage early, so that the copy does not wait for the block table.
  INLINE void lookUp() {
    const unsigned index = min(key + warpIndex() * TILE_TOKENS, endKey - 1) / TILE_TOKENS;
    block = table[index / cache.blockTiles];
    tileInBlock = index % cache.blockTiles;
  }

  const CacheView& cache;
  const int32_t* table;
  int key, endKey, block, tileInBlock;
};

// One warp's ring of tiles in BYTES of shared memory for the block.
template <class Layout, int BYTES>
class TileRing {
 public:
  INLINE TileRing(TileCursor<Layout> cursor, uint8_t* memory)
      : cursor(cursor), memory(memory + warpIndex() * STAGES * Layout::TILE_BYTES) {
    for (int i = 0; i < STAGES; i++) refill();
  }

  // Waits for the oldest tile.
  INLINE const uint8_t* front() const {
    awaitCopies<STAGES - 1>();
    __syncwarp();
    return memory + stage * Layout::TILE_BYTES;
  }

  // Gives the oldest tile's place to the next.
  INLINE void refill() {
    __syncwarp();
    if (!cursor.done()) {
      const uint8_t* from = cursor.tile() + laneBytes();
      const uint32_t to = sharedAddress(memory) + stage * Layout::TILE_BYTES + laneBytes();
#pragma unroll
      for (int offset = 0; offset < Layout::TILE_BYTES; offset += WARP_BYTES) copy16(to + offset, from + offset);
      cursor.advance();
    }
    commitCopies();  // even if empty, so that awaitCopies counts tiles
    stage = (stage + 1) % STAGES;
  }

 private:
  static constexpr int STAGES = BYTES / (WARPS * Layout::TILE_BYTES);
  TileCursor<Layout> cursor;
  uint8_t* memory;
  unsigned stage = 0;
};

// Calls use(i, b0, b1) for each of COUNT consecutive fragments in shared memory.
template <int SIZE, int COUNT, class Use>
INLINE void eachFragment(const uint8_t* fragments, Use use) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 4 / SIZE) {
    const uint4 m = loadMatrices(sharedAddress(fragments) + i * FRAGMENT_ELEMENTS * SIZE + laneBytes());
    if constexpr (SIZE == 2) {
      use(i, m.x, m.y);
      use(i + 1, m.z, m.w);
    } else {
      const uint2 b[] = {widen(m.x), widen(m.y), widen(m.z), widen(m.w)};
#pragma unroll
      for (int j = 0; j < 4; j++) use(i + j, b[j].x, b[j].y);
    }
  }
}

template <class Layout>
INLINE void attendNarrow(const AttendParams& p, const AttendItem& item, TileCursor<Layout> cursor, uint8_t* memory) {
  using Queries = WarpQueries<Layout::HEAD>;
  TileRing<Layout, Layout::HEAD * ATTEND_SHARED_PER_DIM> ring(cursor, memory);
  Queries state(p, item, 0);
  for (int key = item.firstKey; key < item.endKey; key += ATTEND_KEYS) {
    const uint8_t* tile = ring.front();
    float scores[8] = {};
    eachFragment<Layout::KEY, Layout::FRAGMENTS>(
        tile, [&](int i, uint32_t b0, uint32_t b1) { mma(scores + i % 2 * 4, state.q[i / 2], b0, b1); });
    uint32_t weights[1][4];
    state.weigh(scores, key + warpIndex() * TILE_TOKENS, weights);
    eachFragment<Layout::VALUE, Layout::FRAGMENTS>(
        tile + Layout::KEY_BYTES, [&](int i, uint32_t b0, uint32_t b1) { mma(state.out + 4 * i, weights[0], b0, b1); });
    ring.refill();
  }

  float4* spilled = reinterpret_cast<float4*>(memory);
  __syncthreads();
  if (warpIndex() > 0) state.spill(spilled + warpIndex() * Queries::SPILL_VECTORS);
  __syncthreads();
  if (warpIndex() > 0) return;
#pragma unroll 1
  for (int warp = 1; warp < WARPS; warp++) state.absorb(spilled + warp * Queries::SPILL_VECTORS);
  state.store(p, item, 0);
}

// A stage's four tiles as fp16 fragments: keys [16 dims][8 keys], then values [tile][8 dims].
template <class Layout>
struct WideStage {
  static constexpr int HEAD = Layout::HEAD, FRAGMENTS = Layout::FRAGMENTS, FRAGMENT_BYTES = FRAGMENT_ELEMENTS * 2;
  static constexpr int STEP_BYTES = ATTEND_KEYS / 8 * FRAGMENT_BYTES, TILE_BYTES = FRAGMENTS * FRAGMENT_BYTES;
  static constexpr int BYTES = 2 * WARPS * TILE_BYTES;
  uint8_t* keys;
  uint8_t* values = keys + WARPS * TILE_BYTES;

  INLINE void fill(const uint8_t* tile) const {
    widenFragments<Layout::KEY, STEP_BYTES>(tile, keys + warpIndex() * 2 * FRAGMENT_BYTES);
    widenFragments<Layout::VALUE, 2 * FRAGMENT_BYTES>(tile + Layout::KEY_BYTES, values + warpIndex() * TILE_BYTES);
#if HOPPER
    fenceAsyncReaders();
#endif
  }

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
    eachFragment<2, WARPS * FRAGMENTS>(keys, [&](int i, uint32_t b0, uint32_t b1) { mma(scores + i % 8 * 4, q[i / 8], b0, b1); });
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

 private:
  // Pairs of fragments land PAIR_STRIDE apart.
  template <int SIZE, int PAIR_STRIDE>
  static INLINE void widenFragments(const uint8_t* from, uint8_t* to) {
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int i = 0; i < FRAGMENTS * SIZE / 4; i++) {
      const uint4 row = *reinterpret_cast<const uint4*>(from + i * WARP_BYTES + laneBytes());
      if constexpr (SIZE == 2) {
        *reinterpret_cast<uint4*>(to + i * PAIR_STRIDE + laneBytes()) = row;
      } else {
        const uint2 a = widen(row.x), b = widen(row.y), c = widen(row.z), d = widen(row.w);
        uint4* out = reinterpret_cast<uint4*>(to + (2 * i + lane / 16) * PAIR_STRIDE + lane / 8 % 2 * FRAGMENT_BYTES) + lane % 8;
        out[0] = {a.x, b.x, c.x, d.x};
        out[8] = {a.y, b.y, c.y, d.y};
      }
    }
  }
};

template <class Layout>
INLINE void attendWide(const AttendParams& p, const AttendItem& item, TileCursor<Layout> cursor, uint8_t* memory) {
  using Stage = WideStage<Layout>;
  const Stage stage{memory};
  TileRing<Layout, Layout::HEAD * ATTEND_SHARED_PER_DIM - Stage::BYTES> ring(cursor, memory + Stage::BYTES);
  WarpQueries<Layout::HEAD> state(p, item, warpIndex() * WARP_QUERIES);
  for (int key = item.firstKey; key < item.endKey; key += ATTEND_KEYS) {
    const uint8_t* tile = ring.front();
    __syncthreads();  // all have finished with the stage before
    stage.fill(tile);
    ring.refill();
    __syncthreads();
    float scores[WARPS * 8];
    stage.score(scores, state.q);
    uint32_t weights[WARPS][4];
    state.weigh(scores, key, weights);
    stage.accumulate(state.out, weights);
  }
  state.store(p, item, warpIndex() * WARP_QUERIES);
}

// The newest keys are not written yet, so the first tiles can only be brought as far as L2.
template <class Layout>
INLINE void prefetchTiles(TileCursor<Layout> cursor) {
  constexpr int LINE = 128, STAGES = 4;  // as many as the deepest ring
  for (int i = 0; i < STAGES && !cursor.done(); i++, cursor.advance()) {
    for (int offset = threadIdx.x % WARP * LINE; offset < Layout::TILE_BYTES; offset += WARP * LINE) {
      prefetchLine(cursor.tile() + offset);
    }
  }
}

template <class Layout>
INLINE void attend(const AttendParams& p) {
  extern __shared__ __align__(128) uint8_t memory[];
  if (blockIdx.y >= p.batch->workers) return;
  if (p.early) releaseNext();
  const AttendItem* items = reinterpret_cast<const AttendItem*>(p.batch + 1);
  if (HOPPER) prefetchTiles(TileCursor<Layout>(p, items[blockIdx.y]));
  for (int index = blockIdx.y; index >= 0; index = items[index].next) {
    const AttendItem& item = items[index];
    const TileCursor<Layout> cursor(p, item);
    const bool narrow = __shfl_sync(ALL_LANES, item.queries, 0) <= WARP_QUERIES;
    awaitPrevious();
    releaseNext();
    if (narrow) {
      attendNarrow(p, item, cursor, memory);
    } else {
      attendWide(p, item, cursor, memory);
    }
    __syncthreads();  // the next item lays shared memory out anew
  }
}

#define ATTEND(HEAD, KEY, VALUE)                                                                                  \
  KERNEL __launch_bounds__(ATTEND_THREADS, HOPPER ? ATTEND_BLOCKS_PER_SM : 2) attend_##HEAD##_##KEY##_##VALUE(    \
      const __grid_constant__ AttendParams p) {                                                                   \
    attend<CacheLayout<HEAD, KEY, VALUE>>(p);                                                                     \
  }
FOR_EACH_CACHE_LAYOUT(ATTEND)

// Finishes the queries whose keys were split. A warp takes 32 dims of one query: its lanes are 4 parts x 8 vectors,
// so that the dozens of parts of a long context are in flight together.
template <int HEAD>
INLINE void merge(const AttendParams& p) {
  constexpr int SLICES = HEAD / 32, BLOCK_WARPS = ROW_THREADS / WARP, PART_LANES = 4, IN_FLIGHT = 7;
  releaseNext();
  const MergeItem* items = reinterpret_cast<const MergeItem*>(batchWords(p.batch) + p.batch->mergeOffset);
  const int lane = threadIdx.x % WARP, kvHead = blockIdx.x, jobs = p.batch->merges * SLICES;
  for (int job = blockIdx.y * BLOCK_WARPS + warpIndex(); job < jobs; job += gridDim.y * BLOCK_WARPS) {
    const MergeItem item = items[job / SLICES];
    const int dim = job % SLICES * 32 + lane % 8 * 4;
    awaitPrevious();
    float largest = WarpQueries<HEAD>::NO_SCORE, total = 0;
    float4 out = {};
    const auto add = [&](float2 weight, float4 values) {
      const float raised = fmaxf(largest, weight.x), mine = fastExp2(largest - raised), theirs = fastExp2(weight.x - raised);
      largest = raised;
      total = total * mine + weight.y * theirs;
      out = out * mine + values * theirs;
    };
    for (int base = lane / 8; base < item.partials; base += PART_LANES * IN_FLIGHT) {
      float2 weights[IN_FLIGHT];
      float4 values[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        const int part = base + i * PART_LANES;
        const float* row = partialRow<HEAD>(p, item.firstPartial + part, kvHead, item.query);
        weights[i] = part < item.partials ? __ldcg(reinterpret_cast<const float2*>(row + HEAD)) : float2{largest, 0};
        values[i] = part < item.partials ? load4(row + dim) : float4{};
      }
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) add(weights[i], values[i]);
    }
    for (int distance = 8; distance < WARP; distance *= 2) {
      const auto other = [&](float x) { return __shfl_xor_sync(ALL_LANES, x, distance); };
      add({other(largest), other(total)}, {other(out.x), other(out.y), other(out.z), other(out.w)});
    }
    const int head = kvHead * (p.cache.queryHeads / p.cache.kvHeads) + item.head;
    if (lane < 8) storeHalves(p.out + (int64_t(item.row) * p.cache.queryHeads + head) * HEAD + dim, out * (1 / total));
  }
  if (blockIdx.y == 0) awaitPrevious();  // with nothing to merge too, the next kernel counts on this one's end
}

KERNEL __launch_bounds__(ROW_THREADS, 4) merge_64(const AttendParams p) { merge<64>(p); }
KERNEL __launch_bounds__(ROW_THREADS, 4) merge_128(const AttendParams p) { merge<128>(p); }
