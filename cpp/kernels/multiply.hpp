// The transformed product of a dense or sparse matrix with a small dense one, for any shape and layout.
#pragma once

#include "kernels/product_transform.hpp"
#include "matrix/matrix_view.hpp"

namespace eigenmeans {

// Writes the product a b with `transform` to row-major `out`, using the kernel of select_product_kernel().
// T = float requires an `a` whose values are exact in float32. Throws NonFiniteError unless the result is
// finite.
template <class T>
void multiply(const MatrixView& a, const DenseView& b, const ProductTransform& transform, T* out,
              const Executor& executor);

}  // namespace eigenmeans
