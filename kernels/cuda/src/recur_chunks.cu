// device.Recur for prompts, CHUNK_TOKENS at a time on tensor cores. Let Q, K and V have a chunk's tokens as rows, S be
// the matrix before it, and g[i] the product of α up to token i. Then what the tokens add to S along their keys is
//
//   Δ = T (V − g K S)           T[i][j] = g[i] / g[j] x (I + β (K Kᵀ below the diagonal))⁻¹[i][j] x β[j]
//   O = g Q S + P Δ             P[i][j] = g[i] / g[j] x (Q Kᵀ)[i][j], for j ≤ i
//   S ← g[last] S + Kᵀ (g[last] / g) Δ
//
// T and P do not depend on S. So prepare makes them for all chunks at once, and leaves scan only products.
#include "copy.cuh"
#include "mma.cuh"
#include "recur.cuh"

// A token's part of those, for one value head.
struct alignas(16) Mixer {
  half t[CHUNK_TOKENS], p[CHUNK_TOKENS];
  float2 decays;  // g, and g[last] / g
};
static_assert(sizeof(Mixer) == MIXER_BYTES && CHUNK_TOKENS == WARP);

INLINE Mixer* mixerOf(const RecurParams& p, int row, int head) {
  return reinterpret_cast<Mixer*>(p.mixers) + int64_t(row) * p.valueHeads + head;
}

// This lane's address for ldmatrix in a tile of 16 x 16 halves, to get its quarters across first, or down first.
INLINE int acrossOffset(int rowBytes) {
  const int lane = threadIdx.x % WARP;
  return (lane % 8 + lane / 16 * 8) * rowBytes + lane / 8 % 2 * 16;
}
INLINE int downOffset(int rowBytes) { return threadIdx.x % 16 * rowBytes + threadIdx.x % WARP / 16 * 16; }

// 16 x 16 sums: two mma results side by side.
struct Tile {
  float c[8] = {};

  INLINE void add(const uint32_t (&a)[4], uint4 b) { mma(c, a, b.x, b.y), mma(c + 4, a, b.z, b.w); }

  INLINE void round(uint32_t (&a)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; i++) a[i] = packHalves(c[2 * i], c[2 * i + 1]);
  }

  static INLINE int row(int i) { return threadIdx.x % WARP / 4 + i / 2 % 2 * 8; }
  static INLINE int column(int i) { return threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8; }
};

// The inputs of four channels at the positions before one, oldest first. The reader is that of the prompt's first row.
template <int D>
INLINE void readHistory(float4 (&history)[HISTORY], const RecurParams& p, const Stretch& s, const SumsReader& sums,
                        int position, int channel) {
  const int done = position - s.start;
  readRows<1, 1>(history, p, sums, done - HISTORY, 0, done);
#pragma unroll
  for (int i = 0; i < HISTORY; i++) {
    if (const int age = HISTORY - i - done; age > 0) history[i] = storedHistory<D>(p, s, age, channel);
  }
}

// ---- prepare: a block takes a chunk of one key head, with its value heads ----

template <int D>
class Preparation {
 public:
  // The padding keeps ldmatrix, and the stores of mma results, on different banks.
  struct Workspace {
    alignas(16) uint16_t heads[2][CHUNK_TOKENS][D + 8];             // Q and K
    alignas(16) float products[2][CHUNK_TOKENS][CHUNK_TOKENS + 8];  // of each with Kᵀ
  };

  INLINE Preparation(const RecurParams& p, Workspace& room, Chunk chunk, int keyHead)
      : p(p), room(room), chunk(chunk), s(prompts(p)[chunk.prompt]), keyHead(keyHead),
        row(s.row + chunk.position - s.start) {}

  INLINE void run() const {
    const Geometry<D> g{p};
    const int group = g.group(), firstHead = keyHead * group, warp = threadIdx.x / WARP;
    awaitPrevious();
    const float2 gates = loadGates(p, row + min(int(threadIdx.x % WARP), chunk.tokens - 1), firstHead + warp % group);
#pragma unroll 1
    for (int i = 4 * threadIdx.x; i < (2 + 2 * group) * D; i += 4 * PREPARE_THREADS) {
      if (i < (2 + group) * D) {
        mix(i < D ? g.query(keyHead) + i : i < 2 * D ? g.key(keyHead) + i - D : g.value(firstHead) + i - 2 * D, i / D);
      } else {
        keepZ(firstHead * D + i - (2 + group) * D);
      }
    }
    __syncthreads();
    multiplyByKeys();
    __syncthreads();
    if (warp < group) makeMixers(firstHead + warp, gates);
  }

