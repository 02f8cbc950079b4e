#include "kmeans/lloyd/center_rounding.hpp"

#include <cmath>

#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

bool round_center(FeatureSpace space, double* center) {
  const Index d = space.column_count;
  if (space.is_spherical) {
    const double norm = compute_safe_norm(center, d);
    if (norm == 0) return false;
    // Normalizing only beyond the rounding error of a unit vector makes this function idempotent.
    if (std::abs(norm - 1) > (space.is_float32 ? 0x1p-23 : 0x1p-46)) normalize_center(center, d);
  }
  if (space.is_float32) {
    for (Index j = 0; j < d; ++j) center[j] = static_cast<float>(center[j]);
  }
  return true;
}

Centers make_effective_centers(FeatureSpace space, const Centers& centers) {
  Centers effective_centers = centers.copy();
  for (Index c = 0; c < centers.row_count() && space.is_spherical; ++c)
    normalize_center(effective_centers[c], space.column_count);
  return effective_centers;
}

}  // namespace eigenmeans
