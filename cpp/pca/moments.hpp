// The weighted mean and scatter matrix of rows, usually computed in one pass.
#pragma once

#include <vector>

#include "matrix/matrix_view.hpp"

namespace eigenmeans {

// The mean is shift + offset. The two are stored separately, because their sum would lose the low-order bits
// of `offset` if `shift` is large.
struct Moments {
  double weight = 0;  // the sum of the row weights
  std::vector<double> shift;
  std::vector<double> offset;
  std::vector<double> squared_deviations;  // the weighted sum of squared deviations of each column
  std::vector<double> column_min;          // only from compute_column_moments()
  std::vector<double> column_max;
  Matrix<double> scatter;     // only from compute_full_moments()
  bool used_float32 = false;  // whether the products were float32
};

// Computes everything but the scatter matrix. `weights` may be null. Rows of weight zero are ignored, but
// must be finite.
Moments compute_column_moments(const MatrixView& view, const double* weights, const Executor& executor);

// Computes everything but the column range. With `allow_float32`, float32 data is multiplied in float32
// unless its products could overflow or underflow.
Moments compute_full_moments(const MatrixView& view, const double* weights, bool allow_float32,
                             const Executor& executor);

}  // namespace eigenmeans
