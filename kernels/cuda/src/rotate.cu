// From the sums of the QKV product to queries and cache entries. The grid is (rows, parts of a row); adjacent lanes
// share a head, and a thread keeps its four dims of each slice, and so its angles, from one head to the next.
#include "cache_layout.cuh"
#include "sums.cuh"

// A power of two, for the shuffles. Lanes beyond the head's last dim repeat it, and neither count nor store.
template <int HEAD>
constexpr int HEAD_LANES = HEAD <= 64 ? 16 : 32;

// A dim's partner is half a head away: in another lane if the head is one slice, and else in another slice.
template <int HEAD>
class Rotation {
  static constexpr int SLICES = HEAD / SLICE_OF<HEAD>, ANGLES = (SLICES + 1) / 2;

 public:
  INLINE Rotation(const float* frequencies, int position, int dim) : partnerLane((dim + HEAD / 2) % HEAD / 4) {
#pragma unroll
    for (int i = 0; i < ANGLES; i++) {
      const float4 angle = load4(frequencies + (i * SLICE_DIMS + dim) % (HEAD / 2)) * float(position);
      sincosf(angle.x, &sine[i].x, &cosine[i].x);
      sincosf(angle.y, &sine[i].y, &cosine[i].y);
      sincosf(angle.z, &sine[i].z, &cosine[i].z);
      sincosf(angle.w, &sine[i].w, &cosine[i].w);
      if (dim < HEAD / 2) sine[i] = sine[i] * -1.0f;
    }
  }

  INLINE float4 operator()(const float4 (&head)[SLICES], int slice) const {
    const float4 v = head[slice];
    if constexpr (SLICES == 1) {
      const auto partner = [&](float x) { return __shfl_sync(ALL_LANES, x, partnerLane, HEAD_LANES<HEAD>); };
      return v * cosine[0] + float4{partner(v.x), partner(v.y), partner(v.z), partner(v.w)} * sine[0];
    } else {
      const float sign = slice < ANGLES ? 1 : -1;
      return v * cosine[slice % ANGLES] + head[(slice + ANGLES) % SLICES] * (sine[slice % ANGLES] * sign);
    }
  }

 private:
  int partnerLane;
  float4 sine[ANGLES], cosine[ANGLES];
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
  constexpr int HEAD = Layout::HEAD, SLICES = Layout::SLICES, LANES = HEAD_LANES<HEAD>;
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
    const HeadParams& kind = head < firstKey ? p.query : head < firstValue ? p.key : p.value;
    float4 dims[SLICES], weights[SLICES];
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
      const SumsReader sums(p.sums, blockIdx.x, column + slice * SLICE_DIMS);
      const float4 bias = load4Or(p.bias, column + slice * SLICE_DIMS, 0);
      weights[slice] = load4Or(kind.norm, dim + slice * SLICE_DIMS, 1);
      if (slice == 0) awaitPrevious();
      dims[slice] = sums.read() + bias;
    }

    if (p.query.norm || p.value.norm) {
      float squares = 0;
#pragma unroll
      for (const float4& four : dims) squares += spare ? 0 : sumOfSquares(four);
      const float mean = laneSum<LANES>(squares) / HEAD, factor = kind.norm ? rsqrtf(mean + kind.epsilon) : 1;
#pragma unroll
      for (int slice = 0; slice < SLICES; slice++) dims[slice] = dims[slice] * factor * weights[slice];
    }

#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
      const float4 rotated = rotation(dims, slice);
      if (spare || wanted >= heads) continue;
      const auto tile = [&](int kvHead) { return Layout::tile(p.cache, row.block, kvHead, slice, tileInBlock); };
      if (head < firstKey) {
        uint16_t* queries = p.queries + int64_t(blockIdx.x) * firstKey * HEAD;
        storeHalves(queries + column + slice * SLICE_DIMS, rotated * p.query.scale);
      } else if (head < firstValue) {
        storeKey<Layout>(tile(head - firstKey), token, dim, rotated * p.key.scale);
      } else {
        storeValue<Layout>(tile(head - firstValue), token, dim, dims[slice] * p.value.scale);
      }
    }
  }
}

#define ROTATE(HEAD, KEY, VALUE)                                                \
  KERNEL __launch_bounds__(ROW_THREADS, HEAD > SLICE_DIMS ? 2 : 4)              \
      rotate_##HEAD##_##KEY##_##VALUE(const __grid_constant__ RotateParams p) { \
    rotate<CacheLayout<HEAD, KEY, VALUE>>(p);                                   \
  }
FOR_EACH_CACHE_LAYOUT(ROTATE)
