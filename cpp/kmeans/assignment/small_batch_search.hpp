// The nearest centers of a small batch of dense or sparse rows, without a Dataset and without packing the
// centers.
#pragma once

#include "matrix/matrix_view.hpp"

namespace eigenmeans {

// Whether the direct kernels apply and are faster than an Assigner. It reads only the shapes and layouts.
bool is_small_batch(const MatrixView& rows, const DenseView& centers, bool is_spherical);

// Writes the labels that an Assigner would, and the squared distance of each row to its center unless
// `squared_distances` is null. Requires is_small_batch(). Returns false, with unspecified output, if values
// are not finite, may underflow or cancel. Only a Dataset can resolve or report those.
bool try_find_nearest_direct(const MatrixView& rows, const DenseView& centers, bool is_spherical,
                             Label* labels, double* squared_distances, const Executor& executor);

// Writes the row-major n x k matrix of distances to `out`, with the same requirement and failure cases.
template <class Out>
bool try_compute_distances_direct(const MatrixView& rows, const DenseView& centers, bool is_spherical,
                                  Out* out, const Executor& executor);

}  // namespace eigenmeans
