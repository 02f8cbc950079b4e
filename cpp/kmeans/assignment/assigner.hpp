// Assigns each row to its nearest center, in repeated passes between which the centers move.
#pragma once

#include <functional>
#include <vector>

#include "kmeans/assignment/chunk_search.hpp"

namespace eigenmeans {

class Assigner {
 public:
  // `pass_count` estimates the number of calls to assign(), and `may_end_early` tells whether the run may
  // converge after one or two. `labels` has one entry per row, and must outlive the Assigner.
  Assigner(Dataset& data, const Centers& centers, Index pass_count, bool may_end_early, Label* labels,
           const Executor& executor);

  // Updates the labels. `squared_shifts` holds the squared distance that each center moved since the previous
  // call, and is empty in the first call. `on_chunk_labeled` is called with the rows of each finished chunk,
  // on the thread that has just read them.
  void assign(const Centers& centers, const std::vector<double>& squared_shifts, const Executor& executor,
              const std::function<void(Range)>& on_chunk_labeled = {});

  const AssignmentPlan& plan() const { return plan_; }
  // The label changes of the last call to assign(), unless that was the first.
  const LabelMoves& moves() const { return moves_; }

 private:
  Index get_bounds_per_chunk() const;

  Dataset& data_;
  Label* labels_;
  PrecisionSelector precision_selector_;
  AssignmentPlan plan_;
  CenterGroups groups_;
  LabelMoves moves_;
  Buffer<float> bounds_;  // empty unless plan_.keeps_bounds
  PerThread<SearchScratch> scratch_;
};

// One assignment pass. Writes the index of the nearest center of each row to `labels`.
void find_nearest_centers(Dataset& data, const Centers& centers, Label* labels, const Executor& executor);

}  // namespace eigenmeans
