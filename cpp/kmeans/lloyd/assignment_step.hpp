// The interface through which Lloyd's algorithm reaches the rows.
#pragma once

#include <vector>

#include "kmeans/common/centers.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// The per-cluster quantities that Lloyd's algorithm needs.
class ClusterSummary {
 public:
  virtual ~ClusterSummary() = default;

  virtual bool is_empty(Index c) const = 0;
  // Whether the last assignment may have added or removed rows.
  virtual bool has_changed(Index /*c*/) const { return true; }
  virtual double weight(Index c) const = 0;
  // Writes the mean of cluster c, which must not be empty.
  virtual void compute_mean(Index c, double* out) const = 0;
  // Returns the weighted sum of squared distances from the rows of cluster c to `point`.
  virtual double compute_inertia(Index c, const double* point) const = 0;
};

// Assigns rows to centers, and summarizes the resulting clusters. The solver skips assign() if no center has
// moved, so an assignment must be a fixed point for unchanged centers.
class AssignmentStep {
 public:
  virtual ~AssignmentStep() = default;

  virtual FeatureSpace feature_space() const = 0;
  // `centers` is rounded to the dtype of the rows, and `effective_centers` is the form that distances use.
  // Both refer to members of the solver, which hold its current centers for its whole lifetime.
  // `squared_shifts` holds the squared distance that each center moved since the previous call. It is empty
  // in the first call and after a change of the center count.
  virtual void assign(const Centers& centers, const Centers& effective_centers,
                      const std::vector<double>& squared_shifts, const Executor& executor) = 0;
  // The clusters of the last call to assign().
  virtual const ClusterSummary& clusters() const = 0;
  // Returns the values of at most `requested_count` distinct rows, by decreasing distance from the entry of
  // `next_centers` for their current cluster.
  virtual Matrix<double> find_reseed_rows(const Centers& next_centers, Index requested_count,
                                          const Executor& executor) = 0;
};

}  // namespace eigenmeans
