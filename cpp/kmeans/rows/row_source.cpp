#include "kmeans/rows/row_source.hpp"

#include <string>

#include "matrix/row_sample.hpp"

namespace eigenmeans {

double compute_safe_norm(const double* values, Index length) {
  EIGENMEANS_ASSERT(has_zero_padding(values, length));
  const double squared = dot(values, values, length);
  if (squared > 1e-250 && squared < 1e250) return std::sqrt(squared);
  const double scale = squared < 1 ? 0x1p600 : 0x1p-600;
  return std::sqrt(sum_terms(length,
                             [&](Index j) {
                               const DoubleVector scaled = load(values + j) * scale;
                               return scaled * scaled;
                             })) /
         scale;
}

void normalize_center(double* center, Index column_count) {
  const double norm = compute_safe_norm(center, column_count);
  if (norm == 0) throw std::invalid_argument("A center is zero, so it has no direction for metric='cosine'.");
  for (Index j = 0; j < column_count; j += kLanes<double>) store(center + j, load(center + j) / norm);
}

void RowSource::read(const Index* rows, Index count, Matrix<double>& out) const {
  if (count > 0) read_unscaled(rows, count, out);
  if (!is_spherical()) return;
  for (Index i = 0; i < count; ++i) scale_in_place(out[i], row_scale(rows[i]), column_count_);
}

Matrix<double> RowSource::sample_rows(Index max_row_count) const {
  Matrix<double> values(
      std::min({max_row_count, row_count_, std::max<Index>(4, (Index{1} << 19) / column_count_)}),
      column_count_);
  const std::vector<Index> row_indices = sample_stratified_rows(row_count_, values.row_count());
  read(row_indices.data(), values.row_count(), values);
  return values;
}

void RowSource::make_spherical(const Executor& executor) {
  Buffer<double> inverse_norms(row_count_);
  PerThread<Matrix<double>> scratch(executor);
  std::atomic<bool> has_zero_row{false};
  executor.parallel_for_ranges(
      row_count_, estimate_costs().exact_cycles, [&](Index first, Index end, int thread) {
        for (Index row = first; row < end; ++row) {
          const double norm = compute_unscaled_norm(row, scratch.get(thread, 1, column_count_));
          if (!std::isfinite(norm)) throw NonFiniteError();
          inverse_norms[row] = 1 / norm;
          if (!std::isfinite(inverse_norms[row])) has_zero_row = true;
        }
      });
  if (has_zero_row) {  // Report the first zero row, independently of the thread schedule.
    const double* const values_begin = inverse_norms.data();
    throw ZeroRowError(std::find(values_begin, values_begin + row_count_, kInfinity<double>) - values_begin);
  }
  inverse_norms_ = std::move(inverse_norms);
}

}  // namespace eigenmeans
