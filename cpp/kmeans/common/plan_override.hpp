// Choices of an assignment plan that the caller fixes, so that tests and benchmarks can run each path.
#pragma once

#include <optional>

#include "base/types.hpp"
#include "kmeans/common/partition_kind.hpp"
#include "kmeans/common/precision.hpp"

namespace eigenmeans {

// A field at its default leaves the choice to the cost model. No field changes a result.
struct PlanOverride {
  // Also disables hyperplane bounds unless `partition` is set. Rows that cannot be quantized use float32.
  std::optional<Precision> precision;
  Index group_size = 0;  // centers per group
  PartitionKind partition = PartitionKind::kNone;
};

}  // namespace eigenmeans
