// Arithmetic on float64 rows that are zero-padded to a multiple of the vector width, like those of a Matrix.
#pragma once

#include <cmath>
#include <functional>

#include "simd/intrinsics.hpp"

namespace eigenmeans {

// Returns the sum of the vectors term(j) for j = 0, lanes, 2 lanes, ... below `length`, in a fixed order.
template <class F>
EIGENMEANS_INLINE auto accumulate_lanes(Index length, F term) {
  using V = decltype(term(0));
  constexpr Index kStep = kLanesOf<V>;
  V totals[4] = {};
  Index j = 0;
  for (; j + 3 * kStep < length; j += 4 * kStep) {
    EIGENMEANS_UNROLL
    for (Index k = 0; k < 4; ++k) totals[k] += term(j + k * kStep);
  }
  for (; j < length; j += kStep) totals[0] += term(j);
  return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

template <class F>
EIGENMEANS_INLINE auto sum_terms(Index length, F term) {
  return reduce_sum(accumulate_lanes(length, term));
}

// Returns the sum of term(j, values) over the vectors of an unpadded `row`. Lanes past `length` are zero.
template <class T, class F>
EIGENMEANS_INLINE double sum_unpadded_terms(const T* row, Index length, F term) {
  const Index vectorized_length = length / kLanes<double> * kLanes<double>;
  const double total =
      sum_terms(vectorized_length, [&](Index j) { return term(j, load_as_double(row + j)); });
  if (vectorized_length == length) return total;
  const auto remainder = generate_vector<DoubleVector>(
      [&](Index lane) { return vectorized_length + lane < length ? row[vectorized_length + lane] : 0; });
  return total + reduce_sum(term(vectorized_length, remainder));
}

// Returns whether combine(a[j], b[j]) is zero in the padding after `length`. NaN is accepted, because
// non-finite input spreads to the padding, and is reported by the caller.
template <class F>
bool is_padding_zero(const double* a, const double* b, Index length, F combine) {
  for (Index j = length; j < round_up(length, kLanes<double>); ++j) {
    if (std::abs(combine(a[j], b[j])) > 0) return false;
  }
  return true;
}

inline double dot(const double* a, const double* b, Index length) {
  EIGENMEANS_ASSERT(is_padding_zero(a, b, length, std::multiplies<>{}));
  return sum_terms(length, [&](Index j) { return load(a + j) * load(b + j); });
}

inline double compute_squared_distance(const double* a, const double* b, Index length) {
  EIGENMEANS_ASSERT(is_padding_zero(a, b, length, std::minus<>{}));
  return sum_terms(length, [&](Index j) {
    const DoubleVector difference = load(a + j) - load(b + j);
    return difference * difference;
  });
}

// Throws NonFiniteError if a value is NaN or infinite, which is when 0 * x is NaN. `values` needs no padding.
template <class T>
void check_finite(const T* values, Index count) {
  Vector<T> zeros{};
  Index i = 0;
  using Bits = decltype(zeros < zeros);
  Bits nan_bits{};
  for (; i + kLanes<T> <= count; i += kLanes<T>) nan_bits |= bit_cast<Bits>(load(values + i) * zeros + zeros);
  T zero = reduce_sum(bit_cast<Vector<T>>(nan_bits));
  for (; i < count; ++i) zero += 0 * values[i];
  if (zero != 0) throw NonFiniteError();
}

// y += factor * x
inline void add_scaled(double* y, double factor, const double* x, Index length) {
  for (Index j = 0; j < length; j += kLanes<double>) store(y + j, load(y + j) + factor * load(x + j));
}

// y += fraction * (x - y)
inline void interpolate_in_place(double* y, double fraction, const double* x, Index length) {
  for (Index j = 0; j < length; j += kLanes<double>) {
    store(y + j, load(y + j) + fraction * (load(x + j) - load(y + j)));
  }
}

inline void scale_in_place(double* y, double factor, Index length) {
  for (Index j = 0; j < length; j += kLanes<double>) store(y + j, factor * load(y + j));
}

}  // namespace eigenmeans
