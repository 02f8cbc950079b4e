// The eigendecomposition of a small covariance matrix by Jacobi rotations.
#pragma once

#include <utility>
#include <vector>

#include "matrix/buffer.hpp"

namespace eigenmeans {

// Returns the eigenvalues and the eigenvectors (as rows) of the positive semidefinite `matrix`, from Eigen's
// JacobiSVD.
std::pair<std::vector<double>, Matrix<double>> compute_jacobi_svd(const Matrix<double>& matrix);

}  // namespace eigenmeans
