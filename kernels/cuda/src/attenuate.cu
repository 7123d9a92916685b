// device.Attenuate, from the sums of its product.
#include "../recur_params.h"
#include "logistic.cuh"
#include "row.cuh"
#include "sums.cuh"

// prepare(column) may not read what earlier kernels wrote; it returns a function that does, and gives four sums.
template <class Prepare>
INLINE void attenuate(const AttenuateParams& p, Prepare prepare) {
  releaseNext();
  uint16_t* values = p.values + int64_t(blockIdx.x) * p.width;
  for (int column = firstColumn(); column < p.width; column += columnStride()) {
    const auto sums = prepare(column);
    awaitPrevious();
    const float4 before = loadHalves(values + column);
    storeHalves(values + column, before * logistic(sums()));
  }
}

KERNEL __launch_bounds__(ROW_THREADS) attenuate_columns(const AttenuateParams p) {
  attenuate(p, [&](int column) { return [sums = SumsReader(p.sums, blockIdx.x, column)] { return sums.read(); }; });
}

// A run may have any length, and a row any number of them, so sums are read singly.
KERNEL __launch_bounds__(ROW_THREADS) attenuate_runs(const AttenuateParams p) {
  const auto gate = [&](int output) {
    const SumsReader sums(p.sums, blockIdx.x, output);
    float total = 0;
    for (int i = 0; i < sums.partCount(); i++) total += __ldcg(sums.part(i));
    return total;
  };
  attenuate(p, [&](int column) {
    return [&, column] {
      const int first = column / p.run;
      const float x = gate(first);
      if ((column + 3) / p.run == first) return float4{x, x, x, x};
      return float4{x, gate((column + 1) / p.run), gate((column + 2) / p.run), gate((column + 3) / p.run)};
    };
  });
}
