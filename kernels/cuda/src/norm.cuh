// The ending of the kernels that write a residual stream.
#pragma once

#include "row.cuh"

// Writes a row of the residual stream and its norm. prepare(column) may not read what earlier kernels wrote; it
// returns a function that does, and gives the four new values. This takes the first two of the row's sums.
template <int SUMS, class Prepare>
INLINE void writeNormed(const NormParams& p, const RowSums<SUMS>& rowSum, Prepare prepare) {
  float* residual = p.residual + int64_t(blockIdx.x) * p.width;
  uint16_t* out = p.out + int64_t(blockIdx.x) * p.width;
  const int first = firstColumn();
  const bool busy = first < p.width;
  const auto eachLater = [&](auto visit) {
#pragma unroll 1
    for (int column = first + columnStride(); column < p.width; column += columnStride()) visit(column);
  };

  // With enough slices the first four columns are all that a thread has, and they stay in registers.
  const auto computeFirst = prepare(first);
  const float4 firstWeights = busy ? load4Or(p.weight, first, 1) : float4{};
  awaitPrevious();
  const float4 firstValues = busy ? computeFirst() : float4{};
  float sum = sumOf(firstValues), squares = sumOfSquares(firstValues);
  eachLater([&](int column) {
    const float4 values = prepare(column)();
    store4(residual + column, values);
    sum += sumOf(values), squares += sumOfSquares(values);
  });

  float mean = 0;
  if (p.centred) {
    mean = rowSum(1, sum) / p.width;
    squares = busy ? sumOfSquares(firstValues - mean) : 0;
    eachLater([&](int column) { squares += sumOfSquares(load4(residual + column) - mean); });
  }
  const float scale = p.weight ? rsqrtf(rowSum(0, squares) / p.width + p.epsilon) : 1;
  const auto normed = [&](int column, float4 values, float4 weights) {
    const float4 result = (values - mean) * scale * weights + load4Or(p.bias, column, 0);
    storeHalves(out + column, result);
    return result;
  };
  if (!busy) return;
  const float4 firstNormed = normed(first, firstValues, firstWeights);
  store4(residual + first, p.normsResidual ? firstNormed : firstValues);
  eachLater([&](int column) {
    const float4 result = normed(column, load4(residual + column), load4Or(p.weight, column, 1));
    if (p.normsResidual) store4(residual + column, result);
  });
}
