// Distances of a small batch of dense rows, computed from the centers in place. For such a batch, packing the
// centers for a DistanceFilter takes longer than computing every pair.
#pragma once

#include "matrix/dense_view.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

bool is_small_dense_batch(const DenseView& rows, const DenseView& centers);

// Writes the label of each row, and its squared distance unless `squared_distances` is null. Returns false if
// a distance is not finite or may have underflowed.
bool try_find_nearest_direct(const DenseView& rows, const DenseView& centers, Label* labels,
                             double* squared_distances, const Executor& executor);

// Writes the row-major n x k matrix of distances to `out`. Returns false in the same cases.
template <class Out>
bool try_compute_distances_direct(const DenseView& rows, const DenseView& centers, Out* out,
                                  const Executor& executor);

}  // namespace eigenmeans
