// The option and result types of K-means as Python sees them. _core.pyi documents their fields.
#pragma once

#include "bindings/arrays.hpp"
#include "kmeans/fit.hpp"

namespace eigenmeans::bindings {

// FitOptions without the arrays and the callback, which are arguments of Dataset.fit().
struct FitOptionsArg {
  Index cluster_count;
  std::vector<std::uint64_t> rng_seeds;
  bool use_random_init;
  LloydOptions lloyd;
  RefinementMode refinement;
};

struct LloydResultArrays {
  py::array centers;
  py::array inertia_history;
  Index nonempty_cluster_count;
};

struct FitResultArrays : LloydResultArrays {
  py::array labels;
  py::array restart_inertias;
};

struct ClusterSummaryArrays {
  py::array weights;
  py::array means;
  py::array inertias;
};

}  // namespace eigenmeans::bindings
