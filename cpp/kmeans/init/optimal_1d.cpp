// In one dimension, optimal clusters are contiguous ranges of the sorted values, and the optimal inertia is
// convex in the cluster count. So there is a penalty per cluster for which k clusters minimize inertia +
// penalty * cluster count. For a fixed penalty, the optimal cuts are a shortest path with Monge edge weights
// (Aggarwal, Schieber and Tokuyama, 1994; Gronlund et al., 2017).
#include "kmeans/init/optimal_1d.hpp"

#include <cmath>
#include <utility>

#include "matrix/buffer.hpp"

namespace eigenmeans {
namespace {

constexpr Index kCancellationInterval = 65536;

struct Partition {
  std::vector<Index> cuts;  // cluster boundaries, from 0 to the value count
  double inertia;

  Index cluster_count() const { return static_cast<Index>(cuts.size()) - 1; }
};

class Optimal1dSolver {
 public:
  Optimal1dSolver(const double* values, const double* weights, Index count, const Executor& executor)
      : executor_(executor),
        values_(count),
        weights_(count),
        prefix_weights_(count + 1),
        prefix_moments_(count + 1),
        min_objective_(count + 1),
        previous_cut_(count + 1) {
    // Scaling the weights does not change the optimum, and this power of two keeps their squares in range.
    const double weight_unit =
        weights != nullptr ? std::ldexp(1.0, std::ilogb(*std::max_element(weights, weights + count))) : 1;
    for (Index i = 0; i < count; ++i) {
      if (i % kCancellationInterval == 0) executor.throw_if_cancelled();
      const double weight = get_weight(weights, i) / weight_unit;
      if (weight == 0) continue;
      if (value_count_ == 0 || values[i] != values_[value_count_ - 1]) {
        values_[value_count_] = values[i];
        weights_[value_count_++] = 0;
      }
      weights_[value_count_ - 1] += weight;
    }
  }

  Index value_count() const { return value_count_; }

  double compute_mean(Index first, Index end) const {
    const double pivot = values_[(first + end) / 2];
    double weight = 0;
    double moment = 0;
    for (Index i = first; i < end; ++i) {
      weight += weights_[i];
      moment += weights_[i] * (values_[i] - pivot);
    }
    return pivot + moment / weight;
  }

  Partition evaluate_partition(std::vector<Index> cuts) const {
    double inertia = 0;
    for (std::size_t c = 1; c < cuts.size(); ++c) {
      if (cuts[c] / kCancellationInterval != cuts[c - 1] / kCancellationInterval)
        executor_.throw_if_cancelled();
      const double center = compute_mean(cuts[c - 1], cuts[c]);
      for (Index i = cuts[c - 1]; i < cuts[c]; ++i)
        inertia += weights_[i] * (values_[i] - center) * (values_[i] - center);
    }
    if (!std::isfinite(inertia)) throw NonFiniteError();
    return {std::move(cuts), inertia};
  }

  // Returns the partition that minimizes inertia + `cluster_penalty` * cluster count.
  Partition solve_penalized(double cluster_penalty) {
    // No optimal cluster spans a gap that alone adds more inertia than the penalty. The segments between such
    // gaps are solved separately, so that an outlier causes no cancellation in the prefix sums of the others.
    std::vector<Index> cuts = {0};
    for (Index i = 1; i <= value_count_; ++i) {
      const double gap = i < value_count_ ? values_[i] - values_[i - 1] : 0;
      if (i == value_count_ ||
          gap * gap * weights_[i] > cluster_penalty * (1 + weights_[i] / weights_[i - 1]))
        partition_segment(cuts.back(), i, cluster_penalty, cuts);
    }
    return evaluate_partition(std::move(cuts));
  }

 private:
  // Appends the optimal cuts of the values [first, end) to `cuts`. The inertia of a cluster is sum(w x^2) -
  // moment^2 / weight. The first term has the same total for all partitions, and is omitted.
  void partition_segment(Index first, Index end, double cluster_penalty, std::vector<Index>& cuts) {
    cluster_penalty_ = cluster_penalty;
    const double pivot = compute_mean(first, end);
    long double weight = 0;
    long double moment = 0;
    for (Index i = first; i <= end; ++i) {
      prefix_weights_[i] = static_cast<double>(weight);
      prefix_moments_[i] = static_cast<double>(moment);
      min_objective_[i] = i == first ? 0 : kInfinity<double>;
      previous_cut_[i] = first;
      if (i == end) break;
      if (i % kCancellationInterval == 0) executor_.throw_if_cancelled();
      weight += weights_[i];
      moment += weights_[i] * (values_[i] - pivot);
    }
    relax(end, first, first);
    solve_range(first, end);
    const auto previous_cut_count = static_cast<Index>(cuts.size());
    for (Index i = end; i > first; i = previous_cut_[i]) cuts.push_back(i);
    std::reverse(cuts.begin() + previous_cut_count, cuts.end());
  }

  // Computes `min_objective_` on (left, right]. Requires that it is final up to `left`, and that `right` was
  // relaxed with every start up to `left`. The optimal start of the last cluster is monotone in its end.
  void solve_range(Index left, Index right) {
    if (right - left < 2) return;
    if (right - left > kCancellationInterval) executor_.throw_if_cancelled();
    const Index middle = (left + right) / 2;
    relax(middle, std::min(previous_cut_[left], previous_cut_[right]),
          std::max(previous_cut_[left], previous_cut_[right]));
    solve_range(left, middle);
    relax(right, left + 1, middle);
    solve_range(middle, right);
  }

