// The integer types and the exception that the whole core shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>

namespace eigenmeans {

using Index = std::ptrdiff_t;
using Label = std::int32_t;

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) { return ceil_div(value, multiple) * multiple; }

// The half-open interval [first, end).
struct Range {
  Index first;
  Index end;

  Index size() const { return end - first; }
};

// Returns the weight of `row`. Throughout the core, null `weights` means that every weight is 1.
inline double get_weight(const double* weights, Index row) { return weights != nullptr ? weights[row] : 1; }

// Thrown by a kernel whose result is NaN or infinite. The input is not scanned in advance: the caller that
// catches this exception locates the offending value with find_non_finite().
struct NonFiniteError : std::domain_error {
  NonFiniteError() : std::domain_error("the data contains NaN, infinity, or values whose squares overflow") {}
};

}  // namespace eigenmeans
