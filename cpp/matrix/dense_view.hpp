// A read-only view of the caller's dense matrix.
#pragma once

#include <algorithm>

#include "matrix/buffer.hpp"
#include "matrix/element_type.hpp"
#include "simd/prefetch.hpp"

namespace eigenmeans {

// The element type and the strides are arbitrary. Strides are in elements.
struct DenseView {
  const void* data;
  ElementType element_type;
  Index row_count;
  Index column_count;
  Index row_stride;
  Index column_stride;
  // Both null, or `column_count` values each: read() and gather() then give (x - shift) * factor, computed in
  // float64. Such a view is double precision, is never read in place, and must not be transposed.
  const double* shift = nullptr;
  const double* factor = nullptr;

  template <class T>
  static DenseView row_major(const T* data, Index row_count, Index column_count, Index stride) {
    return {data, kElementTypeOf<T>, row_count, column_count, stride, 1};
  }

  bool is_float32() const { return element_type < ElementType::kFloat64 && factor == nullptr; }
  Index element_bytes() const;
  DenseView transposed() const {
    EIGENMEANS_ASSERT(factor == nullptr);
    return {data, element_type, column_count, row_count, column_stride, row_stride};
  }

  // Returns whether the rows can be read in place as arrays of T.
  template <class T>
  bool has_contiguous_rows_of() const {
    return element_type == kElementTypeOf<T> && (column_stride == 1 || column_count == 1) &&
           row_stride >= column_count && factor == nullptr;
  }
  // Returns the number of leading rows that can be read in place as arrays of T, including `overread_count`
  // elements past their end.
  template <class T>
  Index count_overreadable_rows(Index overread_count) const {
    return has_contiguous_rows_of<T>() ? std::max<Index>(0, row_count - ceil_div(overread_count, row_stride))
                                       : 0;
  }
  template <class T>
  const T* row(Index i) const {
    EIGENMEANS_ASSERT(0 <= i && i <= row_count);
    return static_cast<const T*>(data) + i * row_stride;
  }

  // Returns a cursor over the rows `range`, which is empty unless they are contiguous in memory.
  PrefetchCursor make_prefetch_cursor(Range range) const {
    if (column_stride != 1 || row_stride != column_count || range.first >= row_count) return {};
    const auto* start = static_cast<const char*>(data);
    const Index row_bytes = column_count * element_bytes();
    return {start + range.first * row_bytes, start + std::min(range.end, row_count) * row_bytes};
  }

  // These convert a block, or the `count` rows in `row_indices`, to row-major T.
  template <class T>
  void read(Range row_range, Range column_range, T* out, Index out_stride) const;
  template <class T>
  void gather(const Index* row_indices, Index count, T* out, Index out_stride) const;
};

// Returns the view of `rows`.
inline DenseView slice_rows(DenseView view, Range rows) {
  view.data = static_cast<const char*>(view.data) + rows.first * view.row_stride * view.element_bytes();
  view.row_count = rows.size();
  return view;
}

template <class T>
DenseView make_view(const Matrix<T>& matrix) {
  return DenseView::row_major(matrix[0], matrix.row_count(), matrix.column_count(), matrix.stride());
}

}  // namespace eigenmeans
