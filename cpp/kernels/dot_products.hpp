// Dot products of up to one vector of rows with a few dense vectors. Nothing is packed and every lane is
// used, so this is faster than the register tile if the rows are long relative to the number of vectors.
#pragma once

#include "kernels/tile.hpp"

namespace eigenmeans {

// The number of vectors whose accumulators fit in registers during one pass over the rows.
constexpr int kMaxDotVectors = kVectorRegisterCount == 32 ? 8 : 4;

enum class DotTerm : std::uint8_t { kProducts, kProductsAndSquares, kSquaredDifferences };

// Calls epilogue(i, totals) for each i < `vector_count`. Lane m < `row_count` of `totals` is the sum of the
// terms of row m and vector i, which starts at vectors[i * vector_stride]. With kProductsAndSquares, the
// squared norms of the rows follow as i = `vector_count`. load_row(m, j) loads the SIMD vector at column j of
// row m, and must be inlined. It is also called for up to three values of m past `row_count`. Requires
// row_count <= kLanes<T> <= length.
template <DotTerm Kind = DotTerm::kProducts, class T, class LoadRow, class Epilogue>
EIGENMEANS_INLINE void compute_dot_products(LoadRow load_row, Index row_count, const T* vectors,
                                            Index vector_stride, Index vector_count, Index length,
                                            Epilogue epilogue) {
  EIGENMEANS_ASSERT(row_count <= kLanes<T> && length >= kLanes<T>);
  using V = Vector<T>;
  constexpr Index kLaneCount = kLanes<T>;
  // Squared differences are computed for many vectors. There, a tile of four rows saves more loads than a
  // wider tile.
  constexpr int kMaxTileVectors =
      Kind == DotTerm::kSquaredDifferences ? std::min(kMaxDotVectors, 6) : kMaxDotVectors;
  for_each_tile<kMaxTileVectors>(vector_count, [&](Index first, auto size) {
    constexpr int kTileVectors = decltype(size)::value;
    constexpr int kSumsPerRow = kTileVectors + int{Kind == DotTerm::kProductsAndSquares};
    constexpr int kTileRows = 4 * kSumsPerRow + 7 <= kVectorRegisterCount && kLaneCount >= 4 ? 4 : 2;
    V row_totals[kSumsPerRow][kLaneCount];
    if (row_count < kLaneCount) std::memset(row_totals, 0, sizeof(row_totals));
    for (Index lane = 0; lane < row_count; lane += kTileRows) {
      V totals[kTileRows][kSumsPerRow] = {};
      const auto accumulate = [&](Index j, auto apply_mask) __attribute__((always_inline)) {
        V x[kTileRows];
        EIGENMEANS_UNROLL
        for (int m = 0; m < kTileRows; ++m) x[m] = apply_mask(load_row(lane + m, j));
        EIGENMEANS_UNROLL
        for (int n = 0; n < kSumsPerRow; ++n) {
          const V y = n < kTileVectors ? load(vectors + (first + n) * vector_stride + j) : V{};
          EIGENMEANS_UNROLL
          for (int m = 0; m < kTileRows; ++m) {
            if constexpr (Kind == DotTerm::kSquaredDifferences) {
              totals[m][n] += (x[m] - apply_mask(y)) * (x[m] - apply_mask(y));
            } else {
              totals[m][n] += x[m] * (n < kTileVectors ? y : x[m]);
            }
          }
        }
      };
      Index j = 0;
      for (; j + kLaneCount <= length; j += kLaneCount) accumulate(j, [](V x) { return x; });
      // The last load is shifted back to end at `length`, and its overlap with the previous load is masked.
      if (j < length)
        accumulate(length - kLaneCount,
                   [&](V x) { return mask_first_lanes<V>(j + kLaneCount - length) ? V{} : x; });
      EIGENMEANS_UNROLL
      for (int n = 0; n < kSumsPerRow; ++n) {
        EIGENMEANS_UNROLL
        for (int m = 0; m < kTileRows; ++m) row_totals[n][lane + m] = totals[m][n];
      }
    }
    for (Index n = 0; n < kSumsPerRow; ++n)
      epilogue(n < kTileVectors ? first + n : vector_count, reduce_sum_each(row_totals[n]));
  });
}

}  // namespace eigenmeans
