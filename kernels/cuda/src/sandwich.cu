// The kernels that norm a block's sums: device.Sandwich, and device.Project with a norm.
#include "grouping.cuh"
#include "norm.cuh"
#include "sums.cuh"

// The sums over a row that follow the two of writeNormed.
enum { BLOCK_SUM = 2, JOINT_SUM, ROW_SUMS };

// A row that has passed through norms. It waits in shared memory, since a block's sums may come in many parts and
// registers hold no row of any width. A thread touches only its own columns, so there is no barrier.
class NormedRow {
 public:
  INLINE explicit NormedRow(int width) : width(width) {}

  INLINE float4 operator[](int column) const { return kept(column) * scale; }

  // All threads call this, after awaitPrevious. It makes the row the norm of values(column), which may read it.
  template <class Values>
  INLINE void become(int sum, const float* weight, float epsilon, Values values) {
    float squares = 0;
#pragma unroll 1
    for (int column = firstColumn(); column < width; column += columnStride()) {
      const float4 weights = load4(weight + column), x = values(column);
      kept(column) = x * weights, squares += sumOfSquares(x);
    }
    scale = rsqrtf(rowSum(sum, squares) / width + epsilon);
  }

  const RowSums<ROW_SUMS> rowSum;

 private:
  static INLINE float4& kept(unsigned column) {
    extern __shared__ float4 columns[];
    return columns[column / columnStride() * blockDim.x + threadIdx.x];
  }

  int width;
  float scale;
};

// Ends a block whose products give sums(column).
template <class BlockSums>
INLINE void closeSandwich(const NormParams& p, const Sandwich& s, float scale, BlockSums sums) {
  const int64_t first = int64_t(blockIdx.x) * p.width;
  NormedRow row(p.width);
  awaitPrevious();
  row.become(BLOCK_SUM, s.weight, s.epsilon, sums);
  if (s.beside) {
    const auto both = [&](int column) { return load4(s.beside + first + column) + row[column]; };
    row.become(JOINT_SUM, s.jointWeight, s.jointEpsilon, both);
  }
  writeNormed(p, row.rowSum, [&](int column) {
    return [&, column] { return (load4(p.residual + first + column) + row[column] * scale) * s.stream; };
  });
}

KERNEL __launch_bounds__(WIDE_ROW_THREADS, 1) residual(const SandwichResidualParams p) {
  releaseNext();
  const ResidualParams& block = p.block;
  if (blockIdx.x >= block.norm.batch->liveRows) return;
  closeSandwich(block.norm, p.sandwich, block.scale, [&](int column) {
    const float4 bias = load4Or(block.bias, column, 0);
    return SumsReader(block.sums, blockIdx.x, column).read() + bias;
  });
}

// The bounds are those of mix in norm.cu.
KERNEL __launch_bounds__(HOPPER ? ROW_THREADS : WIDE_ROW_THREADS, HOPPER ? 3 : 1) mix(const SandwichMixParams p) {
  releaseNext();
  const MixParams& block = p.block;
  if (blockIdx.x >= block.norm.batch->liveRows) return;
  const RowTerms terms(block.terms);
  closeSandwich(block.norm, p.sandwich, block.scale, [&](int column) { return terms.sum(column); });
}

KERNEL __launch_bounds__(WIDE_ROW_THREADS, 1) norm_sums(const NormSumsParams p) {
  releaseNext();
  if (blockIdx.x >= p.batch->liveRows) return;
  NormedRow row(p.width);
  awaitPrevious();
  row.become(BLOCK_SUM, p.weight, p.epsilon, [&](int column) { return SumsReader(p.sums, blockIdx.x, column).read(); });
  for (int column = firstColumn(); column < p.width; column += columnStride()) {
    store4(p.out + int64_t(blockIdx.x) * p.width + column, row[column]);
  }
}
