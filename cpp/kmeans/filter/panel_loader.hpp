// The interface that reads dense rows into panels, and its helper functions.
#pragma once

#include "kmeans/common/shift_scale.hpp"
#include "kmeans/filter/distance_filter.hpp"
#include "simd/prefetch.hpp"

namespace eigenmeans {

// kPanelRows dense rows in float32, after the ShiftScale.
struct DensePanel {
  FloatVector squared_norm[kPanelVectors] = {};
  Buffer<float> values;  // kPanelRows values for each column, or for each center
  PrefetchCursor
      prefetch_cursor;  // the memory of the next panel, which is prefetched while this one is scored
};

// Transposes one vector of rows, and calls consume_column(j, vector) for each j in `columns`.
// load_row_vector(lane, j, used_lanes) returns the 32-bit values of row `lane` from column j on, of which
// only the first `used_lanes` are needed.
template <class F, class Consumer>
EIGENMEANS_INLINE void transpose_rows(Range columns, F load_row_vector, Consumer consume_column) {
  const auto transpose_block = [&](Index j, auto used_lanes, Index count) __attribute__((always_inline)) {
    decltype(load_row_vector(0, j, used_lanes)) block[kFloatLanes];
    EIGENMEANS_UNROLL
    for (Index lane = 0; lane < kFloatLanes; ++lane) block[lane] = load_row_vector(lane, j, used_lanes);
    transpose(block);
    EIGENMEANS_UNROLL
    for (Index column = 0; column < decltype(used_lanes)::value; ++column) {
      if (column < count) consume_column(j + column, block[column]);
    }
  };
  Index j = columns.first;
  for (; j + kFloatLanes <= columns.end; j += kFloatLanes)
    transpose_block(j, std::integral_constant<Index, kFloatLanes>{}, kFloatLanes);
  const Index remainder = columns.end - j;
  if (remainder > kFloatLanes / 2) {
    transpose_block(j, std::integral_constant<Index, kFloatLanes>{}, remainder);
  } else if (remainder > kFloatLanes / 4) {
    transpose_block(j, std::integral_constant<Index, kFloatLanes / 2>{}, remainder);
  } else if (remainder > 0) {
    transpose_block(j, std::integral_constant<Index, kFloatLanes / 4>{}, remainder);
  }
}

// Prefetches the rows of the next panel, each of `length` elements. If they are nearly contiguous, the tiles
// interleave the prefetches with their arithmetic through the prefetch cursor. The rows are prefetched at
// once if they are scattered, or if they are too short for the hardware prefetcher and the tiles of the
// previous panel issued too few prefetches to cover a panel.
template <class T>
EIGENMEANS_INLINE void prefetch_next_panel(const RowList& rows, const T* data, Index stride, Index length,
                                           DensePanel& panel) {
  constexpr Index kMinHardwarePrefetchBytes = 256;  // the row length that the hardware prefetcher follows
  const Index row_bytes = length * Index{sizeof(T)};
  const bool is_interleaved =
      row_bytes >= kMinHardwarePrefetchBytes ||
      (row_bytes >= PrefetchCursor::kCacheLineBytes &&
       panel.prefetch_cursor.requested_lines * PrefetchCursor::kCacheLineBytes >= kPanelRows * row_bytes);
  const Range range = rows.get_prefetch_range();
  const PrefetchCursor cursor =
      PrefetchCursor::from_range(data + range.first * stride, data + range.end * stride);
  panel.prefetch_cursor = is_interleaved ? cursor : PrefetchCursor{};
  if (range.size() > 0 && is_interleaved) return;
  if (range.size() > 0 && stride <= 2 * length) {
    for (const char* line = cursor.next; line < cursor.end; line += PrefetchCursor::kCacheLineBytes)
      __builtin_prefetch(line, 0, 2);
    return;
  }
  for (Index i = 0; i < rows.prefetch_count; ++i)
    prefetch(data + (rows.base_row + rows.offsets[kPanelRows + i]) * stride, length);
}

// Squared norms are summed in blocks of this many columns, so that their rounding error grows slowly with the
// column count.
constexpr Index kNormBlockSize = 32;

// Reads dense rows of one element type, applies a ShiftScale and converts them to float32.
class PanelLoader {
 public:
  virtual ~PanelLoader() = default;

  // Sets `panel.squared_norm`, and `panel.values` to the transposed rows, with capacity for 3 padding
  // columns.
  virtual void load_float32(const ShiftScale& shift_scale, const RowList& rows, DensePanel& panel) const = 0;
  // Sets `panel.squared_norm`, and `panel.values` to the dot products of the rows with `count` centers that
  // are `stride` floats apart.
  virtual void load_dot_products(const ShiftScale& shift_scale, const RowList& rows, const float* centers,
                                 Index stride, Index count, DensePanel& panel) const = 0;
  // Returns a bound on the scaled distance by which loading displaces a row, excluding the rounding of x -
  // origin.
  virtual float get_rounding_error(const ShiftScale& shift_scale) const = 0;
};

}  // namespace eigenmeans
