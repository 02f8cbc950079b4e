// The R factor of a QR decomposition, updated with blocks of rows. Unlike the scatter matrix R'R, it is
// accurate for nearly dependent columns.
#pragma once

#include "matrix/operand.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// One factor of d columns takes at most kQrUpdatesPerSqrtColumn * sqrt(d) block updates before factors are
// merged pairwise. Each update adds a rounding error, so the error bounds in Python are derived from this.
constexpr double kQrUpdatesPerSqrtColumn = 8;

// Returns the R factor of `initial_factor` (upper triangular, or empty) stacked on the transformed view. With
// `center`, the weighted mean is subtracted from the rows, and the row factors are the square roots of the
// weights. Well-conditioned centered input uses Cholesky QR, with a relative error of about 1e-8 in each
// variance.
Matrix<double> compute_r_factor(const DenseView& view, const AffineTransform& transform, bool center,
                                const Matrix<double>& initial_factor, const Executor& executor);

}  // namespace eigenmeans
