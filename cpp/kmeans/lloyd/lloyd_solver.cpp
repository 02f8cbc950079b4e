#include "kmeans/lloyd/lloyd_solver.hpp"

#include <numeric>
#include <utility>

#include "kernels/vector_ops.hpp"
#include "kmeans/lloyd/center_rounding.hpp"
#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

LloydSolver::LloydSolver(AssignmentStep& step, const Centers& initial_centers, const LloydOptions& options,
                         Executor executor)
    : step_(step), space_(step.feature_space()), options_(options), executor_(std::move(executor)) {
  set_centers(initial_centers);
}

std::vector<double> LloydSolver::run(const Observer& observer) {
  std::vector<double> inertia_history;
  for (Index iteration = 0; iteration < options_.max_iterations; ++iteration) {
    executor_.throw_if_cancelled();
    if (options_.empty_cluster_policy == EmptyClusterPolicy::kDrop && has_empty_cluster())
      drop_empty_clusters();
    compute_next_centers();
    const bool was_reseeded = options_.empty_cluster_policy != EmptyClusterPolicy::kKeep &&
                              has_empty_cluster() && reseed_empty_clusters();
    const double total_shift = apply_next_centers();
    inertia_history.push_back(compute_inertia());
    if (observer && observer(inertia_history)) break;
    // A cluster that has just become empty is reseeded before the tolerance can end the run.
    if (total_shift == 0 || (!was_reseeded && !has_empty_cluster() && has_converged(total_shift))) break;
  }
  if (options_.empty_cluster_policy == EmptyClusterPolicy::kDrop && has_empty_cluster())
    drop_empty_clusters();
  return inertia_history;
}

void LloydSolver::set_centers(const Centers& centers) {
  const Index k = centers.row_count();
  const Index d = space_.column_count;
  const bool has_same_count = k == centers_.row_count();
  if (!has_same_count) {
    next_centers_ = Centers(k, d);
    center_caches_.assign(k, {});
  }
  executor_.parallel_for_ranges(k, estimate_cycles_per_center(), [&](Index first, Index end, int /*thread*/) {
    for (Index c = first; c < end; ++c) {
      if (has_same_count && std::equal(centers[c], centers[c] + d, centers_[c])) {
        keep_center(c);
        continue;
      }
      center_caches_[c].is_mean = center_caches_[c].is_next_equal = false;
      next_centers_.set_row(c, centers[c]);
      if (!round_center(space_, next_centers_[c]) && c < centers_.row_count())
        next_centers_.set_row(c, centers_[c]);
      if (space_.is_float32 && std::isinf(dot(next_centers_[c], next_centers_[c], d)))
        throw std::invalid_argument("init has a center that is too large for float32, the dtype of X.");
    }
  });
  if (has_same_count) {
    apply_next_centers();
    return;
  }
  centers_ = std::exchange(next_centers_, Centers(k, d));
  if (space_.is_spherical) normalized_centers_ = make_effective_centers(space_, centers_);
  step_.assign(centers_, effective_centers(), {}, executor_);
}

double LloydSolver::compute_inertia() {
  executor_.parallel_for_ranges(
      centers_.row_count(), estimate_cycles_per_center(), [&](Index first, Index end, int /*thread*/) {
        for (Index c = first; c < end; ++c) {
          if (!center_caches_[c].inertia)
            center_caches_[c].inertia = clusters().compute_inertia(c, effective_centers()[c]);
        }
      });
  double total = 0;
  for (const CenterCache& cache : center_caches_) total += cache.inertia.value_or(0);
  if (!std::isfinite(total)) throw NonFiniteError();
  return total;
}

void LloydSolver::keep_center(Index c) {
  if (!std::exchange(center_caches_[c].is_next_equal, true)) next_centers_.set_row(c, centers_[c]);
}

void LloydSolver::compute_next_centers() {
  executor_.parallel_for_ranges(centers_.row_count(), estimate_cycles_per_center(),
                                [&](Index first, Index end, int /*thread*/) {
                                  for (Index c = first; c < end; ++c) {
                                    if (!center_caches_[c].is_mean && !clusters().is_empty(c)) {
                                      center_caches_[c].is_mean = true;
                                      center_caches_[c].is_next_equal = false;
                                      clusters().compute_mean(c, next_centers_[c]);
                                      if (round_center(space_, next_centers_[c])) continue;
                                    }
                                    keep_center(c);
                                  }
                                });
}

