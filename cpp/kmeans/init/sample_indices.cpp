#include <queue>
#include <unordered_set>

#include "kmeans/init/initialization.hpp"

namespace eigenmeans {

std::vector<Index> sample_row_indices(Index row_count, const double* weights, Index k, Random& random) {
  std::vector<Index> rows;
  if (weights == nullptr) {
    // Floyd's sampling, then a shuffle.
    std::unordered_set<Index> selected;
    for (Index last = row_count - k; last < row_count; ++last) {
      const Index drawn = random.uniform_index(last + 1);
      rows.push_back(selected.count(drawn) == 0 ? drawn : last);
      selected.insert(rows.back());
      std::swap(rows.back(), rows[random.uniform_index(static_cast<Index>(rows.size()))]);
    }
    return rows;
  }
  // Selects the k rows with the smallest key -ln(1 - u) / w (Efraimidis and Spirakis, 2006).
  std::priority_queue<std::pair<double, Index>> smallest_keys;
  for (Index row = 0; row < row_count; ++row) {
    if (weights[row] == 0) continue;
    const double u = random.uniform();
    const bool is_full = static_cast<Index>(smallest_keys.size()) == k;
    if (is_full && u >= smallest_keys.top().first * weights[row]) continue;  // as -ln(1 - u) >= u
    smallest_keys.emplace(-std::log1p(-u) / weights[row], row);
    if (is_full) smallest_keys.pop();
  }
  for (; !smallest_keys.empty(); smallest_keys.pop()) rows.push_back(smallest_keys.top().second);
  // If fewer than k rows have positive weight, the repeated centers become empty clusters.
  rows.resize(k, rows.back());
  return rows;
}

}  // namespace eigenmeans
