// The weight, mean and scatter of each cluster, updated incrementally from the label changes.
#pragma once

#include "kmeans/assignment/label_moves.hpp"
#include "kmeans/lloyd/assignment_step.hpp"
#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

// The sums of a cluster are taken about a nearby reference point, so a large offset in the data causes no
// cancellation. They are recomputed about the mean when the terms that were added and removed exceed the
// remaining sum by a factor of kMaxCancellation.
class ClusterStatistics final : public ClusterSummary {
 public:
  ClusterStatistics(const RowSource& rows, const Label* labels, const Centers& reference_points,
                    const Executor& executor);

  // Moves rows between the sums. `labels` must already hold the new labels.
  void apply_moves(const LabelMoves& moves, const Executor& executor);

  Index cluster_count() const { return reference_points_.row_count(); }
  bool is_empty(Index c) const override { return totals_[c][layout_.row_count_offset] == 0; }
  bool has_changed(Index c) const override { return has_changed_[c] != 0; }
  double row_count(Index c) const { return totals_[c][layout_.row_count_offset]; }
  double weight(Index c) const override {
    return totals_[c][layout_.weights_offset] - totals_[c][layout_.weights_offset + 1];
  }
  // The weighted sum of squared distances to the mean.
  double scatter(Index c) const { return scatter_[c]; }
  double compute_inertia(Index c, const double* center) const override;
  void compute_mean(Index c, double* out) const override;

 private:
  template <class F>
  void accumulate(Index block_count, Index pair_count, const Executor& executor, F for_each_pair);
  void add_rows(const std::vector<char>& is_selected, const Executor& executor);
  void recompute_inaccurate_clusters(const Executor& executor);
  bool try_update_scatter(Index c, int round);
  DoubleVector compute_mean_offset(Index c, Index j, double inverse_weight) const;

  const RowSource& rows_;
  const Label* labels_;
  AccumulatorLayout layout_;
  Centers reference_points_;
  std::unique_ptr<ExactKernels> exact_kernels_;
  Matrix<double> totals_;
  std::vector<double> scatter_;
  std::vector<char> has_changed_;
};

}  // namespace eigenmeans
