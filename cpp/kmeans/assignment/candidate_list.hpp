// The centers that a filter could not prune for the rows of a chunk, and their resolution by exact distances.
// Unpredictable conditions are written as selects, not as branches.
#pragma once

#include "kmeans/assignment/pass_context.hpp"
#include "kmeans/assignment/precision_selector.hpp"

namespace eigenmeans {

// The labels and the bounds on scaled distances of the rows of a chunk, indexed by row offset.
struct ChunkBounds {
  Index base_row;
  Label* labels;
  float* upper_bounds;  // at least the distance to the nearest center
  Index stride;

  // Per row, a lower bound on the distance to every center of `group` except the label and the candidates.
  float* group_lower_bounds(Index group) const { return upper_bounds + (group + 1) * stride; }
};

class CandidateList {
 public:
  explicit CandidateList(Index chunk_rows)
      : best_lower_bounds_(chunk_rows),
        is_ambiguous_(chunk_rows, false),
        best_squared_distances_(chunk_rows) {}

  // Starts a chunk. The current label of a row is ignored until it is inserted as a candidate.
  void reset(const ChunkBounds& bounds, Index row_count);
  Index count() const { return count_; }
  void reserve_additional(Index additional_count) {
    if (count_ + additional_count > static_cast<Index>(candidates_.size()))
      candidates_.resize(2 * (count_ + additional_count));
  }

  // Makes `center` the label of `row` if its `lower_bound` is the smallest so far, and lists the other of the
  // two as a candidate. Requires capacity from reserve_additional().
  EIGENMEANS_INLINE void insert_candidate(std::int32_t row, Label center, float lower_bound) {
    EIGENMEANS_ASSERT(count_ < static_cast<Index>(candidates_.size()));
    const float best_lower_bound = best_lower_bounds_[row];
    const Label swap = (bounds_.labels[row] ^ center) & -Label{lower_bound < best_lower_bound};
    candidates_[count_] = {row, center ^ swap, max(lower_bound, best_lower_bound)};
    count_ += Index{best_lower_bound < kInfinity<float>};
    bounds_.labels[row] ^= swap;
    best_lower_bounds_[row] = min(lower_bound, best_lower_bound);
  }
  // Lists `center` as a candidate. insert_candidate() must have been called for `row`.
  void append_candidate(std::int32_t row, Label center, float lower_bound) {
    EIGENMEANS_ASSERT(count_ < static_cast<Index>(candidates_.size()));
    candidates_[count_++] = {row, center, lower_bound};
  }

  // Sets each label to the nearest of the label and the candidates of the row, and empties the list.
  void resolve_candidates(const PassContext& pass, WorkCounters& work);
  // The last resolve_candidates() of a chunk. Throws NonFiniteError if the distance of a row to its final
  // label is not finite.
  void finish(const PassContext& pass, WorkCounters& work);

 private:
  struct Candidate {
    std::int32_t row;
    Label center;
    float lower_bound;
  };

  void prune_candidate(const CenterGroups& groups, const Candidate& candidate) const;
  void prune_candidates(const CenterGroups& groups);
  Index list_ambiguous_rows();
  void select_nearest(const PassContext& pass, double tolerance);

  ChunkBounds bounds_{};
  Buffer<float> best_lower_bounds_;  // per row, the lower bound on the distance to its label
  Buffer<bool> is_ambiguous_;
  Buffer<double> best_squared_distances_;  // per ambiguous row, to its label
  std::vector<Candidate> candidates_;
  Index count_ = 0;
  std::vector<Index> overflowed_rows_;     // rows whose distance to an intermediate label overflowed
  Buffer<RowCenterPair> ambiguous_pairs_;  // the ambiguous rows and their labels
  Buffer<RowCenterPair> pairs_;
  Buffer<double> distances_;
};

}  // namespace eigenmeans
