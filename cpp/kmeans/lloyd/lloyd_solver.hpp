// Lloyd's algorithm: alternates between moving each center to the mean of its cluster and reassigning the
// rows. It owns the centers and the rules for convergence and empty clusters. An AssignmentStep owns the
// rows.
#pragma once

#include <functional>
#include <optional>

#include "kmeans/lloyd/assignment_step.hpp"

namespace eigenmeans {

// The treatment of a center whose cluster is empty.
enum class EmptyClusterPolicy : std::uint8_t { kReseed, kDrop, kKeep };

struct LloydOptions {
  Index max_iterations = 300;
  double tolerance = 1e-4;  // on the sum of squared center shifts, relative to the mean column variance
  EmptyClusterPolicy empty_cluster_policy = EmptyClusterPolicy::kReseed;
};

// Invariant: between calls, the clusters of the step are those of the current centers.
class LloydSolver {
 public:
  // Called after each iteration with the inertia of every iteration so far. Returns true to stop.
  using Observer = std::function<bool(const std::vector<double>& inertia_history)>;

  // Performs the first assignment. `step` must outlive the solver.
  LloydSolver(AssignmentStep& step, const Centers& initial_centers, const LloydOptions& options,
              Executor executor);
  LloydSolver(const LloydSolver&) = delete;
  LloydSolver& operator=(const LloydSolver&) = delete;

  // Iterates until convergence or `max_iterations`, and returns the inertia after each iteration.
  std::vector<double> run(const Observer& observer = {});
  // Replaces the centers and reassigns the rows. If the center count is unchanged, the assignment keeps its
  // state, such as distance bounds.
  void set_centers(const Centers& centers);

  const Centers& centers() const { return centers_; }
  // The centers that distances use: normalized in float64 if the rows are spherical.
  const Centers& effective_centers() const { return space_.is_spherical ? normalized_centers_ : centers_; }
  Index count_nonempty_clusters() const;
  const Executor& executor() const { return executor_; }

 private:
  // Results that stay valid while a center and its cluster do not change.
  struct CenterCache {
    bool is_mean = false;
    bool is_next_equal = false;  // `next_centers_` holds the same values as `centers_`
    std::optional<double> inertia;
  };

  const ClusterSummary& clusters() const { return step_.clusters(); }
  // The cycles of one pass over a center: an empirical call overhead, plus one per column.
  double estimate_cycles_per_center() const { return 40 + static_cast<double>(space_.column_count); }
  bool has_empty_cluster() const { return count_nonempty_clusters() < centers_.row_count(); }
  double compute_inertia();
  void keep_center(Index c);
  void compute_next_centers();
  double apply_next_centers();
  bool reseed_empty_clusters();
  void drop_empty_clusters();
  bool has_converged(double total_shift);
  double compute_mean_variance() const;

  AssignmentStep& step_;
  FeatureSpace space_;
  LloydOptions options_;
  Executor executor_;
  Centers centers_;             // rounded to the dtype of the rows
  Centers normalized_centers_;  // only for spherical rows
  Centers next_centers_;
  std::vector<CenterCache> center_caches_;
  std::optional<double> mean_variance_;
};

}  // namespace eigenmeans
