// The kernel behind every block of distances from sparse rows.
#pragma once

#include "kernels/sparse_row_product.hpp"
#include "kmeans/common/exact_distance.hpp"

namespace eigenmeans {

// Writes to `out` the squared distances from one sparse row x to N vectors of points y, one point per lane:
//   |x - y|^2 = |x|^2 + |y|^2 - 2 x.y
// Where that cancels, or is NaN, calls compute_direct(lane index) instead, for the first `point_count` lanes.
// `entries`, get_value and load_points are the arguments of accumulate_sparse_row_product(). `point_norms`
// holds N vectors of |y|^2.
template <std::size_t N, class GetValue, class LoadPoints, class ComputeDirect>
EIGENMEANS_INLINE void compute_sparse_squared_distances(Range entries, GetValue get_value, double row_norm,
                                                        LoadPoints load_points, const double* point_norms,
                                                        Index point_count, ComputeDirect compute_direct,
                                                        DoubleVector (&out)[N]) {
  DoubleVector products[N] = {};
  accumulate_sparse_row_product(entries, get_value, load_points, products);
  DoubleVector norm_sums[N];
  decltype(DoubleVector{} < DoubleVector{}) is_inaccurate{};
  for (Index n = 0; n < Index{N}; ++n) {
    norm_sums[n] = row_norm + load(point_norms + n * kLanes<double>);
    out[n] = norm_sums[n] - 2 * products[n];
    is_inaccurate |= ~is_expansion_accurate(out[n], norm_sums[n]);
  }
  if (reduce_sum(is_inaccurate) == 0) return;
  for (Index i = 0; i < point_count; ++i) {
    const Index n = i / kLanes<double>;
    const Index lane = i % kLanes<double>;
    if (!is_expansion_accurate(out[n][lane], norm_sums[n][lane])) out[n][lane] = compute_direct(i);
  }
}

}  // namespace eigenmeans
