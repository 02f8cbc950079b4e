// A partition of the centers into groups, each of which has one lower bound per row. A position is an index
// into `center_order`, and a group is a contiguous range of positions.
#pragma once

#include <algorithm>
#include <vector>

#include "kmeans/common/centers.hpp"
#include "kmeans/common/partition_kind.hpp"

namespace eigenmeans {

struct CenterGroups {
  // A hyperplane that separates the groups [first, middle) from the groups [middle, end).
  struct Split {
    Index first;
    Index middle;
    Index end;
  };

  // `axis` is required for PartitionKind::kAxisPartition, and ignored otherwise.
  CenterGroups(const Centers& centers, Index group_size, PartitionKind kind, const double* axis = nullptr);

  Range position_range(Index group) const {
    return {group * group_size,
            std::min<Index>((group + 1) * group_size, static_cast<Index>(center_order.size()))};
  }

  PartitionKind kind;
  Index group_size;
  Index group_count;
  std::vector<Label> center_order;     // the center at each position; the identity for a single group
  std::vector<Label> group_of_center;  // the group of each center
  std::vector<Split> splits;           // in preorder: a split precedes the splits of its two sides
  // The normal of each split, or the one normal of an axis partition. It points toward the groups from
  // `middle` on.
  Matrix<double> axes;
};

}  // namespace eigenmeans
