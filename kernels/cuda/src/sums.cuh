// Reading the sums of a product. Adding its parts here, in the kernel that needs them anyway, spares the product
// every wait for another block, and fixes the order of addition.
#pragma once

#include "common.cuh"

// Four consecutive sums of one row.
class SumsReader {
 public:
  // Reads nothing, so its arithmetic can be done before awaitPrevious.
  INLINE SumsReader(const Sums& sums, int row, int column) : stride(sums.slotStride) {
    const unsigned tile = column / TILE_OUTPUTS, several = sums.workerRuns;
    const unsigned firstRun = tile * sums.tileUnits / sums.runUnits;
    const unsigned lastRun = ((tile + 1) * sums.tileUnits - 1) / sums.runUnits;
    const unsigned firstStored = several == 1 ? firstRun : min(lastRun, (firstRun / several + 1) * several - 1);
    oneRun = firstRun == lastRun, parts = lastRun - firstStored + 1;
    first = sums.data + int64_t(tile + firstStored) * stride + int64_t(row) * sums.rowStride + column % TILE_OUTPUTS;
    // Left alone, the compiler moves all that to the first use, where the whole step waits for it.
    asm volatile("" : "+l"(first), "+r"(stride), "+r"(parts));
  }

  // Whether one run has the whole tile.
  INLINE bool whole() const { return oneRun; }

  // For kernels that read in another pattern. They add the parts in this order.
  INLINE int partCount() const { return parts; }
  INLINE const float* part(int i) const { return first + i * stride; }

  INLINE float4 read() const {
    // Each round costs one trip to L2. Six parts are as many as an 8,192-wide product has on 132 multiprocessors.
    constexpr int IN_FLIGHT = 6;
    float4 part[IN_FLIGHT], total = {};
    const auto request = [&](int base) {
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) part[i] = base + i < parts ? load4(first + (base + i) * stride) : float4{};
    };
    // The loop's edge keeps the additions, which wait, from being scheduled between the loads.
    request(0);
#pragma unroll 1
    for (int base = IN_FLIGHT;; base += IN_FLIGHT) {
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) total = total + part[i];
      if (base >= parts) return total;
      request(base);
    }
  }

 private:
  const float* first;
  int stride, parts;
  bool oneRun;
};
