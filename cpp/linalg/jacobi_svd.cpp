#include "linalg/jacobi_svd.hpp"

#include <Eigen/SVD>

#include <utility>
#include <vector>

namespace eigenmeans {

std::pair<std::vector<double>, Matrix<double>> compute_jacobi_svd(const Matrix<double>& matrix) {
  const Index n = matrix.row_count();
  const Eigen::MatrixXd copy = Eigen::Map<const Eigen::MatrixXd, 0, Eigen::OuterStride<>>(
      matrix[0], n, n, Eigen::OuterStride<>(matrix.stride()));
  const Eigen::JacobiSVD<Eigen::MatrixXd, Eigen::NoQRPreconditioner> svd(copy, Eigen::ComputeFullU);
  Matrix<double> vectors(n, n);
  for (Index k = 0; k < n; ++k) vectors.set_row(k, &svd.matrixU()(0, k));
  return {std::vector<double>(svd.singularValues().data(), svd.singularValues().data() + n),
          std::move(vectors)};
}

}  // namespace eigenmeans
