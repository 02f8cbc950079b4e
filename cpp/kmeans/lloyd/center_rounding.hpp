// Converts centers between their stored form (the dtype of the rows) and the form that distances use.
#pragma once

#include "kmeans/common/centers.hpp"

namespace eigenmeans {

// Normalizes `center` if `space` is spherical, then rounds it to the dtype of the rows. Returns false if
// `space` is spherical and `center` is zero.
bool round_center(FeatureSpace space, double* center);

// Returns the centers that distances use: a copy, normalized in float64 if `space` is spherical.
Centers make_effective_centers(FeatureSpace space, const Centers& centers);

}  // namespace eigenmeans
