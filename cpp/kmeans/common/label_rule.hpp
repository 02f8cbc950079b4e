// The rule that defines a label: the center with the smallest exact distance, and of equal ones the lowest
// index. Every search ends in select_nearer_center().
#pragma once

#include <cmath>

#include "simd/vector.hpp"

namespace eigenmeans {

struct CenterDistance {
  Label center;
  double squared_distance;
  bool is_exact = false;  // if false, an estimate
};

// A bound on the difference between an estimate s and the exact squared distance: relative * s + absolute
// / 2.
struct EstimateError {
  double relative;
  double absolute = 0;
};

// Returns the index, 0 or 1, of the nearer center of `pair`. If the estimates are too close to be ordered,
// they are first replaced by compute_exact(center). The comparison is unpredictable, so it has no branch.
template <class F>
EIGENMEANS_INLINE Index select_nearer_center(CenterDistance (&pair)[2], EstimateError error,
                                             F compute_exact) {
  const double& first = pair[0].squared_distance;
  const double& second = pair[1].squared_distance;
  if (std::abs(first - second) < 2 * error.relative * (first + second) + error.absolute) {
    for (CenterDistance& entry : pair) {
      if (!entry.is_exact) entry = {entry.center, compute_exact(entry.center), true};
    }
  }
  return Index{second < first} | (Index{second == first} & Index{pair[1].center < pair[0].center});
}

// The nearest of the centers that were inserted for one row.
struct NearestCenter : CenterDistance {
  NearestCenter() : CenterDistance{-1, kInfinity<double>} {}

  template <class F>
  EIGENMEANS_INLINE void insert_candidate(CenterDistance candidate, EstimateError error, F compute_exact) {
    if (center >= 0) {
      CenterDistance pair[] = {*this, candidate};
      candidate = pair[select_nearer_center(pair, error, compute_exact)];
    }
    center = candidate.center;
    squared_distance = candidate.squared_distance;
    is_exact = candidate.is_exact;
  }
};

// Returns the estimate above which a center is certainly farther than the one with `min_estimate`.
template <class T>
EIGENMEANS_INLINE T get_candidate_threshold(T min_estimate, EstimateError error) {
  return min_estimate * static_cast<T>(1 + 3 * error.relative) + static_cast<T>(error.absolute);
}

}  // namespace eigenmeans
