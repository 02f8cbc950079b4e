// Sums of the distances between rows, cluster by cluster.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/tile.hpp"
#include "kmeans/common/rows_by_label.hpp"
#include "kmeans/dataset/dataset.hpp"
#include "kmeans/metrics/sparse_distances.hpp"
#include "matrix/compact_csr.hpp"

namespace eigenmeans {

// Sums the distances from a strip of rows (one row per SIMD lane) to the rows of each cluster. Row indices
// refer to the order of `rows_by_label`.
template <class T>
class DenseDistanceSums {
 public:
  static constexpr Index kRows = kStripWidth<T>;

  DenseDistanceSums(const Dataset& data, const RowsByLabel& rows_by_label, bool is_squared,
                    const Executor& executor)
      : rows_by_label_(rows_by_label),
        is_squared_(is_squared),
        column_count_(data.row_source().column_count()),
        points_(round_up(data.row_source().row_count(), kRows) * column_count_) {
    // Scaling by a power of two does not change a silhouette, and keeps the squares in range.
    const Index n = data.row_source().row_count();
    std::fill(&points_[n * column_count_], &points_[points_.size()], T{});
    executor.parallel_for_ranges(
        n, static_cast<double>(20 + column_count_), [&](Index first, Index end, int /*thread*/) {
          Matrix<double> point(1, column_count_);
          for (Index i = first; i < end; ++i) {
            data.row_source().read(&rows_by_label.row_indices[i], 1, point);
            for (Index j = 0; j < column_count_; ++j)
              points_[i * column_count_ + j] = static_cast<T>(point[0][j] * data.shift_scale().scale);
          }
        });
  }

  // For each cluster c with rows in `other_rows`, calls on_cluster(c, totals), where totals[i] is the sum of
  // the distances from row `first` + i to those rows. If `transposed_sums` is not null, also adds the
  // distances from each row r of `other_rows` to the strip's rows of cluster c to (*transposed_sums)[r][c].
  template <class F>
  void sum_strip(Index first, Range other_rows, F on_cluster,
                 Matrix<double>* transposed_sums = nullptr) const {
    Buffer<T> strip(column_count_ * kRows);
    DenseView::row_major(&points_[first * column_count_], kRows, column_count_, column_count_)
        .transposed()
        .read({0, column_count_}, {0, kRows}, strip.data(), kRows);
    rows_by_label_.for_each_cluster_range(other_rows, [&](Index c, Range cluster_rows) {
      double totals[kRows] = {};
      for (Index start = cluster_rows.first; start < cluster_rows.end; start += kBlockRows) {
        const Range block{start, std::min(start + kBlockRows, cluster_rows.end)};
        Vector<T> sums[kStripVectors] = {};
        Distances distances;
        const auto accumulate_columns = [&](Range columns, auto epilogue) __attribute__((always_inline)) {
          for_each_tile<kVectorRegisterCount == 32 ? 5 : 4>(block.size(), [&](Index i, auto size) {
            compute_tile<size, kStripVectors>(
                BroadcastOperand<T>{&points_[(start + i) * column_count_ + columns.first], column_count_, 1},
                &strip[columns.first * kRows], kRows, columns.size(),
                [](Index, Index) { return Vector<T>{}; }, AddSquaredDifference{},
                [&](Index m, Index n, Vector<T> total) {
                  epilogue(distances[i + m][n], n, columns.first > 0 ? total + distances[i + m][n] : total);
                });
          });
        };
        Index j = 0;
        for (; j + 2 * kBlockColumns <= column_count_; j += kBlockColumns)
          accumulate_columns({j, j + kBlockColumns},
                             [](Vector<T>& partial, Index /*n*/, Vector<T> total) { partial = total; });
        accumulate_columns({j, column_count_}, [&](Vector<T>& distance, Index n, Vector<T> total) {
          sums[n] += distance = is_squared_ ? total : sqrt(total);
        });
        for (Index i = 0; i < kRows; ++i) totals[i] += sums[i / kLanes<T>][i % kLanes<T>];
        if (transposed_sums != nullptr) add_transposed_sums(first, block, distances, *transposed_sums);
      }
      on_cluster(c, totals);
    });
  }

 private:
  static constexpr Index kBlockRows = 96;      // a block is summed in T, and the blocks in float64
  static constexpr Index kBlockColumns = 256;  // a strip of this many columns stays in the cache
  using Distances = Vector<T>[kBlockRows][kStripVectors];

