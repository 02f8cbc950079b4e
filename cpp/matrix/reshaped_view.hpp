// A contiguous n x d matrix viewed as (n / f) x (f d), so that rows much shorter than a vector fill its
// lanes. f is the fold count.
#pragma once

#include "matrix/operand.hpp"

namespace eigenmeans {

class ReshapedView {
 public:
  // Reshaping changes the order of additions, so this is a fixed constant.
  static constexpr Index kMinRowCount = 1024;

  // Returns the fold count for rows that each occupy `lanes_per_row` lanes, or 1 if reshaping is impossible
  // or the view is too small to amortize it.
  template <class T>
  static Index choose_fold_count(const DenseView& view, const AffineTransform& transform,
                                 Index lanes_per_row) {
    const bool is_contiguous = view.row_stride == view.column_count && view.column_stride == 1;
    return is_contiguous && view.row_count >= kMinRowCount && transform.row_factor == nullptr
               ? std::max<Index>(1, kLanes<T> / lanes_per_row)
               : 1;
  }

  ReshapedView(const DenseView& view, const AffineTransform& transform, Index fold_count)
      : reshaped{view.data,
                 view.element_type,
                 (view.row_count - 1) / fold_count,
                 fold_count * view.column_count,
                 fold_count * view.column_count,
                 1},
        remaining_rows(slice_rows(view, {reshaped.row_count * fold_count, view.row_count})),
        shift_(repeat_values(transform.shift, view.column_count, fold_count)),
        factor_(repeat_values(transform.column_factor, view.column_count, fold_count)) {
    EIGENMEANS_ASSERT(view.row_stride == view.column_count && view.column_stride == 1);
    EIGENMEANS_ASSERT(transform.row_factor == nullptr && view.factor == nullptr);
  }

  // Concatenates `repeat_count` copies of `count` values. The result is empty if `values` is null.
  static std::vector<double> repeat_values(const double* values, Index count, Index repeat_count) {
    std::vector<double> result;
    for (Index i = 0; i < repeat_count && values != nullptr; ++i)
      result.insert(result.end(), values, values + count);
    return result;
  }

  AffineTransform reshaped_transform() const { return {data_or_null(shift_), data_or_null(factor_)}; }

  DenseView reshaped;
  DenseView remaining_rows;  // the final rows, which `reshaped` does not cover; at least one

 private:
  std::vector<double> shift_;
  std::vector<double> factor_;
};

}  // namespace eigenmeans
