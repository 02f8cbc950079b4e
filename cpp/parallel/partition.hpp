// Partitions of a reduction. They fix the order of additions, so they are functions of the input shape only:
// never of the thread count, and never of tuning/. Changing a constant here changes the bits of results.
#pragma once

#include <algorithm>

#include "base/types.hpp"

namespace eigenmeans {

constexpr Index kMaxPartitionCount = 64;
// A partition must do this many times the work of merging its result, which limits merging to about 6%.
constexpr double kMinWorkPerMergeWork = 16;
// It must do this much work in addition, to amortize its allocation and scheduling.
constexpr double kMinPartitionWork = 25'000;

// Returns the number of row partitions, each with its own partial result: a power of two, at most `max_count`
// (or 1). `work` is the size of the whole reduction, and `merge_work` that of merging two partial results.
// Their unit is a nominal cycle, and callers must compute them from the shape and fixed constants.
inline Index choose_partition_count(double work, double merge_work, Index max_count) {
  const auto max_count_for_work =
      static_cast<Index>(work / (kMinWorkPerMergeWork * merge_work + kMinPartitionWork));
  Index count = 1;
  while (2 * count <= std::min({max_count_for_work, max_count, kMaxPartitionCount})) count *= 2;
  return count;
}

}  // namespace eigenmeans
