// Products of a matrix with its own transpose, like SYRK of BLAS. Only the lower triangle is computed.
#pragma once

#include "matrix/operand.hpp"
#include "matrix/sparse_view.hpp"

namespace eigenmeans {

// The maximum number of rows whose products are summed in the working type before they are added to the
// float64 result. The error bounds in Python are derived from it.
constexpr Index kScatterBlockSize = 256;
// The rounding error of an entry of a float64 scatter matrix, relative to the product of the two column
// norms. It is 2e-14 for blocks of 256 rows, and grows at most linearly with the block size.
constexpr double kFloat64ScatterError = 2e-14 * std::max(1.0, kScatterBlockSize / 256.0);

enum class ScatterMode : std::uint8_t {
  kFloat32,  // blocks of rows are summed in float32, and the blocks in float64
  kFloat64,
  kFloat64SkipZeros  // the same result as kFloat64, but faster if the matrix has many zeros
};

// Returns a (d + 2) x d matrix for the transformed view A with d columns. Rows 0 to d - 1 are A'A. Row d is
// the sum of the rows of A, each multiplied by its row factor again. Row d + 1 is zero for the columns of A
// that are all zero, and positive for the others.
Matrix<double> compute_shifted_scatter(const DenseView& view, const AffineTransform& transform,
                                       ScatterMode mode, const Executor& executor);

// Returns both triangles of AA' for the transformed view A.
Matrix<double> compute_gram_matrix(const DenseView& view, const AffineTransform& transform, bool use_float32,
                                   const Executor& executor);

// Returns the strict lower triangle of X'WX, where W = diag(weights). The other entries are unspecified.
Matrix<double> compute_sparse_scatter(const SparseView& view, const double* weights,
                                      const Executor& executor);

// Copies the lower triangle to the upper one.
void mirror_lower_triangle(Matrix<double>& matrix, const Executor& executor);

}  // namespace eigenmeans
