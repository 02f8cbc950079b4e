// Dense products that do not pack their operands, for shapes where packing costs more than it saves.
// select_product_kernel() states their preconditions. All write a row-major result without padding, and throw
// NonFiniteError unless it is finite.
#pragma once

#include "kernels/dot_products.hpp"
#include "kernels/product_kernel.hpp"
#include "kernels/product_transform.hpp"
#include "kernels/vector_ops.hpp"
#include "matrix/operand.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// out = (a - shift) b * output_factors + bias by dot products, where the rows of `b_columns` are the columns
// of b. `shift` is rounded to T. Each of the three arrays may be null.
template <class T>
void gemm_unpacked(const DenseView& a, const double* shift, const Operand<T>& b_columns,
                   const double* output_factors, const double* bias, T* out, const Executor& executor) {
  EIGENMEANS_ASSERT(a.has_contiguous_rows_of<T>());
  constexpr Index kBlockRows = kLanes<T>;
  constexpr Index kPrefetchBytes = 8192;  // far enough ahead to cover the memory latency
  const Index depth = a.column_count;
  const Index width = b_columns.row_count();
  Matrix<T> b_copy(b_columns.is_usable_in_place() ? 0 : width, depth);
  if (b_copy.row_count() > 0) b_columns.read({0, width}, {0, depth}, b_copy[0], b_copy.stride());
  const DenseView b_view = b_copy.row_count() > 0 ? make_view(b_copy) : b_columns.view();
  Buffer<T> shift_buffer(depth, T{});
  T* const rounded_shift = shift_buffer.data();
  if (shift != nullptr)
    std::transform(shift, shift + depth, rounded_shift, [](double x) { return static_cast<T>(x); });
  const Index prefetch_offset =
      std::max(kBlockRows, kPrefetchBytes / Index{sizeof(T)} / depth) * a.row_stride;

  const auto compute_block = [&](Range row_range, Range columns) {
    for (Index first = row_range.first; first < row_range.end; first += kBlockRows) {
      const Index count = std::min(kBlockRows, row_range.end - first);
      const T* rows[kBlockRows];
      for (Index lane = 0; lane < kBlockRows; ++lane)
        rows[lane] = a.row<T>(first + std::min(lane, count - 1));
      const auto load_shifted = [&rows, rounded_shift, prefetch_offset](Index lane, Index j)
                                    __attribute__((always_inline)) {
                                      __builtin_prefetch(rows[lane] + j + prefetch_offset, 0, 2);
                                      return load(rows[lane] + j) - load(rounded_shift + j);
                                    };
      const auto store_column = [&](Index offset, Vector<T> products) {
        const Index column = columns.first + offset;
        const Vector<T> results = products * static_cast<T>(get_weight(output_factors, column)) +
                                  static_cast<T>(bias != nullptr ? bias[column] : 0);
        for (Index i = 0; i < count; ++i) out[(first + i) * width + column] = results[i];
      };
      compute_dot_products(load_shifted, count, b_view.row<T>(columns.first), b_view.row_stride,
                           columns.size(), depth, store_column);
    }
  };
  // The threads split the longer dimension of the result.
  if (a.row_count >= width) {
    executor.parallel_for_blocks(a.row_count, kBlockRows, estimate_dot_work<T>(depth, width + 1),
                                 [&](Range rows, int /*thread*/) {
                                   compute_block(rows, {0, width});
                                   check_finite(out + rows.first * width, rows.size() * width);
                                 });
    return;
  }
  executor.parallel_for_blocks(
      width, 2 * kLanes<T>, estimate_dot_work<T>(depth, a.row_count),
      [&](Range columns, int /*thread*/) { compute_block({0, a.row_count}, columns); });
  check_finite(out, a.row_count * width);
}

// The transformed product in float64 arithmetic, one row at a time. The rows of `b_columns` are the columns
// of b, and are arrays of B.
template <class B, class T>
void gemv(const DenseView& a, const DenseView& b_columns, const ProductTransform& transform, T* out) {
  EIGENMEANS_ASSERT(b_columns.has_contiguous_rows_of<B>());
  const Index depth = a.column_count;
  const Index width = b_columns.row_count;
  Matrix<double> row_buffer(1, depth);
  double* const x = row_buffer[0];
  for (Index row = 0; row < a.row_count; ++row) {
    a.read({row, row + 1}, {0, depth}, x, depth);
    shift_and_scale_rows(x, 1, depth, transform.shift, transform.input_scaling);
    for (Index column = 0; column < width; ++column) {
      const double product =
          sum_unpadded_terms(b_columns.row<B>(column), depth,
                             [&](Index j, DoubleVector values) { return values * load(x + j); });
      out[row * width + column] = static_cast<T>(transform.apply_to_output(product, column));
    }
  }
  check_finite(out, a.row_count * width);
}

// The transformed product by register tiles that read the rows of `b` in place.
template <class T>
void gemm_in_place(const DenseView& a, const DenseView& b, const ProductTransform& transform, T* out,
                   const Executor& executor) {
  EIGENMEANS_ASSERT(b.has_contiguous_rows_of<T>() && b.column_count >= kStripWidth<T>);
  const Index depth = b.row_count;
  const Index width = b.column_count;
  Buffer<T> a_copy(a.row_count * depth);
  a.read({0, a.row_count}, {0, depth}, a_copy.data(), depth);
  shift_and_scale_rows(a_copy.data(), a.row_count, depth, transform.shift, transform.input_scaling);
  const ColumnFactors output_factors(transform.output_scaling, width);
  const double* const factors = output_factors.data();
  const double* const bias = transform.bias;
  const auto load_rounded = [](const double* values) {
    if constexpr (std::is_same_v<T, float>) {
      return narrow_to_float(load(values), load(values + kLanes<double>));
    } else {
      return load(values);
    }
  };
  // A partial last strip is shifted back to end at `width`. It belongs to the task of the strip that it
  // overlaps.
  const Index strip_count = width / kStripWidth<T>;
  constexpr Index kLoadOverheadRows = 4;  // reading b costs as much as this many more rows
  const double cycles_per_strip = estimate_tile_work(a.row_count + kLoadOverheadRows, depth, kStripVectors);
  executor.parallel_for_ranges(strip_count, cycles_per_strip, [&](Index first, Index end, int /*thread*/) {
    const Index end_column = end == strip_count ? width : end * kStripWidth<T>;
    for (Index next_column = first * kStripWidth<T>; next_column < end_column;
         next_column += kStripWidth<T>) {
      const Index first_column = std::min(next_column, width - kStripWidth<T>);
      compute_strip_tiles(
          BroadcastOperand<T>{a_copy.data(), depth, 1}, a.row_count, b.row<T>(0) + first_column, b.row_stride,
          kStripVectors, depth, [](Index, Index) { return Vector<T>{}; }, MultiplyAdd{},
          [=](Index m, Index n, Vector<T> total) {
            const Index column = first_column + n * kLanes<T>;
            if (factors != nullptr) total *= load_rounded(factors + column);
            if (bias != nullptr) total += load_rounded(bias + column);
            store(out + m * width + column, total);
          });
    }
  });
  check_finite(out, a.row_count * width);
}

}  // namespace eigenmeans
