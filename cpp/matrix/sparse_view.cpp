#include "matrix/sparse_view.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace eigenmeans {

// Column indices may fail to increase only at the start of a row. The loop counts all such descents and
// subtracts those at row starts, which vectorizes, unlike one loop per short row.
bool SparseView::is_canonical(const Executor& executor) const {
  std::atomic<bool> is_valid{true};
  constexpr double kRowOverheadCycles = 3;
  constexpr double kCyclesPerEntry = 0.25;
  const double cycles_per_row = kRowOverheadCycles + kCyclesPerEntry * static_cast<double>(entry_count) /
                                                         static_cast<double>(row_count);
  executor.parallel_for_ranges(row_count, cycles_per_row, [&](Index first, Index end, int /*thread*/) {
    visit_typed([&](auto* /*values*/, auto* typed_indices) {
      using ColumnIndex = std::decay_t<decltype(*typed_indices)>;
      const ColumnIndex* offsets = static_cast<const ColumnIndex*>(row_offsets);
      const Index first_entry = offsets[first];
      const Index end_entry = offsets[end];
      if (first_entry < 0 || end_entry > entry_count || !std::is_sorted(offsets + first, offsets + end + 1)) {
        is_valid = false;
        return;
      }
      if (first_entry == end_entry) return;
      auto max_column = static_cast<std::make_unsigned_t<ColumnIndex>>(typed_indices[first_entry]);
      ColumnIndex descent_count = 0;
      for (Index i = first_entry + 1; i < end_entry; ++i) {
        max_column = std::max(max_column, static_cast<decltype(max_column)>(typed_indices[i]));
        descent_count += ColumnIndex{typed_indices[i] <= typed_indices[i - 1]};
      }
      for (Index row = first + 1; row < end; ++row) {
        const Index i = offsets[row];
        if (i > first_entry && i < offsets[row + 1])
          descent_count -= ColumnIndex{typed_indices[i] <= typed_indices[i - 1]};
      }
      const auto max_valid_column =
          std::min<std::uint64_t>(column_count - 1, std::numeric_limits<ColumnIndex>::max());
      if (descent_count != 0 || max_column > max_valid_column) is_valid = false;
    });
  });
  return is_valid;
}

}  // namespace eigenmeans