 private:
  static constexpr int BATCH = 8;  // rows in flight: 32 KB a block, about a multiprocessor's share of what memory needs
  const RecurParams& p;
  Workspace& room;
  const Chunk chunk;
  const Stretch& s;
  const int keyHead, row;

  // Four channels of Q (part 0), K (part 1) or V. Queries keep unit length, which suits fp16.
  INLINE void mix(int channel, int part) const {
    const SumsReader sums(p.sums, s.row, channel);
    const int done = chunk.position - s.start, channels = Geometry<D>{p}.channels();
    uint16_t* out = p.convolved + int64_t(row) * channels + channel;
    float4 taps[MAX_TAPS], history[HISTORY], inputs[BATCH];
#pragma unroll
    for (int age = 0; age < MAX_TAPS; age++) taps[age] = loadTaps(p, age, channel);
    readHistory<D>(history, p, s, sums, chunk.position, channel);
#pragma unroll 1
    for (int first = 0; first < chunk.tokens; first += BATCH) {
      readRows<1, 1>(inputs, p, sums, done + first, 0, done + chunk.tokens);
      const auto input = [&](int i) { return i < 0 ? history[HISTORY + i] : inputs[i]; };
      float4 mixed[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        mixed[i] = convolve([&](int age) { return input(i - age); }, [&](int age) { return taps[age]; });
      }
#pragma unroll
      for (int i = 0; i < HISTORY; i++) history[i] = inputs[BATCH - HISTORY + i];
      if (part < 2) {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
          mixed[i] = mixed[i] * rsqrtf(headSquares<D>(mixed[i]) + p.keyEpsilon);
          storeHalves(&room.heads[part][first + i][channel % D], mixed[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        if (first + i < chunk.tokens) storeHalves(out + (first + i) * channels, mixed[i]);
      }
    }
  }

  // z waits in the place of the result, where scan needs no adding of parts to get it.
  INLINE void keepZ(int column) const {
    const Geometry<D> g{p};
    const SumsReader sums(p.sums, row, g.z(0) + column);
#pragma unroll 1
    for (int first = 0; first < chunk.tokens; first += BATCH) {
      float4 z[BATCH];
      readRows<1, 1>(z, p, sums, first, 0, chunk.tokens);
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        if (first + i < chunk.tokens) storeHalves(g.out(row + first + i, 0) + column, z[i]);
      }
    }
  }

  // A warp makes one of eight tiles. Whatever lies past a chunk's tokens reaches no Mixer.
  INLINE void multiplyByKeys() const {
    constexpr int ROW_BYTES = sizeof room.heads[0][0];
    const int warp = threadIdx.x / WARP, which = warp / 4, firstRow = warp / 2 % 2 * 16, firstColumn = warp % 2 * 16;
    Tile tile;
#pragma unroll
    for (int i = 0; i < D; i += 16) {
      const uint4 a = loadMatrices(sharedAddress(&room.heads[which][firstRow][i]) + downOffset(ROW_BYTES));
      const uint4 b = loadMatrices(sharedAddress(&room.heads[1][firstColumn][i]) + acrossOffset(ROW_BYTES));
      tile.add({a.x, a.y, a.z, a.w}, b);
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
      room.products[which][firstRow + Tile::row(i)][firstColumn + Tile::column(i)] = tile.c[i];
    }
  }

  // Lane j has token j's gates, and finds column j of T by forward substitution.
  INLINE void makeMixers(int head, float2 gates) const {
    // A smaller α is 0 for all purposes, and would cost the differences of later logarithms their precision.
    constexpr float LOWEST_LOG = -30;
    const int j = threadIdx.x % WARP;
    const float beta = logistic(gates.x);
    float logG = fmaxf(logDecayOf(p, head)(gates.y), LOWEST_LOG);
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
      const float earlier = __shfl_up_sync(ALL_LANES, logG, distance);
      if (j >= distance) logG += earlier;
    }
    const float logLast = __shfl_sync(ALL_LANES, logG, chunk.tokens - 1);
    if (j < chunk.tokens) mixerOf(p, row + j, head)->decays = {__expf(logG), __expf(logLast - logG)};

    float column[CHUNK_TOKENS];
    Mixer* mixer = mixerOf(p, row, head);
#pragma unroll
    for (int i = 0; i < CHUNK_TOKENS; i++, mixer += p.valueHeads) {
      float sum = i == j;
#pragma unroll
      for (int earlier = 0; earlier < i; earlier++) sum -= room.products[1][i][earlier] * column[earlier];
      column[i] = sum * __shfl_sync(ALL_LANES, beta, i);
      const float decay = __expf(__shfl_sync(ALL_LANES, logG, i) - logG);
      const half t = j <= i ? column[i] * decay : 0, score = j <= i ? room.products[0][i][j] * decay : 0;
      if (i < chunk.tokens) mixer->t[j] = t, mixer->p[j] = score;
    }
  }
};

