#include "pca/moments.hpp"

#include "kernels/reduce.hpp"
#include "pca/scatter_plan.hpp"

namespace eigenmeans {
namespace {

// These constants fix the order of additions of the column statistics. They must not depend on tuning/.
// A dense block has about kStatisticsBlockValues float64 values (16 KiB, half of an L1 cache).
constexpr Index kStatisticsBlockValues = 2048;
constexpr Index kMinStatisticsBlockRows = 8;
constexpr Index kMaxStatisticsBlockRows = 256;
// Nominal cycles, for choose_partition_count().
constexpr double kDenseStatisticsWorkPerValue = 0.5;
constexpr double kDenseStatisticsWorkPerRow = 4;
constexpr double kSparseStatisticsWorkPerEntry = 8;
constexpr double kStatisticsMergeWorkPerColumn = 4;

double sum_weights(const double* weights, Index count) {
  if (weights == nullptr) return static_cast<double>(count);
  const Index vectorized_length = count / kLanes<double> * kLanes<double>;
  double total = sum_terms(vectorized_length, [&](Index i) { return load(weights + i); });
  for (Index i = vectorized_length; i < count; ++i) total += weights[i];
  return total;
}

// Converts the sums and sums of squares about the shift to moments about the mean. Returns whether
// cancellation lost more than 4 bits in any column.
bool center_moments(Moments& moments, const double* sums, const std::vector<double>& shifted_squares) {
  const auto d = static_cast<Index>(moments.shift.size());
  moments.offset.resize(d);
  moments.squared_deviations.resize(d);
  constexpr double kMaxCancellationRatio = 16;
  bool has_cancellation = false;
  for (Index j = 0; j < d; ++j) {
    moments.offset[j] = sums[j] / moments.weight;
    moments.squared_deviations[j] = std::max(0.0, shifted_squares[j] - sums[j] * moments.offset[j]);
    has_cancellation =
        has_cancellation || shifted_squares[j] > kMaxCancellationRatio * moments.squared_deviations[j];
  }
  return has_cancellation;
}

// Calls run_pass(moments), which returns the result of center_moments(). After excessive cancellation, moves
// the shift to the mean and repeats the pass, at most twice.
template <class F>
Moments compute_with_reshifting(const DenseView& view, const double* weights, std::vector<double> shift,
                                F run_pass) {
  Moments moments;
  moments.weight = sum_weights(weights, view.row_count);
  moments.shift = std::move(shift);
  for (int pass_index = 0; run_pass(moments) && pass_index < 2; ++pass_index) {
    for (Index j = 0; j < view.column_count; ++j) moments.shift[j] += moments.offset[j];
  }
  check_finite(moments.squared_deviations.data(), view.column_count);
  return moments;
}

enum ColumnStatistic : std::uint8_t { kSum, kSquares, kMin, kMax, kWeight, kCount, kStatisticCount };

void accumulate_column_statistics(const DenseView& view, const double* weights,
                                  const std::vector<double>& shift, Range range, Matrix<double>& totals,
                                  const Executor& executor) {
  const Index d = view.column_count;
  const Index block_rows =
      std::clamp(kStatisticsBlockValues / d, kMinStatisticsBlockRows, kMaxStatisticsBlockRows);
  Matrix<double> block(block_rows + 1, d);
  block.set_row(block_rows, shift.data());
  for (Index first = range.first; first < range.end; first += block_rows) {
    const Index count = std::min(block_rows, range.end - first);
    if ((first - range.first) / block_rows % 64 == 63) executor.throw_if_cancelled();
    view.read({first, first + count}, {0, d}, block[0], block.stride());
    for (Index j = 0; j < d; j += kLanes<double>) {
      DoubleVector sums{};
      DoubleVector squares{};
      DoubleVector column_min = load(totals[kMin] + j);
      DoubleVector column_max = load(totals[kMax] + j);
      for (Index i = 0; i < count; ++i) {
        const double weight = get_weight(weights, first + i);
        const DoubleVector x = load(block[i] + j);
        const DoubleVector deviation = x - load(block[block_rows] + j);
        sums += weight * deviation;
        squares += weight * deviation * deviation;
        if (weight == 0) continue;
        column_min = min(column_min, x);
        column_max = max(column_max, x);
      }
      store(totals[kSum] + j, load(totals[kSum] + j) + sums);
      store(totals[kSquares] + j, load(totals[kSquares] + j) + squares);
      store(totals[kMin] + j, column_min);
      store(totals[kMax] + j, column_max);
    }
  }
}

// Accumulates the stored entries only.
void accumulate_column_statistics(const SparseView& view, const double* weights,
                                  const std::vector<double>& shift, Range range, Matrix<double>& totals,
                                  const Executor& executor) {
  for (Index row = range.first; row < range.end; ++row) {
    if (row % 4096 == 0) executor.throw_if_cancelled();
    const double weight = get_weight(weights, row);
    view.for_each_entry(row, [&](Index j, double x) {
      const double deviation = x - shift[j];
      totals[kSum][j] += weight * deviation;
      totals[kSquares][j] += weight * deviation * deviation;
      if (weight == 0) return;
      totals[kWeight][j] += weight;
      totals[kCount][j] += 1;
      totals[kMin][j] = std::min(totals[kMin][j], x);
      totals[kMax][j] = std::max(totals[kMax][j], x);
    });
  }
}

template <class V>
Matrix<double> compute_column_statistics(const V& view, const double* weights,
                                         const std::vector<double>& shift, double work,
                                         const Executor& executor) {
  const Index column_count = view.column_count;
  const double merge_work = kStatisticsMergeWorkPerColumn * static_cast<double>(column_count);
  return reduce_partitions(
      view.row_count, kStatisticCount, column_count, work, merge_work, executor,
      [&](Range range, Matrix<double>& totals, const Executor& inner_executor) {
        std::fill_n(totals[kMin], column_count, kInfinity<double>);
        std::fill_n(totals[kMax], column_count, -kInfinity<double>);
        accumulate_column_statistics(view, weights, shift, range, totals, inner_executor);
      },
      [&](Matrix<double>& target, const Matrix<double>& source) {
        for (const ColumnStatistic statistic : {kSum, kSquares, kWeight, kCount})
          add_scaled(target[statistic], 1, source[statistic], column_count);
        for (Index j = 0; j < column_count; ++j) {
          target[kMin][j] = std::min(target[kMin][j], source[kMin][j]);
          target[kMax][j] = std::max(target[kMax][j], source[kMax][j]);
        }
      });
}

bool finalize_column_moments(Moments& moments, const Matrix<double>& totals) {
  const Index d = totals.column_count();
  check_finite(totals[kSquares], d);
  moments.column_min.assign(totals[kMin], totals[kMin] + d);
  moments.column_max.assign(totals[kMax], totals[kMax] + d);
  return center_moments(moments, totals[kSum], {totals[kSquares], totals[kSquares] + d});
}

Moments compute_column_moments(const DenseView& view, const double* weights, const Executor& executor) {
  const double work =
      static_cast<double>(view.row_count) *
      (kDenseStatisticsWorkPerValue * static_cast<double>(view.column_count) + kDenseStatisticsWorkPerRow);
  return compute_with_reshifting(view, weights, estimate_mean(view, weights), [&](Moments& moments) {
    return finalize_column_moments(moments,
                                   compute_column_statistics(view, weights, moments.shift, work, executor));
  });
}

// Returns, for each column, the total weight of the rows that have no stored entry in it. That is
// `total_weight` minus the stored weight. Where this difference would cancel, the weights are summed row by
// row.
std::vector<double> compute_implicit_zero_weights(const SparseView& view, const double* weights,
                                                  double total_weight, const Matrix<double>& statistics,
                                                  const Executor& executor) {
  const Index positive_weight_count =
      weights == nullptr ? view.row_count
                         : std::count_if(weights, weights + view.row_count, [](double w) { return w > 0; });
  std::vector<double> zero_weights(view.column_count);
  std::vector<Index> inaccurate_columns;
  for (Index j = 0; j < view.column_count; ++j) {
    if (statistics[kCount][j] == static_cast<double>(positive_weight_count)) continue;
    zero_weights[j] = total_weight - statistics[kWeight][j];
    if (weights != nullptr && zero_weights[j] < total_weight / 100) inaccurate_columns.push_back(j);
  }
  const auto count = static_cast<Index>(inaccurate_columns.size());
  if (count == 0) return zero_weights;
  const auto step_count = static_cast<double>(view.entry_count + view.row_count * count);
  const Matrix<double> sums =
      sum_partitions(view.row_count, 1, count, step_count, executor,
                     [&](Range range, Matrix<double>& totals, const Executor& inner_executor) {
                       for (Index row = range.first; row < range.end; ++row) {
                         if (row % 256 == 0) inner_executor.throw_if_cancelled();
                         Index next = 0;
                         const auto add_skipped_columns = [&](Index j, double /*x*/) {
                           for (; next < count && inaccurate_columns[next] <= j; ++next)
                             totals[0][next] += inaccurate_columns[next] < j ? weights[row] : 0;
                         };
                         view.for_each_entry(row, add_skipped_columns);
                         add_skipped_columns(view.column_count, 0);
                       }
                     });
  for (Index i = 0; i < count; ++i) zero_weights[inaccurate_columns[i]] = sums[0][i];
  return zero_weights;
}

// The stored entries are summed about the shift, and the implicit zeros of each column are added in one step.
Moments compute_column_moments(const SparseView& view, const double* weights, const Executor& executor) {
  const Index d = view.column_count;
  Moments moments;
  moments.weight = sum_weights(weights, view.row_count);
  moments.shift.resize(d);
  const double work = kSparseStatisticsWorkPerEntry * static_cast<double>(view.entry_count);
  std::vector<double> zero_weights;
  for (int pass_index = 0; pass_index < 3; ++pass_index) {
    Matrix<double> totals = compute_column_statistics(view, weights, moments.shift, work, executor);
    if (pass_index == 0)
      zero_weights = compute_implicit_zero_weights(view, weights, moments.weight, totals, executor);
    for (Index j = 0; j < d; ++j) {
      if (zero_weights[j] == 0) continue;
      totals[kSum][j] -= zero_weights[j] * moments.shift[j];
      totals[kSquares][j] += zero_weights[j] * moments.shift[j] * moments.shift[j];
      totals[kMin][j] = std::min(totals[kMin][j], 0.0);
      totals[kMax][j] = std::max(totals[kMax][j], 0.0);
    }
    if (!finalize_column_moments(moments, totals) || pass_index == 2) break;
    for (Index j = 0; j < d; ++j) {
      if (moments.weight * moments.offset[j] * moments.offset[j] <= moments.squared_deviations[j]) continue;
      moments.shift[j] =
          std::clamp(moments.shift[j] + moments.offset[j], moments.column_min[j], moments.column_max[j]);
    }
  }
  return moments;
}

// scatter = sum of w (x - shift)(x - shift)' - W offset offset'
void center_scatter(Moments& moments, const std::vector<double>& offset, const Executor& executor) {
  Matrix<double>& scatter = moments.scatter;
  const Index d = scatter.column_count();
  const double cycles_per_row = kUpdateCyclesPerElement * static_cast<double>(d);
  executor.parallel_for_ranges(d, cycles_per_row, [&](Index first, Index end, int /*thread*/) {
    for (Index i = first; i < end; ++i) {
      for (Index j = 0; j < i; ++j) scatter[i][j] -= moments.weight * offset[i] * offset[j];
      scatter[i][i] = moments.squared_deviations[i];
    }
  });
  mirror_lower_triangle(scatter, executor);
}

// Returns the square roots of `weights`, or an empty buffer if that is null.
Buffer<double> compute_sqrt_weights(const double* weights, Index count, const Executor& executor) {
  if (weights == nullptr) return {};
  Buffer<double> sqrt_weights(count);
  constexpr double kCyclesPerSqrt = 1;
  executor.parallel_for_ranges(count, kCyclesPerSqrt, [&](Index first, Index end, int /*thread*/) {
    std::transform(weights + first, weights + end, &sqrt_weights[first],
                   [](double weight) { return std::sqrt(weight); });
  });
  return sqrt_weights;
}

Moments compute_full_moments(const DenseView& view, const double* weights, bool allow_float32,
                             const Executor& executor) {
  const Index d = view.column_count;
  const Buffer<double> sqrt_weights = compute_sqrt_weights(weights, view.row_count, executor);
  ScatterPlan plan = plan_scatter(
      view, weights, allow_float32 && view.is_float32() ? ScatterMode::kFloat32 : ScatterMode::kFloat64);
  const auto uses_float32 = [&] { return plan.mode == ScatterMode::kFloat32; };
  Moments result = compute_with_reshifting(view, weights, std::move(plan.shift), [&](Moments& moments) {
    std::vector<double> shifted_diagonal(d);
    const auto run_pass = [&] {
      for (Index j = 0; j < d && uses_float32(); ++j) moments.shift[j] = static_cast<float>(moments.shift[j]);
      moments.scatter = Matrix<double>();
      moments.scatter = compute_shifted_scatter(view, {moments.shift.data(), nullptr, sqrt_weights.data()},
                                                plan.mode, executor);
      // Outside these limits, float32 products may have overflowed or underflowed.
      constexpr double kMaxSumOfSquares = 1e36;
      constexpr double kMinMeanSquare = 1e-28;
      bool is_in_float32_range = true;
      for (Index j = 0; j < d; ++j) {
        shifted_diagonal[j] = moments.scatter[j][j];
        is_in_float32_range = is_in_float32_range && shifted_diagonal[j] < kMaxSumOfSquares &&
                              (shifted_diagonal[j] > kMinMeanSquare * static_cast<double>(view.row_count) ||
                               moments.scatter[d + 1][j] == 0);
      }
      return is_in_float32_range;
    };
    if (!run_pass() && uses_float32()) {
      plan.mode = ScatterMode::kFloat64;
      run_pass();
    }
    check_finite(shifted_diagonal.data(), d);
    return center_moments(moments, moments.scatter[d], shifted_diagonal);
  });
  result.used_float32 = uses_float32();
  result.scatter.crop(d, d);
  center_scatter(result, result.offset, executor);
  return result;
}

// The products are not shifted. The caller must have centered the columns whose mean is much larger than
// their standard deviation.
Moments compute_full_moments(const SparseView& view, const double* weights, bool /*allow_float32*/,
                             const Executor& executor) {
  Moments moments = compute_column_moments(view, weights, executor);
  moments.scatter = compute_sparse_scatter(view, weights, executor);
  std::vector<double> mean = moments.shift;
  for (Index j = 0; j < view.column_count; ++j) mean[j] += moments.offset[j];
  center_scatter(moments, mean, executor);
  return moments;
}

}  // namespace

Moments compute_column_moments(const MatrixView& view, const double* weights, const Executor& executor) {
  return std::visit([&](const auto& data) { return compute_column_moments(data, weights, executor); }, view);
}

Moments compute_full_moments(const MatrixView& view, const double* weights, bool allow_float32,
                             const Executor& executor) {
  return std::visit(
      [&](const auto& data) { return compute_full_moments(data, weights, allow_float32, executor); }, view);
}

}  // namespace eigenmeans
