// Tests that Lloyd's algorithm and the refinement run on an assignment step other than the nearest center.
#include <cmath>

#include "base/argsort.hpp"
#include "check.hpp"
#include "kmeans/refine/swap_search.hpp"

namespace eigenmeans::testing {
namespace {

// For sorted rows of one column: clusters of equal size, in the order of their centers.
class EqualSizeStep final : public InMemoryAssignmentStep {
 public:
  using InMemoryAssignmentStep::InMemoryAssignmentStep;

 private:
  void initialize_labels(const Centers& centers, Label* labels, const Executor& /*executor*/) override {
    label_buffer_ = labels;
    const std::vector<Label> next_labels = compute_labels(centers);
    std::copy(next_labels.begin(), next_labels.end(), labels);
  }

  const LabelMoves& update_labels(const Centers& centers, const std::vector<double>& /*squared_shifts*/,
                                  const Executor& /*executor*/) override {
    const std::vector<Label> next_labels = compute_labels(centers);
    moves_ = {data().row_source().row_count(), std::vector<std::vector<LabelMove>>(1)};
    for (std::int32_t row = 0; row < moves_.chunk_rows; ++row) {
      if (label_buffer_[row] != next_labels[row])
        moves_.chunks[0].push_back({row, std::exchange(label_buffer_[row], next_labels[row])});
    }
    return moves_;
  }

  std::vector<Label> compute_labels(const Centers& centers) const {
    std::vector<double> values(centers.row_count());
    for (Index c = 0; c < centers.row_count(); ++c) values[c] = centers[c][0];
    const std::vector<Index> order = argsort(values);
    const Index row_count = data().row_source().row_count();
    std::vector<Label> labels(row_count);
    for (Index row = 0; row < row_count; ++row)
      labels[row] = static_cast<Label>(order[row * centers.row_count() / row_count]);
    return labels;
  }

  Label* label_buffer_ = nullptr;
  LabelMoves moves_{};
};

EIGENMEANS_TEST(test_solver_and_refinement_keep_the_constraint_of_a_custom_step) {
  // The nearest-center rule would give the outlier a cluster of its own.
  const std::vector<double> values{0, 2, 10, 12, 20, 100};
  const Executor executor(1);
  Dataset data(DenseView::row_major(values.data(), 6, 1, 1), {}, executor);
  Centers centers(3, 1);
  for (Index c = 0; c < 3; ++c) centers[c][0] = static_cast<double>(c);
  InMemoryLloyd lloyd(std::make_unique<EqualSizeStep>(data), centers, {}, executor);

  // Reversing the centers moves rows through update_labels().
  std::swap(centers[0][0], centers[2][0]);
  lloyd.solver.set_centers(centers);
  std::vector<double> inertia_history = lloyd.solver.run();
  Random random(0);
  refine_clustering(lloyd, inertia_history, RefinementMode::kThorough, random, {});

  const double expected_centers[] = {60, 11, 1};
  for (Index c = 0; c < 3; ++c) {
    EIGENMEANS_CHECK(lloyd.solver.centers()[c][0] == expected_centers[c]);
    EIGENMEANS_CHECK(lloyd.step->clusters().row_count(c) == 2);
  }
  EIGENMEANS_CHECK(std::abs(inertia_history.back() - (2 + 2 + 3200)) < 1e-9);
}

}  // namespace
}  // namespace eigenmeans::testing
