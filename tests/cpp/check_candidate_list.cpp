// Tests of CandidateList, on one row and centers of one column.
#include "check.hpp"
#include "kmeans/assignment/candidate_list.hpp"
#include "sample_data.hpp"

namespace eigenmeans::testing {
namespace {

struct Resolution {
  Label label;
  float upper_bound;
  float lower_bound;  // on the distance to the other centers
  double fetch_count;
};

// Inserts the (center, lower bound) pairs of `candidates` in order, for a row at `row_value`.
Resolution resolve_row(double row_value, const std::vector<double>& center_values,
                       const std::vector<std::pair<Label, float>>& candidates,
                       float upper_bound = kInfinity<float>) {
  const Executor executor(1);
  const auto rows = make_row_source(DenseView::row_major(&row_value, 1, 1, 1), nullptr);
  const Centers centers = make_1d_centers(center_values);
  const ShiftScale identity{Matrix<double>(1, 1), Matrix<float>(1, 1)};
  const CenterGroups groups(centers, centers.row_count(), PartitionKind::kNone);
  const auto exact = rows->make_exact_kernels(centers);
  const PassContext pass{identity, groups,  *exact,  rows->estimate_costs(),
                         nullptr,  nullptr, nullptr, executor};

  Label label = 0;
  float bounds[] = {upper_bound, kInfinity<float>};
  CandidateList list(1);
  list.reset({0, &label, bounds, 1}, 1);
  list.reserve_additional(static_cast<Index>(candidates.size()));
  for (const auto& [center, lower_bound] : candidates) list.insert_candidate(0, center, lower_bound);
  WorkCounters work;
  list.finish(pass, work);
  EIGENMEANS_CHECK(list.count() == 0);
  return {label, bounds[0], bounds[1], work.fetch_count};
}

EIGENMEANS_TEST(test_exact_distance_overrides_the_order_of_the_lower_bounds) {
  const Resolution result = resolve_row(0, {3, 1 + 0x1p-50, -1}, {{0, 0.1F}, {1, 0.2F}, {2, 0.3F}});
  EIGENMEANS_CHECK(result.label == 2);
  EIGENMEANS_CHECK(result.upper_bound >= 1 && result.upper_bound < 1.001F);
  EIGENMEANS_CHECK(result.lower_bound <= 1 && result.lower_bound > 0.999F);
}

EIGENMEANS_TEST(test_tie_goes_to_the_lowest_index_in_every_insertion_order) {
  std::vector<std::pair<Label, float>> candidates{{0, 0.1F}, {1, 0.9F}, {2, 0.5F}, {3, 0.5F}};
  do {
    EIGENMEANS_CHECK(resolve_row(0, {2, -1, 1, -1}, candidates).label == 1);
  } while (std::next_permutation(candidates.begin(), candidates.end()));
}

EIGENMEANS_TEST(test_candidate_above_the_upper_bound_is_pruned_without_an_exact_distance) {
  const Resolution result = resolve_row(0, {5, 1}, {{0, 4.5F}, {1, 0.9F}}, 1.1F);
  EIGENMEANS_CHECK(result.label == 1 && result.lower_bound == 4.5F && result.fetch_count == 0);
}

EIGENMEANS_TEST(test_only_a_non_finite_distance_to_the_final_label_is_an_error) {
  EIGENMEANS_CHECK(resolve_row(0, {1e200, 1}, {{0, 0.0F}, {1, 0.5F}}).label == 1);
  for (const double row_value : {std::nan(""), -1e200}) {
    bool has_thrown = false;
    try {
      resolve_row(row_value, {0, 1}, {{0, 0.0F}, {1, 0.0F}});
    } catch (const NonFiniteError&) {
      has_thrown = true;
    }
    EIGENMEANS_CHECK(has_thrown);
  }
}

}  // namespace
}  // namespace eigenmeans::testing
