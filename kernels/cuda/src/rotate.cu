// From the sums of the QKV product to queries and cache entries. The grid is (rows, slices of a row); adjacent lanes
// share a head, and a thread keeps its four dims, and so its angles, from one head to the next.
#include "cache_layout.cuh"
#include "sums.cuh"

// A power of two, for the shuffles. Lanes beyond the head's last dim repeat it, and neither count nor store.
template <int HEAD>
constexpr int HEAD_LANES = HEAD <= 64 ? 16 : 32;

template <int HEAD>
class Rotation {
 public:
  INLINE Rotation(const float* frequencies, int position, int dim) : partnerLane((dim + HEAD / 2) % HEAD / 4) {
    const float4 angle = load4(frequencies + dim % (HEAD / 2)) * float(position);
    sincosf(angle.x, &sine.x, &cosine.x);
    sincosf(angle.y, &sine.y, &cosine.y);
    sincosf(angle.z, &sine.z, &cosine.z);
    sincosf(angle.w, &sine.w, &cosine.w);
    if (dim < HEAD / 2) sine = sine * -1.0f;
  }

  INLINE float4 operator()(float4 v) const {
    const auto partner = [&](float x) { return __shfl_sync(ALL_LANES, x, partnerLane, HEAD_LANES<HEAD>); };
    return v * cosine + float4{partner(v.x), partner(v.y), partner(v.z), partner(v.w)} * sine;
  }

 private:
  int partnerLane;
  float4 sine, cosine;
};

template <class Layout>
INLINE void storeKey(uint8_t* tile, int token, int dim, float4 key) {
  const float elements[] = {key.x, key.y, key.z, key.w};
#pragma unroll
  for (int i = 0; i < 4; i++) {
    storeElement<Layout::KEY>(tile + Layout::keyOffset(token, Layout::shuffled(dim + i)), elements[i]);
  }
}

// Stored values are finite. A row that is NaN here is NaN in its own residual too, so nothing is hidden.
template <class Layout>
INLINE void storeValue(uint8_t* tile, int token, int dim, float4 value) {
  const float elements[] = {value.x, value.y, value.z, value.w};
#pragma unroll
  for (int i = 0; i < 4; i++) {
    uint8_t* place = tile + Layout::valueOffset(token, Layout::shuffled(dim + i));
    storeElement<Layout::VALUE>(place, isnan(elements[i]) ? 0 : elements[i]);
  }
}

template <class Layout>
INLINE void rotate(const RotateParams& p) {
  constexpr int HEAD = Layout::HEAD, LANES = HEAD_LANES<HEAD>;
  releaseNext();
  if (blockIdx.x >= p.batch->liveRows) return;
  const BatchRow row = batchRow(p.batch, blockIdx.x);
  const int token = row.position % TILE_TOKENS, tileInBlock = row.position / TILE_TOKENS % p.cache.blockTiles;
  const int firstKey = p.cache.queryHeads, firstValue = firstKey + p.cache.kvHeads;
  const int heads = firstValue + p.cache.kvHeads, dim = min(int(threadIdx.x % LANES * 4), HEAD - 4);
  const bool spare = threadIdx.x % LANES * 4 >= HEAD;
  const Rotation<HEAD> rotation(p.frequencies, row.position, dim);

  // Whole warps go round together, for the shuffles; lanes past the last head repeat it and store nothing.
  constexpr int BLOCK_HEADS = ROW_THREADS / LANES;
#pragma unroll 1  // copies of the body might round differently, and the grid decides which one a head meets
  for (int base = blockIdx.y * BLOCK_HEADS; base < heads; base += gridDim.y * BLOCK_HEADS) {
    const int wanted = base + threadIdx.x / LANES, head = min(wanted, heads - 1), column = head * HEAD + dim;
    const SumsReader sums(p.sums, blockIdx.x, column);
    const float4 bias = load4Or(p.bias, column, 0);
    awaitPrevious();
    const float4 plain = sums.read() + bias;

    float4 normed = plain;
    if (p.queryNorm) {
      const bool query = head < firstKey;
      const float mean = laneSum<LANES>(spare ? 0 : sumOfSquares(plain)) / HEAD;
      const float4 weights = load4((query ? p.queryNorm : p.keyNorm) + dim);
      normed = plain * rsqrtf(mean + (query ? p.queryEpsilon : p.keyEpsilon)) * weights;
    }
    const float4 rotated = rotation(normed);

    if (spare || wanted >= heads) continue;
    const auto tile = [&](int kvHead) { return Layout::tile(p.cache, row.block, kvHead, tileInBlock); };
    if (head < firstKey) {
      storeHalves(p.queries + int64_t(blockIdx.x) * firstKey * HEAD + column, rotated * p.queryScale);
    } else if (head < firstValue) {
      storeKey<Layout>(tile(head - firstKey), token, dim, rotated * p.keyScale);
    } else {
      storeValue<Layout>(tile(head - firstValue), token, dim, plain * p.valueScale);
    }
  }
}

#define ROTATE(HEAD, KEY, VALUE)                                                                  \
  KERNEL __launch_bounds__(ROW_THREADS, 4) rotate_##HEAD##_##KEY##_##VALUE(const RotateParams p) { \
    rotate<CacheLayout<HEAD, KEY, VALUE>>(p);                                                     \
  }
FOR_EACH_CACHE_LAYOUT(ROTATE)