// Swaps `next_centers_` into `centers_` and reassigns the rows. Returns the sum of the squared center shifts.
double LloydSolver::apply_next_centers() {
  const Index d = space_.column_count;
  std::vector<double> squared_shifts(centers_.row_count());
  executor_.parallel_for_ranges(
      centers_.row_count(), estimate_cycles_per_center() / 2, [&](Index first, Index end, int /*thread*/) {
        Matrix<double> normalized;
        for (Index c = first; c < end; ++c) {
          if (center_caches_[c].is_next_equal) continue;
          const double* next = next_centers_[c];
          if (space_.is_spherical) {
            if (normalized.row_count() == 0) normalized = Matrix<double>(1, d);
            normalized.set_row(0, next);
            normalize_center(normalized[0], d);
            next = normalized[0];
          }
          squared_shifts[c] = compute_squared_distance(next, effective_centers()[c], d);
          // A shift whose square underflows must not be mistaken for convergence.
          if (squared_shifts[c] == 0 && !std::equal(next, next + d, effective_centers()[c]))
            squared_shifts[c] = std::numeric_limits<double>::min();
          if (space_.is_spherical) normalized_centers_.set_row(c, next);
        }
      });
  std::swap(centers_, next_centers_);
  const double total_shift = std::accumulate(squared_shifts.begin(), squared_shifts.end(), 0.0);
  if (!(total_shift > 0)) return total_shift;
  step_.assign(centers_, effective_centers(), squared_shifts, executor_);
  for (Index c = 0; c < centers_.row_count(); ++c) {
    if (clusters().has_changed(c)) center_caches_[c].is_mean = false;
    if (clusters().has_changed(c) || squared_shifts[c] > 0) center_caches_[c].inertia.reset();
  }
  return total_shift;
}

Index LloydSolver::count_nonempty_clusters() const {
  Index count = 0;
  for (Index c = 0; c < centers_.row_count(); ++c) count += Index{!clusters().is_empty(c)};
  return count;
}

// Moves the centers of empty clusters to the rows farthest from their centers, and returns whether there were
// such rows. Weights do not enter the ranking, because a weight is equivalent to repeating the row.
bool LloydSolver::reseed_empty_clusters() {
  std::vector<Index> empty_clusters;
  for (Index c = 0; c < centers_.row_count(); ++c) {
    if (clusters().is_empty(c)) empty_clusters.push_back(c);
  }
  Matrix<double> reseed_rows =
      step_.find_reseed_rows(next_centers_, static_cast<Index>(empty_clusters.size()), executor_);
  for (Index i = 0; i < reseed_rows.row_count(); ++i) {
    round_center(space_, reseed_rows[i]);
    next_centers_.set_row(empty_clusters[i], reseed_rows[i]);
    center_caches_[empty_clusters[i]].is_mean = center_caches_[empty_clusters[i]].is_next_equal = false;
  }
  return reseed_rows.row_count() > 0;
}

void LloydSolver::drop_empty_clusters() {
  std::vector<Index> nonempty_clusters;
  for (Index c = 0; c < centers_.row_count(); ++c) {
    if (!clusters().is_empty(c)) nonempty_clusters.push_back(c);
  }
  Centers remaining(static_cast<Index>(nonempty_clusters.size()), space_.column_count);
  for (Index c = 0; c < remaining.row_count(); ++c) remaining.set_row(c, centers_[nonempty_clusters[c]]);
  set_centers(remaining);
}

bool LloydSolver::has_converged(double total_shift) {
  if (options_.tolerance == 0) return false;
  if (!mean_variance_) mean_variance_ = compute_mean_variance();
  return total_shift <= options_.tolerance * *mean_variance_;
}

// Returns the mean variance of the columns. The inertias of the clusters about the overall mean add up to the
// total scatter.
double LloydSolver::compute_mean_variance() const {
  const Index d = space_.column_count;
  Matrix<double> means(2, d);
  double weight = 0;
  for (Index c = 0; c < centers_.row_count(); ++c) {
    if (clusters().is_empty(c)) continue;
    weight += clusters().weight(c);
    clusters().compute_mean(c, means[1]);
    interpolate_in_place(means[0], clusters().weight(c) / weight, means[1], d);
  }
  double total_scatter = 0;
  for (Index c = 0; c < centers_.row_count(); ++c) total_scatter += clusters().compute_inertia(c, means[0]);
  if (!std::isfinite(total_scatter)) throw NonFiniteError();
  return total_scatter / weight / static_cast<double>(d);
}

}  // namespace eigenmeans
