// The interface of the float64 kernels: exact distances, and the sums over each cluster.
#pragma once

#include "matrix/buffer.hpp"

namespace eigenmeans {

struct RowCenterPair {
  Index row;
  Label center;
  bool is_removal;  // for accumulate(): whether the row is subtracted from the cluster
};

// The layout of the sums of one cluster, which are taken about a reference point a. The squares and weights
// of added and of removed rows are summed separately, because their magnitude bounds the cancellation error.
struct AccumulatorLayout {
  AccumulatorLayout(Index column_count, bool has_column_weights)
      : stored_weights_offset(round_up(column_count, kLanes<double>)),
        squares_offset(has_column_weights ? 2 * stored_weights_offset : stored_weights_offset),
        weights_offset(squares_offset + 2 * kLanes<double>),
        row_count_offset(weights_offset + 2),
        size(row_count_offset + 1) {}

  // Offset 0 holds, per column, the sum of w (x - a) over the stored entries.
  Index stored_weights_offset;  // for sparse rows: per column, the sum of w over the stored entries
  Index squares_offset;         // two vectors (added, removed) of partial sums of w |x - a|^2
  Index weights_offset;         // two sums of w (added, removed)
  Index row_count_offset;       // the number of rows
  Index size;

  void add_row(double* total, double weight, DoubleVector squared_distance, bool is_removal) const {
    double* squares = total + squares_offset + Index{is_removal} * kLanes<double>;
    store(squares, load(squares) + weight * squared_distance);
    total[weights_offset + Index{is_removal}] += weight;
    total[row_count_offset] += is_removal ? -1 : 1;
  }
};

// Float64 arithmetic between rows and one set of centers.
class ExactKernels {
 public:
  virtual ~ExactKernels() = default;

  // Writes the exact squared distance of each of the `count` pairs to `out`. These values define the labels.
  virtual void compute_distances(const RowCenterPair* pairs, Index count, double* out) const = 0;
  double compute_distance(Index row, Label center) const {
    const RowCenterPair pair{row, center, false};
    double squared_distance = 0;
    compute_distances(&pair, 1, &squared_distance);
    return squared_distance;
  }
  // Writes faster estimates of the same values, and returns a bound on their relative error.
  virtual double estimate_distances(const RowCenterPair* pairs, Index count, double* out) const {
    compute_distances(pairs, count, out);
    return 0;
  }
  // Adds or subtracts the row of each pair to totals[center], which has the AccumulatorLayout. The centers
  // are the reference points.
  virtual void accumulate(const RowCenterPair* pairs, Index count, Matrix<double>& totals) const = 0;
};

}  // namespace eigenmeans
