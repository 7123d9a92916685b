// All of device.Recur after its products, token by token in F32: for decodes and verifications, and for everything on
// an invariant card, since a token passes through the same instructions wherever it stands.
//
// A block takes one value head of a stretch, and has its matrix in registers. It fetches that, and folds in the
// accepted rows, while the product still runs. Tokens come in rounds of four phases:
//
//   gather    the product's sums, or stored inputs    a thread has four channels of q, k, v or z, in every other token
//   mix       convolution, SiLU, unit length          the same
//   advance   the delta rule, one token at a time     a thread has 4 columns x D / 8 keys of the matrix
//   emit      norm and gate                           the threads of z
#include "recur.cuh"

constexpr int ROUND = 8, RING = ROUND + HISTORY;  // a verification is seldom longer, and two blocks still fit in 99 KB
constexpr int TURNS = 2;                          // sets of threads that take turns along the tokens
enum Part { QUERY, KEY, VALUE, Z, PARTS };

// The part of a head's matrix that one thread has. Eight lanes share its columns.
template <int D>
struct MatrixShare {
  static constexpr int PAIRS = D / 16, COLUMNS = 4;
  float4 pieces[PAIRS][2] = {};

  static INLINE int pair(int i) { return i * 8 + threadIdx.x % WARP / 4; }
  static INLINE int column(int i) { return threadIdx.x / WARP * 16 + threadIdx.x % 4 + 4 * i; }

  // Calls visit(piece, its address in a state).
  template <class Visit>
  INLINE void eachPiece(const RecurParams& p, int table, int head, Visit visit) {
    const MatrixPlace<D> place(p, table, head);
#pragma unroll
    for (int i = 0; i < 2 * PAIRS; i++) visit(pieces[i / 2][i % 2], place.piece(i / 2, pair(0), column(i % 2) % 8));
  }

  static INLINE float2 pairOf(const float* vector, int i) { return reinterpret_cast<const float2*>(vector)[pair(i)]; }

  // Sᵀx, in this thread's columns.
  INLINE void read(float (&sums)[COLUMNS], const float* x) const {
#pragma unroll
    for (float& sum : sums) sum = 0;
#pragma unroll
    for (int i = 0; i < 2 * PAIRS; i++) {
      const float2 two = pairOf(x, i / 2);
      const float4 s = pieces[i / 2][i % 2];
      sums[i % 2] = fmaf(s.y, two.y, fmaf(s.x, two.x, sums[i % 2]));
      sums[i % 2 + 2] = fmaf(s.w, two.y, fmaf(s.z, two.x, sums[i % 2 + 2]));
    }
#pragma unroll
    for (int distance = 4; distance < WARP; distance *= 2) {
#pragma unroll
      for (float& sum : sums) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    }
  }

  INLINE void learn(const float* key, const float* value, float alpha, float beta) {
    float delta[COLUMNS];
    read(delta, key);
#pragma unroll
    for (int i = 0; i < COLUMNS; i++) delta[i] = beta * fmaf(-alpha, delta[i], value[column(i)]);
#pragma unroll
    for (int i = 0; i < 2 * PAIRS; i++) {
      const float2 k = pairOf(key, i / 2);
      const float near = delta[i % 2], far = delta[i % 2 + 2];
      float4& s = pieces[i / 2][i % 2];
      s = s * alpha;
      s = {fmaf(k.x, near, s.x), fmaf(k.y, near, s.y), fmaf(k.x, far, s.z), fmaf(k.y, far, s.w)};
    }
  }
};

template <int D>
struct Workspace {
  float4 taps[MAX_TAPS][Z * D / 4], normWeights[D / 4];
  float4 inputs[RING][Z * D / 4];  // by position
  float4 mixed[ROUND][PARTS * D / 4];
  float4 results[ROUND][D / 4];
  float2 gates[ROUND];  // b and a, then β and α
  LogDecay logDecays[TURNS];
  bool ownsKeys;
  Stretch stretches[2 * D / WARP];

  // Registers are too few for a stretch and L2 is too far. With a copy of its own, a warp waits for no other.
  INLINE const Stretch& keep(const Stretch& s) {
    Stretch& copy = stretches[threadIdx.x / WARP];
    __syncwarp();
    if (const int word = threadIdx.x % WARP; word < sizeof s / 4) (&copy.first)[word] = __ldg(&s.first + word);
    __syncwarp();
    return copy;
  }
};

