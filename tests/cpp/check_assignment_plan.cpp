// Tests of plan_assignment. The filter costs are fixed here, so the tests hold at every SIMD level.
#include "check.hpp"
#include "kmeans/assignment/assignment_plan.hpp"
#include "kmeans/common/row_list.hpp"

namespace eigenmeans::testing {
namespace {

// Dense float32 rows on one thread with unlimited memory, and without a dominant principal axis.
AssignmentProblem make_problem(Index row_count, Index column_count, Index center_count, Index pass_count) {
  const auto d = static_cast<double>(column_count);
  const FilterCost cost{30 + kFloatLanes * d / 3, d / 2 + 1.5};
  return {row_count,
          column_count,
          center_count,
          pass_count,
          1,
          std::numeric_limits<Index>::max(),
          256,
          true,
          true,
          Precision::kFloat32,
          cost,
          cost,
          [] { return 0.1; }};
}

void expect_plan(const AssignmentPlan& plan, const std::string& expected) {
  require(describe_plan(plan) == expected,
          "expected the plan '" + expected + "', got '" + describe_plan(plan) + "'");
}

EIGENMEANS_TEST(test_few_centers_form_one_group_without_reading_the_principal_axis) {
  AssignmentProblem problem = make_problem(1'000'000, 16, 8, 20);
  problem.get_principal_variance_fraction = []() -> double { throw std::logic_error("the axis was read"); };
  expect_plan(plan_assignment(problem), "float32, 2048 rows per chunk, 1 groups of 8, bisection, bounds");
}

EIGENMEANS_TEST(test_single_pass_over_few_columns_uses_bisection_hyperplanes) {
  expect_plan(plan_assignment(make_problem(1'000'000, 2, 1200, 1)),
              "float32, 2048 rows per chunk, 10 groups of 120, bisection, hyperplanes");
}

EIGENMEANS_TEST(test_axis_partition_requires_a_dominant_axis_and_a_panel_loader) {
  AssignmentProblem problem = make_problem(1'000'000, 64, 1024, 1);
  const std::string unpruned = "float32, 2048 rows per chunk, 4 groups of 256, no partition";
  expect_plan(plan_assignment(problem), unpruned);
  problem.get_principal_variance_fraction = [] { return 0.9; };
  expect_plan(plan_assignment(problem),
              "float32, 2048 rows per chunk, 32 groups of 32, axis partition, hyperplanes");
  problem.has_panel_loader = false;
  expect_plan(plan_assignment(problem), unpruned);
}

EIGENMEANS_TEST(test_bounds_fit_in_the_available_memory) {
  AssignmentProblem problem = make_problem(100'000, 64, 20'000, 20);
  EIGENMEANS_CHECK(plan_assignment(problem).group_count > 200 && plan_assignment(problem).group_count <= 256);
  for (const Index bytes_per_row : {0, 7, 8, 12, 100, 1000}) {
    problem.available_bytes = bytes_per_row * problem.row_count;
    const AssignmentPlan plan = plan_assignment(problem);
    EIGENMEANS_CHECK(plan.keeps_bounds == (bytes_per_row >= 8));
    EIGENMEANS_CHECK(!plan.keeps_bounds || 4 * (plan.group_count + 1) <= bytes_per_row);
  }
}

EIGENMEANS_TEST(test_override_replaces_the_group_size_and_the_partition) {
  const AssignmentProblem problem = make_problem(1000, 100, 12, 1);
  expect_plan(plan_assignment(problem, {{}, 5, PartitionKind::kBisection}),
              "float32, 256 rows per chunk, 3 groups of 5, bisection, hyperplanes");
  expect_plan(plan_assignment(problem, {{}, 99, PartitionKind::kAxisPartition}),
              "float32, 256 rows per chunk, 1 groups of 12, axis partition");
}

EIGENMEANS_TEST(test_chunk_size_depends_only_on_the_shape) {
  for (const Index row_count : {1, 100, 30'000, 10'000'000}) {
    const AssignmentProblem problem = make_problem(row_count, 384, 50, 20);
    AssignmentProblem other = problem;
    other.thread_count = 64;
    other.pass_count = 1;
    other.available_bytes = 0;
    other.precision = Precision::kInt8;
    other.filter_cost = other.float32_cost = {1e4, 0.1};
    EIGENMEANS_CHECK(plan_assignment(other, {{}, 3, PartitionKind::kBisection}).chunk_rows ==
                     plan_assignment(problem).chunk_rows);
  }
}

}  // namespace
}  // namespace eigenmeans::testing