  // Updates the optimum at `end` with each start in [first, last] for its last cluster.
  EIGENMEANS_INLINE void relax(Index end, Index first, Index last) {
    const auto compute_objective = [&](auto best, auto moment, auto weight) {
      // Weights of very different size can cancel to zero.
      const auto cluster_weight = prefix_weights_[end] - weight;
      return best + cluster_penalty_ -
             (cluster_weight > 0
                  ? (prefix_moments_[end] - moment) * (prefix_moments_[end] - moment) / cluster_weight
                  : cluster_weight);
    };
    double min_objective = min_objective_[end];
    Index start = previous_cut_[end];
    Index i = first;
    if (last - first >= 2 * kLanes<double>) {
      DoubleVector lane_minima = broadcast(min_objective);
      DoubleVector lane_starts = broadcast(static_cast<double>(start));
      for (; i + kLanes<double> <= last + 1; i += kLanes<double>) {
        const DoubleVector total =
            compute_objective(load(&min_objective_[i]), load(&prefix_moments_[i]), load(&prefix_weights_[i]));
        lane_starts = total < lane_minima ? iota<DoubleVector>() + static_cast<double>(i) : lane_starts;
        lane_minima = min(total, lane_minima);
      }
      min_objective = -reduce_max(-lane_minima);
      start = static_cast<Index>(reduce_max(lane_minima == min_objective ? lane_starts : DoubleVector{}));
    }
    for (; i <= last; ++i) {
      const double total = compute_objective(min_objective_[i], prefix_moments_[i], prefix_weights_[i]);
      start = total < min_objective ? i : start;
      min_objective = std::min(min_objective, total);
    }
    min_objective_[end] = min_objective;
    previous_cut_[end] = start;
  }

  const Executor& executor_;
  Index value_count_ = 0;
  Buffer<double> values_;  // distinct and sorted
  Buffer<double> weights_;
  Buffer<double> prefix_weights_;
  Buffer<double> prefix_moments_;
  Buffer<double> min_objective_;  // the minimum penalized inertia of each prefix
  Buffer<Index> previous_cut_;    // the start of the last cluster of that optimum
  double cluster_penalty_ = 0;
};

// Combines two partitions that are optimal for the same penalty into an optimal one with k clusters, where k
// lies between their cluster counts. They are joined where a cluster of `fine` lies within one of `coarse`.
std::vector<Index> splice_partitions(const Partition& coarse, const Partition& fine, Index k) {
  const Index extra = k - coarse.cluster_count();
  Index c = 0;
  while (fine.cuts[c + extra + 1] > coarse.cuts[c + 1]) ++c;
  std::vector<Index> cuts(fine.cuts.begin(), fine.cuts.begin() + c + extra + 1);
  cuts.insert(cuts.end(), coarse.cuts.begin() + c + 1, coarse.cuts.end());
  return cuts;
}

std::vector<Index> find_optimal_cuts(Optimal1dSolver& solver, Index k) {
  Partition coarse = solver.evaluate_partition({0, solver.value_count()});
  if (k == 1) return coarse.cuts;
  Partition fine{std::vector<Index>(solver.value_count() + 1), 0};
  for (Index i = 0; i <= solver.value_count(); ++i) fine.cuts[i] = i;

  // For a smooth density the inertia is about A / k^2, so its slope 2 A / k^3 estimates the penalty. The
  // fallback is the secant slope between the two known partitions, which is slower but always makes progress.
  const auto estimate_penalty = [&](const Partition& previous_cut_count) {
    return 2 * previous_cut_count.inertia *
           std::pow(static_cast<double>(previous_cut_count.cluster_count()), 2) /
           std::pow(static_cast<double>(k), 3);
  };
  double penalty_estimate = estimate_penalty(coarse);
  double min_penalty = 0;
  double max_penalty = kInfinity<double>;
  while (fine.cluster_count() > k) {
    const bool use_estimate = min_penalty < penalty_estimate && penalty_estimate < max_penalty;
    const double cluster_penalty =
        use_estimate ? penalty_estimate
                     : (coarse.inertia - fine.inertia) /
                           static_cast<double>(fine.cluster_count() - coarse.cluster_count());
    Partition found = solver.solve_penalized(cluster_penalty);
    if (found.cluster_count() == k) return found.cuts;
    const bool has_progress =
        coarse.cluster_count() < found.cluster_count() && found.cluster_count() < fine.cluster_count();
    if (!has_progress && !use_estimate) return splice_partitions(coarse, fine, k);
    penalty_estimate =
        has_progress ? cluster_penalty *
                           std::pow(static_cast<double>(found.cluster_count()) / static_cast<double>(k), 3)
                     : 0;
    (found.cluster_count() < k ? max_penalty : min_penalty) = cluster_penalty;
    if (has_progress) (found.cluster_count() < k ? coarse : fine) = std::move(found);
  }
  return fine.cuts;
}

}  // namespace

std::vector<double> compute_optimal_1d_centers(const double* values, const double* weights, Index count,
                                               Index k, const Executor& executor) {
  Optimal1dSolver solver(values, weights, count, executor);
  const std::vector<Index> cuts = find_optimal_cuts(solver, k);
  std::vector<double> means;
  for (std::size_t c = 1; c < cuts.size(); ++c) means.push_back(solver.compute_mean(cuts[c - 1], cuts[c]));
  return means;
}

}  // namespace eigenmeans