  void add_transposed_sums(Index first, Range block, const Distances& distances,
                           Matrix<double>& transposed_sums) const {
    rows_by_label_.for_each_cluster_range({first, first + kRows}, [&](Index c, Range cluster_rows) {
      for (Index i = 0; i < block.size(); ++i) {
        Vector<T> total{};
        for (Index n = 0, sorted_index = first; n < kStripVectors; ++n, sorted_index += kLanes<T>) {
          const auto is_in_cluster = mask_first_lanes<Vector<T>>(cluster_rows.end - sorted_index) &
                                     ~mask_first_lanes<Vector<T>>(cluster_rows.first - sorted_index);
          total += is_in_cluster ? distances[i][n] : Vector<T>{};
        }
        transposed_sums[block.first + i][c] += reduce_sum(total);
      }
    });
  }

  const RowsByLabel& rows_by_label_;
  bool is_squared_;
  Index column_count_;
  Buffer<T> points_;
};

// The same for sparse rows. A strip is densified in the columns where it has entries. All other columns map
// to one shared row of zeros.
class SparseDistanceSums {
 public:
  static constexpr Index kVectors = 4;
  static constexpr Index kRows = kVectors * kLanes<double>;

  SparseDistanceSums(const Dataset& data, const RowsByLabel& rows_by_label, bool is_squared)
      : rows_(data.row_source().sparse_view(), data.row_source().row_scales(), rows_by_label.row_indices),
        row_count_(data.row_source().row_count()),
        rows_by_label_(rows_by_label),
        is_squared_(is_squared),
        squared_norms_(row_count_ + kRows, 0.0) {
    for (Index i = 0; i < row_count_; ++i) {
      for (const auto* entry = rows_.begin(i); entry < rows_.end(i); ++entry)
        squared_norms_[i] += entry->value * entry->value;
    }
  }

  template <class F>
  void sum_strip(Index first, Range other_rows, F on_cluster) const {
    const Strip strip(rows_, {first, std::min(first + kRows, row_count_)});
    rows_by_label_.for_each_cluster_range(other_rows, [&](Index c, Range cluster_rows) {
      DoubleVector sums[kVectors] = {};
      for (Index i = cluster_rows.first; i < cluster_rows.end; ++i) {
        DoubleVector squares[kVectors];
        compute_squared_distances(strip, i, squares);
        for (Index n = 0; n < kVectors; ++n) sums[n] += is_squared_ ? squares[n] : sqrt(squares[n]);
      }
      double totals[kRows];
      std::memcpy(totals, sums, sizeof(totals));
      on_cluster(c, totals);
    });
  }

 private:
  struct Strip {
    Strip(const CompactCsr& matrix, Range strip_rows)
        : rows(strip_rows),
          slots(matrix.column_count(), 0),
          table(1 + std::min(matrix.column_count(),
                             matrix.row_offsets[rows.end] - matrix.row_offsets[rows.first]),
                kRows) {
      std::int32_t used_column_count = 0;
      for (Index i = rows.first; i < rows.end; ++i) {
        for (const auto* entry = matrix.begin(i); entry < matrix.end(i); ++entry) {
          if (slots[entry->compact_column] == 0) slots[entry->compact_column] = ++used_column_count;
          table[slots[entry->compact_column]][i - rows.first] = entry->value;
        }
      }
    }

    Range rows;
    Buffer<std::int32_t> slots;  // per column, its row in `table`
    Matrix<double> table;
  };

  EIGENMEANS_INLINE void compute_squared_distances(const Strip& strip, Index row,
                                                   DoubleVector (&squares)[kVectors]) const {
    const auto* entries = rows_.entries.data();
    compute_sparse_squared_distances(
        {rows_.row_offsets[row], rows_.row_offsets[row + 1]}, [&](Index i) { return entries[i].value; },
        squared_norms_[row],
        [&](Index i, Index n) {
          return load(strip.table[0] + strip.slots[entries[i].compact_column] * kRows + n * kLanes<double>);
        },
        &squared_norms_[strip.rows.first], strip.rows.size(),
        [&](Index i) { return compute_direct_distance(row, strip.rows.first + i); }, squares);
  }

  double compute_direct_distance(Index a, Index b) const {
    const auto* x = rows_.begin(a);
    const auto* y = rows_.begin(b);
    double total = 0;
    while (x < rows_.end(a) || y < rows_.end(b)) {
      const Index x_column = x < rows_.end(a) ? x->compact_column : rows_.column_count();
      const Index y_column = y < rows_.end(b) ? y->compact_column : rows_.column_count();
      const double difference =
          (x_column <= y_column ? x++->value : 0) - (y_column <= x_column ? y++->value : 0);
      total += difference * difference;
    }
    return total;
  }

  CompactCsr rows_;
  Index row_count_;
  const RowsByLabel& rows_by_label_;
  bool is_squared_;
  Buffer<double> squared_norms_;
};

}  // namespace eigenmeans
