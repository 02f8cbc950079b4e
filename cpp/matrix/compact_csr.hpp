// A copy of selected sparse rows without their empty columns, which are the majority in wide data.
#pragma once

#include <vector>

#include "matrix/buffer.hpp"
#include "matrix/sparse_view.hpp"

namespace eigenmeans {

struct CompactCsr {
  // Copies the rows `row_indices` of `view`, each multiplied by its entry of `row_scales` unless that is
  // null.
  CompactCsr(const SparseView& view, const double* row_scales, const std::vector<Index>& row_indices)
      : row_offsets(row_indices.size() + 1) {
    Buffer<Index> compact_column_of(view.column_count, -1);
    for (std::size_t i = 0; i < row_indices.size(); ++i) {
      view.for_each_entry(row_indices[i], [&](Index j, double /*x*/) { compact_column_of[j] = 0; });
      row_offsets[i + 1] =
          row_offsets[i] + view.row_offset(row_indices[i] + 1) - view.row_offset(row_indices[i]);
    }
    for (Index j = 0; j < view.column_count; ++j) {
      if (compact_column_of[j] < 0) continue;
      compact_column_of[j] = column_count();
      original_columns.push_back(j);
    }
    entries.reserve(row_offsets.back());
    for (const Index row : row_indices) {
      view.for_each_entry(row, [&](Index j, double x) {
        entries.push_back({compact_column_of[j], x * get_weight(row_scales, row)});
      });
    }
  }

  struct Entry {
    Index compact_column;  // an index into `original_columns`
    double value;
  };

  Index column_count() const { return static_cast<Index>(original_columns.size()); }
  const Entry* begin(Index row) const { return entries.data() + row_offsets[row]; }
  const Entry* end(Index row) const { return begin(row + 1); }

  std::vector<Index> original_columns;  // the nonempty columns of the view, ascending
  std::vector<Index> row_offsets;
  std::vector<Entry> entries;
};

}  // namespace eigenmeans
