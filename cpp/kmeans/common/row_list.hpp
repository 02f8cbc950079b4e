// Lists of row indices. They are processed in panels of kPanelRows rows, with one row per SIMD lane.
#pragma once

#include <algorithm>

#include "base/assert.hpp"
#include "simd/intrinsics.hpp"

namespace eigenmeans {

constexpr Index kFloatLanes = kLanes<float>;
constexpr Index kPanelVectors = 2;
constexpr Index kPanelRows = kPanelVectors * kFloatLanes;

// The rows base_row + offsets[i] for i < row_count. The offsets increase within each panel, and are padded to
// a multiple of kPanelRows with copies of the last one. Pass a RowList by reference: copying one that was
// just constructed causes a store-forwarding stall.
struct RowList {
  Index base_row;
  const std::int32_t* offsets;
  Index row_count;
  Index prefetch_count = 0;  // the rows of the next panel, whose offsets start at offsets[kPanelRows]

  // Returns the contiguous row range that covers the next panel, or an empty range if more than a third of
  // its rows are not in the list.
  Range get_prefetch_range() const {
    if (prefetch_count == 0) return {0, 0};
    const Range range{base_row + offsets[kPanelRows],
                      base_row + offsets[kPanelRows + prefetch_count - 1] + 1};
    return 2 * range.size() <= 3 * prefetch_count ? range : Range{0, 0};
  }

  // Whether the offsets of the panel that starts at index `first` are ordered and padded as required.
  bool is_valid_panel(Index first) const {
    return first % kPanelRows == 0 && first < row_count &&
           std::is_sorted(offsets + first, offsets + first + kPanelRows) &&
           offsets[first + kPanelRows - 1] == offsets[std::min(row_count, first + kPanelRows) - 1];
  }

  // Returns the panel that starts at index `first`.
  RowList get_panel(Index first) const {
    EIGENMEANS_ASSERT(is_valid_panel(first));
    return {base_row, offsets + first, std::min(kPanelRows, row_count - first),
            std::clamp<Index>(row_count - first - kPanelRows, 0, kPanelRows)};
  }
};

// Writes to `list` the offsets below `row_count` whose bit is set in get_mask(i), which returns one bit for
// each of the kFloatLanes offsets from i on. `list` has get_row_list_capacity(row_count) entries.
template <class F>
EIGENMEANS_INLINE RowList select_rows(Index base_row, Index row_count, std::int32_t* list, F get_mask) {
  std::int32_t* end = list;
  for (Index i = 0; i < row_count; i += kFloatLanes)
    end = append_set_bit_indices(get_mask(i), static_cast<std::int32_t>(i), end);
  while (end > list && end[-1] >= row_count) --end;
  if (end > list) std::fill_n(end, kPanelRows, end[-1]);
  return {base_row, list, end - list};
}

inline RowList select_all_rows(Index base_row, Index row_count, std::int32_t* list) {
  return select_rows(base_row, row_count, list, [](Index /*first*/) { return (1U << kFloatLanes) - 1; });
}

inline Index get_row_list_capacity(Index row_count) { return row_count + 2 * kPanelRows + 16; }

// One vector of rows of a panel. Gathers and scatters their entries of arrays that are indexed by row offset.
class RowLanes {
 public:
  RowLanes(const RowList& panel, Index vector_index)
      : offsets_(panel.offsets + vector_index * kFloatLanes),
        count_(std::clamp<Index>(panel.row_count - vector_index * kFloatLanes, 0, kFloatLanes)),
        is_contiguous_(count_ == kFloatLanes && offsets_[kFloatLanes - 1] - offsets_[0] == kFloatLanes - 1) {}

  Index count() const { return count_; }
  unsigned valid_mask() const { return (1U << count_) - 1; }
  std::int32_t operator[](Index lane) const { return offsets_[lane]; }

  template <class T>
  EIGENMEANS_INLINE Vector<T> read(const T* array) const {
    if (is_contiguous_) return load(array + offsets_[0]);
    return generate_vector<Vector<T>>([&](Index lane) { return array[offsets_[lane]]; });
  }

  template <class V>
  EIGENMEANS_INLINE void write(LaneType<V>* array, V values) const {
    if (is_contiguous_) return store(array + offsets_[0], values);
    EIGENMEANS_UNROLL
    for (Index lane = 0; lane < kFloatLanes; ++lane) array[offsets_[lane]] = values[lane];
  }

 private:
  const std::int32_t* offsets_;
  Index count_;
  bool is_contiguous_;
};

template <class F>
EIGENMEANS_INLINE void for_each_set_bit(unsigned bits, F body) {
  for (; bits != 0; bits &= bits - 1) body(Index{__builtin_ctz(bits)});
}

}  // namespace eigenmeans
