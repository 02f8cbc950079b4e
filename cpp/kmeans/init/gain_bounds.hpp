// Bounds on the gain of each k-means++ trial, from a distance filter.
//
// A trial is a sampled row that may become the next center. Its gain is the inertia decrease
// sum of w max(0, D^2 - d^2), where D is the distance from a row to its nearest center and d that to the
// trial.
#pragma once

#include <numeric>
#include <vector>

#include "kmeans/assignment/precision_selector.hpp"
#include "kmeans/dataset/panel_cache.hpp"
#include "kmeans/init/d2_sampler.hpp"

namespace eigenmeans {

class GainBounds {
 public:
  // The bits of a trial mask. Trials i and i + kMaskBits share a bit.
  static constexpr Index kMaskBits = 31;

  // Per-thread memory of list_pairs().
  struct PairBuffer {
    Buffer<std::int32_t> positions;
    Buffer<RowCenterPair> pairs;
  };

  // Uses the chunks of `sampler`. The panel cache may take `cache_bytes`. All references must outlive this
  // object.
  GainBounds(const Dataset& data, const D2Sampler& sampler, PrecisionSelector& precision_selector, Index k,
             Index trial_count, Index cache_bytes, const Executor& executor)
      : rows_(data.row_source()),
        shift_scale_(data.shift_scale()),
        sampler_(sampler),
        precision_selector_(precision_selector),
        executor_(executor),
        trial_count_(trial_count),
        trial_masks_(trial_count),
        list_capacity_(round_up(get_row_list_capacity(sampler.chunk_rows()), kFloatLanes)),
        distance_upper_bounds_(sampler.chunk_count() * sampler.chunk_rows()),
        nearest_centers_(sampler.chunk_count() * sampler.chunk_rows()),
        half_distance_to_trials_(round_up(k, 64), 0.0F),
        row_lists_(sampler.chunk_count() * list_capacity_),
        row_trial_masks_(sampler.chunk_count() * list_capacity_),
        list_sizes_(sampler.chunk_count()),
        chunk_bounds_(2 * sampler.chunk_count() * trial_count),
        scratch_(executor),
        panel_cache_(create_panel_cache(cache_bytes)) {
    for (Index trial = 0; trial < trial_count; ++trial) trial_masks_[trial] = 1 << (trial % kMaskBits);
  }

  // Initializes the state of a chunk, including the padding of the last one. Must precede all other calls.
  void clear_chunk(Index chunk) {
    std::fill_n(&distance_upper_bounds_[sampler_.chunk_first_row(chunk)], sampler_.chunk_rows(), 0.0F);
    std::fill_n(&nearest_centers_[sampler_.chunk_first_row(chunk)], sampler_.chunk_rows(), 0);
  }

  void set_nearest_center(Index row, Index center, double squared_distance) {
    distance_upper_bounds_[row] = shift_scale_.to_upper_bound(squared_distance);
    nearest_centers_[row] = static_cast<Label>(center);
  }

  // Filters the rows against `trials`, given the first `center_count` rows of `centers`. Returns the trials
  // whose gain may be the largest, starting with the most likely one.
  std::vector<Index> find_candidate_trials(const Centers& trials, const Centers& centers, Index center_count,
                                           Precision precision) {
    compute_half_distances(trials, centers, center_count, precision);
    const std::vector<Label> order = make_identity_order(trial_count_);
    const bool has_panel_cache = panel_cache_.supports_precision(precision);
    const auto filter = rows_.make_filter(
        {shift_scale_, trials, order, precision, precision_selector_.get_quantized_rows(precision),
         /*allow_per_center_error=*/false, /*needs_row_values=*/has_panel_cache},
        executor_);
    constexpr double kOverheadCycles = 100;  // per vector of rows, empirical: row selection and error bounds
    const double cycles = static_cast<double>(rows_.row_count()) / kFloatLanes *
                          (kOverheadCycles + costs_.float32().estimate_cycles(trial_count_));
    executor_.parallel_for(sampler_.chunk_count(), cycles, [&](Index chunk, int thread) {
      filter_chunk(*filter, chunk, center_count, has_panel_cache, scratch_.get(thread));
    });
    const double vector_count =
        static_cast<double>(std::accumulate(list_sizes_.begin(), list_sizes_.end(), Index{0})) / kFloatLanes;
    precision_selector_.record_work(precision,
                                    {vector_count, vector_count * static_cast<double>(trial_count_), 0});
    return select_candidates();
  }

