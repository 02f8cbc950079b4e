// The exact kernels for dense rows.
#pragma once

#include <mutex>

#include "kmeans/common/exact_distance.hpp"
#include "kmeans/common/row_pointers.hpp"
#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

template <class T>
class DenseExactKernels final : public ExactKernels {
 public:
  DenseExactKernels(const RowSource& rows, const DenseView& view, const Centers& centers)
      : rows_(rows), view_(view), centers_(centers) {}

  void compute_distances(const RowCenterPair* pairs, Index count, double* out) const override {
    for_each_pair(pairs, count, [&](Index i, const T* x) {
      out[i] = compute_exact_distance(x, rows_.row_scale(pairs[i].row), centers_[pairs[i].center],
                                      view_.column_count);
    });
  }

  // For float32 rows and centers, a float32 sum of squared differences has a small relative error, and reads
  // half as many center bytes.
  double estimate_distances(const RowCenterPair* pairs, Index count, double* out) const override {
    if constexpr (std::is_same_v<T, float>) {
      std::call_once(float32_centers_once_, [&] { convert_centers_to_float32(); });
      if (float32_centers_.row_count() > 0) {
        const Index d = view_.column_count;
        const Index vectorized_length = d / kFloatLanes * kFloatLanes;
        for_each_pair(pairs, count, [&](Index i, const float* x) {
          const float* c = float32_centers_[pairs[i].center];
          const auto square = [&](Index j) {
            return (load(x + j) - load(c + j)) * (load(x + j) - load(c + j));
          };
          float squared = sum_terms(vectorized_length, square);
          if (vectorized_length < d)
            squared +=
                reduce_sum(mask_first_lanes<FloatVector>(d - vectorized_length) ? square(vectorized_length)
                                                                                : FloatVector{});
          out[i] = squared > kMinSafeSquaredDistanceFloat32 && squared < kMaxSafeSquaredNorm
                       ? squared
                       : compute_exact_distance(x, 1.0, centers_[pairs[i].center], d);
        });
        return compute_gamma(d / kFloatLanes);
      }
    }
    return ExactKernels::estimate_distances(pairs, count, out);
  }

  void accumulate(const RowCenterPair* pairs, Index count, Matrix<double>& totals) const override {
    const Index column_count = view_.column_count;
    const Index vectorized_length = column_count / kLanes<double> * kLanes<double>;
    const AccumulatorLayout layout(column_count, false);
    EIGENMEANS_ASSERT(totals.row_count() == centers_.row_count() && totals.column_count() >= layout.size);
    // Local copies, which the compiler knows that the stores below do not alias.
    const double* weights = rows_.weights();
    const double* reference_points = centers_[0];
    const Index reference_stride = centers_.stride();
    double* all_totals = totals[0];
    const Index total_stride = totals.stride();
    const bool is_spherical = rows_.is_spherical();
    for_each_pair(pairs, count, [=](Index i, const T* x) {
      const auto [row, center, is_removal] = pairs[i];
      const double weight = get_weight(weights, row);
      const double sign = 1 - 2 * int{is_removal};
      const double row_scale = is_spherical ? rows_.row_scale(row) : 1;
      const double* reference_point = reference_points + center * reference_stride;
      double* total = all_totals + center * total_stride;
      const auto add = [=](Index j, Index end) {
        const DoubleVector difference = load_difference(j, x, row_scale, reference_point, end);
        store(total + j, load(total + j) + sign * weight * difference);
        return difference * difference;
      };
      DoubleVector squares =
          accumulate_lanes(vectorized_length, [&](Index j) { return add(j, j + kLanes<double>); });
      if (vectorized_length < column_count) squares += add(vectorized_length, column_count);
      layout.add_row(total, weight, squares, is_removal);
    });
  }

 private:
  // Sets `float32_centers_` only if every value is exactly representable, and if there are enough columns and
  // rows per center to amortize the conversion.
  void convert_centers_to_float32() const {
    constexpr Index kMinColumnCount = 48;
    constexpr Index kMinRowsPerCenter = 8;
    if (rows_.is_spherical() || view_.column_count < kMinColumnCount ||
        rows_.row_count() < kMinRowsPerCenter * centers_.row_count())
      return;
    Matrix<float> converted(centers_.row_count(), view_.column_count);
    Index inexact_count = 0;
    for (Index c = 0; c < centers_.row_count(); ++c) {
      const double* center = centers_[c];
      float* values = converted[c];
      for (Index j = 0, d = view_.column_count; j < d; ++j) {
        values[j] = static_cast<float>(center[j]);
        inexact_count += Index{values[j] != center[j]};
      }
    }
    if (inexact_count == 0) float32_centers_ = std::move(converted);
  }

  // Calls body(i, pointer to the row of pairs[i]) for each i < count, prefetching about 6 KiB of rows ahead.
  template <class F>
  EIGENMEANS_INLINE void for_each_pair(const RowCenterPair* pairs, Index count, F body) const {
    const Index prefetch_distance = std::clamp<Index>(Index{6144 / sizeof(T)} / view_.column_count, 3, 24);
    RowPointers<T> row_pointers(view_);
    for (Index i = 0; i < std::min(prefetch_distance, count); ++i) row_pointers.prefetch(pairs[i].row);
    for (Index first = 0; first < count; first += kPanelRows) {
      const Index size = std::min(kPanelRows, count - first);
      row_pointers.set_rows(size, [&](Index i) { return pairs[first + i].row; });
      for (Index i = 0; i < size; ++i) {
        if (first + i + prefetch_distance < count)
          row_pointers.prefetch(pairs[first + i + prefetch_distance].row);
        body(first + i, row_pointers[i]);
      }
    }
  }

  const RowSource& rows_;
  const DenseView& view_;
  const Centers& centers_;
  mutable std::once_flag float32_centers_once_;
  mutable Matrix<float> float32_centers_;
};

}  // namespace eigenmeans
