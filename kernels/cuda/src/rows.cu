// Activations, and moves of rows.
#include "gate.cuh"
#include "grouping.cuh"
#include "row.cuh"
#include "sums.cuh"

KERNEL __launch_bounds__(ROW_THREADS) gate(const GateParams p) {
  releaseNext();
  uint32_t* out = reinterpret_cast<uint32_t*>(p.out) + int64_t(blockIdx.x) * (p.outputs / 4);
  for (int column = firstColumn(); column < p.outputs; column += columnStride()) {
    const SumsReader sums(p.sums, blockIdx.x, column);
    awaitPrevious();
    if (!p.skipWhole || !sums.whole()) out[column / 4] = activate(p.gate, sums.read());
  }
}

KERNEL __launch_bounds__(ROW_THREADS) rectify(const RectifyParams p) {
  releaseNext();
  const auto positive = [](float x) { return x < 0 ? 0 : x; };  // fmaxf would hide a NaN
  for (int column = firstColumn(); column < p.outputs; column += columnStride()) {
    const SumsReader sums(p.sums, blockIdx.x, column);
    const float4 bias = load4Or(p.bias, column, 0);
    awaitPrevious();
    const float4 x = sums.read() + bias;
    storeHalves(p.out + int64_t(blockIdx.x) * p.outputs + column,
                {positive(x.x), positive(x.y), positive(x.z), positive(x.w)});
  }
}

KERNEL __launch_bounds__(ROW_THREADS) collect(const CollectParams p) {
  releaseNext();
  awaitPrevious();
  for (int column = firstColumn(); column < p.outputs; column += columnStride()) {
    store4(p.out + int64_t(blockIdx.x) * p.outputs + column, SumsReader(p.sums, blockIdx.x, column).read());
  }
}

KERNEL __launch_bounds__(ROW_THREADS) collect_terms(const CollectTermsParams p) {
  releaseNext();
  if (blockIdx.x >= p.batch->liveRows) return;
  const RowTerms terms(p.terms);
  awaitPrevious();
  for (int column = firstColumn(); column < p.terms.width; column += columnStride()) {
    store4(p.out + int64_t(blockIdx.x) * p.terms.width + column, terms.sum(column));
  }
}

// Sets the ranks' slices of logits side by side. One at a time, because a vocabulary may have any size.
KERNEL __launch_bounds__(ROW_THREADS) join(const JoinParams p) {
  releaseNext();
  awaitPrevious();
  for (int id = firstColumn() / 4; id < p.width; id += columnStride() / 4) {
    const float* slice = p.slices + int64_t(id / p.slice * gridDim.x + blockIdx.x) * p.slice;
    p.out[int64_t(blockIdx.x) * p.width + id] = __ldcg(slice + id % p.slice);
  }
}

// Adds the ranks' sums in their order, where NCCL's would depend on a sum's place in the batch.
KERNEL __launch_bounds__(ROW_THREADS) add_ranks(const AddRanksParams p) {
  releaseNext();
  awaitPrevious();
  for (int column = firstColumn(); column < p.width; column += columnStride()) {
    const auto place = [&](int rank) { return p.sums + int64_t(rank * gridDim.x + blockIdx.x) * p.width + column; };
    float4 total = load4(place(0));
    for (int rank = 1; rank < p.ranks; rank++) total = total + load4(place(rank));
    store4(place(0), total);
  }
}

KERNEL __launch_bounds__(ROW_THREADS) gather(const GatherParams p) {
  releaseNext();
  const uint16_t* in = p.in + int64_t(p.from[blockIdx.x]) * p.width;
  uint16_t* out = p.out + int64_t(blockIdx.x) * p.width;
  awaitPrevious();
  for (int column = firstColumn(); column < p.width; column += columnStride()) {
    *reinterpret_cast<uint2*>(out + column) = __ldcg(reinterpret_cast<const uint2*>(in + column));
  }
}

// Puts activations in the order of a matrix's inputs.
KERNEL __launch_bounds__(ROW_THREADS) reorder(const GatherParams p) {
  releaseNext();
  const uint16_t* in = p.in + int64_t(blockIdx.x) * p.width;
  for (int column = firstColumn(); column < p.width; column += columnStride()) {
    const int4 from = *reinterpret_cast<const int4*>(p.from + column);
    awaitPrevious();
    storeReordered(p.out + int64_t(blockIdx.x) * p.width + column, in, from);
  }
}
