#include "kmeans/filter/direct_sparse_filter.hpp"

#include "kernels/spmm_unpacked.hpp"
#include "kmeans/common/exact_distance.hpp"
#include "kmeans/common/numeric_limits.hpp"

namespace eigenmeans {
namespace {

bool is_safe_squared_norm(double squared_norm) {
  return squared_norm > kMinSafeSquaredDistance && squared_norm < kMaxSquaredDistance;
}

double compute_distance_by_differences(const SparseView& rows, Index row, const DenseView& centers, Index c) {
  Matrix<double> dense(2, rows.column_count);
  centers.gather(&c, 1, dense[0], dense.stride());
  return compute_densified_distance(rows, row, 1, dense[0], dense[1]);
}

}  // namespace

bool is_small_sparse_batch(const SparseView& rows, const DenseView& centers) {
  return rows.column_count > kMaxDensifiedColumns && should_use_spmm_unpacked(rows, centers);
}

bool try_compute_sparse_distances_direct(const SparseView& rows, const DenseView& centers, bool is_spherical,
                                         double* out, const Executor& executor) {
  Buffer<double> values(rows.entry_count);
  Buffer<double> norms(rows.row_count);
  for (Index row = 0; row < rows.row_count; ++row) {
    double* const first = &values[rows.row_offset(row)];
    double* end = first;
    rows.for_each_entry(row, [&](Index /*column*/, double x) { *end++ = x; });
    norms[row] = sum_unpadded_terms(first, end - first, [](Index /*j*/, DoubleVector x) { return x * x; });
    if (!is_spherical) continue;
    if (!is_safe_squared_norm(norms[row])) return false;
    const double inverse_norm = 1 / std::sqrt(std::exchange(norms[row], 1));
    std::transform(first, end, first, [=](double x) { return x * inverse_norm; });
  }

  std::atomic<bool> is_valid{true};
  spmm_unpacked(
      rows, values.data(), centers, executor, [&](Index c, const auto* center, const double* products) {
        double norm =
            sum_unpadded_terms(center, rows.column_count, [](Index /*j*/, DoubleVector x) { return x * x; });
        if (is_spherical && !is_safe_squared_norm(norm)) is_valid = false;
        const double inverse_norm = is_spherical ? 1 / std::sqrt(std::exchange(norm, 1)) : 1;
        // A few rows may equal a center. More cancellations indicate a large offset, for which the distance
        // filter is faster than recomputing each pair.
        Index remaining_recomputations = is_spherical ? 0 : 4;
        for (Index row = 0; row < rows.row_count && is_valid.load(std::memory_order_relaxed); ++row) {
          // |x - c|^2 = |x|^2 + |c|^2 - 2 x.c
          const double norm_sum = norms[row] + norm;
          double squared = norm_sum - 2 * inverse_norm * products[row];
          const bool has_cancellation = !is_expansion_accurate(squared, norm_sum);
          if (!is_safe_squared_norm(2 * norm_sum) || (has_cancellation && --remaining_recomputations < 0)) {
            is_valid = false;
          } else if (has_cancellation) {
            squared = compute_distance_by_differences(rows, row, centers, c);
          }
          out[c * rows.row_count + row] = squared;
        }
      });
  return is_valid;
}

}  // namespace eigenmeans