template <int D>
class HeadSteps {
 public:
  INLINE HeadSteps(const RecurParams& p, Workspace<D>& room, int step, int head)
      : p(p), room(room), s(room.keep(steps(p)[step])), head(head) {
    const Geometry<D> g = geometry();
    const int keyHead = head / g.group();
    arrivals = p.plan->arrivalOffset + step * p.keyHeads + keyHead;
    output = 4 * quad();
    if (part() < VALUE) {
      output += part() == QUERY ? g.query(keyHead) : g.key(keyHead);
    } else {
      output += part() == VALUE ? g.value(head) : g.z(head);
    }
  }

  INLINE void run() {
    if (s.resumes) awaitPrevious();
    load();
    const SumsReader sums(p.sums, s.row, output);
    if (hasGates()) room.logDecays[turn()] = logDecayOf(p, head);
#pragma unroll 1
    for (position = s.first; position < s.end; position += count) {
      accepted = position < s.start;
      count = min(ROUND, (accepted ? s.start : s.end) - position);
      if (accepted) {
        gatherStored();
      } else {
        gatherNew(sums);
      }
      __syncthreads();
      mix();
      __syncthreads();
      advance();
      __syncthreads();
      if (!accepted && part() == Z) emit();
    }
  }

 private:
  const RecurParams& p;
  Workspace<D>& room;
  const Stretch& s;
  const int head;
  int arrivals;  // the offset of the key head's counter
  int output;    // the first of this thread's four
  MatrixShare<D> matrix;
  int stop = 0;
  int position, count;  // of the round
  bool accepted;

  static INLINE int turn() { return threadIdx.x / D; }
  static INLINE int slot() { return threadIdx.x % D; }
  static INLINE int part() { return slot() / (D / 4); }
  static INLINE int quad() { return threadIdx.x % (D / 4); }
  static INLINE bool hasGates() { return slot() == Z * D / 4; }

  INLINE Geometry<D> geometry() const { return {p}; }
  INLINE float4& inputAt(int at) const { return room.inputs[unsigned(at + HISTORY) % RING][slot()]; }
  INLINE const float* mixedPart(int token, Part which) const { return &room.mixed[token][which * D / 4].x; }

  // Rows of inputs are aligned only to pairs.
  INLINE float2* storedPair(int row, int pair) const {
    return reinterpret_cast<float2*>(paged(p, s.inputs, geometry().input(row, output + 2 * pair)));
  }
  INLINE float* storedGate(int row, int which) const {
    return paged(p, s.inputs, geometry().input(row, geometry().channels() + which * p.valueHeads + head));
  }

  // All value heads of a key head read its old history and inputs, and the new ones take their place. So they are left
  // to the head that is the last to have read them. What accepted rows write is a save, which nobody reads.
  INLINE bool ownsChannels() const { return part() == VALUE || part() < VALUE && (accepted || room.ownsKeys); }

  INLINE bool arrivesLast() const {
    const unsigned others = geometry().group() - 1;
    return atomicInc(inPlan<unsigned>(p, arrivals), others) == others;
  }

  INLINE void load() {
    if (s.first > 0) matrix.eachPiece(p, s.from, head, [](float4& piece, float* stored) { piece = load4(stored); });
    if (part() == Z) return;
    float4 taps[MAX_TAPS / TURNS], history[MAX_TAPS / TURNS];
#pragma unroll
    for (int i = 0; i < MAX_TAPS / TURNS; i++) {
      const int age = i * TURNS + turn();
      taps[i] = loadTaps(p, age, output), history[i] = storedHistory<D>(p, s, age + 1, output);
    }
#pragma unroll
    for (int i = 0; i < MAX_TAPS / TURNS; i++) {
      const int age = i * TURNS + turn();
      room.taps[age][slot()] = taps[i];
      if (age < HISTORY) inputAt(s.first - 1 - age) = history[i];
    }
  }

  INLINE void gatherStored() {
#pragma unroll 2
    for (int token = turn(); token < count; token += TURNS) {
      const int row = position + token - s.first;
      if (hasGates()) room.gates[token] = {__ldcg(storedGate(row, 0)), __ldcg(storedGate(row, 1))};
      if (part() == Z) continue;
      const float2 low = __ldcg(storedPair(row, 0)), high = __ldcg(storedPair(row, 1));
      inputAt(position + token) = {low.x, low.y, high.x, high.y};
    }
  }

