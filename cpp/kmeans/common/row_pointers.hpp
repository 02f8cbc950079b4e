// Pointers to dense rows of any element type and layout, in the form that the kernels read.
#pragma once

#include "kmeans/common/row_list.hpp"
#include "matrix/dense_view.hpp"

namespace eigenmeans {

// Pointers to at most kPanelRows rows as arrays of T, each of which may be read two vectors past its end.
// They point into the input if its layout allows that, and to converted copies otherwise.
template <class T>
class RowPointers {
 public:
  static Index count_in_place_rows(const DenseView& view) {
    return view.count_overreadable_rows<T>(2 * kLanes<T>);
  }

  explicit RowPointers(const DenseView& view) : RowPointers(view, count_in_place_rows(view)) {}
  // `in_place_row_count` is count_in_place_rows(view), which saves a division per panel if precomputed.
  RowPointers(const DenseView& view, Index in_place_row_count)
      : view_(view), in_place_row_count_(in_place_row_count) {}

  // Points to the rows get_row_index(0), ..., get_row_index(count - 1).
  template <class F>
  EIGENMEANS_INLINE void set_rows(Index count, F get_row_index) {
    EIGENMEANS_ASSERT(count <= kPanelRows);
    Index max_row = 0;
    for (Index i = 0; i < count; ++i) {
      max_row = std::max(max_row, get_row_index(i));
      pointers_[i] = view_.row<T>(get_row_index(i));
    }
    EIGENMEANS_ASSERT(max_row < view_.row_count);
    if (max_row >= in_place_row_count_) copy_rows(count, get_row_index);
  }

  // Points to the kPanelRows rows of one panel, including the padding of the list.
  EIGENMEANS_INLINE void set_rows(const RowList& rows) {
    EIGENMEANS_ASSERT(rows.is_valid_panel(0) &&
                      rows.base_row + rows.offsets[kPanelRows - 1] < view_.row_count);
    const std::int32_t* offsets = rows.offsets;
    const Index base = rows.base_row;
    if (base + offsets[kPanelRows - 1] >= in_place_row_count_)
      return copy_rows(kPanelRows, [=](Index i) { return base + offsets[i]; });
    const T* first = view_.row<T>(base);
    const Index stride = view_.row_stride;
    EIGENMEANS_UNROLL
    for (Index i = 0; i < kPanelRows; ++i) pointers_[i] = first + offsets[i] * stride;
  }

  const T* operator[](Index i) const { return pointers_[i]; }

  // Inlined, because GCC drops calls to a function that does nothing but prefetch.
  EIGENMEANS_INLINE void prefetch(Index row) const {
    if (row < in_place_row_count_) eigenmeans::prefetch(view_.row<T>(row), view_.column_count);
  }

 private:
  template <class F>
  void copy_rows(Index count, F get_row_index) {
    Index rows[kPanelRows];
    for (Index i = 0; i < count; ++i) rows[i] = get_row_index(i);
    T* copies = copies_.ensure_capacity(count * view_.column_count + 2 * kLanes<T>);
    view_.gather(rows, count, copies, view_.column_count);
    std::fill_n(copies + count * view_.column_count, 2 * kLanes<T>, T{});
    for (Index i = 0; i < count; ++i) pointers_[i] = copies + i * view_.column_count;
  }

  const DenseView& view_;
  Index in_place_row_count_;
  const T* pointers_[kPanelRows];
  Buffer<T> copies_;
};

}  // namespace eigenmeans