template <int D>
INLINE void prepare(const RecurParams& p) {
  __shared__ typename Preparation<D>::Workspace room;
  releaseNext();
  const Chunk* chunks = inPlan<Chunk>(p, p.plan->chunkOffset);
  eachTask(p.plan->chunks * p.keyHeads,
           [&](int task) { Preparation<D>(p, room, chunks[task / p.keyHeads], task % p.keyHeads).run(); });
}

// ---- scan: a block takes one value head of a prompt from chunk to chunk ----
//
// All is transposed, so that a warp has 16 columns of S as mma results, and each result is the next product's first
// operand without leaving its registers. Warps meet only for the norm, a chunk later.

template <int D>
class Scan {
 public:
  static constexpr int STAGES = HOPPER ? 3 : 2;  // two fit in 99 KB

  // An odd number of 16 bytes, which frees ldmatrix of bank conflicts.
  struct Token {
    uint16_t query[D], key[D], value[D];
    Mixer mixer;
  };
  using Stage = Token[CHUNK_TOKENS];
  using Results = float[CHUNK_TOKENS][D + SCAN_PADDING];
  struct Workspace {
    Stage stages[STAGES];
    Results results[2];
  };

  INLINE Scan(const RecurParams& p, Workspace& room, const Stretch& s, int head)
      : p(p), room(room), s(s), head(head), keyHead(head / Geometry<D>{p}.group()) {}

  INLINE void run() {
    if (s.first > 0) {
      eachPiece(s.from, [](float* piece, const float* stored) {
        const float4 four = load4(stored);
        piece[0] = four.x, piece[1] = four.y, piece[2] = four.z, piece[3] = four.w;
      });
    }
    awaitPrevious();
    Cursor copied(s), scanned(s);
    for (int stage = 0; stage < STAGES - 1; stage++) copyNext(copied, room.stages[stage]);
    storeHistories();

    Gate gate;
#pragma unroll 1
    for (unsigned turn = 0;; turn++) {
      scanned.passStops([&](int table) {
        eachPiece(table, [](float* piece, float* stored) { store4(stored, {piece[0], piece[1], piece[2], piece[3]}); });
      });
      awaitCopies<STAGES - 2>();
      __syncthreads();  // this stage has arrived for all, and all have left the last one and given their results
      copyNext(copied, room.stages[(turn + STAGES - 1) % STAGES]);
      emit(gate, room.results[(turn + 1) % 2]);
      const int tokens = scanned.tokens();
      if (tokens == 0) return;
      gate = loadGate(scanned.row, tokens);
      advance(room.stages[turn % STAGES], tokens, room.results[turn % 2]);
      scanned.advance();
    }
  }

 private:
  static constexpr int HALVES = CHUNK_TOKENS / 16, TOKEN_LANES = 2 * D / CHUNK_TOKENS, QUADS = D / 4 / TOKEN_LANES;
  const RecurParams& p;
  Workspace& room;
  const Stretch& s;
  const int head, keyHead;
  Tile matrix[D / 16];  // this warp's columns, by keys

  // Copies and norms give each token a few lanes.
  static INLINE int ownToken() { return threadIdx.x / TOKEN_LANES; }
  static INLINE int tokenLane() { return threadIdx.x % TOKEN_LANES; }

