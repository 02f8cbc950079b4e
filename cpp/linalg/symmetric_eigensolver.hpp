// The leading eigenvalues and eigenvectors of a positive semidefinite matrix.
#pragma once

#include "linalg/tridiagonal.hpp"
#include "matrix/dense_view.hpp"

namespace eigenmeans {

// The constructor reduces the matrix to tridiagonal form. The remaining cost is proportional to the number of
// requested eigenpairs. A zero diagonal entry implies a zero row, whose eigenvalue is exactly 0 and whose
// eigenvector is a standard basis vector.
class SymmetricEigensolver {
 public:
  // Reads only the lower triangle of `matrix`.
  SymmetricEigensolver(const DenseView& matrix, const Executor& executor);

  Index size() const { return size_; }
  // Returns the `count` largest eigenvalues in descending order, clamped to be nonnegative.
  std::vector<double> compute_eigenvalues(Index count, const Executor& executor);
  // Returns the eigenvectors of the `count` largest eigenvalues, as rows.
  Matrix<double> compute_eigenvectors(Index count, const Executor& executor);

 private:
  void tridiagonalize(const Executor& executor);

  Index size_;
  std::vector<Index> nonzero_rows_;
  std::vector<Index> zero_rows_;
  double scale_ = 1;           // the power of two by which the matrix is divided
  Matrix<double> reflectors_;  // row i is the v of the reflection I - v v' of the coordinates below i
  Tridiagonal tridiagonal_;
  std::vector<double> eigenvalues_;  // of `tridiagonal_`, as far as computed
};

}  // namespace eigenmeans
