// Products of sparse rows with dense rows that are read in place. If the sparse matrix has few entries
// relative to its column count, this is faster than transposing the dense matrix for spmm().
#pragma once

#include "kernels/sparse_row_product.hpp"
#include "matrix/dense_view.hpp"
#include "matrix/sparse_view.hpp"
#include "simd/intrinsics.hpp"

namespace eigenmeans {

// The fixed cost of a sparse row equals that of this many entries.
constexpr Index kSparseRowOverheadEntries = 8;

// The choice changes the rounding, so its constants are fixed.
inline bool should_use_spmm_unpacked(const SparseView& view, const DenseView& dense_rows) {
  constexpr Index kMaxEntriesPerColumn = 8;
  return view.entry_count + kSparseRowOverheadEntries * view.row_count <
             kMaxEntriesPerColumn * view.column_count &&
         (dense_rows.has_contiguous_rows_of<float>() || dense_rows.has_contiguous_rows_of<double>());
}

// products[lane][row] = the sum over the entries i of `row` of values[i] * load_column(column of i)[lane]
template <class F>
EIGENMEANS_INLINE void multiply_sparse_rows(const SparseView& view, const double* values,
                                            Matrix<double>& products, F load_column) {
  view.visit_typed([&](auto* /*values*/, auto* indices) {
    for (Index row = 0; row < view.row_count; ++row) {
      DoubleVector totals[1] = {};
      accumulate_sparse_row_product<2>(
          {view.row_offset(row), view.row_offset(row + 1)}, [&](Index i) { return values[i]; },
          [&](Index i, Index /*n*/) { return load_column(indices[i]); }, totals);
      for (Index lane = 0; lane < kLanes<double>; ++lane) products[lane][row] = totals[0][lane];
    }
  });
}

// Calls epilogue(i, row i of `dense_rows`, its dot product with each sparse row) for every i, on any thread.
// `values` replaces the stored values of `view`.
template <class F>
void spmm_unpacked(const SparseView& view, const double* values, const DenseView& dense_rows,
                   const Executor& executor, F epilogue) {
  constexpr Index kBlockRows = kLanes<double>;
  const Index d = view.column_count;
  // If the entries touch most columns, transposing one vector of dense rows is faster than gathering from
  // them.
  const bool transpose_blocks = 2 * view.entry_count > d;
  const auto multiply_typed = [&](auto type) {
    using T = decltype(type);
    PerThread<Buffer<T>> transposed_blocks(executor);
    const double cycles_per_dense_row = kCopyCyclesPerElement * static_cast<double>(d + view.entry_count) +
                                        static_cast<double>(kSparseRowOverheadEntries * view.row_count);
    executor.parallel_for_blocks(
        dense_rows.row_count, kBlockRows, cycles_per_dense_row, [&](Range range, int thread) {
          Matrix<double> products(kBlockRows, view.row_count);
          for (Index first = range.first; first < range.end; first += kBlockRows) {
            const Index count = std::min(kBlockRows, dense_rows.row_count - first);
            const T* row_pointers[kBlockRows];
            for (Index n = 0; n < kBlockRows; ++n)
              row_pointers[n] = dense_rows.row<T>(first + std::min(n, count - 1));
            if (transpose_blocks) {
              T* block = transposed_blocks.get(thread, d * kBlockRows).data();
              if (count < kBlockRows) std::fill_n(block, d * kBlockRows, T{});
              dense_rows.transposed().read({0, d}, {first, first + count}, block, kBlockRows);
              multiply_sparse_rows(view, values, products,
                                   [=](Index j) { return load_as_double(block + j * kBlockRows); });
            } else {
              multiply_sparse_rows(view, values, products, [&](Index j) {
                return generate_vector<DoubleVector>([&](Index lane) { return row_pointers[lane][j]; });
              });
            }
            for (Index n = 0; n < count; ++n) epilogue(first + n, row_pointers[n], products[n]);
          }
        });
  };
  if (dense_rows.is_float32()) return multiply_typed(float{});
  multiply_typed(double{});
}

}  // namespace eigenmeans
