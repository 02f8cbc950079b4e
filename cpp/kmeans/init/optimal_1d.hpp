// The optimal clustering of one column, in linear memory.
#pragma once

#include <vector>

#include "parallel/executor.hpp"

namespace eigenmeans {

// `values` holds `count` sorted finite values. `weights` may be null. Returns the means of the optimal k
// clusters, or the distinct values of positive weight if there are at most k.
std::vector<double> compute_optimal_1d_centers(const double* values, const double* weights, Index count,
                                               Index k, const Executor& executor);

}  // namespace eigenmeans
