// Each round of greedy k-means++ has three stages:
//   1. D2Sampler draws the trial rows.
//   2. GainBounds filters all rows against all trials at once, which bounds the gain of each trial.
//   3. ExactGains evaluates in float64 the trials that may be best, on the rows that they may be nearest to.
// So the selected rows are those of float64 arithmetic, whichever filter runs.
#include "kmeans/init/exact_gains.hpp"

namespace eigenmeans {
namespace {

// Empirical, for the int8 filter. It is small because a trial is nearest to few rows.
constexpr double kInitExactDistancesPerRow = 0.06;
// The distance cache takes half of this, and is allocated only if all of it is available.
constexpr Index kReservedBytesPerRow = 16;
// With fewer rounds, filling the panel cache costs more than it saves. Empirical.
constexpr Index kMinRoundsForPanelCache = 9;
// The work of a single round varies too much to compare filter precisions.
constexpr Index kRoundsPerPrecisionUpdate = 4;

// Chunks are the summation blocks of D^2 and of the gains, so their size is a function of the shape only.
Index choose_init_chunk_rows(const RowSource& rows) {
  constexpr Index kTargetChunkCount = 32;
  constexpr Index kMaxChunkRows = 2048;
  return round_up(std::clamp(rows.row_count() / kTargetChunkCount, rows.get_min_chunk_rows(), kMaxChunkRows),
                  32);
}

}  // namespace

std::vector<Index> run_kmeans_plusplus(Dataset& data, Index k, Index trial_count, Random& random,
                                       const Executor& executor, const std::function<void(Index)>& on_round) {
  const RowSource& rows = data.row_source();
  if (trial_count <= 0) trial_count = 2 + static_cast<Index>(std::log(k));
  PrecisionSelector precision_selector(data, {trial_count, k, kInitExactDistancesPerRow}, executor);
  Precision precision = precision_selector.select_precision();
  const Index spare_bytes = data.get_available_bytes() - kReservedBytesPerRow * rows.row_count();
  D2Sampler sampler(rows, choose_init_chunk_rows(rows));
  GainBounds bounds(data, sampler, precision_selector, k, trial_count,
                    k >= kMinRoundsForPanelCache ? spare_bytes : 0, executor);
  ExactGains exact_gains(rows, sampler, bounds, precision_selector, /*may_cache_distances=*/spare_bytes >= 0,
                         executor);

  // With D^2 = 1, the first center is sampled in proportion to the weights.
  executor.parallel_for(
      sampler.chunk_count(), static_cast<double>(rows.row_count()), [&](Index chunk, int /*thread*/) {
        std::fill_n(&sampler[sampler.chunk_first_row(chunk)], sampler.chunk_row_count(chunk), 1.0);
        sampler.update_chunk_sum(chunk);
        bounds.clear_chunk(chunk);
      });

  Centers centers(k, rows.column_count());
  Centers trials(trial_count, rows.column_count());
  std::vector<Index> trial_rows;
  std::vector<Index> center_rows;
  for (Index center = 0; center < k; ++center) {
    executor.throw_if_cancelled();
    trial_rows.resize(center == 0 ? 1 : trial_count);
    for (Index& row : trial_rows) row = sampler.sample_row(random);
    rows.read(trial_rows.data(), static_cast<Index>(trial_rows.size()), trials);
    const Index best_trial =
        center == 0 ? 0
                    : exact_gains.select_best_trial(
                          trials, bounds.find_candidate_trials(trials, centers, center, precision), center,
                          precision);
    center_rows.push_back(trial_rows[best_trial]);
    if (center + 1 < k) {  // No sampling follows the last center, so its distances are not needed.
      exact_gains.add_center(trials, best_trial, center);
      centers.set_row(center, trials[best_trial]);
      if ((center + 1) % kRoundsPerPrecisionUpdate == 0) {
        precision_selector.end_pass();
        precision = precision_selector.select_precision();
      }
    }
    if (on_round) on_round(center + 1);
  }
  return center_rows;
}

}  // namespace eigenmeans
