// Moves of rows between the target and a drafter that is fed from its residual stream.
#include "../drafter_params.h"
#include "logit_row.cuh"
#include "row.cuh"

// device.Place.
KERNEL __launch_bounds__(WIDE_ROW_THREADS, 1) place(const PlaceParams p) {
  releaseNext();
  if (blockIdx.x >= p.batch->liveRows) return;
  const RowSums rowSum;
  float* residual = p.residual + int64_t(blockIdx.x) * p.width;
  uint16_t* out = p.out + int64_t(blockIdx.x) * p.outWidth;
  awaitPrevious();

  float scale = p.scale;
  if (p.weight) {
    float squares = 0;
    for (int i = firstColumn(); i < p.width; i += columnStride()) squares += sumOfSquares(load4(residual + i));
    scale *= rsqrtf(rowSum(0, squares) / p.width + p.epsilon);
  }
  const auto bounded = [](float x) { return fabsf(x) > 65504.0f ? copysignf(65504.0f, x) : x; };  // NaN stays
  for (int column = firstColumn(); column < p.width; column += columnStride()) {
    const float4 x = load4(residual + column) * scale * load4Or(p.weight, column, 1);
    if (p.normsResidual) store4(residual + column, x);
    storeHalves(out + column, {bounded(x.x), bounded(x.y), bounded(x.z), bounded(x.w)});
  }
}

// device.Select. One element at a time, because a vocabulary may have any size.
KERNEL __launch_bounds__(ROW_THREADS) pick(const SelectParams p) {
  releaseNext();
  const float* in = p.in + int64_t(readOnce(p.rows[blockIdx.x])) * p.width;
  float* out = p.out + int64_t(blockIdx.x) * p.outWidth;
  awaitPrevious();
#pragma unroll 4
  for (int i = firstColumn() / 4; i < p.outWidth; i += columnStride() / 4) {
    const unsigned column = p.columns ? __ldg(p.columns + i) : i;
    const float before = p.adds ? __ldcg(out + i) : 0;
    out[i] = column < p.width ? before + __ldcg(in + column) : p.adds ? before : BANNED;
  }
}
