// The choices that determine how a matrix product rounds: its kernel and its summation blocks. They depend on
// shapes, layouts and fixed constants only, never on tuning/ or on the thread count.
#pragma once

#include <algorithm>
#include <cstdint>
#include <variant>

#include "kernels/spmm_unpacked.hpp"
#include "kernels/tile.hpp"
#include "matrix/matrix_view.hpp"

namespace eigenmeans {

enum class ProductKernel : std::uint8_t {
  kGemm,          // register tiles on a packed copy of b
  kGemmInPlace,   // register tiles on a row-major b, for few rows of a
  kGemmUnpacked,  // dot products, for few columns of b or few rows of a
  kGemv,          // float64 dot products with a column-major b, for one row of a at a time
  kSpmm,          // sparse a, and a row-major copy of b
  kSpmmUnpacked   // sparse a with few entries, and a column-major b
};

// Up to these row counts, reading b in place is at least as fast as preparing it.
constexpr Index kMaxGemvRows = 4;
constexpr Index kMaxGemmInPlaceRows = 64;

// Returns the nominal cycles of compute_dot_products() for one row of `length` values.
template <class T>
double estimate_dot_work(Index length, Index vector_count) {
  constexpr double kHorizontalSumWork = 2.5;
  constexpr double kWorkPerLoad = 0.7;
  return static_cast<double>(vector_count) *
         (kHorizontalSumWork + kWorkPerLoad * static_cast<double>(length) / kLanes<T>);
}

// Returns the nominal cycles of register tiles for `row_count` rows and `vector_count` vectors of columns.
inline double estimate_tile_work(Index row_count, Index depth, Index vector_count) {
  constexpr double kMultiplyAddsPerCycle = 2;
  return static_cast<double>(row_count * depth * vector_count) / kMultiplyAddsPerCycle;
}

// Returns the kernel for the product a b with a result of type T.
template <class T>
ProductKernel select_product_kernel(const MatrixView& a, const DenseView& b) {
  const DenseView b_columns = b.transposed();
  if (const auto* sparse = std::get_if<SparseView>(&a))
    return should_use_spmm_unpacked(*sparse, b_columns) ? ProductKernel::kSpmmUnpacked : ProductKernel::kSpmm;
  const auto& dense = std::get<DenseView>(a);
  const Index depth = b.row_count;
  const Index width = b.column_count;
  // gemm_in_place() has no summation blocks, so it is limited to a short inner dimension.
  if (dense.row_count <= kMaxGemmInPlaceRows && depth <= width && b.has_contiguous_rows_of<T>() &&
      width >= kStripWidth<T>)
    return ProductKernel::kGemmInPlace;
  // Dot products need a horizontal sum per output, which only a long inner dimension amortizes.
  if (depth < width) return ProductKernel::kGemm;
  if (dense.row_count <= kMaxGemvRows &&
      (b_columns.has_contiguous_rows_of<float>() || b_columns.has_contiguous_rows_of<double>()))
    return ProductKernel::kGemv;
  if (!dense.has_contiguous_rows_of<T>() || depth < kLanes<T>) return ProductKernel::kGemm;
  constexpr Index kDotTileRows = 4;
  constexpr double kPackingWorkPerValue = 1;
  const double dot_work =
      static_cast<double>(round_up(dense.row_count, kDotTileRows)) * estimate_dot_work<T>(depth, width);
  const double tile_work = estimate_tile_work(dense.row_count, depth, ceil_div(width, kLanes<T>)) +
                           kPackingWorkPerValue * static_cast<double>(depth * width);
  return dot_work < tile_work ? ProductKernel::kGemmUnpacked : ProductKernel::kGemm;
}

// The summation order of gemm() for a right operand of `depth` x `width`.
struct GemmPartition {
  Index depth_block_size;  // the terms that a tile sums before it adds them to the result
  Index dot_column_count;  // the last columns of the result, which are computed as dot products
};

template <class T>
GemmPartition choose_gemm_partition(Index depth, Index width, bool is_left_column_major) {
  // With several strips, a block of one strip stays in a 32 KiB L1 cache. With one strip, the left operand is
  // read once, so a block is long in its contiguous direction.
  constexpr Index kMultiStripBlockSize = 256;
  constexpr Index kRowMajorBlockSize = 2048;
  constexpr Index kColumnMajorBlockSize = 48;
  const Index single_strip_block_size = is_left_column_major ? kColumnMajorBlockSize : kRowMajorBlockSize;
  const Index block_size =
      std::min(depth, width > kStripWidth<T> ? kMultiStripBlockSize : single_strip_block_size);

  // Columns that fill only a small part of the last vector are faster as dot products.
  const Index remainder = width % kLanes<T>;
  const Index last_block_size = (depth - 1) % block_size + 1;
  const bool use_dots = !is_left_column_major && width > 2 * kLanes<T> && last_block_size >= kLanes<T> &&
                        estimate_dot_work<T>(block_size, remainder) < estimate_tile_work(1, block_size, 1);
  return {block_size, use_dots ? remainder : 0};
}

}  // namespace eigenmeans
