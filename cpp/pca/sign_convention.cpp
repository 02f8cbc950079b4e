#include "pca/sign_convention.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "simd/vector.hpp"

namespace eigenmeans {

void normalize_signs(double* rows, Index row_count, Index column_count, double tie_tolerance) {
  for (double* row = rows; row < rows + row_count * column_count; row += column_count) {
    // Nonnegative doubles are ordered like their bit patterns, and an integer maximum vectorizes.
    std::int64_t max_magnitude_bits = 0;
    for (Index j = 0; j < column_count; ++j)
      max_magnitude_bits = std::max(max_magnitude_bits, bit_cast<std::int64_t>(std::abs(row[j])));
    const double tie_threshold = bit_cast<double>(max_magnitude_bits) * (1 - tie_tolerance);
    const double* pivot =
        std::find_if(row, row + column_count - 1, [&](double x) { return std::abs(x) >= tie_threshold; });
    if (*pivot < 0) std::transform(row, row + column_count, row, [](double x) { return 0 - x; });
  }
}

}  // namespace eigenmeans
