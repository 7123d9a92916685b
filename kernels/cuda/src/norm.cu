// The kernels that end in a norm.
#include "grouping.cuh"
#include "norm.cuh"
#include "sums.cuh"

KERNEL __launch_bounds__(WIDE_ROW_THREADS, 1) embed(const EmbedParams p) {
  releaseNext();
  if (blockIdx.x >= p.norm.batch->liveRows) return;
  const BatchRow row = batchRow(p.norm.batch, blockIdx.x);
  const float* place = p.positions ? p.positions + int64_t(min(row.position, p.lastPosition)) * p.norm.width : nullptr;
  writeNormed(p.norm, RowSums(), [&](int column) {
    return [&, column] {
      const int id = row.slot < p.slots ? __ldcg(p.tokens + row.slot) : 0;
      return embedding(p.table, id, column) * p.scale + load4Or(place, column, 0);
    };
  });
}

KERNEL __launch_bounds__(WIDE_ROW_THREADS, 1) residual(const ResidualParams p) {
  releaseNext();
  if (blockIdx.x >= p.norm.batch->liveRows) return;
  const float* row = p.norm.residual + int64_t(blockIdx.x) * p.norm.width;
  writeNormed(p.norm, RowSums(), [&](int column) {
    return [&, column, sums = SumsReader(p.sums, blockIdx.x, column)] {
      const float4 before = load4(row + column), bias = load4Or(p.bias, column, 0);
      return before + (sums.read() + bias) * p.scale;
    };
  });
}

// The end of device.MixExperts. Its loads need more registers than a wide block has, and Hopper launches none.
KERNEL __launch_bounds__(HOPPER ? ROW_THREADS : WIDE_ROW_THREADS, HOPPER ? 3 : 1) mix(const MixParams p) {
  releaseNext();
  if (blockIdx.x >= p.norm.batch->liveRows) return;
  const float* row = p.norm.residual + int64_t(blockIdx.x) * p.norm.width;
  const RowTerms terms(p.terms);
  writeNormed(p.norm, RowSums(), [&](int column) {
    return [&, column] {
      const float4 before = load4(row + column);
      return before + terms.sum(column) * p.scale;
    };
  });
}

// device.Extend, from the sums of its product. A row has one slice.
KERNEL __launch_bounds__(ROW_THREADS) extend(const ExtendParams p) {
  releaseNext();
  const RowSums rowSum;
  const int slot = p.slots[blockIdx.x], width = p.table.width;
  awaitPrevious();
  float inScale = p.inScale, squares = 0;
  if (p.normsInput) {
    const uint16_t* in = p.in + int64_t(blockIdx.x) * p.inputs;
    for (int i = firstColumn(); i < p.inputs; i += columnStride()) squares += sumOfSquares(loadHalves(in + i));
    inScale *= rsqrtf(rowSum(1, squares) / p.inputs + p.epsilon);
  }

  const int id = __ldcg(p.tokens + slot);
  const auto mixed = [&](int column) {
    return SumsReader(p.sums, blockIdx.x, column).read() * inScale + embedding(p.table, id, column) * p.tableScale;
  };
  squares = 0;
  for (int column = firstColumn(); column < width; column += columnStride()) squares += sumOfSquares(mixed(column));
  const float scale = rsqrtf(rowSum(0, squares) / width + p.epsilon);
  const auto gelu = [](float x) { return x * normcdff(x); };
  for (int column = firstColumn(); column < width; column += columnStride()) {
    const float4 x = mixed(column) * scale * load4(p.weight + column) + load4Or(p.bias, column, 0);
    storeHalves(p.out + int64_t(blockIdx.x) * width + column, {gelu(x.x), gelu(x.y), gelu(x.z), gelu(x.w)});
  }
}
