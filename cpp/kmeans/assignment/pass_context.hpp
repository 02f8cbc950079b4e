// The arguments that an assignment pass gives to the search of each chunk of rows.
#pragma once

#include <atomic>
#include <vector>

#include "kmeans/assignment/assignment_plan.hpp"
#include "kmeans/assignment/hyperplane_bounds.hpp"
#include "kmeans/assignment/label_moves.hpp"
#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {

// The hyperplane bounds of a pass that has no bounds from an earlier one.
struct HyperplanePass {
  HyperplanePass(const CenterGroups& groups, const Centers& centers, const Dataset& data,
                 const AssignmentPlan& plan)
      : bounds(groups, centers, data.shift_scale(), *data.row_source().panel_loader()),
        min_cycles(plan.min_bisection_cycles),
        unpruned_group_estimate(plan.expected_unpruned_groups),
        is_forced(data.options().plan_override.partition != PartitionKind::kNone) {}

  HyperplaneBounds bounds;
  // The remaining fields are used only for a bisection.
  const DistanceFilter* float32_filter = nullptr;
  double min_cycles;  // AssignmentPlan::min_bisection_cycles
  // A moving average, over the chunks, of the groups per row that are neither pruned nor the initial one.
  std::atomic<double> unpruned_group_estimate;
  bool is_forced;  // whether to try the hyperplanes regardless of the estimate
};

// What all chunks of one pass share.
struct PassContext {
  const ShiftScale& shift_scale;
  const CenterGroups& groups;
  const ExactKernels& exact;
  KernelCosts costs;
  // Upper bounds on the scaled distance that each center, and any center of each group, moved since the
  // previous pass. Null if that pass left no bounds.
  const float* center_shifts;
  const float* group_shifts;
  HyperplanePass* hyperplanes;  // null if they are not used
  const Executor& executor;
};

struct Chunk {
  Index base_row;
  Index row_count;
  Label* labels;
  // The upper bounds, then the lower bounds of each group, get_bounds_stride() apart. Null if the plan keeps
  // no bounds.
  float* bounds;
  std::vector<LabelMove>* moves;  // receives the label changes; null in the first pass
};

}  // namespace eigenmeans
