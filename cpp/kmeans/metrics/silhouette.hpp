// Rousseeuw's silhouette (1987), over all pairs of rows but with no n x n matrix.
#pragma once

#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {

// Writes (b - a) / max(a, b) for each row, where a is its mean distance to the other rows of its cluster, and
// b the smallest mean distance to another cluster. A singleton gets 0. Every label below `cluster_count` must
// occur. For spherical rows the distance is 1 - cosine. `observer` receives the number of completed rows, and
// may throw.
void compute_silhouettes(const Dataset& data, const Label* labels, Index cluster_count, bool is_squared,
                         double* out, const Executor& executor,
                         const std::function<void(Index)>& observer = {});

// The same for distances that the caller computes. `distance_sums` (row_count x cluster_count, C order) holds
// the sum of the distances from each row to each cluster. A row with a NaN sum, an undefined distance, gets
// 0.
void compute_silhouettes_from_sums(const double* distance_sums, const Label* labels, Index row_count,
                                   const Index* cluster_sizes, Index cluster_count, double* out);

}  // namespace eigenmeans
