#include "kmeans/lloyd/in_memory_step.hpp"

#include "kmeans/lloyd/center_rounding.hpp"
#include "kmeans/lloyd/farthest_rows.hpp"

namespace eigenmeans {

void InMemoryAssignmentStep::assign(const Centers& /*centers*/, const Centers& effective_centers,
                                    const std::vector<double>& squared_shifts, const Executor& executor) {
  if (!squared_shifts.empty()) {
    statistics_->apply_moves(update_labels(effective_centers, squared_shifts, executor), executor);
    return;
  }
  statistics_.reset();  // Freeing the old state first lowers the peak memory.
  initialize_labels(effective_centers, labels_.data(), executor);
  statistics_ =
      std::make_unique<ClusterStatistics>(data_.row_source(), labels_.data(), effective_centers, executor);
}

Matrix<double> InMemoryAssignmentStep::find_reseed_rows(const Centers& next_centers, Index requested_count,
                                                        const Executor& executor) {
  const RowSource& rows = data_.row_source();
  const std::vector<Index> row_indices = find_farthest_rows(
      rows, labels_.data(), make_effective_centers(feature_space(), next_centers), requested_count, executor);
  Matrix<double> values(static_cast<Index>(row_indices.size()), rows.column_count());
  rows.read(row_indices.data(), values.row_count(), values);
  return values;
}

}  // namespace eigenmeans
