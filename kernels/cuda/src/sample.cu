// Drawing and verifying tokens. Nothing is sorted: top-k and top-p each find their smallest kept logit by a radix
// search. All sums have a fixed order or are integers, so a result is reproducible.
#include "logit_row.cuh"

// device.Noise.Uniform.
INLINE float uniform(uint64_t noise, int id) {
  uint64_t z = noise + (uint64_t(id) + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return fminf((float(uint32_t((z ^ z >> 31) >> 32)) + 0.5f) * 0x1p-32f, 1 - 0x1p-24f);
}

INLINE float gumbel(uint64_t noise, int id) { return -__logf(-log1pf(-uniform(noise, id))); }

// A row of logits under a filter.
class Distribution : public LogitRow {
 public:
  using LogitRow::LogitRow;

  INLINE void filter(const SampleRow& row) {
    coldness = 1 / row.temperature;
    if (row.topK > 0 && row.topK < size) {
      floor = smallestKept([](float) { return 1u; }, [&](uint32_t) { return uint32_t(row.topK); });
    }
    if (row.topP < 1) {
      const float toFixedPoint = 0x1p31f / totalWeight();  // leaves a bit for rounding
      floor = smallestKept([&](float logit) { return __float2uint_rn(weight(logit) * toFixedPoint); },
                           [&](uint32_t all) { return max(1u, __double2uint_ru(double(row.topP) * all)); });
    }
    if (row.minP > 0) logFloor = logf(row.minP);
  }

  INLINE bool keeps(float logit) const { return logit >= floor && logWeight(logit) >= logFloor; }
  INLINE float logWeight(float logit) const { return (logit - top.score) * coldness; }
  INLINE float weight(float logit) const { return keeps(logit) ? __expf(logWeight(logit)) : 0; }
  INLINE float weightOf(int id) const { return id < size ? weight(__ldcg(logits + id)) : 0; }

  INLINE float totalWeight() const {
    float total = 0;
    each([&](int, float logit) { total += weight(logit); });
    return sumOverRow(total);
  }

  INLINE int draw(uint64_t noise) const {
    Best best;
    each([&](int id, float logit) {
      if (keeps(logit)) best.offer(logWeight(logit) + gumbel(noise, id), id);
    });
    return best.ofRow().id;
  }

 private:
  // The largest logit such that it and all larger ones have a mass of at least quota(mass of all).
  template <class Mass, class Quota>
  INLINE float smallestKept(Mass mass, Quota quota) const {
    constexpr int DIGIT = 12, BINS = 1 << DIGIT;  // three passes cover 32 bits, and a thread has four bins
    __shared__ uint4 bins[SAMPLE_THREADS];  // the highest digit first
    __shared__ uint32_t warpMass[WARPS], found, remaining;
    const int lane = threadIdx.x % WARP;
    uint32_t prefix = 0, known = 0, wanted = 0;
#pragma unroll 1
    for (int unknown = 32; unknown > 0; unknown -= DIGIT) {
      const int shift = max(unknown - DIGIT, 0);  // the last digit overlaps the one before
      bins[threadIdx.x] = {};
      __syncthreads();
      each([&](int, float logit) {
        const uint32_t rank = rankOf(logit);
        if ((rank & known) != prefix) return;
        if (const uint32_t amount = mass(logit)) atomicAdd(&bins->x + (~rank >> shift & (BINS - 1)), amount);
      });
      syncRow();
      uint32_t masses[4] = {};
      for (int slice = 0; slice < gridDim.y; slice++) {
        const uint4 four = inSlice(bins[threadIdx.x], slice);
        masses[0] += four.x, masses[1] += four.y, masses[2] += four.z, masses[3] += four.w;
      }

      // A running total from the top bin down; one thread sees it cross the quota.
      const uint32_t own = masses[0] + masses[1] + masses[2] + masses[3];
      uint32_t through = own;
      for (int distance = 1; distance < WARP; distance *= 2) {
        const uint32_t lower = __shfl_up_sync(ALL_LANES, through, distance);
        if (lane >= distance) through += lower;
      }
      if (lane == WARP - 1) warpMass[threadIdx.x / WARP] = through;
      __syncthreads();
      if (known == 0) wanted = quota(__reduce_add_sync(ALL_LANES, warpMass[lane]));
      uint32_t above = through - own + __reduce_add_sync(ALL_LANES, lane < threadIdx.x / WARP ? warpMass[lane] : 0);
#pragma unroll
      for (int i = 0; i < 4; above += masses[i++]) {
        if (above < wanted && wanted <= above + masses[i]) {
          found = BINS - 1 - (4 * threadIdx.x + i);
          remaining = wanted - above;
        }
      }
      syncRow();
      prefix |= found << shift;
      known |= (BINS - 1u) << shift;
      wanted = remaining;
    }
    return valueOf(prefix);
  }

  float coldness = 1, floor = -INFINITY, logFloor = -INFINITY;
};

// What the three kernels of a device.Check hand on. Each needs the results of the one before for a whole block.
struct Judgement {
  SampleRow row;
  Distribution p, q;
  float pScale, qScale;
  int drafted;  // INVALID too if either row is
  float odds;   // p(x) / q(x)
  float after, excess;  // w' and the sum of the excess, from the second kernel
};
static_assert(sizeof(Judgement) == JUDGEMENT_BYTES);

INLINE Judgement* judgements(const SampleParams& params) { return reinterpret_cast<Judgement*>(params.judgements); }
INLINE bool speaksForRow() { return threadIdx.x == 0 && blockIdx.y == 0; }

INLINE void compare(const SampleParams& params, const SampleRow& row, const Distribution& p) {
  constexpr float MOST_ODDS = 1e30f;  // finite, so that a weight of 0 stays 0
  int drafted = __ldcg(params.tokens + row.draftSlot);
  Distribution q(row.draftLogits, params.draftDrawable);
  float pScale = 0, qScale = 0, odds = 0;
  if (drafted < 0 || p.top.id == INVALID || q.top.id == INVALID) {
    drafted = INVALID;
  } else {
    q.filter(row);
    pScale = 1 / p.totalWeight(), qScale = 1 / q.totalWeight();
    const float wanted = p.weightOf(drafted) * pScale;
    if (wanted > 0) odds = fminf(wanted / (q.weightOf(drafted) * qScale), MOST_ODDS);
  }
  if (speaksForRow()) judgements(params)[blockIdx.x] = {row, p, q, pScale, qScale, drafted, odds};
}

// Makes the draws, and compares the two rows of each check.
KERNEL __launch_bounds__(SAMPLE_THREADS) sample(const SampleParams params) {
  const SampleRow& row = readOnce(params.rows[blockIdx.x]);
  awaitPrevious();

  Distribution p(row.logits, params.drawable);
  const bool valid = p.top.id != INVALID, random = valid && row.temperature != 0;
  if (random) p.filter(row);
  if (row.draftLogits) return compare(params, row, p);
  const int token = random ? p.draw(row.noise) : p.top.id;
  if (speaksForRow()) params.tokens[row.slot] = token;
  if (row.ratingSlot == 0) return;
  const int rating = valid ? __float2int_rn(CERTAIN / p.totalWeight()) : 0;
  if (speaksForRow()) params.tokens[row.ratingSlot] = rating;
}

// Has each check yield what it would if its draft fell.
KERNEL __launch_bounds__(SAMPLE_THREADS) correct(const SampleParams params) {
  awaitPrevious();
  Judgement *own = judgements(params) + blockIdx.x, *earlier = own;
  while (earlier->row.follows) earlier--;
  float before = 1;
  for (; earlier < own; earlier++) before = fminf(before * earlier->odds, 1);
  const float after = fminf(before * own->odds, 1), pScale = own->pScale * before, qScale = own->qScale;
  const Distribution p = own->p, q = own->q;
  const int drafted = own->drafted;
  const uint64_t noise = own->row.noise;

  int token = INVALID;
  float sum = before;
  if (drafted != INVALID && before > 0 && after < 1) {
    Best best;
    sum = 0;
    p.each([&](int id, float logit) {
      const float wanted = __fmul_rn(p.weight(logit), pScale);
      if (wanted == 0 || id == drafted) return;
      const float excess = wanted - __fmul_rn(q.weightOf(id), qScale);
      if (excess > 0) sum += excess, best.offer(__logf(excess) + gumbel(noise, id), id);
    });
    token = best.ofRow().id, sum = sumOverRow(sum);
  }
  if (token == INVALID && p.top.id != INVALID && after < 1) token = p.draw(noise);
  if (speaksForRow()) params.tokens[own->row.slot] = token, own->after = after, own->excess = sum;
}

// Has the checks up to each block's last standing draft yield their drafts. A thread has one check.
KERNEL __launch_bounds__(ROW_THREADS) settle(const SampleParams params) {
  awaitPrevious();
  const Judgement* own = judgements(params) + blockIdx.x * ROW_THREADS + threadIdx.x;
  const Judgement* end = judgements(params) + params.checks;
  for (const Judgement* check = own; check < end; check++) {
    const bool last = check + 1 == end || !check[1].row.follows;
    const float after = check->after, sum = last ? after : check[1].excess;
    const bool stands = after == 1 || uniform(check->row.accept, 0) * (sum + (1 - after)) < sum;
    if (stands) params.tokens[own->row.slot] = own->drafted;
    if (stands || last) return;
  }
}
