// Rows that are prepared once and reused by every restart, refinement and cluster count.
#pragma once

#include <mutex>

#include "kmeans/common/plan_override.hpp"
#include "kmeans/dataset/principal_axis_estimate.hpp"

namespace eigenmeans {

struct DatasetOptions {
  const double* weights = nullptr;
  bool is_spherical = false;
  Index memory_limit_bytes = std::numeric_limits<Index>::max();  // for bounds and quantized rows
  PlanOverride plan_override;
};

class Dataset {
 public:
  // The memory of `view` and `options.weights` must outlive the Dataset.
  Dataset(const MatrixView& view, const DatasetOptions& options, const Executor& executor);

  const RowSource& row_source() const { return *rows_; }
  const ShiftScale& shift_scale() const { return shift_scale_; }
  const DatasetOptions& options() const { return options_; }
  // Computed on first use. Thread-safe.
  const PrincipalAxisEstimate& principal_axis() const;

  // Divides the memory budget among `fit_count` concurrent fits. While it exceeds 1, existing quantized rows
  // are not replaced.
  void set_concurrent_fit_count(Index fit_count) { concurrent_fit_count_ = fit_count; }

  // The cached quantized copy of the rows, or null. There is at most one, in int8 or int16. This function and
  // the following ones are thread-safe.
  std::shared_ptr<const QuantizedRows> quantized_rows() const;
  // Whether a copy in `precision` fits in the memory budget and leaves `reserved_bytes` for each fit.
  bool can_quantize(Precision precision, Index reserved_bytes) const;
  // Creates the copy in `precision`. If a concurrent fit has created one, returns that, in either precision.
  std::shared_ptr<const QuantizedRows> ensure_quantized(Precision precision, const Executor& executor);
  // The memory budget of one fit, less the quantized rows.
  Index get_available_bytes() const;

 private:
  Index get_quantized_bytes(Precision precision) const;

  DatasetOptions options_;
  std::unique_ptr<RowSource> rows_;
  ShiftScale shift_scale_;
  mutable std::once_flag principal_axis_once_;
  mutable std::unique_ptr<PrincipalAxisEstimate> principal_axis_;
  Index memory_budget_bytes_;
  Index concurrent_fit_count_ = 1;
  mutable std::mutex quantized_rows_mutex_;
  std::shared_ptr<const QuantizedRows> quantized_rows_;
};

}  // namespace eigenmeans
