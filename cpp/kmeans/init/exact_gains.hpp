// The float64 part of k-means++: the gains of the trials that GainBounds could not rank, and the update of
// D^2.
#pragma once

#include <utility>
#include <vector>

#include "kmeans/init/gain_bounds.hpp"

namespace eigenmeans {

class ExactGains {
 public:
  // With `may_cache_distances`, stores one distance per row. All references must outlive this object.
  ExactGains(const RowSource& rows, D2Sampler& sampler, GainBounds& bounds,
             PrecisionSelector& precision_selector, bool may_cache_distances, const Executor& executor)
      : rows_(rows),
        sampler_(sampler),
        bounds_(bounds),
        precision_selector_(precision_selector),
        executor_(executor),
        may_cache_distances_(may_cache_distances),
        scratch_(executor) {}

  // Returns the entry of `candidates` with the largest gain. The lowest trial index wins a tie. The work is
  // recorded against `precision`, the filter that left these candidates.
  Index select_best_trial(const Centers& trials, const std::vector<Index>& candidates, Index center_count,
                          Precision precision) {
    if (candidates.size() == 1) return candidates[0];
    const auto kernels = rows_.make_exact_kernels(trials);
    if (may_cache_distances_) {
      cached_trial_ = candidates[0];
      cached_distances_.ensure_capacity(sampler_.chunk_count() * sampler_.chunk_rows());
    }
    const Index trial_count = trials.row_count();
    std::vector<double> gains(sampler_.chunk_count() * trial_count);
    // Blocks of trials limit the size of the pair buffers.
    for (auto first = candidates.begin(); first != candidates.end();) {
      const auto end = first + std::min<Index>(GainBounds::kMaskBits, candidates.end() - first);
      const std::vector<Index> trial_block(std::exchange(first, end), end);
      executor_.parallel_for(sampler_.chunk_count(),
                             static_cast<double>(trial_block.size()) * estimate_trial_cycles(center_count),
                             [&](Index chunk, int thread) {
                               precision_selector_.record_work(
                                   precision,
                                   add_chunk_gains(*kernels, chunk, trial_block, scratch_.get(thread),
                                                   &gains[chunk * trial_count]));
                             });
    }
    for (Index i = trial_count; i < sampler_.chunk_count() * trial_count; ++i)
      gains[i % trial_count] += gains[i];
    return *std::max_element(candidates.begin(), candidates.end(), [&](Index a, Index b) {
      return std::pair(gains[a], b) < std::pair(gains[b], a);
    });
  }

  // Makes row `trial` of `trials` the center with index `center`, and updates D^2 and the bounds of the rows
  // that are nearer to it than to any earlier center.
  void add_center(const Centers& trials, Index trial, Index center) {
    const auto kernels = rows_.make_exact_kernels(trials);
    const std::vector<Index> selected{trial};
    const bool is_cached = std::exchange(cached_trial_, kNoTrial) == trial;
    executor_.parallel_for(
        sampler_.chunk_count(), estimate_trial_cycles(center), [&](Index chunk, int thread) {
          Scratch& scratch = scratch_.get(thread);
          const Index count = center == 0 ? list_all_rows(chunk, static_cast<Label>(trial), scratch)
                                          : bounds_.list_pairs(chunk, selected, scratch);
          const RowCenterPair* pairs = scratch.pairs.data();
          double* squared_distances = is_cached ? &cached_distances_[sampler_.chunk_first_row(chunk)]
                                                : scratch.distances.ensure_capacity(count);
          if (!is_cached) kernels->compute_distances(pairs, count, squared_distances);
          for (Index i = 0; i < count; ++i) {
            const Index row = pairs[i].row;
            if (center > 0 && squared_distances[i] >= sampler_[row]) continue;
            sampler_[row] = squared_distances[i];
            bounds_.set_nearest_center(row, center, squared_distances[i]);
          }
          if (count > 0) sampler_.update_chunk_sum(chunk);
        });
  }

 private:
  static constexpr Index kNoTrial = -1;

  struct Scratch : GainBounds::PairBuffer {
    Buffer<double> distances;
  };

  // A trial is nearest to about one row in `center_count` + 1.
  double estimate_trial_cycles(Index center_count) const {
    return static_cast<double>(rows_.row_count()) *
           (1 + costs_.exact_cycles / static_cast<double>(center_count + 1));
  }

  Index list_all_rows(Index chunk, Label trial, Scratch& scratch) const {
    RowCenterPair* pairs = scratch.pairs.ensure_capacity(sampler_.chunk_rows());
    const Index row_count = sampler_.chunk_row_count(chunk);
    for (Index i = 0; i < row_count; ++i) pairs[i] = {sampler_.chunk_first_row(chunk) + i, trial, false};
    return row_count;
  }

  // Adds the gain on `chunk` of each of `trials` to gains[trial], reading each row once. Returns the work
  // beyond what add_center() would need in any case.
  WorkCounters add_chunk_gains(const ExactKernels& kernels, Index chunk, const std::vector<Index>& trials,
                               Scratch& scratch, double* gains) {
    const Index count = bounds_.list_pairs(chunk, trials, scratch);
    const RowCenterPair* pairs = scratch.pairs.data();
    double* squared_distances = scratch.distances.ensure_capacity(count);
    kernels.compute_distances(pairs, count, squared_distances);
    Index cached_count = 0;
    Index fetch_count = 0;
    for (Index i = 0; i < count; ++i) {
      const RowCenterPair& pair = pairs[i];
      gains[pair.center] += rows_.weight(pair.row) * std::max(0.0, sampler_[pair.row] - squared_distances[i]);
      if (pair.center == cached_trial_)
        cached_distances_[sampler_.chunk_first_row(chunk) + cached_count++] = squared_distances[i];
      fetch_count += Index{i == 0 || pair.row != pairs[i - 1].row};
    }
    return {0, 0, static_cast<double>(count - fetch_count) * costs_.cached_exact_cycles,
            static_cast<double>(fetch_count - cached_count)};
  }

  const RowSource& rows_;
  D2Sampler& sampler_;
  GainBounds& bounds_;
  PrecisionSelector& precision_selector_;
  const Executor& executor_;
  KernelCosts costs_ = rows_.estimate_costs();
  bool may_cache_distances_;
  // The distances of the most likely candidate of this round, so that add_center() need not read the rows
  // again.
  Index cached_trial_ = kNoTrial;
  Buffer<double> cached_distances_;
  PerThread<Scratch> scratch_;
};

}  // namespace eigenmeans
