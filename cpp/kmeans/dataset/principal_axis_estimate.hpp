// An estimate of the first principal axis, from a small sample of the rows.
#pragma once

#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

struct PrincipalAxisEstimate {
  PrincipalAxisEstimate(const RowSource& rows, const ShiftScale& shift_scale);

  Matrix<double> direction;      // 1 x d, of unit length
  double variance_fraction = 0;  // the fraction of the total variance along `direction`
};

}  // namespace eigenmeans
