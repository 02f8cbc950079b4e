// Bounds on the rounding and quantization errors of a distance filter.
#pragma once

#include "kmeans/common/numeric_limits.hpp"
#include "simd/intrinsics.hpp"

namespace eigenmeans {

// Converts the scores of one vector of rows to rigorous bounds on their scaled distances.
struct ErrorBound {
  FloatVector score_error;  // an upper bound on what rounding subtracted from a score
  // An upper bound on the sum of the quantization errors of the row and a center. Infinite if the scores of
  // the row may overflow.
  FloatVector error;
  float upper_bound_factor;

  FloatVector lower_bound(FloatVector score) const { return sqrt(score) * kRoundDownFactor - error; }
  FloatVector upper_bound(FloatVector score) const {
    return sqrt(score + score_error) * upper_bound_factor + error;
  }
  // Returns the score above which a center is certainly farther from the row than `distance`.
  FloatVector to_score_threshold(FloatVector distance) const {
    const FloatVector max_distance = (distance + error) * kRoundUpFactor;
    return max_distance * max_distance;
  }
};

// Returns gamma, a bound on the relative error from rounding the row and the center to float32 and from sums
// in which a term passes through `addition_count` additions. Each contributes at most one unit roundoff, with
// no higher-order term (Jeannerod and Rump, 2013).
inline float compute_gamma(Index addition_count) {
  return static_cast<float>(addition_count + 16) * kUnitRoundoff;
}

}  // namespace eigenmeans
