// A read-only view of the caller's CSR matrix.
#pragma once

#include <algorithm>
#include <cstdint>

#include "matrix/element_type.hpp"
#include "parallel/executor.hpp"
#include "simd/prefetch.hpp"

namespace eigenmeans {

// Compressed sparse rows of float32 or float64, with 32- or 64-bit indices.
struct SparseView {
  const void* values;
  const void* indices;
  const void* row_offsets;
  ElementType element_type;
  bool has_int64_indices;
  Index row_count;
  Index column_count;
  Index entry_count;

  bool is_float32() const { return element_type == ElementType::kFloat32; }
  Index row_offset(Index row) const {
    EIGENMEANS_ASSERT(0 <= row && row <= row_count);
    return has_int64_indices ? static_cast<const std::int64_t*>(row_offsets)[row]
                             : static_cast<const std::int32_t*>(row_offsets)[row];
  }

  // Calls body(values, indices) with typed pointers.
  template <class F>
  void visit_typed(F body) const {
    const auto visit_values = [&](auto* typed_indices) {
      if (is_float32()) return body(static_cast<const float*>(values), typed_indices);
      body(static_cast<const double*>(values), typed_indices);
    };
    if (has_int64_indices) return visit_values(static_cast<const std::int64_t*>(indices));
    visit_values(static_cast<const std::int32_t*>(indices));
  }

  // Calls body(column, value) for the stored entries of a row.
  template <class F>
  void for_each_entry(Index row, F body) const {
    visit_typed([&](auto* typed_values, auto* typed_indices) {
      for (Index i = row_offset(row), end = row_offset(row + 1); i < end; ++i) {
        body(Index{typed_indices[i]}, static_cast<double>(typed_values[i]));
      }
    });
  }

  // Inlined, because GCC drops calls to a function that does nothing but prefetch.
  EIGENMEANS_INLINE void prefetch(Index row) const {
    const Index first = row_offset(row);
    const Index count = row_offset(row + 1) - first;
    const Index value_bytes = is_float32() ? 4 : 8;
    const Index index_bytes = has_int64_indices ? 8 : 4;
    if (count == 0) return;
    eigenmeans::prefetch(static_cast<const char*>(values) + first * value_bytes, count * value_bytes);
    eigenmeans::prefetch(static_cast<const char*>(indices) + first * index_bytes, count * index_bytes);
  }

  // Writes the rows `row_range` to `out` in dense form. `column_range` must cover all columns.
  void read(Range row_range, Range column_range, double* out, Index out_stride) const {
    EIGENMEANS_ASSERT(column_range.first == 0 && column_range.end == column_count);
    for (Index i = row_range.first; i < row_range.end; ++i, out += out_stride) {
      std::fill_n(out, column_range.size(), 0.0);
      for_each_entry(i, [&](Index j, double x) { out[j] = x; });
    }
  }

  // Returns whether the column indices of every row are strictly increasing and in range. All other methods
  // require that.
  bool is_canonical(const Executor& executor) const;
};

}  // namespace eigenmeans
