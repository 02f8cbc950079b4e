// The projection of rows on the principal axes, and its inverse. All outputs are row-major without padding.
#pragma once

#include "matrix/matrix_view.hpp"

namespace eigenmeans {

// A fitted model with k components and d columns.
struct PcaModel {
  DenseView axes;              // k x d
  const double* mean;          // d values, or null for zero
  const double* scale;         // d values, or null for one
  const double* score_stddev;  // k values if the scores are whitened, else null; zero gives a score of zero
};

// out = ((x - mean) / scale) axes' / score_stddev. Throws NonFiniteError unless the result is finite.
template <class T>
void project_rows(const MatrixView& view, const PcaModel& model, T* out, const Executor& executor);

// out = ((scores * score_stddev) axes) * scale + mean. Throws NonFiniteError unless the result is finite.
template <class T>
void reconstruct_rows(const DenseView& scores, const PcaModel& model, T* out, const Executor& executor);

// Writes two values per row: the squared norm of the part of (x - mean) / scale that is orthogonal to the
// axes, and the squared norm of its scores divided by `score_stddev`.
void compute_residuals(const MatrixView& view, const PcaModel& model, double* out, const Executor& executor);

// out = (x - mean) / scale. Each of `mean` and `scale` may be null.
template <class T>
void standardize_rows(const DenseView& view, const double* mean, const double* scale, T* out,
                      const Executor& executor);

}  // namespace eigenmeans
