#include "linalg/cholesky_qr.hpp"

#include <numeric>

#include "kernels/syrk.hpp"
#include "kernels/tile.hpp"
#include "kernels/vector_ops.hpp"

namespace eigenmeans {
namespace {

// Overwrites the upper triangle of A = `matrix` with the R of A = R'R. Returns whether A is positive
// definite.
bool try_factorize_cholesky(Matrix<double>& matrix, const Executor& executor) {
  const Index d = matrix.column_count();
  const Index stride = matrix.stride();
  for (Index first = 0; first < d; first += kLanes<double>) {
    const Index end = std::min(d, first + kLanes<double>);
    if (first > 0 && first % 64 == 0) executor.throw_if_cancelled();
    // A[i, :] -= sum over k < i of R[k, i] R[k, :], first for the rows above this band
    for (Index column = first; column < d; column += kStripWidth<double>) {
      double* const tile_origin = matrix[first] + column;
      compute_strip_tiles(
          BroadcastOperand<double>{matrix[0] + first, 1, stride}, end - first, matrix[0] + column, stride,
          std::min<Index>(kStripVectors, (stride - column) / kLanes<double>), first,
          [](Index, Index) { return DoubleVector{}; }, MultiplyAdd{},
          [=](Index m, Index n, DoubleVector total) {
            double* const pointer = tile_origin + m * stride + n * kLanes<double>;
            store(pointer, load(pointer) - total);
          });
    }
    for (Index i = first; i < end; ++i) {
      double* const row = matrix[i];
      for (Index k = first; k < i; ++k)
        add_scaled(row + first, -matrix[k][i], matrix[k] + first, stride - first);
      if (!(row[i] > 0)) return false;
      const double inverse_sqrt = 1 / std::sqrt(row[i]);
      std::fill_n(row, i, 0.0);
      for (Index j = i; j < d; ++j) row[j] *= inverse_sqrt;
    }
  }
  return true;
}

}  // namespace

std::optional<Matrix<double>> try_cholesky_qr(const DenseView& view, const AffineTransform& transform,
                                              const Executor& executor) {
  constexpr double kMinRelativeVariance = 1e8 * kFloat64ScatterError;
  const Index d = view.column_count;
  const Matrix<double> totals = compute_shifted_scatter(view, transform, ScatterMode::kFloat64, executor);
  const double* const sums = totals[d];
  const double* const nonzero_flags = totals[d + 1];
  auto total_weight = static_cast<double>(view.row_count);
  if (const double* sqrt_weights = transform.row_factor)
    total_weight = std::inner_product(sqrt_weights, sqrt_weights + view.row_count, sqrt_weights, 0.0);
  for (Index j = 0; j < d; ++j) {
    // Outside this range, products may have underflowed or may overflow.
    if (nonzero_flags[j] != 0 && !(totals[j][j] > 1e-250 && totals[j][j] < 1e300)) return {};
  }
  // The variance is sufficient if a trial copy stays positive definite after its diagonal is reduced by
  // kMinRelativeVariance. Task 0 factorizes the scatter matrix, and task 1 the trial copy.
  Matrix<double> factors[2];
  // Each factorization has d^3 / 6 multiply-adds.
  constexpr double kMultiplyAddsPerCycle = 8;
  const double cycles = 2 * static_cast<double>(d * d * d) / 6 / kMultiplyAddsPerCycle;
  executor.parallel_for(2, cycles, [&](Index is_trial, int /*thread*/) {
    Matrix<double> scatter(d, d);
    for (Index i = 0; i < d; ++i) {
      const double mean = sums[i] / total_weight;
      for (Index j = i; j < d; ++j) scatter[i][j] = totals[j][i] - mean * sums[j];
      if (is_trial) scatter[i][i] -= kMinRelativeVariance * totals[i][i];
      if (nonzero_flags[i] == 0) scatter[i][i] = 1;  // a placeholder for a constant column
    }
    if (try_factorize_cholesky(scatter, executor.make_serial())) factors[is_trial] = std::move(scatter);
  });
  if (factors[0].row_count() == 0 || factors[1].row_count() == 0) return {};
  for (Index j = 0; j < d; ++j) {
    if (nonzero_flags[j] == 0) factors[0][j][j] = 0;
  }
  return std::move(factors[0]);
}

}  // namespace eigenmeans
