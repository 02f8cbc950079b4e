#include "kmeans/refine/merge_candidates.hpp"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "kmeans/assignment/score_matrix.hpp"

namespace eigenmeans {

// Ward's loss is |a - b|^2 / (1 / W_a + 1 / W_b). The float32 filter bounds it, so few pairs need an exact
// distance.
MergeCandidates find_merge_candidates(const InMemoryLloyd& lloyd) {
  const Centers& centers = lloyd.solver.centers();
  const Index k = centers.row_count();
  const Index d = centers.column_count();
  MergeCandidates merges{std::vector<double>(k, kInfinity<double>), std::vector<Index>(k),
                         std::vector<double>(k)};
  for (Index c = 0; c < k; ++c) {
    merges.weight[c] = lloyd.step->clusters().weight(c);
    merges.partner[c] = (c + 1) % k;
  }
  const double max_weight = *std::max_element(merges.weight.begin(), merges.weight.end());
  Buffer<float> inverse_weights(k + kFloatLanes, 1.0F);
  for (Index c = 0; c < k; ++c)
    inverse_weights[c] = static_cast<float>(std::min(max_weight / merges.weight[c], 1e30));

  const Dataset center_dataset(make_view(centers), {}, lloyd.solver.executor());
  compute_score_matrix(center_dataset, centers, lloyd.solver.executor(), [&](const ScoreBlock& scores) {
    const FloatVector row_inverse_weights = load(&inverse_weights[scores.first_row]);
    const IntVector index = iota<IntVector>() + static_cast<Label>(scores.first_row);
    FloatVector min_loss_upper_bound = broadcast(kInfinity<float>);
    for (Label b = 0; b < k; ++b) {
      min_loss_upper_bound = index == b
                                 ? min_loss_upper_bound
                                 : min((max(scores[b], FloatVector{}) + scores.error_bound.score_error) /
                                           (row_inverse_weights + inverse_weights[b]),
                                       min_loss_upper_bound);
    }
    min_loss_upper_bound =
        scores.error_bound.error < 1 ? min_loss_upper_bound * 1.01F : broadcast(kInfinity<float>);
    for (Index b = 0; b < k; ++b) {
      const unsigned pruned_mask = compare_le_mask(
          min_loss_upper_bound * (row_inverse_weights + inverse_weights[b]) + kUnderflowMargin, scores[b]);
      for_each_set_bit(~pruned_mask & scores.valid_mask(), [&](Index lane) {
        const Index a = scores.first_row + lane;
        if (a == b || merges.loss[a] == 0) return;
        const double loss = compute_squared_distance(centers[a], centers[b], d) /
                            (1 / merges.weight[a] + 1 / merges.weight[b]);
        if (loss < merges.loss[a]) std::tie(merges.loss[a], merges.partner[a]) = std::pair(loss, b);
      });
    }
  });
  return merges;
}

void merge_centers(const MergeCandidates& merges, Index source, Centers& centers) {
  const Index target = merges.partner[source];
  if (merges.weight[source] == 0) return;
  interpolate_in_place(centers[target],
                       merges.weight[source] / (merges.weight[source] + merges.weight[target]),
                       centers[source], centers.column_count());
}

}  // namespace eigenmeans
