// Kernels that work row by row between the products have the grid (rows, slices of a row), and a thread takes four
// columns at a time. With few rows they are pure latency, so whatever can be done before awaitPrevious is.
#pragma once

#include "copy.cuh"

INLINE int firstColumn() { return (blockIdx.y * blockDim.x + threadIdx.x) * 4; }
INLINE int columnStride() { return gridDim.y * blockDim.x * 4; }

// Up to SUMS sums over a row. On Hopper the row's slices form a cluster, because one multiprocessor takes microseconds
// to pull all the parts of a product's sums from L2. Elsewhere a row has one slice, which may be a wide one.
template <int SUMS = 2>
class RowSums {
 public:
  INLINE RowSums() {
#if HOPPER
    if (gridDim.y == 1) return;
    if (threadIdx.x < SUMS) arrived(threadIdx.x).init(1);
    syncCluster();  // a block may send to another only once that one's barriers are ready
#endif
  }

  INLINE float operator()(int which, float value) const {
    __shared__ float warpSums[SUMS][MAX_CLUSTER * ROW_THREADS / WARP];
    const int lane = threadIdx.x % WARP, warps = blockDim.x / WARP;
    float* mine = &warpSums[which][blockIdx.y * warps + threadIdx.x / WARP];
    value = laneSum(value);
    if (!HOPPER || gridDim.y == 1) {
      if (lane == 0) *mine = value;
      __syncthreads();
    } else {
#if HOPPER
      if (lane < gridDim.y) sendToBlock(lane, mine, value, arrived(which));
      if (threadIdx.x == 0) arrived(which).arriveExpecting(gridDim.y * warps * sizeof(float));
      arrived(which).await(0);
#endif
    }
    float total = 0;
    for (int i = lane; i < gridDim.y * warps; i += WARP) total += warpSums[which][i];
    return laneSum(total);
  }

 private:
#if HOPPER
  static INLINE Barrier& arrived(int which) {
    __shared__ Barrier barriers[SUMS];
    return barriers[which];
  }
#endif
};

// Stores the four activations of a row that from names.
INLINE void storeReordered(uint16_t* out, const uint16_t* row, int4 from) {
  *reinterpret_cast<ushort4*>(out) = {
      __ldcg(row + from.x), __ldcg(row + from.y), __ldcg(row + from.z), __ldcg(row + from.w)};
}

// Four elements of a token's row of an embedding table.
INLINE float4 embedding(const TableView& table, unsigned id, int column) {
  return loadHalves(table.rows + int64_t(id < table.vocabulary ? id : 0) * table.width + column);
}
