// Split-merge local search. A trial merges close clusters, uses the released centers to split clusters of
// high scatter, and runs Lloyd's algorithm. It is accepted if the inertia decreases. The idea is that of
// breathing k-means (Fritzke, 2020) and random swap (Franti, 2018), with swaps ranked by estimated gain and
// loss.
#include "kmeans/refine/swap_search.hpp"

#include "base/argsort.hpp"
#include "kmeans/refine/hartigan.hpp"
#include "kmeans/refine/merge_candidates.hpp"
#include "kmeans/refine/split_candidates.hpp"

namespace eigenmeans {
namespace {

struct RefinementLimits {
  // The minimum ratio of the gain of a split to the loss of a merge. It is below 1 because the loss is an
  // overestimate: neighboring centers move after the merge.
  double min_gain_loss_ratio;
  Index max_trials_without_improvement;  // consecutive trials below `min_relative_gain`
  double min_relative_gain;              // the fraction of the inertia that counts as an improvement
  double iteration_budget;               // as a multiple of the iterations of the first run
  Index max_hartigan_rounds;
};

constexpr RefinementLimits kBudgetedLimits{0.4, 2, 1e-3, 0.6, 1};
constexpr RefinementLimits kThoroughLimits{0.02, 12, 1e-4, kInfinity<double>, 20};
constexpr Index kClustersPerSwap = 24;  // at this density, simultaneous swaps rarely interact
constexpr double kMaxCatchUpIterations = 20;

class SwapSearch {
 public:
  SwapSearch(InMemoryLloyd& lloyd, std::vector<double>& inertia_history, const RefinementLimits& limits,
             Random& random, const std::function<bool(const Centers&, double)>& on_trial)
      : lloyd_(lloyd),
        inertia_history_(inertia_history),
        limits_(limits),
        random_(random),
        on_trial_(on_trial),
        best_centers_(lloyd.solver.centers().copy()),
        remaining_iterations_(limits.iteration_budget *
                              static_cast<double>(std::max<std::size_t>(inertia_history.size(), 20))) {}

  void run_swap_trials() {
    update_split_merge_candidates();
    for (Index failed_trial_count = 0;
         failed_trial_count < limits_.max_trials_without_improvement && !is_stopped_;) {
      // Swaps whose gain exceeds their loss before any iteration do not count against the budget.
      std::vector<Swap> swaps = choose_swaps(1, best_centers_.row_count());
      const bool is_speculative = swaps.empty();
      if (is_speculative && remaining_iterations_ > 0)
        swaps =
            choose_swaps(limits_.min_gain_loss_ratio,
                         ceil_div(best_centers_.row_count(), kClustersPerSwap * (1 + failed_trial_count)));
      if (swaps.empty()) break;
      const double previous_inertia = inertia_history_.back();
      const bool is_accepted = run_trial(apply_swaps(swaps));
      if (is_speculative) remaining_iterations_ -= static_cast<double>(trial_iteration_count_ + 3);
      failed_trial_count = inertia_history_.back() < previous_inertia * (1 - limits_.min_relative_gain)
                               ? 0
                               : failed_trial_count + 1;
      if (is_accepted) {
        update_split_merge_candidates();
        continue;
      }
      // Penalize the rejected swaps by random factors, so that the next trial selects different ones.
      for (const Swap& swap : swaps) {
        const double gain_divisor =
            std::max(1.0, splits_.gain[swap.split] / merges_.loss[swap.merge_source]) *
            (1.1 + 0.3 * random_.uniform());
        splits_.gain[swap.split] /= gain_divisor;
        merges_.loss[swap.merge_source] *= 1.1 + 0.3 * random_.uniform();
        merges_.loss[swap.merge_target] =
            std::max(merges_.loss[swap.merge_target], merges_.loss[swap.merge_source]);
      }
    }
    restore_best_centers();
  }

  void apply_hartigan_moves() {
    for (Index round = 0; round < limits_.max_hartigan_rounds && !is_stopped_; ++round) {
      const double previous_inertia = inertia_history_.back();
      if (!run_trial(compute_hartigan_centers(lloyd_)) ||
          inertia_history_.back() > previous_inertia * (1 - limits_.min_relative_gain))
        break;
    }
    restore_best_centers();
  }

 private:
  struct Swap {
    Index split;
    Index merge_source;  // its center is reused for the split
    Index merge_target;
  };

  void update_split_merge_candidates() {
    merges_ = find_merge_candidates(lloyd_);
    const double min_useful_gain =
        limits_.min_gain_loss_ratio * *std::min_element(merges_.loss.begin(), merges_.loss.end());
    splits_ = find_split_candidates(lloyd_, 12 + best_centers_.row_count() / 3, min_useful_gain, random_);
  }

