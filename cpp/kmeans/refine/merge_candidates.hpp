// The increase in inertia from merging each cluster with its best partner.
#pragma once

#include <vector>

#include "kmeans/lloyd/in_memory_step.hpp"

namespace eigenmeans {

struct MergeCandidates {
  std::vector<double> loss;  // per cluster: the inertia increase from merging it with its partner
  std::vector<Index> partner;
  std::vector<double> weight;
};

MergeCandidates find_merge_candidates(const InMemoryLloyd& lloyd);

// Moves the center of the partner of `source` to the weighted mean of the two centers.
void merge_centers(const MergeCandidates& merges, Index source, Centers& centers);

}  // namespace eigenmeans
