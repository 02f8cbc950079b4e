// Chooses the shift and the mode of a scatter matrix from a sample of the rows.
#pragma once

#include <vector>

#include "kernels/syrk.hpp"

namespace eigenmeans {

// Returns the weighted mean of a sample of rows. For a constant column it is exactly that constant, so the
// variance is exactly zero. `weights` may be null.
std::vector<double> estimate_mean(const DenseView& view, const double* weights);

struct ScatterPlan {
  std::vector<double> shift;
  ScatterMode mode;
};

// Returns a plan with `mode`, or with kFloat64SkipZeros if that is estimated to be faster.
ScatterPlan plan_scatter(const DenseView& view, const double* weights, ScatterMode mode);

}  // namespace eigenmeans
