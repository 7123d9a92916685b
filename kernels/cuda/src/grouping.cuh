// Reading a Grouping.
//
// A mixture's first product releases the next kernel only after its own awaitPrevious. So the kernels after it may read
// the grouping and its routes before theirs, and ask for weights while earlier kernels still run.
#pragma once

#include "../expert_params.h"
#include "common.cuh"

INLINE Group groupAt(const Grouping& g, int index) {
  if (!g.groups) return {__ldcg(&g.routes[index].expert), index, 1, true};
  return bitCast<Group>(__ldcg(reinterpret_cast<const int4*>(g.groups + index)));
}

INLINE int placeOf(const Grouping& g, int choice) { return g.places ? __ldcg(g.places + choice) : choice; }

INLINE int sourceOf(const Grouping& g, int place) { return g.sources ? __ldcg(g.sources + place) : 0; }

// The outputs of the experts of the block's row.
class RowTerms {
 public:
  // All threads of the block call this. It reads only the grouping.
  INLINE explicit RowTerms(const Terms& terms)
      : data(reinterpret_cast<const float4*>(terms.data)), active(terms.grouping.active) {
    const Grouping& g = terms.grouping;
    for (int i = threadIdx.x; i / IN_FLIGHT * IN_FLIGHT < active; i += blockDim.x) {
      const int choice = blockIdx.x * active + i;
      Term term = {};
      if (i < active) term = {unsigned(placeOf(g, choice)) * (terms.width / 4), __ldcg(&g.routes[choice].weight)};
      rounds()[i / IN_FLIGHT].terms[i % IN_FLIGHT] = term;
    }
    __syncthreads();
  }

  // Four columns of their weighted sum, which is taken in the order of the choices.
  INLINE float4 sum(unsigned column) const {
    float4 total = {};
#pragma unroll 1
    for (int base = 0; base < active; base += IN_FLIGHT) {
      const Round round = rounds()[unsigned(base) / IN_FLIGHT];
      float4 values[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) {
        values[i] = base + i < active ? __ldcg(data + (round.terms[i].start + column / 4)) : float4{};
      }
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; i++) total = total + values[i] * round.terms[i].weight;
    }
    return total;
  }

 private:
  // Each round costs one trip to L2. Few models choose over eight experts, and a wide block has registers for four.
  static constexpr int IN_FLIGHT = HOPPER ? 8 : 4;
  struct Term {
    unsigned start;  // in data
    float weight;
  };
  struct alignas(16) Round {
    Term terms[IN_FLIGHT];
  };
  static INLINE Round* rounds() {
    __shared__ Round all[MAX_EXPERTS / IN_FLIGHT];
    return all;
  }

  const float4* data;
  int active;
};
