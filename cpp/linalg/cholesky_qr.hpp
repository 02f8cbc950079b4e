// Cholesky QR: the R factor of a well-conditioned matrix, computed from its scatter matrix.
#pragma once

#include <optional>

#include "matrix/operand.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// Returns the R factor of the centered rows, or nullopt unless the variance in every direction is at least
// 1e8 times the rounding error of the scatter matrix. Additional rows only add variance, so merged factors
// keep that accuracy. This is several times faster than Householder QR.
std::optional<Matrix<double>> try_cholesky_qr(const DenseView& view, const AffineTransform& transform,
                                              const Executor& executor);

}  // namespace eigenmeans