  // Cuts a prompt into the same chunks as the host.
  struct Cursor {
    const Stretch& s;
    int position = s.start, row = s.row, stop = 0, nextStop = stopPosition(s, 0);

    INLINE explicit Cursor(const Stretch& s) : s(s) {}

    template <class Visit>
    INLINE void passStops(Visit visit) {
#pragma unroll 1
      for (; nextStop == position; nextStop = stopPosition(s, ++stop)) visit(s.stops[stop].table);
    }
    INLINE int tokens() const { return nextStop == INT_MAX ? 0 : min(CHUNK_TOKENS, nextStop - position); }
    INLINE void advance() { row += tokens(), position += tokens(); }
  };

  template <class Visit>
  INLINE void eachPiece(int table, Visit visit) {
    const MatrixPlace<D> place(p, table, head);
#pragma unroll
    for (int i = 0; i < D / 8; i++) {
      visit(matrix[i / 2].c + i % 2 * 4, place.piece(i / 2, i % 2 * 4 + threadIdx.x % 4, Tile::row(0)));
    }
  }

  // Several blocks of prepare may read the old history, so the new ones are written here. The last takes its place.
  INLINE void storeHistories() const {
    const Geometry<D> g{p};
    const int part = threadIdx.x / (D / 4);
    if (part > (head % g.group() == 0 ? 2 : 0)) return;
    const int firstChannel = part == 0 ? g.value(head) : part == 1 ? g.key(keyHead) : g.query(keyHead);
    const int channel = firstChannel + threadIdx.x * 4 % D;
    const SumsReader sums(p.sums, s.row, channel);
#pragma unroll 1
    for (int stop = 0; stop < s.stopCount; stop++) {
      float4 history[HISTORY];
      readHistory<D>(history, p, s, sums, s.stops[stop].position, channel);
#pragma unroll
      for (int age = 1; age <= HISTORY; age++) {
        if (age < p.tapCount) store4(paged(p, s.stops[stop].table, g.history(age, channel)), history[HISTORY - age]);
      }
    }
  }

  // Tokens that a chunk lacks become zeros, which change nothing.
  INLINE void copyNext(Cursor& cursor, Stage& stage) const {
    cursor.passStops([](int) {});
    if (cursor.tokens() > 0) {
      const Geometry<D> g{p};
      const bool present = ownToken() < cursor.tokens();
      const int row = cursor.row + (present ? ownToken() : 0);
      const auto copy = [&](auto& to, const void* from) {
#pragma unroll
        for (int base = 0; base < sizeof to; base += 16 * TOKEN_LANES) {
          const int offset = base + 16 * tokenLane();
          if (offset < sizeof to) copy16(sharedAddress(&to) + offset, static_cast<const char*>(from) + offset, present);
        }
      };
      const uint16_t* channels = p.convolved + int64_t(row) * g.channels();
      Token& token = stage[ownToken()];
      copy(token.query, channels + g.query(keyHead));
      copy(token.key, channels + g.key(keyHead));
      copy(token.value, channels + g.value(head));
      copy(token.mixer, mixerOf(p, row, head));
      cursor.advance();
    }
    commitCopies();  // even if empty, so that awaitCopies counts stages
  }

  static INLINE uint4 across(const void* tile) {
    return loadMatrices(sharedAddress(tile) + acrossOffset(sizeof(Token)));
  }

