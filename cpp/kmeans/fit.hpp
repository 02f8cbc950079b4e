// The entry point of K-means: initialization and Lloyd's algorithm for each restart, then refinement of the
// best restart.
#pragma once

#include "kmeans/refine/swap_search.hpp"

namespace eigenmeans {

struct Progress {
  const char* stage;
  Index step;
  Index total;  // 0 if unknown
  double inertia;
  const Centers* centers;  // null during initialization, when `inertia` is undefined too
};

struct FitOptions {
  Index cluster_count = 8;
  std::vector<std::uint64_t> rng_seeds = {0};  // one for each restart
  // One matrix per restart, or none to sample them. If a matrix has other than `cluster_count` rows, clusters
  // are split or merged first.
  std::vector<Centers> initial_centers;
  bool use_random_init = false;  // false selects k-means++
  LloydOptions lloyd;
  RefinementMode refinement = RefinementMode::kBudgeted;
  std::function<bool(const Progress&)> observer;  // runs on the calling thread, and returns true to stop
};

struct FitResult {
  Centers centers;
  Buffer<Label> labels;
  std::vector<double> inertia_history;   // after each iteration of the run that produced the centers
  std::vector<double> restart_inertias;  // for the best restart, the value after refinement
  Index nonempty_cluster_count = 0;
};

FitResult fit(Dataset& data, const FitOptions& options, const Executor& executor);

}  // namespace eigenmeans
