#include "kmeans/assignment/precision_selector.hpp"

namespace eigenmeans {
namespace {

constexpr Precision kFloat32 = Precision::kFloat32;
constexpr Precision kInt16 = Precision::kInt16;
constexpr Precision kInt8 = Precision::kInt8;

// The estimated speedups over float32 that a quantized filter needs, since it leaves more near-ties.
constexpr double kMinInt8Speedup = 1.3;
constexpr double kMinInt16Speedup = 1.1;
// The cycles per center and vector of rows to scan the scores of an ambiguous group a second time.
constexpr double kRescanCycles = 3;
// With more centers, quantizing is amortized in the first pass, and the group size depends on the precision.
constexpr Index kMaxDeferredCenterCount = 24;

}  // namespace

PrecisionSelector::PrecisionSelector(Dataset& data, const WorkloadEstimate& workload,
                                     const Executor& executor)
    : data_(data),
      workload_(workload),
      costs_(data.row_source().estimate_costs()),
      forced_precision_(data.row_source().supports_quantization() ? data.options().plan_override.precision
                                                                  : kFloat32),
      quantized_rows_(data.quantized_rows()),
      is_quantization_deferred_(workload.may_end_early && workload.center_count <= kMaxDeferredCenterCount &&
                                !forced_precision_) {
  if (workload.pass_count > 1 && !is_quantization_deferred_) choose_quantized_precision(executor);
  update_states();
}

// An existing int16 copy is kept, because it may have replaced an int8 copy that lost time.
void PrecisionSelector::choose_quantized_precision(const Executor& executor) {
  if (get_quantized_rows(kInt16) != nullptr) return;
  const bool prefers_int8 = forced_precision_ ? forced_precision_ == kInt8
                                              : is_int8_cheaper(costs_.cached[kInt8], costs_.cached[kInt16]);
  if (prefers_int8 || !try_quantize(kInt16, executor)) try_quantize(kInt8, executor);
}

bool PrecisionSelector::try_quantize(Precision precision, const Executor& executor) {
  FilterCost cost = costs_.cached[precision];
  // Creating the copy costs about two uncached loads of each row, amortized over the passes.
  cost.load_cycles += 2 * costs_.uncached[precision].load_cycles / static_cast<double>(workload_.pass_count);
  // The memory to leave for bounds. int8 needs only the minimum of 2 per row. int16 gains too little to
  // displace any, and a row has one bound for about 32 centers.
  const Index bounds_bytes =
      4 * data_.row_source().row_count() * (precision == kInt8 ? 2 : 2 + workload_.center_count / 32);
  if (!(forced_precision_ ? forced_precision_ == precision : is_likely_faster(precision, cost)) ||
      !data_.can_quantize(precision, std::max(bounds_bytes, reserved_bytes_)))
    return false;
  acquire_quantized_rows(precision, executor);
  return true;
}

void PrecisionSelector::acquire_quantized_rows(Precision precision, const Executor& executor) {
  quantized_rows_.reset();
  quantized_rows_ = data_.ensure_quantized(precision, executor);
}

bool PrecisionSelector::is_int8_cheaper(FilterCost int8_cost, FilterCost int16_cost) const {
  // Without upper bounds from an earlier pass, many groups are ambiguous and their scores are scanned twice.
  if (workload_.pass_count == 1) int8_cost.score_cycles += kRescanCycles;
  return int8_cost.estimate_cycles(workload_.center_count) +
             workload_.exact_distances_per_row * kFloatLanes * costs_.exact_cycles <
         int16_cost.estimate_cycles(workload_.center_count);
}

// `packing_cycles` amortizes the quantization of the centers, at half a cycle per value, over the vectors of
// rows.
bool PrecisionSelector::is_likely_faster(Precision precision, FilterCost cost) const {
  const RowSource& rows = data_.row_source();
  const double packing_cycles = static_cast<double>(workload_.center_count * rows.column_count()) / 2 *
                                kFloatLanes / static_cast<double>(rows.row_count());
  return (precision == kInt8 ? kMinInt8Speedup : kMinInt16Speedup) *
             (kSearchOverheadCycles + cost.estimate_cycles(workload_.center_count) + packing_cycles) <
         kSearchOverheadCycles + costs_.uncached[kFloat32].estimate_cycles(workload_.center_count);
}

void PrecisionSelector::update_states() {
  FilterCost baseline_cost = states_[kFloat32].cost = costs_.uncached[kFloat32];
  for (const Precision precision : {kInt16, kInt8}) {
    PrecisionState& state = states_[precision];
    state.cost = (get_quantized_rows(precision) != nullptr ? costs_.cached : costs_.uncached)[precision];
    state.baseline_cost = baseline_cost;
    const bool is_dominated =
        precision == kInt8 && states_[kInt16].is_usable && !is_int8_cheaper(state.cost, baseline_cost);
    state.is_usable = forced_precision_ ? forced_precision_ == precision
                                        : !is_dominated && is_likely_faster(precision, state.cost);
    if (state.is_usable) baseline_cost = state.cost;
  }
}

void PrecisionSelector::set_expected_center_count(Index center_count) {
  workload_.center_count = center_count;
  update_states();
}

Precision PrecisionSelector::select_precision() const {
  for (const Precision precision : {kInt8, kInt16}) {
    const PrecisionState& state = states_[precision];
    if (state.is_usable && state.backoff_passes == 0 &&
        state.cycles_saved.load(std::memory_order_relaxed) >= -loss_allowance_cycles_)
      return precision;
  }
  return kFloat32;
}

void PrecisionSelector::record_work(Precision precision, const WorkCounters& work) {
  if (is_quantization_deferred_)
    loaded_vector_count_.fetch_add(static_cast<Index>(work.load_count), std::memory_order_relaxed);
  PrecisionState& state = states_[precision];
  if (forced_precision_ || !state.is_usable) return;
  const double saved =
      work.load_count * (state.baseline_cost.load_cycles - state.cost.load_cycles) +
      work.score_count * (state.baseline_cost.score_cycles - state.cost.score_cycles) - work.near_tie_cycles -
      work.fetch_count *
          (get_quantized_rows(precision) != nullptr ? 2 * costs_.exact_cycles : costs_.cached_exact_cycles);
  state.cycles_saved.fetch_add(static_cast<std::int64_t>(saved), std::memory_order_relaxed);
}

// A loss of less than a quarter of the allowance causes no backoff.
void PrecisionSelector::end_pass() {
  for (PrecisionState& state : states_) {
    if (state.backoff_passes > 0) {
      --state.backoff_passes;
    } else {
      state.last_backoff_passes = state.backoff_passes =
          state.cycles_saved >= -loss_allowance_cycles_ / 4 ? 0 : 2 * state.last_backoff_passes + 1;
    }
    state.cycles_saved = 0;
  }
}

void PrecisionSelector::reserve_memory(Index bytes) {
  reserved_bytes_ = bytes;
  may_switch_to_int16_ = !is_quantization_deferred_ && get_quantized_rows(kInt8) != nullptr &&
                         data_.can_quantize(kInt16, bytes) && is_likely_faster(kInt16, costs_.cached[kInt16]);
  if (may_switch_to_int16_) states_[kInt8].baseline_cost = costs_.cached[kInt16];
}

void PrecisionSelector::update_quantized_rows(const Executor& executor) {
  // More than 1.5 loads per row mean that the bounds pruned less than half of the rows in the second pass, so
  // the run is likely to continue.
  if (is_quantization_deferred_ &&
      2 * loaded_vector_count_ * kFloatLanes > 3 * data_.row_source().row_count()) {
    is_quantization_deferred_ = false;
    quantized_rows_ = data_.quantized_rows();  // a concurrent fit may have created them
    choose_quantized_precision(executor);
    for (PrecisionState& state : states_) state.last_backoff_passes = state.backoff_passes = 0;
    update_states();
    reserve_memory(reserved_bytes_);
  }
  // Switching to int16 takes two losses in a row, because the first pass is not representative.
  if (!may_switch_to_int16_ || states_[kInt8].last_backoff_passes <= 1) return;
  may_switch_to_int16_ = false;
  acquire_quantized_rows(kInt16, executor);
  states_[kInt16].backoff_passes = 0;
  update_states();
}

}  // namespace eigenmeans
