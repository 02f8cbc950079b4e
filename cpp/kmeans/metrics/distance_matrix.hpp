// The matrix of distances from rows to fixed centers. For spherical rows, the centers must be normalized.
#pragma once

#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {

// Writes the n x k distances to `out` in C order, each with a small relative error. `is_float32` states that
// the centers are float32 values, which allows float32 arithmetic.
template <class Out>
void compute_distance_matrix(const Dataset& data, const Centers& centers, bool is_float32, Out* out,
                             const Executor& executor);

}  // namespace eigenmeans
