// Sorting the choices of a batch by expert.
#include "grouping.cuh"
#include "row.cuh"

// What the threads before this one have together, and what all have.
struct Prefix {
  int2 before, total;
};

INLINE int2 warpPrefix(int2 own) {
  for (int distance = 1; distance < WARP; distance *= 2) {
    const int x = __shfl_up_sync(ALL_LANES, own.x, distance), y = __shfl_up_sync(ALL_LANES, own.y, distance);
    if (threadIdx.x % WARP >= distance) own.x += x, own.y += y;
  }
  return own;
}

INLINE Prefix blockPrefix(int2 own) {
  __shared__ int2 warpTotals[MAX_EXPERTS / WARP];
  const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
  const int2 through = warpPrefix(own);
  if (lane == WARP - 1) warpTotals[warp] = through;
  __syncthreads();
  const int2 totals = lane < blockDim.x / WARP ? warpTotals[lane] : int2{};
  const auto overWarps = [&](int warps) {
    return int2{__reduce_add_sync(ALL_LANES, lane < warps ? totals.x : 0),
                __reduce_add_sync(ALL_LANES, lane < warps ? totals.y : 0)};
  };
  const int2 earlier = overWarps(warp);
  return {{earlier.x + through.x - own.x, earlier.y + through.y - own.y}, overWarps(WARP)};
}

// A counting sort by one block, which has a thread for each expert. The order within an expert is left to chance: a
// row's sums do not depend on its place.
KERNEL __launch_bounds__(MAX_EXPERTS) group(const GroupParams p) {
  __shared__ int counters[MAX_EXPERTS];
  releaseNext();
  const Grouping& g = p.grouping;
  const int expert = threadIdx.x, choices = p.batch->liveRows * g.active;
  const auto eachChoice = [&](auto visit) {
    constexpr int IN_FLIGHT = 8;  // trips to L2
    for (int first = threadIdx.x; first < choices; first += IN_FLIGHT * blockDim.x) {
      int experts[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        const int choice = first + i * blockDim.x;
        experts[i] = choice < choices ? __ldcg(&g.routes[choice].expert) : -1;
      }
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        if (experts[i] >= 0) visit(first + i * blockDim.x, experts[i]);
      }
    }
  };
  counters[expert] = 0;
  __syncthreads();
  awaitPrevious();
  eachChoice([&](int, int chosen) { atomicAdd(&counters[chosen], 1); });
  __syncthreads();

  const int rows = counters[expert], groups = (rows + p.groupRows - 1) / p.groupRows;
  const Prefix prefix = blockPrefix({rows, groups});
  counters[expert] = prefix.before.x;
  // Equal groups, because Hopper's product takes as long as its rows.
  for (int i = 0, first = prefix.before.x; i < groups; i++) {
    const int share = (rows + i) / groups;
    g.groups[prefix.before.y + i] = {expert, first, share, groups == 1};
    first += share;
  }
  for (int i = prefix.total.y + threadIdx.x; i < g.maxGroups; i += blockDim.x) g.groups[i] = {};
  __syncthreads();

  eachChoice([&](int choice, int chosen) {
    const int place = atomicAdd(&counters[chosen], 1);
    g.places[choice] = place, g.sources[place] = choice / g.active;
  });
}

// Puts activations in the order of each expert's inputs. The grid is (choices, slices of a row).
KERNEL __launch_bounds__(ROW_THREADS) reorder_choices(const ReorderChoicesParams p) {
  releaseNext();
  const int row = blockIdx.x / p.grouping.active, width = p.orders.inputs;
  if (row >= p.batch->liveRows) return;
  awaitPrevious();
  const int expert = __ldcg(&p.grouping.routes[blockIdx.x].expert), place = placeOf(p.grouping, blockIdx.x);
  const int32_t* order = reinterpret_cast<const int32_t*>(p.orders.first + expert * p.orders.expertBytes);
  const uint16_t* in = p.in + int64_t(p.inByPlace ? place : row) * width;
  for (int column = firstColumn(); column < width; column += columnStride()) {
    storeReordered(p.out + int64_t(place) * width + column, in, *reinterpret_cast<const int4*>(order + column));
  }
}
