// The decrease in inertia from splitting each cluster in two.
#pragma once

#include <vector>

#include "base/random.hpp"
#include "kmeans/lloyd/in_memory_step.hpp"

namespace eigenmeans {

struct SplitCandidates {
  std::vector<double> gain;  // per cluster: the inertia decrease, estimated from a sample of its rows
  Centers child_centers;     // rows 2c and 2c + 1 are the two centers for cluster c
};

// Runs 2-means on about `requested_count` clusters of high scatter whose gain can exceed `min_gain`. The
// other clusters get a gain of zero.
SplitCandidates find_split_candidates(const InMemoryLloyd& lloyd, Index requested_count, double min_gain,
                                      Random& random);

}  // namespace eigenmeans
