// From the sums of the QKV product to queries and cache entries. The grid is (rows, slices of a row); HEAD / 4
// adjacent lanes share a head, and a thread keeps its four dims, and so its angles, from one head to the next.
#include "cache_layout.cuh"
#include "sums.cuh"

template <int HEAD>
class Rotation {
 public:
  INLINE Rotation(const float* frequencies, int position, int dim) {
    const float4 angle = load4(frequencies + dim % (HEAD / 2)) * float(position);
    sincosf(angle.x, &sine.x, &cosine.x);
    sincosf(angle.y, &sine.y, &cosine.y);
    sincosf(angle.z, &sine.z, &cosine.z);
    sincosf(angle.w, &sine.w, &cosine.w);
    if (dim < HEAD / 2) sine = sine * -1.0f;
  }

  INLINE float4 operator()(float4 v) const {
    const auto partner = [](float x) { return __shfl_xor_sync(ALL_LANES, x, HEAD / 8); };
    return v * cosine + float4{partner(v.x), partner(v.y), partner(v.z), partner(v.w)} * sine;
  }

 private:
  float4 sine, cosine;
};

template <class Layout>
INLINE void storeKey(uint8_t* tile, int token, int dim, float4 key) {
  const float elements[] = {key.x, key.y, key.z, key.w};
#pragma unroll
  for (int i = 0; i < 4; i++) storeElement<Layout::KEY>(tile + Layout::keyOffset(token, dim + i), elements[i]);
}

// Stored values are finite. A row that is NaN here is NaN in its own residual too, so nothing is hidden.
template <class Layout>
INLINE void storeValue(uint8_t* tile, int token, int dim, float4 value) {
  const float elements[] = {value.x, value.y, value.z, value.w};
#pragma unroll
  for (int i = 0; i < 4; i++) {
    storeElement<Layout::VALUE>(tile + Layout::valueOffset(token, dim + i), isnan(elements[i]) ? 0 : elements[i]);
  }
}

template <class Layout>
INLINE void rotate(const RotateParams& p) {
  constexpr int HEAD = Layout::HEAD;
  releaseNext();
  if (blockIdx.x >= p.batch->liveRows) return;
  const BatchRow row = batchRow(p.batch, blockIdx.x);
  const int token = row.position % TILE_TOKENS, tileInBlock = row.position / TILE_TOKENS % p.cache.blockTiles;
  const int firstKey = p.cache.queryHeads, firstValue = firstKey + p.cache.kvHeads;
  const int heads = firstValue + p.cache.kvHeads, dim = threadIdx.x * 4 % HEAD;
  const Rotation<HEAD> rotation(p.frequencies, row.position, dim);

  // Whole warps go round together, for the shuffles; lanes past the last head repeat it and store nothing.
  constexpr int BLOCK_HEADS = ROW_THREADS * 4 / HEAD;
  for (int base = blockIdx.y * BLOCK_HEADS; base < heads; base += gridDim.y * BLOCK_HEADS) {
    const int wanted = base + threadIdx.x * 4 / HEAD, head = min(wanted, heads - 1), column = head * HEAD + dim;
    const SumsReader sums(p.sums, blockIdx.x, column);
    const float4 bias = p.bias ? load4(p.bias + column) : float4{};
    awaitPrevious();
    const float4 plain = sums.read() + bias;

    float4 normed = plain;
    if (p.queryNorm) {
      const bool query = head < firstKey;
      const float mean = laneSum<HEAD / 4>(sumOfSquares(plain)) / HEAD;
      const float4 weights = load4((query ? p.queryNorm : p.keyNorm) + dim);
      normed = plain * rsqrtf(mean + (query ? p.queryEpsilon : p.keyEpsilon)) * weights;
    }
    const float4 rotated = rotation(normed);

    if (head < firstKey) {
      storeHalves(p.queries + int64_t(blockIdx.x) * firstKey * HEAD + column, rotated);
    } else if (head < firstValue) {
      storeKey<Layout>(Layout::tile(p.cache, row.block, head - firstKey, tileInBlock), token, dim, rotated);
    } else if (wanted < heads) {
      storeValue<Layout>(Layout::tile(p.cache, row.block, head - firstValue, tileInBlock), token, dim, plain);
    }
  }
}

#define ROTATE(HEAD, KEY, VALUE)                                                                  \
  KERNEL __launch_bounds__(ROW_THREADS, 4) rotate_##HEAD##_##KEY##_##VALUE(const RotateParams p) { \
    rotate<CacheLayout<HEAD, KEY, VALUE>>(p);                                                     \
  }
FOR_EACH_CACHE_LAYOUT(ROTATE)
