// Estimated CPU cycles of the distance filters and the exact kernels.
#pragma once

#include "base/types.hpp"
#include "kmeans/common/precision.hpp"

namespace eigenmeans {

// The estimated cycles of a filter for one vector of rows. They only select among equivalent paths.
struct FilterCost {
  double load_cycles;
  double score_cycles;  // per center

  double estimate_cycles(Index center_count) const {
    return load_cycles + static_cast<double>(center_count) * score_cycles;
  }
};

// Estimates the cycles to load one vector of rows and search `group_count` groups of `group_size` centers.
// The constants are empirical overheads of ChunkSearch.
inline double estimate_visit_cycles(FilterCost cost, Index group_size, Index group_count = 1) {
  constexpr double kRowSelectionCycles = 50;  // building the row list and the lanes
  constexpr double kScoreScanCycles = 1;      // per center: tracking the best two scores
  constexpr double kBoundUpdateCycles = 40;   // per group: converting scores to bounds and storing them
  return cost.load_cycles + kRowSelectionCycles +
         static_cast<double>(group_count) *
             ((cost.score_cycles + kScoreScanCycles) * static_cast<double>(group_size) + kBoundUpdateCycles);
}

// The empirical cycles per vector of rows that an assignment pass spends outside the filter, in any
// precision.
constexpr double kSearchOverheadCycles = 150;

struct KernelCosts {
  PerPrecision<FilterCost> uncached;  // reading the input
  PerPrecision<FilterCost> cached;    // reading QuantizedRows
  double exact_cycles;                // per exact distance
  double cached_exact_cycles;         // per exact distance, if the row is in the CPU cache

  FilterCost float32() const { return uncached[Precision::kFloat32]; }
};

}  // namespace eigenmeans
