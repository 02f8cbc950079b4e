// One step of mini-batch K-means (Sculley, 2010).
#pragma once

#include "matrix/matrix_view.hpp"

namespace eigenmeans {

// Updates `centers` (k x d, C order) in place: each becomes the weighted mean of all rows that were assigned
// to it in this and earlier batches. `cluster_weights` (k values) accumulates the weight of those rows.
// `weights` may be null. T is the working type of `batch`.
template <class T>
void update_centers(const MatrixView& batch, const double* weights, const Label* labels, T* centers, Index k,
                    double* cluster_weights, const Executor& executor);

}  // namespace eigenmeans
