// Lloyd's algorithm on the rows of a Dataset, independent of the rule that labels them.
#pragma once

#include <memory>

#include "kmeans/dataset/dataset.hpp"
#include "kmeans/lloyd/cluster_statistics.hpp"
#include "kmeans/lloyd/lloyd_solver.hpp"

namespace eigenmeans {

// Holds the labels and keeps the cluster statistics consistent with them. A subclass computes the labels.
class InMemoryAssignmentStep : public AssignmentStep {
 public:
  // `data` must outlive the step.
  explicit InMemoryAssignmentStep(Dataset& data) : data_(data), labels_(data.row_source().row_count()) {}

  FeatureSpace feature_space() const final { return data_.row_source().feature_space(); }
  void assign(const Centers& centers, const Centers& effective_centers,
              const std::vector<double>& squared_shifts, const Executor& executor) final;
  const ClusterStatistics& clusters() const final { return *statistics_; }
  Matrix<double> find_reseed_rows(const Centers& next_centers, Index requested_count,
                                  const Executor& executor) final;

  Dataset& data() const { return data_; }
  const Label* labels() const { return labels_.data(); }
  // The step cannot be used afterward.
  Buffer<Label> release_labels() { return std::move(labels_); }

 private:
  // Discards the state of earlier calls, and writes one label per row. `labels` is the same buffer in every
  // call.
  virtual void initialize_labels(const Centers& centers, Label* labels, const Executor& executor) = 0;
  // Updates that buffer after the centers have moved, and returns the label changes.
  virtual const LabelMoves& update_labels(const Centers& centers, const std::vector<double>& squared_shifts,
                                          const Executor& executor) = 0;

  Dataset& data_;
  Buffer<Label> labels_;
  std::unique_ptr<ClusterStatistics> statistics_;
};

// A solver together with the step that it runs. Restarts and refinement operate on this pair.
struct InMemoryLloyd {
  InMemoryLloyd(std::unique_ptr<InMemoryAssignmentStep> assignment_step, const Centers& initial_centers,
                const LloydOptions& options, Executor executor)
      : step(std::move(assignment_step)), solver(*step, initial_centers, options, std::move(executor)) {}

  const std::unique_ptr<InMemoryAssignmentStep> step;
  LloydSolver solver;
};

}  // namespace eigenmeans
