// Reading the sums of a product. Adding its parts here, in the kernel that needs them anyway, spares the product
// every wait for another block, and fixes the order of addition.
#pragma once

#include "common.cuh"

// Four consecutive sums of one row.
class SumsReader {
 public:
  // Reads nothing, so its divisions can be done before awaitPrevious.
  INLINE SumsReader(const Sums& sums, int row, int column) : stride(sums.slotStride) {
    const unsigned tile = column / TILE_OUTPUTS;
    const unsigned firstRun = tile * sums.tileUnits / sums.runUnits;
    const int laterRuns = ((tile + 1) * sums.tileUnits - 1) / sums.runUnits - firstRun;
    folded = sums.workerRuns == 1 ? 0 : min(laterRuns, int(sums.workerRuns - 1 - firstRun % sums.workerRuns));
    parts = 1 + laterRuns - folded;
    first = sums.data + int64_t(tile + firstRun) * stride + int64_t(row) * sums.rowStride + column % TILE_OUTPUTS;
  }

  // Whether one run has the whole tile.
  INLINE bool whole() const { return parts + folded == 1; }

  INLINE float4 read() const {
    // Each round costs one trip to L2. Six parts are as many as an 8,192-wide product has on 132 multiprocessors.
    constexpr int IN_FLIGHT = 6;
    float4 total = {};
#pragma unroll 1
    for (int base = 0; base < parts; base += IN_FLIGHT) {
      float4 part[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        const int slot = base + i == 0 ? 0 : base + i + folded;
        part[i] = base + i < parts ? load4(first + slot * stride) : float4{};
      }
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) total = total + part[i];
    }
    return total;
  }

 private:
  const float* first;
  int stride, parts;
  int folded;  // runs that their worker has added to the first part
};

// A gated matrix alternates gate and up outputs, so four sums give two activations.
INLINE uint32_t activate(float4 sums) {
  const auto silu = [](float x) { return __fdividef(x, 1 + __expf(-x)); };
  return packHalves(silu(sums.x) * sums.y, silu(sums.z) * sums.w);
}
