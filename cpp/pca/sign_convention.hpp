// The sign convention of the principal axes.
#pragma once

#include "base/types.hpp"

namespace eigenmeans {

// Negates rows so that the entry of largest magnitude in each is positive. Magnitudes within the relative
// `tie_tolerance` of the largest are tied, and the first of them determines the sign.
void normalize_signs(double* rows, Index row_count, Index column_count, double tie_tolerance);

}  // namespace eigenmeans
