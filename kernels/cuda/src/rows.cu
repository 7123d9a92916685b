// Kernels that work row by row between the products. Their grid is (rows, slices of a row), and a thread takes four
// columns at a time. With few rows they are pure latency, so whatever can be done before awaitPrevious is.
#include "copy.cuh"
#include "sums.cuh"

INLINE int firstColumn() { return (blockIdx.y * ROW_THREADS + threadIdx.x) * 4; }
INLINE int columnStride() { return gridDim.y * ROW_THREADS * 4; }

// A sum over a row. On Hopper the row's slices form a cluster, because one multiprocessor takes microseconds to pull
// all the parts of a row's sums from L2. Elsewhere a row has one slice.
class RowSum {
 public:
  INLINE RowSum() {
#if HOPPER
    if (gridDim.y == 1) return;
    if (threadIdx.x == 0) arrived().init(1);
    syncCluster();  // a block may send to another only once that one's barrier is ready
    if (threadIdx.x == 0) arrived().arriveExpecting(gridDim.y * WARPS * sizeof(float));
#endif
  }

  INLINE float operator()(float value) const {
    __shared__ float warpSums[MAX_CLUSTER * WARPS];
    const int lane = threadIdx.x % WARP;
    float* mine = &warpSums[blockIdx.y * WARPS + threadIdx.x / WARP];
    value = laneSum(value);
    if (!HOPPER || gridDim.y == 1) {
      if (lane == 0) *mine = value;
      __syncthreads();
    } else {
#if HOPPER
      if (lane < gridDim.y) sendToBlock(lane, mine, value, arrived());
      arrived().await(0);
#endif
    }
    float total = 0;
    for (int i = lane; i < gridDim.y * WARPS; i += WARP) total += warpSums[i];
    return laneSum(total);
  }

 private:
  static constexpr int WARPS = ROW_THREADS / WARP;
#if HOPPER
  static INLINE Barrier& arrived() {
    __shared__ Barrier barrier;
    return barrier;
  }
#endif
};

// Writes a row of the residual stream and its norm. prepare(column) may not read what earlier kernels wrote; it
// returns a function that does, and gives the four new values.
template <class Prepare>
INLINE void writeNormed(const NormParams& p, Prepare prepare) {
  const RowSum rowSum;
  float* residual = p.residual + int64_t(blockIdx.x) * p.width;
  uint16_t* out = p.out + int64_t(blockIdx.x) * p.width;
  const int first = firstColumn();
  const bool busy = first < p.width;

  // With enough slices the first four columns are all that a thread has, and they stay in registers.
  const auto computeFirst = prepare(first);
  const float4 firstWeights = busy ? load4(p.weight + first) : float4{};
  awaitPrevious();
  const float4 firstValues = busy ? computeFirst() : float4{};
  float squares = sumOfSquares(firstValues);
  for (int column = first + columnStride(); column < p.width; column += columnStride()) {
    const float4 values = prepare(column)();
    *reinterpret_cast<float4*>(residual + column) = values;
    squares += sumOfSquares(values);
  }

  const float scale = rsqrtf(rowSum(squares) / p.width + p.epsilon);
  if (!busy) return;
  storeHalves(out + first, firstValues * scale * firstWeights);
  *reinterpret_cast<float4*>(residual + first) = firstValues;
  for (int column = first + columnStride(); column < p.width; column += columnStride()) {
    storeHalves(out + column, load4(residual + column) * scale * load4(p.weight + column));
  }
}

KERNEL __launch_bounds__(ROW_THREADS) embed(const EmbedParams p) {
  releaseNext();
  if (blockIdx.x >= p.norm.batch->liveRows) return;
  const int slot = batchRow(p.norm.batch, blockIdx.x).slot;
  writeNormed(p.norm, [&](int column) {
    return [&, column] {
      const unsigned id = slot < p.slots ? __ldcg(p.tokens + slot) : 0;
      const uint16_t* row = p.table + int64_t(id < p.vocabulary ? id : 0) * p.norm.width;
      const uint2 four = *reinterpret_cast<const uint2*>(row + column);
      const float2 low = __half22float2(bitCast<half2>(four.x)), high = __half22float2(bitCast<half2>(four.y));
      return float4{low.x, low.y, high.x, high.y};
    };
  });
}

KERNEL __launch_bounds__(ROW_THREADS) residual(const ResidualParams p) {
  releaseNext();
  if (blockIdx.x >= p.norm.batch->liveRows) return;
  const float* row = p.norm.residual + int64_t(blockIdx.x) * p.norm.width;
  writeNormed(p.norm, [&](int column) {
    return [=, sums = SumsReader(p.sums, blockIdx.x, column)] {
      const float4 before = load4(row + column);
      return before + sums.read();
    };
  });
}

KERNEL __launch_bounds__(ROW_THREADS) gate(const GateParams p) {
  releaseNext();
  uint32_t* out = reinterpret_cast<uint32_t*>(p.out) + int64_t(blockIdx.x) * (p.outputs / 4);
  for (int column = firstColumn(); column < p.outputs; column += columnStride()) {
    const SumsReader sums(p.sums, blockIdx.x, column);
    awaitPrevious();
    if (!p.skipWhole || !sums.whole()) out[column / 4] = activate(sums.read());
  }
}

// Logits from the sums of an int4 head.
KERNEL __launch_bounds__(ROW_THREADS) collect(const CollectParams p) {
  releaseNext();
  awaitPrevious();
  for (int column = firstColumn(); column < p.outputs; column += columnStride()) {
    *reinterpret_cast<float4*>(p.out + int64_t(blockIdx.x) * p.outputs + column) =
        SumsReader(p.sums, blockIdx.x, column).read();
  }
}

KERNEL __launch_bounds__(ROW_THREADS) gather(const GatherParams p) {
  releaseNext();
  const uint16_t* in = p.in + int64_t(p.rows[blockIdx.x]) * p.width;
  awaitPrevious();
  for (int column = firstColumn(); column < p.width; column += columnStride()) {
    *reinterpret_cast<uint2*>(p.out + int64_t(blockIdx.x) * p.width + column) =
        __ldcg(reinterpret_cast<const uint2*>(in + column));
  }
}
