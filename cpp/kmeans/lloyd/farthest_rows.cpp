#include "kmeans/lloyd/farthest_rows.hpp"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

namespace eigenmeans {

namespace {

struct RowDistance {
  double distance;
  Index row;

  // Orders by increasing distance, then by decreasing row index.
  bool operator<(const RowDistance& other) const {
    return distance != other.distance ? distance < other.distance : row > other.row;
  }
};

// Reduces `candidates` to the `requested_count` farthest rows with distinct values, farthest first.
void keep_farthest(const RowSource& rows, std::vector<RowDistance>& candidates, Index requested_count) {
  std::vector<RowDistance> kept;
  Matrix<double> row_pair(2, rows.column_count());
  std::make_heap(candidates.begin(), candidates.end());
  while (!candidates.empty() && static_cast<Index>(kept.size()) < requested_count &&
         candidates.front().distance > 0) {
    std::pop_heap(candidates.begin(), candidates.end());
    const RowDistance candidate = candidates.back();
    candidates.pop_back();
    bool is_duplicate = false;
    for (auto earlier = kept.rbegin();
         earlier != kept.rend() && earlier->distance == candidate.distance && !is_duplicate; ++earlier) {
      const Index pair[] = {earlier->row, candidate.row};
      rows.read(pair, 2, row_pair);
      is_duplicate = std::equal(row_pair[0], row_pair[0] + rows.column_count(), row_pair[1]);
    }
    if (!is_duplicate) kept.push_back(candidate);
  }
  candidates = std::move(kept);
}

}  // namespace

std::vector<Index> find_farthest_rows(const RowSource& rows, const Label* labels, const Centers& centers,
                                      Index requested_count, const Executor& executor) {
  const auto exact = rows.make_exact_kernels(centers);
  std::vector<RowDistance> farthest;
  std::mutex mutex;
  executor.parallel_for_ranges(
      rows.row_count(), rows.estimate_costs().exact_cycles / 8, [&](Index first, Index end, int /*thread*/) {
        std::vector<RowCenterPair> pairs;
        for (Index row = first; row < end; ++row) {
          if (rows.weight(row) > 0) pairs.push_back({row, labels[row], false});
        }
        std::vector<double> distances(pairs.size());
        exact->compute_distances(pairs.data(), static_cast<Index>(pairs.size()), distances.data());
        // A normalized row that differs from its center only by the rounding of the center has distance zero.
        const double zero_distance_threshold = !rows.is_spherical() ? 0
                                               : rows.is_float32()  ? 0x1p-46
                                                                    : 0x1p-100;
        std::vector<RowDistance> candidates;
        for (std::size_t i = 0; i < pairs.size(); ++i) {
          if (distances[i] > zero_distance_threshold) candidates.push_back({distances[i], pairs[i].row});
        }
        keep_farthest(rows, candidates, requested_count);
        const std::scoped_lock lock(mutex);
        farthest.insert(farthest.end(), candidates.begin(), candidates.end());
        if (static_cast<Index>(farthest.size()) > 4 * requested_count)
          keep_farthest(rows, farthest, requested_count);
      });
  keep_farthest(rows, farthest, requested_count);
  std::vector<Index> result(farthest.size());
  std::transform(farthest.begin(), farthest.end(), result.begin(),
                 [](const RowDistance& entry) { return entry.row; });
  return result;
}

}  // namespace eigenmeans
