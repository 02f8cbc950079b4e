// A distance filter bounds the distances from a panel of rows to a block of centers in low precision:
// float32, int16 or int8. It never resolves a near-tie, so the choice of filter never changes a label.
//
// With x and c as the filter stores them, and gamma as a bound on the relative rounding error,
//   score = (1 - gamma) (|x|^2 + |c|^2) - 2 x.c <= |x - c|^2.
// Since |c|^2 <= 2 |x|^2 + 2 |x - c|^2, also
//   |x - c|^2 <= (score + 6 gamma |x|^2) / (1 - 4 gamma).
// The upper bound has no term in |c|, so one distant center does not loosen the bounds of the others.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <typeinfo>

#include "kmeans/common/row_list.hpp"
#include "kmeans/filter/error_bound.hpp"

namespace eigenmeans {

constexpr int kTileCenters = kVectorRegisterCount == 32 ? 8 : 6;  // with 2 accumulator registers each
constexpr Index kCenterBlockSize = 64;                            // the maximum center count of one call

// `squared_norm` is |x|^2 as it appears in the scores, and `error` is ErrorBound::error without the margin
// for underflow.
EIGENMEANS_INLINE ErrorBound make_error_bound(FloatVector squared_norm, float gamma, FloatVector error) {
  // The last term of the factor covers the low bits of a score, which callers may replace by an index.
  const auto is_in_range = (squared_norm < kMaxSafeSquaredNorm) & (broadcast(gamma) < 0.1F);
  return {is_in_range ? 6 * gamma * squared_norm : FloatVector{},
          is_in_range ? error + kUnderflowMargin : broadcast(kInfinity<float>),
          1 + 4 * gamma + 2 * kCenterBlockSize * kUnitRoundoff};
}

// kPanelRows rows as a filter has loaded them, one per SIMD lane. A thread reuses one Panel for all filters.
class Panel {
 public:
  const ErrorBound& get_error_bound(Index vector_index) const { return error_bounds_[vector_index]; }

  EIGENMEANS_INLINE void set_error_bound(Index vector_index, FloatVector squared_norm, float gamma,
                                         FloatVector error) {
    error_bounds_[vector_index] = make_error_bound(squared_norm, gamma, error);
  }

  // Each filter keeps the rows in a `State` type of its own. Loading calls ensure_state(), which replaces a
  // state of another type, and scoring calls get_state().
  template <class State>
  State& ensure_state() {
    if (state_type_ != &typeid(State)) {
      state_ = std::make_shared<State>();
      state_type_ = &typeid(State);
      center_error_factors = nullptr;
    }
    return get_state<State>();
  }
  template <class State>
  State& get_state() {
    EIGENMEANS_ASSERT(state_type_ == &typeid(State));
    return *static_cast<State*>(state_.get());
  }

  // If not null, the filter has subtracted its quantization error, row_error_factors[v] *
  // center_error_factors[position], from each score. The score is then too low by at most twice that term.
  const float* center_error_factors = nullptr;
  FloatVector row_error_factors[kPanelVectors] = {};

 private:
  ErrorBound error_bounds_[kPanelVectors] = {};
  std::shared_ptr<void> state_;  // not shared: this is the standard owner with a type-erased deleter
  const std::type_info* state_type_ = nullptr;
};

// Indexed by center and by vector of rows.
using ScoreBuffer = FloatVector[kCenterBlockSize][kPanelVectors];

// Immutable, so all threads share one filter.
class DistanceFilter {
 public:
  virtual ~DistanceFilter() = default;

  // Loads one panel, as returned by RowList::get_panel(), and sets its error bounds.
  virtual void load_panel(const RowList& rows, Panel& panel) const = 0;
  // Scores the loaded panel against `count` <= kCenterBlockSize centers, from position `first` of
  // FilterConfig::center_order.
  virtual void compute_scores(Panel& panel, Index first, Index count, ScoreBuffer& scores) const = 0;

  // For PanelCache. The first writes a loaded panel to `words`. The second replaces load_panel() for the same
  // rows, in any filter of the same precision, and keeps a pointer to `words`. They are supported by float32
  // filters of dense rows with FilterConfig::needs_row_values, and by filters that read QuantizedRows.
  virtual void store_panel(Panel& /*panel*/, std::int32_t* /*words*/) const { throw_not_cacheable(); }
  virtual void load_stored_panel(const RowList& /*rows*/, const std::int32_t* /*words*/,
                                 Panel& /*panel*/) const {
    throw_not_cacheable();
  }

 private:
  [[noreturn]] static void throw_not_cacheable() {
    throw std::logic_error("This distance filter does not support a panel cache.");
  }
};

}  // namespace eigenmeans
