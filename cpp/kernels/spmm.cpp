#include "kernels/spmm.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/reduce.hpp"
#include "kernels/sparse_row_product.hpp"
#include "kernels/tile.hpp"

namespace eigenmeans {

namespace {

// Calls body(first_column, totals) with `row` of a b + bias, up to four vectors at a time.
template <class F>
EIGENMEANS_INLINE void multiply_sparse_row(const SparseView& a, Index row, const Matrix<double>& b,
                                           const double* bias, F body) {
  for_each_tile<4>(b.stride() / kLanes<double>, [&](Index vector, auto size) {
    constexpr int kSize = decltype(size)::value;
    const Index first = vector * kLanes<double>;
    DoubleVector totals[kSize];
    for (Index n = 0; n < kSize; ++n) totals[n] = load(bias + first + n * kLanes<double>);
    a.visit_typed([&](auto* values, auto* indices) {
      accumulate_sparse_row_product(
          {a.row_offset(row), a.row_offset(row + 1)}, [&](Index i) { return static_cast<double>(values[i]); },
          [&](Index i, Index n) { return load(b[indices[i]] + first + n * kLanes<double>); }, totals);
    });
    body(first, totals);
  });
}

// Returns the nominal cycles per row of a b. It fixes the partition of apply_normal_operator().
double estimate_spmm_work_per_row(const SparseView& a, const Matrix<double>& b) {
  // Both are per vector of columns of b.
  constexpr double kWorkPerRow = 20;
  constexpr double kWorkPerEntry = 3;
  return (kWorkPerRow +
          kWorkPerEntry * static_cast<double>(a.entry_count) / static_cast<double>(a.row_count)) *
         static_cast<double>(b.stride()) / kLanes<double>;
}

}  // namespace

template <class T>
void spmm(const SparseView& a, const Matrix<double>& b, const double* bias, T* out,
          const Executor& executor) {
  executor.parallel_for_ranges(
      a.row_count, estimate_spmm_work_per_row(a, b), [&](Index first, Index end, int /*thread*/) {
        Matrix<double> result(1, b.column_count());
        for (Index row = first; row < end; ++row) {
          multiply_sparse_row(a, row, b, bias, [&](Index column, const auto& totals) {
            std::memcpy(result[0] + column, totals, sizeof(totals));
          });
          std::transform(result[0], result[0] + b.column_count(), out + row * b.column_count(),
                         [](double x) { return static_cast<T>(x); });
        }
        check_finite(out + first * b.column_count(), (end - first) * b.column_count());
      });
}

Matrix<double> apply_normal_operator(const SparseView& a, const double* weights, const Matrix<double>& b,
                                     const double* bias, const Executor& executor) {
  const double work = 2 * static_cast<double>(a.row_count) * estimate_spmm_work_per_row(a, b);
  return sum_partitions(a.row_count, b.row_count(), b.column_count(), work, executor,
                        [&](Range rows, Matrix<double>& result, const Executor& inner_executor) {
                          for (Index row = rows.first; row < rows.end; ++row) {
                            if (row % 4096 == 0) inner_executor.throw_if_cancelled();
                            const double weight = get_weight(weights, row);
                            multiply_sparse_row(a, row, b, bias, [&](Index column, const auto& totals) {
                              a.for_each_entry(row, [&](Index j, double x) {
                                double* destination = result[j] + column;
                                for (const DoubleVector& total : totals) {
                                  store(destination, load(destination) + weight * x * total);
                                  destination += kLanes<double>;
                                }
                              });
                            });
                          }
                        });
}

template void spmm(const SparseView&, const Matrix<double>&, const double*, float*, const Executor&);
template void spmm(const SparseView&, const Matrix<double>&, const double*, double*, const Executor&);

}  // namespace eigenmeans
