// The exact kernels for sparse rows. Their time is proportional to the stored entry count.
#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "kmeans/common/exact_distance.hpp"
#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

// A sum that accumulates the rounding errors of its additions in `low` (Knuth's two-sum).
template <class T>
struct CompensatedSum {
  T high{};
  T low{};

  void add(T term) {
    const T total = high + term;
    const T rounded_term = total - high;
    low += (high - (total - rounded_term)) + (term - rounded_term);
    high = total;
  }
  T value() const { return high + low; }
};

// Returns value * value, rounded separately. A fused multiply-add would invalidate the two-sum.
template <class T>
T compute_unfused_square(T value) {
  const volatile T square = value * value;
  return square;
}

class SparseExactKernels final : public ExactKernels {
 public:
  SparseExactKernels(const RowSource& rows, const SparseView& view, const Centers& centers)
      : rows_(rows), view_(view), centers_(centers), center_norms_(centers.row_count()) {}

  void compute_distances(const RowCenterPair* pairs, Index count, double* out) const override {
    for (Index i = 0; i < count; ++i) {
      if (i + kPrefetchDistance < count) view_.prefetch(pairs[i + kPrefetchDistance].row);
      out[i] = compute_pair_distance(pairs[i]);
    }
  }

  void accumulate(const RowCenterPair* pairs, Index count, Matrix<double>& totals) const override {
    const AccumulatorLayout layout(view_.column_count, true);
    for (Index i = 0; i < count; ++i) {
      if (i + kPrefetchDistance < count) view_.prefetch(pairs[i + kPrefetchDistance].row);
      const RowCenterPair pair = pairs[i];
      const double weight = rows_.weight(pair.row);
      const double signed_weight = pair.is_removal ? -weight : weight;
      const double row_scale = rows_.row_scale(pair.row);
      const double* reference_point = centers_[pair.center];
      double* total = totals[pair.center];
      // |x - a|^2 = |a|^2 + the sum over the stored columns of (x_j - a_j)^2 - a_j^2
      const double norm = get_center_norm(pair.center).norm.value();
      double stored_sum = 0;
      double center_stored_sum = 0;
      view_.for_each_entry(pair.row, [&](Index j, double x) {
        const double difference = x * row_scale - reference_point[j];
        stored_sum += difference * difference;
        center_stored_sum += reference_point[j] * reference_point[j];
        total[j] += signed_weight * difference;
        total[layout.stored_weights_offset + j] += signed_weight;
      });
      const double expanded = stored_sum + (norm - center_stored_sum);
      layout.add_row(total, weight,
                     DoubleVector{expanded > norm / 2 ? expanded : compute_pair_distance(pair)},
                     pair.is_removal);
    }
  }

 private:
  struct CenterNorm {
    std::once_flag computed_once;
    CompensatedSum<double> norm;  // squared
    Index nonzero_count = 0;
  };

  // Computed on first use, since most passes need none.
  const CenterNorm& get_center_norm(Index c) const {
    CenterNorm& center_norm = center_norms_[c];
    std::call_once(center_norm.computed_once, [&] {
      CompensatedSum<DoubleVector> lanes;
      for (Index j = 0; j < view_.column_count; j += kLanes<double>)
        lanes.add(compute_unfused_square(load(centers_[c] + j)));
      for (Index lane = 0; lane < kLanes<double>; ++lane) center_norm.norm.add(lanes.high[lane]);
      center_norm.norm.low += reduce_sum(lanes.low);
      center_norm.nonzero_count =
          view_.column_count - std::count(centers_[c], centers_[c] + view_.column_count, 0.0);
    });
    return center_norm;
  }

  // |x - c|^2 = sum over the stored columns of (x_j - c_j)^2 + (|c|^2 - sum over those columns of c_j^2).
  // The term in parentheses cancels, so it is a compensated sum.
  double compute_pair_distance(RowCenterPair pair) const {
    if (view_.column_count <= kMaxDensifiedColumns) {
      double dense[kMaxDensifiedColumns];
      return compute_densified(pair, dense);
    }
    const double* c = centers_[pair.center];
    const double row_scale = rows_.row_scale(pair.row);
    const CenterNorm& center_norm = get_center_norm(pair.center);
    CompensatedSum<double> unstored_sum = center_norm.norm;
    Index unstored_nonzero_count = center_norm.nonzero_count;
    double stored_sum = 0;
    view_.for_each_entry(pair.row, [&](Index j, double x) {
      const double difference = x * row_scale - c[j];
      stored_sum += difference * difference;
      unstored_sum.add(-compute_unfused_square(c[j]));
      unstored_nonzero_count -= Index{c[j] != 0};
    });
    if (unstored_nonzero_count == 0) return stored_sum;
    const double result = stored_sum + unstored_sum.value();
    if (result >= 0x1p-48 * center_norm.norm.high) return result;
    // The row nearly equals the center, so only the dense sum of squared differences is accurate.
    return compute_densified(pair, Buffer<double>(round_up(view_.column_count, kLanes<double>)).data());
  }

  double compute_densified(RowCenterPair pair, double* scratch) const {
    return compute_densified_distance(view_, pair.row, rows_.row_scale(pair.row), centers_[pair.center],
                                      scratch);
  }

  static constexpr Index kPrefetchDistance = 4;

  const RowSource& rows_;
  const SparseView& view_;
  const Centers& centers_;
  mutable std::vector<CenterNorm> center_norms_;
};

}  // namespace eigenmeans
