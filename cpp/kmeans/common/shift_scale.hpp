// The coordinate transform in which distance filters and bounds are computed.
#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/assert.hpp"
#include "kmeans/common/centers.hpp"
#include "kmeans/common/numeric_limits.hpp"
#include "simd/intrinsics.hpp"

namespace eigenmeans {

// Filters work on (x - origin) * scale, so that neither a large offset nor the magnitude of the data reduces
// their accuracy. Distances in these coordinates are called scaled distances.
struct ShiftScale {
  Matrix<double> origin;
  Matrix<float> origin_float32;  // a copy of `origin`, set only if the rows are float32
  double scale = 1;              // a power of two
  double typical_radius = 0;     // the median scaled distance of a sampled row from `origin`
  bool may_underflow = false;    // whether float64 squared distances between rows may underflow

  template <class T>
  const T* origin_as() const {
    return std::get<const T*>(std::tuple(origin[0], origin_float32[0]));
  }

  // Bounds on the scaled distance that corresponds to an exact, unscaled `squared_distance`.
  float to_upper_bound(double squared_distance) const {
    return to_scaled_distance(squared_distance) * kRoundUpFactor + kUnderflowMargin;
  }
  float to_lower_bound(double squared_distance) const {
    return std::min(to_scaled_distance(squared_distance) * kRoundDownFactor, 1 / kUnderflowMargin) -
           kUnderflowMargin;
  }

 private:
  float to_scaled_distance(double squared_distance) const {
    return std::sqrt(static_cast<float>(squared_distance * scale * scale));
  }
};

// Returns one vector of (center - origin) * scale in float32, starting at column `j`, with zeros past the
// padding of `center`.
EIGENMEANS_INLINE FloatVector transform_center(const ShiftScale& shift_scale, const double* center, Index j) {
  EIGENMEANS_ASSERT(j < shift_scale.origin.column_count() &&
                    has_zero_padding(center, shift_scale.origin.column_count()));
  const auto transform = [&](Index column) {
    return (load(center + column) - load(shift_scale.origin[0] + column)) * shift_scale.scale;
  };
  const Index next = j + kLanes<double>;
  return narrow_to_float(transform(j),
                         next < shift_scale.origin.column_count() ? transform(next) : DoubleVector{});
}

}  // namespace eigenmeans
