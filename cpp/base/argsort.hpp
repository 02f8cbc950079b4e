// Indirect sorting.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/types.hpp"

namespace eigenmeans {

// The indices that sort `values` in ascending order. Equal values keep their order.
inline std::vector<Index> argsort(const std::vector<double>& values) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return std::pair(values[a], a) < std::pair(values[b], b); });
  return order;
}

}  // namespace eigenmeans
