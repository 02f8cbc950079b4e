// The scores of the float32 filter for every row and every center, computed one panel at a time.
#pragma once

#include <functional>

#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {

// The scores of one vector of consecutive rows against all centers.
struct ScoreBlock {
  Index first_row;
  Index row_count;
  ErrorBound error_bound;
  const FloatVector* scores;

  FloatVector operator[](Index center) const { return scores[center * kPanelVectors]; }
  unsigned valid_mask() const { return (1U << row_count) - 1; }
};

// `visit` is called from several threads, once for each vector of rows.
void compute_score_matrix(const Dataset& data, const Centers& centers, const Executor& executor,
                          const std::function<void(const ScoreBlock&)>& visit);

// Writes the label of each row whose nearest center the scores prove to be nearer than all others by more
// than the distance `min_gap`, and -1 for the other rows, which include those with NaN or infinity.
void find_unambiguous_labels(const Dataset& data, const Centers& centers, double min_gap, Label* labels,
                             const Executor& executor);

}  // namespace eigenmeans
