// Products of a sparse matrix with a narrow dense matrix, in float64 arithmetic.
#pragma once

#include "matrix/buffer.hpp"
#include "matrix/sparse_view.hpp"

namespace eigenmeans {

// out = a b + bias, row-major without padding. `bias` is one row, padded like those of b. Throws
// NonFiniteError unless the result is finite.
template <class T>
void spmm(const SparseView& a, const Matrix<double>& b, const double* bias, T* out, const Executor& executor);

// Returns a' diag(weights) (a b + bias), computed in one pass over a. `weights` may be null.
Matrix<double> apply_normal_operator(const SparseView& a, const double* weights, const Matrix<double>& b,
                                     const double* bias, const Executor& executor);

}  // namespace eigenmeans
