// Multiplies tiny rows or weights by a power of two, so that their squares and products do not underflow.
// That changes no label and no significant digit.
#pragma once

#include <algorithm>
#include <cmath>

#include "matrix/buffer.hpp"
#include "matrix/dense_view.hpp"

namespace eigenmeans::bindings {

// Rows and weights are rescaled if their largest magnitude is below these. Then w x^2 stays above 1e-230.
constexpr double kMinSafeMagnitude = 1e-100;
constexpr double kMinSafeWeight = 1e-30;

// Returns the largest magnitude in `view`, ignoring NaN, or the first one that is at least `limit`.
inline double find_max_magnitude(const DenseView& view, double limit) {
  constexpr Index kBlockColumns = 64;
  double values[kBlockColumns];
  double max_magnitude = 0;
  for (Index row = 0; row < view.row_count; ++row) {
    for (Index first = 0; first < view.column_count; first += kBlockColumns) {
      const Range columns{first, std::min(first + kBlockColumns, view.column_count)};
      view.read({row, row + 1}, columns, values, kBlockColumns);
      for (Index j = 0; j < columns.size(); ++j) max_magnitude = std::max(max_magnitude, std::abs(values[j]));
      if (max_magnitude >= limit) return max_magnitude;
    }
  }
  return max_magnitude;
}

// Returns 1 unless 0 < `max_magnitude` < `limit`. Otherwise, returns the power of two that brings it into
// [0.5, 1), but at most 2^1000.
inline double choose_underflow_scale(double max_magnitude, double limit) {
  if (max_magnitude == 0 || max_magnitude >= limit) return 1;
  return std::ldexp(1.0, std::min(1000, -std::ilogb(max_magnitude) - 1));
}

// Returns `view` times `scale`, in C order without padding.
inline Buffer<double> copy_scaled(const DenseView& view, double scale) {
  Buffer<double> values(view.row_count * view.column_count);
  view.read({0, view.row_count}, {0, view.column_count}, values.data(), view.column_count);
  for (Index i = 0; i < values.size(); ++i) values[i] *= scale;
  return values;
}

}  // namespace eigenmeans::bindings
