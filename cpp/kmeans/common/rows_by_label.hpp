// Row indices sorted by label, with a stable counting sort. A position is an index into `row_indices`.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/types.hpp"

namespace eigenmeans {

struct RowsByLabel {
  RowsByLabel(const Label* labels, Index row_count, Index label_count)
      : offsets(label_count + 1), row_indices(row_count) {
    for (Index row = 0; row < row_count; ++row) ++offsets[labels[row] + 1];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    std::vector<Index> next_positions = offsets;
    for (Index row = 0; row < row_count; ++row) row_indices[next_positions[labels[row]]++] = row;
  }

  Index cluster_count() const { return static_cast<Index>(offsets.size()) - 1; }
  Range cluster_range(Index c) const { return {offsets[c], offsets[c + 1]}; }
  Index find_cluster(Index position) const {
    return std::upper_bound(offsets.begin(), offsets.end(), position) - offsets.begin() - 1;
  }

  // Calls body(c, positions) for each cluster c that overlaps the positions in `range`, with the overlap.
  template <class F>
  void for_each_cluster_range(Range range, F body) const {
    for (Index c = find_cluster(range.first); c < cluster_count() && offsets[c] < range.end; ++c)
      body(c, Range{std::max(range.first, offsets[c]), std::min(range.end, offsets[c + 1])});
  }

  std::vector<Index> offsets;
  std::vector<Index> row_indices;
};

}  // namespace eigenmeans