  // Writes to `buffer.pairs`, in row order, each row of `chunk` with each of `trials` that the last filter
  // pass did not prove to be farther than the row's center. Returns the pair count.
  Index list_pairs(Index chunk, const std::vector<Index>& trials, PairBuffer& buffer) const {
    std::int32_t mask = 0;
    for (const Index trial : trials) mask |= trial_masks_[trial];
    const std::int32_t* row_masks = &row_trial_masks_[chunk * list_capacity_];
    const RowList positions =
        select_rows(0, list_sizes_[chunk], buffer.positions.ensure_capacity(list_capacity_),
                    [&](Index i) { return compare_ne_mask(load(row_masks + i) & mask, IntVector{}); });
    RowCenterPair* pairs =
        buffer.pairs.ensure_capacity(positions.row_count * static_cast<Index>(trials.size()));
    const std::int32_t* row_list = &row_lists_[chunk * list_capacity_];
    const Index first_row = sampler_.chunk_first_row(chunk);
    if (trials.size() == 1) {
      const auto trial = static_cast<Label>(trials[0]);
      for (Index i = 0; i < positions.row_count; ++i)
        pairs[i] = {first_row + row_list[positions.offsets[i]], trial, false};
      return positions.row_count;
    }
    Index count = 0;
    for (Index i = 0; i < positions.row_count; ++i) {
      const Index position = positions.offsets[i];
      for (const Index trial : trials) {
        pairs[count] = {first_row + row_list[position], static_cast<Label>(trial), false};
        count += Index{(row_masks[position] & trial_masks_[trial]) != 0};
      }
    }
    return count;
  }

 private:
  struct Scratch {
    Panel panel;
    ScoreBuffer scores;
    Buffer<FloatVector> bounds;  // per trial: the lower and the upper bound, lane by lane
  };

  PanelCache create_panel_cache(Index cache_bytes) const {
    const Precision precision = precision_selector_.select_precision();
    return {precision, precision_selector_.get_quantized_rows(precision), rows_, cache_bytes};
  }

  // By the triangle inequality, no trial is nearer to a row than its center if the row is within half the
  // distance from that center to the nearest trial (Raff, 2021). Zero disables this pruning, which is skipped
  // if it would cost more than a quarter of loading the rows.
  void compute_half_distances(const Centers& trials, const Centers& centers, Index center_count,
                              Precision precision) {
    std::fill_n(half_distance_to_trials_.data(), center_count, 0.0F);
    const Index d = rows_.column_count();
    // Centers are dense even if the rows are sparse.
    const double pair_cycles =
        rows_.is_sparse() ? std::max(costs_.exact_cycles, static_cast<double>(d) / 2) : costs_.exact_cycles;
    const double load_cycles = static_cast<double>(rows_.row_count()) / kFloatLanes *
                               precision_selector_.get_cost(precision).load_cycles;
    if (static_cast<double>(center_count * trial_count_) * pair_cycles > load_cycles / 4) return;
    executor_.parallel_for_ranges(
        center_count, static_cast<double>(trial_count_ * (d + 40)) / 4,
        [&](Index first, Index end, int /*thread*/) {
          for (Index c = first; c < end; ++c) {
            double min_squared_distance = kInfinity<double>;
            for (Index trial = 0; trial < trial_count_; ++trial)
              min_squared_distance =
                  std::min(min_squared_distance, compute_squared_distance(centers[c], trials[trial], d));
            // The last term covers the rounding of normalized rows.
            half_distance_to_trials_[c] =
                shift_scale_.to_lower_bound(min_squared_distance) / 2 -
                static_cast<float>(rows_.is_spherical() ? 0x1p-50 * shift_scale_.scale : 0);
          }
        });
  }

