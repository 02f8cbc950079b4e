#include "kmeans/dataset/principal_axis_estimate.hpp"

namespace eigenmeans {
namespace {

double compute_median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<Index>(values.size()) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace

// The axis is useful only if it dominates the variance, and then a few power iterations converge. For
// robustness against outliers, the iteration uses rows normalized to unit length, and `variance_fraction`
// uses medians.
PrincipalAxisEstimate::PrincipalAxisEstimate(const RowSource& rows, const ShiftScale& shift_scale)
    : direction(1, rows.column_count()) {
  constexpr int kIterationCount = 3;
  constexpr double kMedianSquare = 0.455;  // of a standard normal variable
  const Index d = rows.column_count();
  Matrix<double> sample = rows.sample_rows(32);
  const Index count = sample.row_count();
  double* const axis = direction[0];
  std::vector<double> squared_norms(count);
  for (Index i = 0; i < count; ++i) {
    add_scaled(sample[i], -1, shift_scale.origin[0], d);
    scale_in_place(sample[i], shift_scale.scale, d);
    squared_norms[i] = dot(sample[i], sample[i], d) + kMinSafeSquaredDistance;
    if (!(squared_norms[i] < kMaxSafeSquaredNorm)) return;
  }
  direction.set_row(
      0, sample[std::max_element(squared_norms.begin(), squared_norms.end()) - squared_norms.begin()]);
  std::vector<double> projections(count);
  for (int iteration = 0; iteration < kIterationCount; ++iteration) {
    // u <- sum of (u.x) x / |x|^2
    for (Index i = 0; i < count; ++i) projections[i] = dot(sample[i], axis, d) / squared_norms[i];
    std::fill_n(axis, d, 0.0);
    for (Index i = 0; i < count; ++i) add_scaled(axis, projections[i], sample[i], d);
    scale_in_place(axis, 1 / std::sqrt(dot(axis, axis, d) + kMinSafeSquaredDistance), d);
  }
  for (Index i = 0; i < count; ++i) {
    projections[i] = std::pow(dot(sample[i], axis, d), 2);
    squared_norms[i] = std::max(squared_norms[i] - projections[i], kMinSafeSquaredDistance);
  }
  const double variance = compute_median(projections) / kMedianSquare;
  variance_fraction = variance / (variance + compute_median(squared_norms));
}

}  // namespace eigenmeans
