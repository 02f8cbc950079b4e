// Initial centers, as row indices. A row of weight zero is never selected.
#pragma once

#include <functional>

#include "base/random.hpp"
#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {

// Samples k rows without replacement, with probability proportional to `weights` (which may be null). If
// fewer than k rows have positive weight, the last one is repeated.
std::vector<Index> sample_row_indices(Index row_count, const double* weights, Index k, Random& random);

// Greedy k-means++ (Arthur and Vassilvitskii, 2007). Each round samples `trial_count` rows with probability
// proportional to w D^2, and selects the one that reduces the inertia most. `trial_count` = 0 means 2 + ln k.
// `on_round` receives the number of centers after each round.
std::vector<Index> run_kmeans_plusplus(Dataset& data, Index k, Index trial_count, Random& random,
                                       const Executor& executor,
                                       const std::function<void(Index)>& on_round = {});

}  // namespace eigenmeans