  void filter_chunk(const DistanceFilter& filter, Index chunk, Index center_count, bool has_panel_cache,
                    Scratch& scratch) {
    const Index first_row = sampler_.chunk_first_row(chunk);
    const Index row_count = sampler_.chunk_row_count(chunk);
    const float* upper_bounds = &distance_upper_bounds_[first_row];
    const Label* nearest_centers = &nearest_centers_[first_row];
    std::int32_t* row_list = &row_lists_[chunk * list_capacity_];
    RowList rows = select_rows(first_row, row_count, row_list, [&](Index i) {
      const unsigned unpruned_mask =
          compare_le_mask(gather(half_distance_to_trials_.data(), center_count, load(nearest_centers + i)),
                          load(upper_bounds + i));
      // A full vector of adjacent rows loads faster than a gather of most of them.
      return __builtin_popcount(unpruned_mask) > kFloatLanes * 3 / 4 ? (1U << kFloatLanes) - 1
                                                                     : unpruned_mask;
    });
    // The first round fills the cache. Later rounds read it unless pruning removes half of the rows.
    const bool is_first_round = center_count == 1;
    const bool use_cache = has_panel_cache && (is_first_round || 2 * rows.row_count > row_count);
    if (use_cache) rows = select_all_rows(first_row, row_count, row_list);
    list_sizes_[chunk] = rows.row_count;
    FloatVector* bounds = scratch.bounds.ensure_capacity(2 * trial_count_);
    std::fill_n(bounds, 2 * trial_count_, FloatVector{});
    for (Index first = 0; first < rows.row_count; first += kPanelRows) {
      if (use_cache) {
        panel_cache_.load_panel(filter, rows.get_panel(first), is_first_round, scratch.panel);
      } else {
        filter.load_panel(rows.get_panel(first), scratch.panel);
      }
      IntVector row_masks[kPanelVectors] = {};
      for (Index first_trial = 0; first_trial < trial_count_; first_trial += kCenterBlockSize) {
        const Range trials{first_trial, std::min(first_trial + kCenterBlockSize, trial_count_)};
        filter.compute_scores(scratch.panel, first_trial, trials.size(), scratch.scores);
        add_panel_bounds(rows.get_panel(first), trials, scratch, row_masks);
      }
      for (Index v = 0; v < kPanelVectors; ++v)
        store(&row_trial_masks_[chunk * list_capacity_ + first + v * kFloatLanes], row_masks[v]);
    }
    for (Index i = 0; i < 2 * trial_count_; ++i)
      chunk_bounds_[2 * chunk * trial_count_ + i] = reduce_sum(bounds[i]);
  }