  INLINE void gatherNew(const SumsReader& sums) {
    // Three parts are as many as a product of 16,384 outputs has on 132 multiprocessors.
    constexpr int TOKENS = 2, SUM_PARTS = 3;
    const int done = position - s.start;
    bool last = false;
    if (done == 0) {
      __syncthreads();  // all that is old has been read
      awaitPrevious();
      if (threadIdx.x == 0) last = arrivesLast();
    }
#pragma unroll 1
    for (int first = turn(); first < count; first += TOKENS * TURNS) {
      float2 gates[TOKENS];
      float4 inputs[TOKENS];
#pragma unroll
      for (int i = 0; i < TOKENS; i++) {
        if (hasGates()) gates[i] = loadGates(p, s.row + done + min(first + i * TURNS, count - 1), head);
      }
      readRows<SUM_PARTS, TURNS>(inputs, p, sums, done + first, 0, done + count);
#pragma unroll
      for (int i = 0; i < TOKENS; i++) {
        const int token = first + i * TURNS;
        if (token >= count) break;
        (part() == Z ? room.mixed[token][slot()] : inputAt(position + token)) = inputs[i];
        if (hasGates()) room.gates[token] = gates[i];
      }
    }
    if (done == 0 && threadIdx.x == 0) room.ownsKeys = last;
  }

  INLINE void mix() {
#pragma unroll 1
    for (int token = turn(); token < count; token += TURNS) {
      const int at = position + token;
      if (at >= s.committed) keepPending(token, at - s.committed);
      if (float2& gates = room.gates[token]; hasGates()) {
        gates = {logistic(gates.x), expf(room.logDecays[turn()](gates.y))};
      }
      if (part() == Z) continue;
      float4 x = convolve([&](int age) { return inputAt(at - age); }, [&](int age) { return room.taps[age][slot()]; });
      if (part() != VALUE) x = x * rsqrtf((headSquares<D>(x) + p.keyEpsilon) * (part() == QUERY ? D : 1));
      room.mixed[token][slot()] = x;
    }
  }

  INLINE void keepPending(int token, int row) const {
    if (hasGates()) *storedGate(row, 0) = room.gates[token].x, *storedGate(row, 1) = room.gates[token].y;
    if (!ownsChannels()) return;
    const float4 x = inputAt(position + token);
    *storedPair(row, 0) = {x.x, x.y}, *storedPair(row, 1) = {x.z, x.w};
  }

  // A stop between two rounds belongs to the later one.
  INLINE void advance() {
    int nextStop = stopPosition(s, stop);
    const int places = count + (position + count == s.end);
#pragma unroll 1
    for (int token = 0; token < places; token++) {
#pragma unroll 1
      for (; nextStop == position + token; nextStop = stopPosition(s, ++stop)) store(s.stops[stop]);
      if (token == count) break;
      matrix.learn(mixedPart(token, KEY), mixedPart(token, VALUE), room.gates[token].y, room.gates[token].x);
      if (accepted) continue;
      float results[matrix.COLUMNS];
      matrix.read(results, mixedPart(token, QUERY));
#pragma unroll
      for (int i = 0; i < matrix.COLUMNS; i++) {
        if (threadIdx.x % WARP < 4) (&room.results[token][0].x)[matrix.column(i)] = results[i];
      }
    }
  }

  INLINE void store(Stop to) {
    matrix.eachPiece(p, to.table, head, [](float4 piece, float* stored) { store4(stored, piece); });
    if (!ownsChannels()) return;
#pragma unroll 1
    for (int age = 1 + turn(); age < p.tapCount; age += TURNS) {
      store4(paged(p, to.table, geometry().history(age, output)), inputAt(to.position - age));
    }
  }

  INLINE void emit() const {
#pragma unroll 1
    for (int token = turn(); token < count; token += TURNS) {
      const float4 x = room.results[token][quad()];
      const float scale = rsqrtf(headSquares<D>(x) / D + p.normEpsilon);
      uint16_t* out = geometry().out(s.row + position + token - s.start, head);
      storeHalves(out + 4 * quad(), x * scale * room.normWeights[quad()] * silu(room.mixed[token][slot()]));
    }
  }
};

template <int D>
INLINE void takeSteps(const RecurParams& p) {
  __shared__ Workspace<D> room;
  releaseNext();
  if (threadIdx.x < D / 4) room.normWeights[threadIdx.x] = load4(p.normWeight + 4 * threadIdx.x);
  eachTask(p.plan->steps * p.valueHeads,
           [&](int task) { HeadSteps<D>(p, room, task / p.valueHeads, task % p.valueHeads).run(); });
}

#define STEPS(D) \
  KERNEL __launch_bounds__(2 * D, STEP_BLOCKS_PER_SM) steps_##D(const RecurParams p) { takeSteps<D>(p); }
STEPS(32) STEPS(64) STEPS(128)
