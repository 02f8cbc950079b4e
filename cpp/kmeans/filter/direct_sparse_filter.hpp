// Distances of a small batch of wide sparse rows, computed from the centers in place. For such a batch,
// packing the centers for a DistanceFilter takes longer than the search.
#pragma once

#include "matrix/dense_view.hpp"
#include "matrix/sparse_view.hpp"

namespace eigenmeans {

bool is_small_sparse_batch(const SparseView& rows, const DenseView& centers);

// A bound on the relative error of the squared distances below: the rounding of the sums, times the factor of
// 2^6 that cancellation may add, with a margin.
inline double get_direct_sparse_error_bound(Index column_count) {
  return 256 * static_cast<double>(column_count + 16) * 0x1p-53;
}

// Writes the squared distance of each row to center c to out[c * rows.row_count + row]. Requires
// is_small_sparse_batch(). Returns false if a norm is out of range, or if too many pairs cancel.
bool try_compute_sparse_distances_direct(const SparseView& rows, const DenseView& centers, bool is_spherical,
                                         double* out, const Executor& executor);

}  // namespace eigenmeans