  // With U the stored upper bound on D, D^2 - d^2 is within `error` of U^2 - score wherever either is
  // positive. Adds the resulting bounds to `scratch.bounds`, and sets in `row_masks` the bit of each trial
  // that may be nearer to a row than its center.
  EIGENMEANS_INLINE void add_panel_bounds(const RowList& panel_rows, Range trials, Scratch& scratch,
                                          IntVector (&row_masks)[kPanelVectors]) const {
    FloatVector high[kPanelVectors];
    FloatVector low[kPanelVectors];
    FloatVector weight[kPanelVectors];
    EIGENMEANS_UNROLL
    for (Index v = 0; v < kPanelVectors; ++v) {
      const RowLanes lanes(panel_rows, v);
      const FloatVector upper_bound = lanes.read(&distance_upper_bounds_[panel_rows.base_row]);
      const FloatVector squared_bound = upper_bound * upper_bound;
      const FloatVector max_distance =
          scratch.panel.get_error_bound(v).upper_bound(squared_bound) + 4 * kUnderflowMargin;
      const FloatVector error = max_distance * max_distance * (1 + 64 * kUnitRoundoff) - squared_bound;
      high[v] = squared_bound + error;
      low[v] = squared_bound - error;
      weight[v] = broadcast(1.0F);
      if (const double* weights = rows_.weights()) {
        weight[v] = generate_vector<FloatVector>(
            [&](Index lane) { return weights[panel_rows.base_row + lanes[lane]] * weight_scale_; });
      }
      if (lanes.count() < kFloatLanes)
        weight[v] = mask_first_lanes<FloatVector>(lanes.count()) ? weight[v] : FloatVector{};
    }
    FloatVector* bounds = scratch.bounds.data();
    const std::int32_t* trial_masks = trial_masks_.data();
    for (Index trial = trials.first; trial < trials.end; ++trial) {
      FloatVector lower = bounds[2 * trial];
      FloatVector upper = bounds[2 * trial + 1];
      EIGENMEANS_UNROLL
      for (Index v = 0; v < kPanelVectors; ++v) {
        const FloatVector score = scratch.scores[trial - trials.first][v];
        // A NaN score sets the bit of the trial, and makes its upper bound NaN.
        const FloatVector max_gain = high[v] - score;
        const IntVector is_farther = max_gain < 0;
        lower += weight[v] * max(low[v] - score, FloatVector{});
        upper += weight[v] * (is_farther ? FloatVector{} : max_gain);
        row_masks[v] |= ~is_farther & trial_masks[trial];
      }
      bounds[2 * trial] = lower;
      bounds[2 * trial + 1] = upper;
    }
  }

  // Returns the trials whose upper bound is not below the largest lower bound.
  std::vector<Index> select_candidates() const {
    std::vector<double> bounds(2 * trial_count_);
    for (Index i = 0; i < chunk_bounds_.size(); ++i) bounds[i % (2 * trial_count_)] += chunk_bounds_[i];
    double max_lower_bound = 0;
    for (Index trial = 0; trial < trial_count_; ++trial) {
      if (std::isfinite(bounds[2 * trial + 1]))
        max_lower_bound = std::max(max_lower_bound, bounds[2 * trial]);
    }
    // The margins cover the rounding of the float32 sums, and weights that underflow in float32.
    std::vector<Index> candidates;
    for (Index trial = 0; trial < trial_count_; ++trial) {
      if (!(bounds[2 * trial + 1] * 1.001 + 1e-6 < max_lower_bound)) candidates.push_back(trial);
    }
    const auto sum_bounds = [&](Index trial) { return bounds[2 * trial] + bounds[2 * trial + 1]; };
    std::iter_swap(candidates.begin(),
                   std::max_element(candidates.begin(), candidates.end(),
                                    [&](Index a, Index b) { return sum_bounds(a) < sum_bounds(b); }));
    return candidates;
  }

  const RowSource& rows_;
  const ShiftScale& shift_scale_;
  const D2Sampler& sampler_;
  PrecisionSelector& precision_selector_;
  const Executor& executor_;
  KernelCosts costs_ = rows_.estimate_costs();
  // Keeps the weights within the range of float32.
  double weight_scale_ = rows_.weights() == nullptr
                             ? 1
                             : 1 / *std::max_element(rows_.weights(), rows_.weights() + rows_.row_count());
  Index trial_count_;
  std::vector<std::int32_t> trial_masks_;
  Index list_capacity_;                  // per chunk
  Buffer<float> distance_upper_bounds_;  // per row: at least D, in the units of `shift_scale_`
  Buffer<Label> nearest_centers_;
  Buffer<float> half_distance_to_trials_;  // per center

  // The results of the last filter pass, chunk by chunk.
  Buffer<std::int32_t> row_lists_;        // the offsets of the rows that were not pruned
  Buffer<std::int32_t> row_trial_masks_;  // per listed row: the trials that may be nearer than its center
  std::vector<Index> list_sizes_;
  Buffer<float> chunk_bounds_;  // per trial: the lower and the upper bound

  PerThread<Scratch> scratch_;
  PanelCache panel_cache_;
};

}  // namespace eigenmeans
