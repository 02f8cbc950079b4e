// The arguments from which a distance filter is built.
#pragma once

#include <numeric>
#include <vector>

#include "kmeans/common/centers.hpp"
#include "kmeans/filter/quantized_rows.hpp"

namespace eigenmeans {

// Returns 0, 1, ..., count - 1.
inline std::vector<Label> make_identity_order(Index count) {
  std::vector<Label> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// The empirical cycles to convert one center to the format of a filter. It only decides whether to
// parallelize.
inline double estimate_center_packing_cycles(Index column_count) {
  return 30 + static_cast<double>(column_count) / 2;
}

struct FilterConfig {
  const ShiftScale& shift_scale;
  const Centers& centers;
  const std::vector<Label>& center_order;  // the center index at each position
  Precision precision = Precision::kFloat32;
  const QuantizedRows* quantized_rows = nullptr;  // if null, rows are quantized on every load
  // If false, the error bound of a score must not depend on the center. See Panel::center_error_factors.
  bool allow_per_center_error = true;
  // Set if the caller caches panels, which must then hold row values and not dot products with the centers.
  bool needs_row_values = false;
};

}  // namespace eigenmeans
