// The adaptive choice of the filter precision.
#pragma once

#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {

// The expected work of a filter.
struct WorkloadEstimate {
  Index center_count;
  Index pass_count;
  double exact_distances_per_row;  // expected with the int8 filter
  bool may_end_early = false;  // whether the run may converge in 1 or 2 passes, as on well-separated clusters
};

// The measured work of a filter.
struct WorkCounters {
  double load_count = 0;   // vectors of rows loaded
  double score_count = 0;  // pairs of a vector of rows and a center
  double near_tie_cycles = 0;
  // Rows read for exact distances. They are in the CPU cache unless the filter reads quantized rows.
  double fetch_count = 0;
};

// Selects the filter precision (int8, int16 or float32) for each chunk. Lower precision is faster, but leaves
// more candidates for exact evaluation. `cycles_saved` estimates the net gain over the next usable precision.
// After a pass with a net loss, the precision is disabled with exponential backoff (1, 3, 7, ... passes),
// since the balance changes as the centers converge.
class PrecisionSelector {
 public:
  // Quantizes the rows of `data` if that is likely to save time, or defers that to update_quantized_rows().
  PrecisionSelector(Dataset& data, const WorkloadEstimate& workload, const Executor& executor);

  // Returns the lowest usable precision that is not in backoff, and whose loss in this pass is within the
  // allowance.
  Precision select_precision() const;
  FilterCost get_cost(Precision precision) const { return states_[precision].cost; }
  // Returns null unless the rows are quantized in `precision`.
  const QuantizedRows* get_quantized_rows(Precision precision) const {
    return quantized_rows_ && quantized_rows_->precision() == precision ? quantized_rows_.get() : nullptr;
  }

  // Sets the number of centers that a row is scored against after pruning. Fewer centers reduce the gain of a
  // low precision.
  void set_expected_center_count(Index center_count);

  // A precision may lose `loss_allowance_cycles` before it is disabled within the pass, so that a few
  // ambiguous rows at the start do not decide for all.
  void begin_pass(double loss_allowance_cycles) {
    loss_allowance_cycles_ = static_cast<std::int64_t>(loss_allowance_cycles);
  }
  // Thread-safe.
  void record_work(Precision precision, const WorkCounters& work);
  void end_pass();

  // Makes later quantized copies leave `bytes` of the memory budget. From this call on, an int8 copy is also
  // compared with the int16 copy that could replace it.
  void reserve_memory(Index bytes);
  // Performs a deferred quantization once enough work was recorded, or replaces the int8 copy by an int16
  // copy after repeated losses.
  void update_quantized_rows(const Executor& executor);

 private:
  struct PrecisionState {
    bool is_usable = false;
    FilterCost cost{};
    FilterCost baseline_cost{};  // of the next higher usable precision
    Index backoff_passes = 0;    // remaining passes in which the precision is disabled
    Index last_backoff_passes = 0;
    std::atomic<std::int64_t> cycles_saved{0};
  };

  void choose_quantized_precision(const Executor& executor);
  bool try_quantize(Precision precision, const Executor& executor);
  void acquire_quantized_rows(Precision precision, const Executor& executor);
  bool is_int8_cheaper(FilterCost int8_cost, FilterCost int16_cost) const;
  bool is_likely_faster(Precision precision, FilterCost cost) const;
  void update_states();

  Dataset& data_;
  WorkloadEstimate workload_;
  KernelCosts costs_;
  std::optional<Precision> forced_precision_;
  std::shared_ptr<const QuantizedRows> quantized_rows_;
  PerPrecision<PrecisionState> states_;
  bool is_quantization_deferred_;
  std::atomic<Index> loaded_vector_count_{0};
  Index reserved_bytes_ = 0;
  bool may_switch_to_int16_ = false;
  std::int64_t loss_allowance_cycles_ = 0;
};

}  // namespace eigenmeans