  // Pairs the splits of largest gain with the merges of smallest loss. No cluster is in two swaps.
  std::vector<Swap> choose_swaps(double min_gain_loss_ratio, Index max_swap_count) const {
    const std::vector<Index> by_gain = argsort(splits_.gain);
    const std::vector<Index> by_loss = argsort(merges_.loss);
    std::vector<char> is_used(best_centers_.row_count());
    std::vector<Swap> swaps;
    for (auto split = by_gain.rbegin();
         split != by_gain.rend() && static_cast<Index>(swaps.size()) < max_swap_count; ++split) {
      if (!(splits_.gain[*split] > min_gain_loss_ratio * merges_.loss[by_loss[0]])) break;
      if (is_used[*split] != 0) continue;
      const auto merge_source = std::find_if(by_loss.begin(), by_loss.end(), [&](Index c) {
        return is_used[c] == 0 && is_used[merges_.partner[c]] == 0 && c != *split &&
               merges_.partner[c] != *split;
      });
      if (merge_source == by_loss.end() ||
          !(splits_.gain[*split] > min_gain_loss_ratio * merges_.loss[*merge_source]))
        continue;
      swaps.push_back({*split, *merge_source, merges_.partner[*merge_source]});
      is_used[*split] = is_used[*merge_source] = is_used[merges_.partner[*merge_source]] = 1;
    }
    return swaps;
  }

  Centers apply_swaps(const std::vector<Swap>& swaps) const {
    Centers centers = best_centers_.copy();
    for (const Swap& swap : swaps) {
      merge_centers(merges_, swap.merge_source, centers);
      centers.set_row(swap.merge_source, splits_.child_centers[2 * swap.split]);
      centers.set_row(swap.split, splits_.child_centers[2 * swap.split + 1]);
    }
    return centers;
  }

  // Runs Lloyd's algorithm from `trial_centers`, and returns whether the result is the best so far.
  bool run_trial(const Centers& trial_centers) {
    const double best_inertia = inertia_history_.back();
    lloyd_.solver.set_centers(trial_centers);
    std::vector<double> inertia_history = lloyd_.solver.run([&](const std::vector<double>& inertias) {
      // Stop if the last decrease, repeated kMaxCatchUpIterations times, would not reach the best inertia.
      return inertias.size() > 2 &&
             inertias.back() - best_inertia >
                 kMaxCatchUpIterations * (inertias[inertias.size() - 2] - inertias.back());
    });
    trial_iteration_count_ = static_cast<Index>(inertia_history.size());
    // The margin exceeds the rounding error of the inertia, so the exact inertia has decreased too.
    is_at_best_ = inertia_history.back() < best_inertia * (1 - 1e-9) &&
                  lloyd_.solver.centers().row_count() == best_centers_.row_count();
    if (is_at_best_) {
      best_centers_ = lloyd_.solver.centers().copy();
      inertia_history_ = std::move(inertia_history);
    }
    is_stopped_ = on_trial_ && on_trial_(best_centers_, inertia_history_.back());
    return is_at_best_;
  }

  void restore_best_centers() {
    if (!std::exchange(is_at_best_, true)) lloyd_.solver.set_centers(best_centers_);
  }

  InMemoryLloyd& lloyd_;
  std::vector<double>& inertia_history_;
  RefinementLimits limits_;
  Random& random_;
  const std::function<bool(const Centers&, double)>& on_trial_;
  Centers best_centers_;
  double remaining_iterations_;
  SplitCandidates splits_;
  MergeCandidates merges_;
  Index trial_iteration_count_ = 0;  // of the last trial
  bool is_at_best_ = true;
  bool is_stopped_ = false;
};

}  // namespace

void refine_clustering(InMemoryLloyd& lloyd, std::vector<double>& inertia_history, RefinementMode mode,
                       Random& random, const std::function<bool(const Centers&, double)>& on_trial) {
  const Index k = lloyd.solver.centers().row_count();
  if (mode == RefinementMode::kNone || k == 1 || inertia_history.back() == 0) return;
  const RowSource& rows = lloyd.step->data().row_source();
  RefinementLimits limits = mode == RefinementMode::kThorough ? kThoroughLimits : kBudgetedLimits;
  // Fitting noise alone reduces the inertia by a fraction of about k / n. Swaps that gain much less are
  // numerous and find no structure.
  if (mode != RefinementMode::kThorough)
    limits.min_relative_gain = std::max(
        limits.min_relative_gain, 0.04 * static_cast<double>(k) / static_cast<double>(rows.row_count()));
  SwapSearch search(lloyd, inertia_history, limits, random, on_trial);
  if (k > 2) search.run_swap_trials();
  // Hartigan's moves matter only if the clusters are small relative to the column count.
  if (!rows.is_spherical() && !rows.is_sparse() && rows.row_count() < 20 * k * rows.column_count())
    search.apply_hartigan_moves();
}

}  // namespace eigenmeans
