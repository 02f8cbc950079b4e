// The planner of the assignment passes of one run. A plan changes the time of a pass, and never a label.
#pragma once

#include <functional>
#include <string>

#include "kmeans/common/plan_override.hpp"
#include "kmeans/rows/kernel_costs.hpp"

namespace eigenmeans {

// Everything that the planner reads. The machine model enters through the filter costs.
struct AssignmentProblem {
  Index row_count;
  Index column_count;
  Index center_count;
  Index pass_count;  // an estimate
  int thread_count;
  Index available_bytes;  // for bounds
  // The capabilities of the RowSource.
  Index min_chunk_rows;
  bool has_panel_loader;
  bool has_contiguous_rows;
  // The filter with which PrecisionSelector starts, and the float32 filter.
  Precision precision;
  FilterCost filter_cost;
  FilterCost float32_cost;
  // Returns PrincipalAxisEstimate::variance_fraction. It is called only if the plan depends on it, because
  // the estimate reads a sample of the rows.
  std::function<double()> get_principal_variance_fraction;
};

struct AssignmentPlan {
  Precision initial_precision;  // PrecisionSelector may change it from chunk to chunk
  Index chunk_rows;             // a function of the shape only
  Index group_size;             // centers per group
  Index group_count;
  PartitionKind partition;
  bool keeps_bounds;      // from one pass to the next
  bool uses_hyperplanes;  // in a pass that has no bounds from an earlier one
  // For hyperplanes of a bisection: the estimated cycles per vector of rows if all groups except the initial
  // one are pruned, and the expected number of other groups that are not pruned for a row.
  double min_bisection_cycles;
  double expected_unpruned_groups;
};

// A pure function of its arguments.
AssignmentPlan plan_assignment(const AssignmentProblem& problem, const PlanOverride& plan_override = {});

// Returns one line, such as "int8, 2048 rows per chunk, 4 groups of 64, bisection, bounds".
std::string describe_plan(const AssignmentPlan& plan);

}  // namespace eigenmeans
