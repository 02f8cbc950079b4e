#include "pca/scatter_plan.hpp"

#include "kernels/tile.hpp"
#include "kernels/vector_ops.hpp"
#include "matrix/row_sample.hpp"

namespace eigenmeans {
namespace {

constexpr Index kMinSampleRows = 32;

// Calls body(values, weight) for up to `max_count` sampled rows of nonzero weight. If the sample has none,
// calls it for the first such row of the view.
template <class F>
void for_each_sampled_row(const DenseView& view, const double* weights, Index max_count, F body) {
  Matrix<double> values(1, view.column_count);
  bool found = false;
  const auto visit_row = [&](Index row) {
    if (get_weight(weights, row) == 0) return;
    found = true;
    view.gather(&row, 1, values[0], values.stride());
    body(values[0], get_weight(weights, row));
  };
  const Index sample_count = std::min(max_count, view.row_count / 4 + 1);
  for (const Index row : sample_stratified_rows(view.row_count, sample_count)) visit_row(row);
  for (Index row = 0; row < view.row_count && !found; ++row) visit_row(row);
}

// Returns the fraction of the segments of `length` columns in which `row` differs from `shift`.
double compute_nonzero_fraction(const double* row, const std::vector<double>& shift, Index length) {
  const auto d = static_cast<Index>(shift.size());
  double nonzero_count = 0;
  for (Index j = 0; j < d; j += length)
    nonzero_count += std::equal(row + j, row + std::min(d, j + length), &shift[j]) ? 0 : 1;
  return nonzero_count / static_cast<double>(ceil_div(d, length));
}

std::vector<double> compute_sample_mean(const DenseView& view, const double* weights, Index max_count) {
  Matrix<double> mean(1, view.column_count);
  double total_weight = 0;
  for_each_sampled_row(view, weights, max_count, [&](const double* row, double weight) {
    total_weight += weight;
    interpolate_in_place(mean[0], weight / total_weight, row, view.column_count);
  });
  return {mean[0], mean[0] + view.column_count};
}

// Returns the estimated mean, but zero for the columns that are at least half zeros. The mean of such a
// column is at most its standard deviation, so it has little cancellation without a shift.
std::vector<double> choose_zero_preserving_shift(const DenseView& view, const double* weights) {
  std::vector<double> shift = estimate_mean(view, weights);
  std::vector<Index> zero_majority(view.column_count);
  for_each_sampled_row(view, weights, kMinSampleRows, [&](const double* row, double /*weight*/) {
    for (Index j = 0; j < view.column_count; ++j) zero_majority[j] += row[j] == 0 ? 1 : -1;
  });
  for (Index j = 0; j < view.column_count; ++j) shift[j] = zero_majority[j] >= 0 ? 0 : shift[j];
  return shift;
}

// Estimates the fraction of the products that remain if zeros are skipped. A tile multiplies kStripTileRows
// columns by a strip, in the rows where both have a nonzero.
double estimate_product_fraction(const DenseView& view, const double* weights,
                                 const std::vector<double>& shift) {
  double fraction_sum = 0;
  double sample_count = 0;
  for_each_sampled_row(view, weights, kMinSampleRows, [&](const double* row, double /*weight*/) {
    fraction_sum += compute_nonzero_fraction(row, shift, kStripTileRows) *
                    compute_nonzero_fraction(row, shift, kStripWidth<double>);
    sample_count += 1;
  });
  return fraction_sum / sample_count;
}

}  // namespace

std::vector<double> estimate_mean(const DenseView& view, const double* weights) {
  return compute_sample_mean(view, weights, kMinSampleRows);
}

ScatterPlan plan_scatter(const DenseView& view, const double* weights, ScatterMode mode) {
  // Costs are relative to computing all products in float64. Zeros are skipped only in float64: unshifted
  // products all have the same sign, and their float32 rounding errors would accumulate in the direction of
  // the mean.
  // The plan changes the rounding, so these constants must not depend on tuning/.
  constexpr double kFloat32Cost = 0.5;
  constexpr double kMaskedProductCost = 1.15;
  constexpr double kMaskOverheadColumns = 40;  // building the masks costs as much as this many more columns
  const double dense_cost = mode == ScatterMode::kFloat32 ? kFloat32Cost : 1;
  const double mask_cost = kMaskOverheadColumns / static_cast<double>(view.column_count);
  if (mask_cost < dense_cost / 2) {
    std::vector<double> shift = choose_zero_preserving_shift(view, weights);
    if (mask_cost + kMaskedProductCost * estimate_product_fraction(view, weights, shift) < dense_cost)
      return {std::move(shift), ScatterMode::kFloat64SkipZeros};
  }
  // Rounding errors also accumulate in the direction of the error of the shift, in proportion to the column
  // count divided by the sample size. So the sample grows with the column count.
  return {compute_sample_mean(view, weights, std::max(kMinSampleRows, view.column_count)), mode};
}

}  // namespace eigenmeans
