#include "kmeans/assignment/chunk_search.hpp"

namespace eigenmeans {
namespace {

// Scores are compared as integers, with the index of the center within its block in the low bits. That takes
// half the operations of tracking a separate index. A score that rounding made negative still sorts below all
// non-negative ones.
constexpr std::int32_t kIndexMask = kCenterBlockSize - 1;
constexpr std::int32_t kMaxScoreBits = 0x7D000000;  // 1e37 as a float
// The candidate counts above which the list is resolved. The first limits its memory (12 bytes each). The
// second applies to rows that were scored against every group, and resolves them while they are still in the
// CPU cache.
constexpr Index kMaxCandidates = 32768;
constexpr Index kMaxCompleteCandidates = 512;
// Above this many cycles per vector of rows, polling for cancellation once per chunk would respond too
// slowly.
constexpr double kMaxCyclesWithoutPolling = 10'000;
// The empirical cycles of collect_candidates(), per scanned center and per appended candidate.
constexpr Index kCollectCenterCycles = 4;
constexpr Index kCollectCandidateCycles = 20;

FloatVector unpack_score(IntVector packed) {
  return bit_cast<FloatVector>(max(packed & ~kIndexMask, IntVector{}));
}

}  // namespace

SearchScratch::SearchScratch(Index chunk_rows)
    : stride(get_bounds_stride(chunk_rows)),
      labels(stride, 0),
      initial_groups(stride),
      min_lower_bounds(stride),
      active_offsets(get_row_list_capacity(stride)),
      group_offsets(get_row_list_capacity(stride)),
      candidates(chunk_rows) {}

WorkCounters search_chunk(const PassContext& pass, const Chunk& chunk, const DistanceFilter& filter,
                          FilterCost cost, SearchScratch& scratch) {
  if (pass.hyperplanes != nullptr && pass.groups.kind == PartitionKind::kBisection) {
    const double all_groups_cycles =
        estimate_visit_cycles(cost, pass.groups.group_size, pass.groups.group_count);
    if (ChunkSearch(pass, chunk, *pass.hyperplanes->float32_filter, pass.costs.float32(), scratch)
            .try_run_with_bisection(all_groups_cycles))
      return {};
  }
  return ChunkSearch(pass, chunk, filter, cost, scratch).run();
}

ChunkSearch::ChunkSearch(const PassContext& pass, const Chunk& chunk, const DistanceFilter& filter,
                         FilterCost cost, SearchScratch& scratch)
    : pass_(pass),
      groups_(pass.groups),
      chunk_(chunk),
      filter_(filter),
      cost_(cost),
      scratch_(scratch),
      bounds_{chunk.base_row, scratch.labels.data(),
              chunk.bounds != nullptr
                  ? chunk.bounds
                  : scratch.bounds.ensure_capacity((groups_.group_count + 1) * scratch.stride),
              scratch.stride} {
  // Whole panels, and one vector after the last row, are written to each array of bounds.
  EIGENMEANS_ASSERT(get_bounds_stride(chunk.row_count) <= scratch.stride);
  scratch.scores.ensure_capacity(ceil_div(groups_.group_size, kCenterBlockSize));
  if (chunk.moves != nullptr) chunk.moves->clear();
}

WorkCounters ChunkSearch::run() {
  if (pass_.center_shifts != nullptr) {
    const auto [active, unpruned_count] = update_bounds();
    if (active.row_count == 0) return work_;
    scratch_.candidates.reset(bounds_, chunk_.row_count);
    filter_active_rows(active, unpruned_count);
  } else if (pass_.hyperplanes != nullptr && groups_.kind == PartitionKind::kAxisPartition) {
    filter_by_axis_partition();
  } else {
    filter_rows(reset_bounds(), {0, groups_.group_count});
  }
  commit_labels();
  return work_;
}

RowList ChunkSearch::select_unpruned_rows(const float* lower_bounds, std::int32_t* list) const {
  const float* upper_bounds = bounds_.upper_bounds;
  return select_rows(chunk_.base_row, chunk_.row_count, list, [=](Index i) {
    return compare_le_mask(load(lower_bounds + i), load(upper_bounds + i));
  });
}

// Starts a search without bounds from an earlier pass, and returns all rows.
RowList ChunkSearch::reset_bounds() {
  // The padding lanes after the last row get bounds that prune every group in all later passes.
  const Index vectorized_length = chunk_.row_count / kFloatLanes * kFloatLanes;
  for (Index group = 0; group < groups_.group_count; ++group)
    store(bounds_.group_lower_bounds(group) + vectorized_length, broadcast(1.0F));
  std::fill_n(bounds_.upper_bounds, chunk_.row_count, kInfinity<float>);
  store(bounds_.upper_bounds + chunk_.row_count, broadcast(-kInfinity<float>));
  scratch_.candidates.reset(bounds_, chunk_.row_count);
  return select_all_rows(chunk_.base_row, chunk_.row_count, scratch_.active_offsets.data());
}

// By the triangle inequality, a distance changes by at most the shift of the center. All rounding is outward.
// Returns the rows that have an unpruned group, and the number of unpruned pairs of a row and a group.
std::pair<RowList, Index> ChunkSearch::update_bounds() {
  const Index count = chunk_.row_count;
  float* upper_bounds = bounds_.upper_bounds;
  float* min_lower_bounds = scratch_.min_lower_bounds.data();
  const Label* labels = scratch_.labels.data();
  const float* center_shifts = pass_.center_shifts;
  std::copy_n(chunk_.labels, count, scratch_.labels.data());
  for (Index i = 0; i < count; i += kFloatLanes) {
    const FloatVector shift =
        gather(center_shifts, static_cast<Index>(groups_.center_order.size()), load(labels + i));
    store(upper_bounds + i, (load(upper_bounds + i) + shift) * kRoundUpFactor);
  }
  Index unpruned_count = 0;
  for (Index group = 0; group < groups_.group_count; ++group) {
    float* bounds = bounds_.group_lower_bounds(group);
    const float shift = pass_.group_shifts[group];
    for (Index i = 0; i < count; i += kFloatLanes) {
      const FloatVector bound = (load(bounds + i) - shift) * kRoundDownFactor;
      store(bounds + i, bound);
      store(min_lower_bounds + i, group == 0 ? bound : min(load(min_lower_bounds + i), bound));
      unpruned_count += __builtin_popcount(compare_le_mask(bound, load(upper_bounds + i)));
    }
  }
  return {select_unpruned_rows(min_lower_bounds, scratch_.active_offsets.data()), unpruned_count};
}

// Selects the cheaper traversal: load each row of `active` once and score it against all groups, or load it
// once for each of its unpruned groups.
void ChunkSearch::filter_active_rows(const RowList& active, Index unpruned_count) {
  // Add the group of the label for about half of the rows, and half a panel of padding per group.
  const Index visit_count = unpruned_count + active.row_count / 2 + groups_.group_count * kFloatLanes;
  const double all_groups_cycles = static_cast<double>(active.row_count) *
                                   estimate_visit_cycles(cost_, groups_.group_size, groups_.group_count);
  if (all_groups_cycles <=
      static_cast<double>(visit_count) * estimate_visit_cycles(cost_, groups_.group_size))
    return filter_rows(active, {0, groups_.group_count});
  // The group of the current label is always filtered, because its lower bound excludes that center.
  for (Index i = 0; i < active.row_count; ++i) {
    const Index row = active.offsets[i];
    bounds_.group_lower_bounds(groups_.group_of_center[scratch_.labels[row]])[row] = -1;
  }
  for (Index group = 0; group < groups_.group_count; ++group) {
    filter_rows(select_unpruned_rows(bounds_.group_lower_bounds(group), scratch_.group_offsets.data()),
                {group, group + 1});
  }
}

void ChunkSearch::filter_rows(const RowList& rows, Range groups) {
  filter_panels(rows, groups.size(), [groups](const PanelLanes& /*lanes*/, auto visit) {
    for (Index group = groups.first; group < groups.end; ++group) visit(group);
  });
}

// Loads one panel of `rows`, which will be scored against at most `max_group_count` groups.
void ChunkSearch::load_panel(const RowList& rows, Index max_group_count) {
  if (cost_.estimate_cycles(max_group_count * groups_.group_size) > kMaxCyclesWithoutPolling)
    pass_.executor.throw_if_cancelled();
  if (scratch_.candidates.count() >
      (max_group_count == groups_.group_count ? kMaxCompleteCandidates : kMaxCandidates))
    scratch_.candidates.resolve_candidates(pass_, work_);
  filter_.load_panel(rows, scratch_.panel);
}

// Scores the loaded panel against `group`, updates the bounds, and inserts the centers that are not pruned as
// candidates. Usually that is at most the center with the best score.
void ChunkSearch::filter_group(const PanelLanes& lanes, Index group) {
  const Range positions = groups_.position_range(group);
  IntVector best[kPanelVectors];
  IntVector second[kPanelVectors];
  IntVector best_block_offset[kPanelVectors] = {};
  for (Index v = 0; v < kPanelVectors; ++v) best[v] = second[v] = broadcast(kMaxScoreBits);
  for (Index first = positions.first; first < positions.end; first += kCenterBlockSize) {
    const Index count = std::min(kCenterBlockSize, positions.end - first);
    ScoreBuffer& scores = scratch_.scores[(first - positions.first) / kCenterBlockSize];
    filter_.compute_scores(scratch_.panel, first, count, scores);
    const IntVector previous_best[] = {best[0], best[1]};
    IntVector center_offset{};
    for (Index c = 0; c < count; ++c, center_offset += 1) {
      EIGENMEANS_UNROLL
      for (Index v = 0; v < kPanelVectors; ++v) {
        const IntVector packed = (bit_cast<IntVector>(scores[c][v]) & ~kIndexMask) | center_offset;
        second[v] = min(second[v], max(best[v], packed));
        best[v] = min(best[v], packed);
      }
    }
    for (Index v = 0; v < kPanelVectors; ++v) {
      best_block_offset[v] = best[v] < previous_best[v]
                                 ? broadcast(static_cast<Label>(first - positions.first))
                                 : best_block_offset[v];
    }
  }

  const Label* order = groups_.center_order.data() + positions.first;
  const bool is_only_group = groups_.group_count == 1;
  for (Index v = 0; v < kPanelVectors && lanes[v].count() > 0; ++v) {
    const ErrorBound& error_bound = scratch_.panel.get_error_bound(v);
    const FloatVector best_lower_bound = error_bound.lower_bound(unpack_score(best[v]));
    const FloatVector old_upper_bound = lanes[v].read(bounds_.upper_bounds);
    if (!is_only_group && compare_le_mask(best_lower_bound, old_upper_bound) == 0) {
      lanes[v].write(bounds_.group_lower_bounds(group), best_lower_bound);
      continue;
    }
    const IntVector center_offset = best_block_offset[v] + (best[v] & kIndexMask);
    FloatVector max_best_score = unpack_score(best[v]);
    if (scratch_.panel.center_error_factors != nullptr)
      max_best_score +=
          2 * scratch_.panel.row_error_factors[v] *
          gather(scratch_.panel.center_error_factors + positions.first, positions.size(), center_offset);
    const FloatVector new_upper_bound =
        min(error_bound.upper_bound(max_best_score), old_upper_bound);  // `min` ignores NaN
    const FloatVector second_lower_bound = error_bound.lower_bound(unpack_score(second[v]));
    const unsigned ambiguous_mask =
        compare_le_mask(second_lower_bound, new_upper_bound) & lanes[v].valid_mask();
    if (is_only_group && ambiguous_mask == 0) {
      lanes[v].write(bounds_.upper_bounds, new_upper_bound);
      lanes[v].write(bounds_.labels, center_offset);
      lanes[v].write(bounds_.group_lower_bounds(group), second_lower_bound);
      continue;
    }
    scratch_.candidates.reserve_additional(kFloatLanes);
    for_each_set_bit(
        compare_le_mask(best_lower_bound, old_upper_bound) & lanes[v].valid_mask(), [&](Index lane) {
          const std::int32_t row = lanes[v][lane];
          bounds_.upper_bounds[row] = new_upper_bound[lane];
          scratch_.candidates.insert_candidate(row, order[center_offset[lane]], best_lower_bound[lane]);
        });
    const FloatVector bound = best_lower_bound <= old_upper_bound ? second_lower_bound : best_lower_bound;
    if (ambiguous_mask == 0) {
      lanes[v].write(bounds_.group_lower_bounds(group), bound);
      continue;
    }
    // The bound is reset first, because candidates that collect_candidates() resolves also reduce it.
    lanes[v].write(bounds_.group_lower_bounds(group), broadcast(kInfinity<float>));
    const FloatVector pruned_lower_bound =
        collect_candidates(lanes[v], v, ambiguous_mask, new_upper_bound, center_offset, positions);
    lanes[v].write(bounds_.group_lower_bounds(group),
                   min(lanes[v].read(bounds_.group_lower_bounds(group)),
                       second_lower_bound <= new_upper_bound ? pruned_lower_bound : bound));
  }
}

// For each lane set in `ambiguous_mask`, appends the centers in `positions` that `upper_bound` does not prune
// to the candidate list, except the one at `best_offset`. Returns, per lane, a lower bound on the distance to
// the pruned centers.
FloatVector ChunkSearch::collect_candidates(const RowLanes& lanes, Index vector_index,
                                            unsigned ambiguous_mask, FloatVector upper_bound,
                                            IntVector best_offset, Range positions) {
  const ErrorBound error_bound = scratch_.panel.get_error_bound(vector_index);
  const FloatVector score_threshold = error_bound.to_score_threshold(upper_bound);
  const auto max_score = bit_cast<FloatVector>(broadcast(kMaxScoreBits));
  // A row that may overflow is ambiguous even in a group of one center. That center is then listed against
  // itself, so that its exact distance detects a NaN.
  IntVector offset_to_best = positions.size() > 1 ? best_offset : broadcast(-1);
  FloatVector min_pruned_score = max_score;
  for (Index first = positions.first; first < positions.end; first += kCenterBlockSize) {
    const ScoreBuffer& scores = scratch_.scores[(first - positions.first) / kCenterBlockSize];
    std::int32_t hits[kCenterBlockSize * kFloatLanes + 16];  // as center * kFloatLanes + lane
    std::int32_t* end = hits;
    const Index count = std::min(kCenterBlockSize, positions.end - first);
    for (Index c = 0; c < count; ++c, offset_to_best -= 1) {
      const FloatVector score = scores[c][vector_index];
      const IntVector is_pruned = score > score_threshold;  // false for NaN
      min_pruned_score = min(is_pruned ? score : max_score, min_pruned_score);
      end = append_set_bit_indices(~to_bitmask(is_pruned | (offset_to_best == 0)) & ambiguous_mask,
                                   static_cast<std::int32_t>(c * kFloatLanes), end);
    }
    if (scratch_.candidates.count() > kMaxCandidates) scratch_.candidates.resolve_candidates(pass_, work_);
    scratch_.candidates.reserve_additional(end - hits);
    for (const std::int32_t* hit = hits; hit < end; ++hit) {
      const auto c = static_cast<std::uint32_t>(*hit) / kFloatLanes;
      const auto lane = static_cast<std::uint32_t>(*hit) % kFloatLanes;
      // The score of a row that may overflow can have any value, including NaN.
      const FloatVector lower =
          error_bound.lower_bound(min(max(scores[c][vector_index], FloatVector{}), max_score));
      scratch_.candidates.append_candidate(lanes[lane], groups_.center_order[first + c], lower[lane]);
    }
    work_.near_tie_cycles +=
        static_cast<double>(kCollectCenterCycles * count + kCollectCandidateCycles * (end - hits));
  }
  return error_bound.lower_bound(min_pruned_score);
}

// Resolves the remaining candidates, and writes the labels and their changes to the chunk.
void ChunkSearch::commit_labels() {
  scratch_.candidates.finish(pass_, work_);
  Label* old_labels = chunk_.labels;
  const Label* new_labels = scratch_.labels.data();
  if (chunk_.moves != nullptr) {
    const Index vectorized_length = chunk_.row_count / kFloatLanes * kFloatLanes;
    std::int32_t* const moved_rows = scratch_.active_offsets.data();
    std::int32_t* end = moved_rows;
    for (std::int32_t i = 0; i < vectorized_length; i += kFloatLanes)
      end = append_set_bit_indices(compare_ne_mask(load(old_labels + i), load(new_labels + i)), i, end);
    for (auto i = static_cast<std::int32_t>(vectorized_length); i < chunk_.row_count; ++i) {
      if (old_labels[i] != new_labels[i]) *end++ = i;
    }
    chunk_.moves->resize(end - moved_rows);
    std::transform(moved_rows, end, chunk_.moves->begin(),
                   [&](std::int32_t row) { return LabelMove{row, old_labels[row]}; });
  }
  std::copy_n(new_labels, chunk_.row_count, old_labels);
}

}  // namespace eigenmeans
