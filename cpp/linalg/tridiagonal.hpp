// Selected eigenvalues and eigenvectors of a symmetric tridiagonal matrix, computed one per SIMD lane.
#pragma once

#include <vector>

#include "matrix/buffer.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// The matrix must be scaled to a norm near 1.
struct Tridiagonal {
  std::vector<double> diagonal;
  std::vector<double> off_diagonal;  // entry i is T(i - 1, i); entries 0 and size() are zero

  Index size() const { return static_cast<Index>(diagonal.size()); }
};

// Returns the eigenvalues with the given `ranks`, where the largest has rank 0. The absolute error is a few
// units of roundoff times the norm of the matrix.
std::vector<double> compute_tridiagonal_eigenvalues(const Tridiagonal& matrix, Range ranks,
                                                    const Executor& executor);

// Returns orthonormal eigenvectors, as rows, for the first `count` of the descending eigenvalues `values`.
Matrix<double> compute_tridiagonal_eigenvectors(const Tridiagonal& matrix, const std::vector<double>& values,
                                                Index count, const Executor& executor);

}  // namespace eigenmeans