  INLINE void advance(const Stage& stage, int tokens, Results& results) {
    const int firstColumn = threadIdx.x / WARP * 16;
    Tile known[HALVES], out[HALVES], delta[HALVES];  // K S, O and Δ
    uint32_t operand[4];
#pragma unroll
    for (int i = 0; i < D / 16; i++) {
      matrix[i].round(operand);
#pragma unroll
      for (int h = 0; h < HALVES; h++) {
        known[h].add(operand, across(stage[16 * h].key + 16 * i));
        out[h].add(operand, across(stage[16 * h].query + 16 * i));
      }
    }

    float2 decays[HALVES][8];
#pragma unroll
    for (int h = 0; h < HALVES; h++) {
      const uint4 v = loadTransposed(sharedAddress(stage[16 * h].value + firstColumn) + acrossOffset(sizeof(Token)));
      const half2 values[] = {bitCast<half2>(v.x), bitCast<half2>(v.y), bitCast<half2>(v.z), bitCast<half2>(v.w)};
#pragma unroll
      for (int i = 0; i < 8; i++) {
        decays[h][i] = stage[16 * h + Tile::column(i)].mixer.decays;
        const float value = i % 2 ? __high2float(values[i / 2]) : __low2float(values[i / 2]);
        known[h].c[i] = value - decays[h][i].x * known[h].c[i];
        out[h].c[i] *= decays[h][i].x;
      }
      known[h].round(operand);
#pragma unroll
      for (int i = h; i < HALVES; i++) delta[i].add(operand, across(stage[16 * i].mixer.t + 16 * h));
    }

    const float lastDecay = stage[tokens - 1].mixer.decays.x;
#pragma unroll
    for (int i = 0; i < D / 2; i++) matrix[i / 8].c[i % 8] *= lastDecay;
#pragma unroll
    for (int h = 0; h < HALVES; h++) {
      delta[h].round(operand);
#pragma unroll
      for (int i = h; i < HALVES; i++) out[i].add(operand, across(stage[16 * i].mixer.p + 16 * h));
#pragma unroll
      for (int i = 0; i < 8; i++) delta[h].c[i] *= decays[h][i].y;
      delta[h].round(operand);
#pragma unroll
      for (int i = 0; i < D / 16; i++) {
        matrix[i].add(operand, loadTransposed(sharedAddress(stage[16 * h].key + 16 * i) + downOffset(sizeof(Token))));
      }
    }
#pragma unroll
    for (int i = 0; i < 8 * HALVES; i++) {
      results[i / 8 * 16 + Tile::column(i % 8)][firstColumn + Tile::row(i % 8)] = out[i / 8].c[i % 8];
    }
  }

  // This thread's part of its token's z, on its way while the chunk is scanned.
  struct Gate {
    uint16_t* out = nullptr;  // if there is no such token
    uint2 z[QUADS];
  };

  INLINE Gate loadGate(int firstRow, int tokens) const {
    Gate gate;
    if (ownToken() >= tokens) return gate;
    gate.out = Geometry<D>{p}.out(firstRow + ownToken(), head) + 4 * tokenLane();
#pragma unroll
    for (int i = 0; i < QUADS; i++) gate.z[i] = __ldcg(reinterpret_cast<const uint2*>(gate.out) + i * TOKEN_LANES);
    return gate;
  }

  INLINE void emit(const Gate& gate, const Results& results) const {
    float4 x[QUADS];
    float squares = 0;
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
      x[i] = reinterpret_cast<const float4*>(results[ownToken()])[i * TOKEN_LANES + tokenLane()];
      squares += sumOfSquares(x[i]);
    }
    // The queries, and so x, are still √D too long.
    const float scale = rsqrtf(laneSum<TOKEN_LANES>(squares) / D + D * p.normEpsilon);
    if (!gate.out) return;
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
      const float4 weights = __ldg(reinterpret_cast<const float4*>(p.normWeight) + i * TOKEN_LANES + tokenLane());
      const float2 low = __half22float2(bitCast<half2>(gate.z[i].x));
      const float2 high = __half22float2(bitCast<half2>(gate.z[i].y));
      storeHalves(gate.out + 4 * i * TOKEN_LANES, x[i] * scale * weights * silu({low.x, low.y, high.x, high.y}));
    }
  }
};

template <int D>
INLINE void scan(const RecurParams& p) {
  extern __shared__ __align__(16) uint8_t memory[];
  auto& room = *reinterpret_cast<typename Scan<D>::Workspace*>(memory);
  releaseNext();
  eachTask(p.plan->prompts * p.valueHeads,
           [&](int task) { Scan<D>(p, room, prompts(p)[task / p.valueHeads], task % p.valueHeads).run(); });
}

#define CHUNKS(D)                                                                                  \
  KERNEL __launch_bounds__(PREPARE_THREADS, 2) prepare_##D(const RecurParams p) { prepare<D>(p); } \
  KERNEL __launch_bounds__(2 * D, 1) scan_##D(const RecurParams p) { scan<D>(p); }
CHUNKS(32) CHUNKS(64) CHUNKS(128)
