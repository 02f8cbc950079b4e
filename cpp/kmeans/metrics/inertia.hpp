// The inertia of rows for fixed centers. For spherical rows, the centers must be normalized.
#pragma once

#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {

// Returns the weighted sum of squared distances from each row to the center of its label.
double compute_inertia(const RowSource& rows, const Label* labels, const Centers& centers,
                       const Executor& executor);

// Writes the nearest center of each row to `labels`, and returns the inertia from the same pass.
double assign_and_compute_inertia(Dataset& data, const Centers& centers, Label* labels,
                                  const Executor& executor);

}  // namespace eigenmeans
