// The matrix of centers, and the description of their feature space.
#pragma once

#include "matrix/buffer.hpp"

namespace eigenmeans {

// The kernels read each center to a multiple of kLanes<double> columns, and require zeros there.
using Centers = Matrix<double>;

// Whether the `length` values are followed by zeros up to a multiple of kLanes<double>. For assertions.
inline bool has_zero_padding(const double* values, Index length) {
  return std::all_of(values + length, values + round_up(length, kLanes<double>),
                     [](double value) { return value == 0; });
}

// The constraints on a center: its length, whether its values are rounded to float32, and whether it has unit
// norm (the cosine metric).
struct FeatureSpace {
  Index column_count;
  bool is_float32;
  bool is_spherical;
};

}  // namespace eigenmeans
