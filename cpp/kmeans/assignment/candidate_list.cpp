#include "kmeans/assignment/candidate_list.hpp"

#include "kmeans/common/label_rule.hpp"

namespace eigenmeans {

void CandidateList::reset(const ChunkBounds& bounds, Index row_count) {
  bounds_ = bounds;
  count_ = 0;
  overflowed_rows_.clear();
  std::fill_n(best_lower_bounds_.data(), row_count, kInfinity<float>);
}

// The distance of each ambiguous row to its current label is computed first, because the tighter upper bound
// prunes more candidates.
void CandidateList::resolve_candidates(const PassContext& pass, WorkCounters& work) {
  prune_candidates(pass.groups);
  if (count_ == 0) return;
  const Index row_count = list_ambiguous_rows();
  const double tolerance =
      pass.exact.estimate_distances(ambiguous_pairs_.data(), row_count, distances_.ensure_capacity(count_));
  const auto tighten_upper_bound = [&](Index row) {
    bounds_.upper_bounds[row] =
        min(pass.shift_scale.to_upper_bound(best_squared_distances_[row] * (1 + tolerance)),
            bounds_.upper_bounds[row]);
  };
  for (Index i = 0; i < row_count; ++i) {
    if (std::isnan(distances_[i])) throw NonFiniteError();
    best_squared_distances_[ambiguous_pairs_[i].row - bounds_.base_row] = distances_[i];
    tighten_upper_bound(ambiguous_pairs_[i].row - bounds_.base_row);
  }
  prune_candidates(pass.groups);
  select_nearest(pass, tolerance);
  for (Index i = 0; i < row_count; ++i) {
    const Index row = ambiguous_pairs_[i].row - bounds_.base_row;
    if (!std::isfinite(best_squared_distances_[row])) overflowed_rows_.push_back(row);
    tighten_upper_bound(row);
    best_lower_bounds_[row] = pass.shift_scale.to_lower_bound(best_squared_distances_[row] * (1 - tolerance));
    is_ambiguous_[row] = false;
  }
  constexpr double kCandidateOverheadCycles = 40;  // empirical: pruning, listing and comparing
  work.fetch_count += static_cast<double>(row_count);
  work.near_tie_cycles += static_cast<double>(std::exchange(count_, 0)) *
                          (kCandidateOverheadCycles + pass.costs.cached_exact_cycles);
}

void CandidateList::finish(const PassContext& pass, WorkCounters& work) {
  resolve_candidates(pass, work);
  for (const Index row : overflowed_rows_) {
    if (!std::isfinite(pass.exact.compute_distance(bounds_.base_row + row, bounds_.labels[row])))
      throw NonFiniteError();
  }
}

void CandidateList::prune_candidate(const CenterGroups& groups, const Candidate& candidate) const {
  float& bound = bounds_.group_lower_bounds(groups.group_of_center[candidate.center])[candidate.row];
  bound = min(candidate.lower_bound, bound);
}

void CandidateList::prune_candidates(const CenterGroups& groups) {
  Index kept_count = 0;
  for (Index i = 0; i < count_; ++i) {
    const Candidate candidate = candidates_[i];
    const auto is_kept = Index{candidate.lower_bound <= bounds_.upper_bounds[candidate.row]};
    const float bounds[] = {candidate.lower_bound, kInfinity<float>};
    prune_candidate(groups, {candidate.row, candidate.center, bounds[is_kept]});
    candidates_[kept_count] = candidate;
    kept_count += is_kept;
  }
  count_ = kept_count;
}

Index CandidateList::list_ambiguous_rows() {
  RowCenterPair* const ambiguous = ambiguous_pairs_.ensure_capacity(count_);
  Index row_count = 0;
  for (Index i = 0; i < count_; ++i) {
    const Index row = candidates_[i].row;
    ambiguous[row_count] = {bounds_.base_row + row, bounds_.labels[row], false};
    row_count += Index{!std::exchange(is_ambiguous_[row], true)};
  }
  return row_count;
}

// Compares each candidate with the label of its row. `tolerance` is the relative error of the estimates.
void CandidateList::select_nearest(const PassContext& pass, double tolerance) {
  RowCenterPair* const pairs = pairs_.ensure_capacity(count_);
  for (Index i = 0; i < count_; ++i)
    pairs[i] = {bounds_.base_row + candidates_[i].row, candidates_[i].center, false};
  pass.exact.estimate_distances(pairs, count_, distances_.data());
  for (Index i = 0; i < count_; ++i) {
    const std::int32_t row = candidates_[i].row;
    CenterDistance pair[] = {{bounds_.labels[row], best_squared_distances_[row]},
                             {pairs[i].center, distances_[i]}};
    const Index nearer = select_nearer_center(
        pair, {tolerance}, [&](Label center) { return pass.exact.compute_distance(pairs[i].row, center); });
    bounds_.labels[row] = pair[nearer].center;
    best_squared_distances_[row] = pair[nearer].squared_distance;
    const CenterDistance& farther = pair[1 - nearer];
    prune_candidate(
        pass.groups,
        {row, farther.center, pass.shift_scale.to_lower_bound(farther.squared_distance * (1 - tolerance))});
  }
}

}  // namespace eigenmeans
