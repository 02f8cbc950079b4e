#include "kmeans/refine/hartigan.hpp"

#include "kmeans/assignment/score_matrix.hpp"

namespace eigenmeans {
namespace {

struct MoveCandidate {
  Index row;
  Label source;
  Label target;
};

// Returns the rows for which a move may reduce the inertia, each with its best target cluster.
std::vector<MoveCandidate> find_move_candidates(const InMemoryLloyd& lloyd) {
  const RowSource& rows = lloyd.step->data().row_source();
  const Index k = lloyd.solver.centers().row_count();
  // Hartigan's criterion scales distances by about 1 + 1 / size. The factor 1 + 2 / size also selects rows
  // that qualify only after earlier moves.
  std::vector<float> bias_factors(k);
  for (Index c = 0; c < k; ++c)
    bias_factors[c] = static_cast<float>(1 + 2 / std::max(1.0, lloyd.step->clusters().row_count(c)));

  std::vector<std::vector<MoveCandidate>> block_candidates(ceil_div(rows.row_count(), kFloatLanes));
  compute_score_matrix(
      lloyd.step->data(), lloyd.solver.centers(), lloyd.solver.executor(), [&](const ScoreBlock& scores) {
        const IntVector labels = generate_vector<IntVector>([&](Index lane) {
          return lloyd.step->labels()[scores.first_row + std::min(lane, scores.row_count - 1)];
        });
        FloatVector source_score{};
        FloatVector target_score = broadcast(kInfinity<float>);
        IntVector targets = labels;
        for (Label c = 0; c < k; ++c) {
          source_score = labels == c ? scores[c] * bias_factors[c] : source_score;
          const FloatVector score = labels == c ? target_score : scores[c] / bias_factors[c];
          targets = score < target_score ? broadcast(c) : targets;
          target_score = min(score, target_score);
        }
        for_each_set_bit(
            compare_le_mask(target_score, source_score) & compare_ne_mask(labels, targets) &
                scores.valid_mask(),
            [&](Index lane) {
              const Index row = scores.first_row + lane;
              if (rows.weight(row) > 0)
                block_candidates[row / kFloatLanes].push_back({row, labels[lane], targets[lane]});
            });
      });
  std::vector<MoveCandidate> candidates;
  for (const auto& part : block_candidates) candidates.insert(candidates.end(), part.begin(), part.end());
  return candidates;
}

}  // namespace

Centers compute_hartigan_centers(const InMemoryLloyd& lloyd) {
  const RowSource& rows = lloyd.step->data().row_source();
  const Index d = rows.column_count();
  Centers means = lloyd.solver.centers().copy();
  std::vector<double> weights(means.row_count());
  for (Index c = 0; c < means.row_count(); ++c) {
    weights[c] = lloyd.step->clusters().weight(c);
    if (!lloyd.step->clusters().is_empty(c)) lloyd.step->clusters().compute_mean(c, means[c]);
  }

  std::vector<MoveCandidate> candidates = find_move_candidates(lloyd);
  Matrix<double> point(1, d);
  const double* x = point[0];
  Index visit_count = 0;
  for (Index sweep = 0, move_count = 1;
       sweep < 4 && 50 * move_count > sweep * static_cast<Index>(candidates.size()); ++sweep) {
    move_count = 0;
    for (auto& [row, source, target] : candidates) {
      if (++visit_count % 256 == 0) lloyd.solver.executor().throw_if_cancelled();
      const double w = rows.weight(row);
      if (weights[source] < 1.001 * w) continue;
      rows.read(&row, 1, point);
      // Removal decreases the inertia by w W / (W - w) |x - a|^2, and insertion increases it by w W / (W + w)
      // |x - b|^2.
      const double inertia_decrease =
          weights[source] / (weights[source] - w) * compute_squared_distance(x, means[source], d);
      const double inertia_increase =
          weights[target] / (weights[target] + w) * compute_squared_distance(x, means[target], d);
      if (!(inertia_increase < inertia_decrease)) continue;
      interpolate_in_place(means[source], -w / (weights[source] -= w), x, d);
      interpolate_in_place(means[target], w / (weights[target] += w), x, d);
      std::swap(source, target);
      ++move_count;
    }
  }
  return means;
}

}  // namespace eigenmeans
