// The inner loop of every product of a sparse matrix with a dense one.
#pragma once

#include "simd/vector.hpp"

namespace eigenmeans {

// For each stored entry i in `entries` and each n < N:
//   totals[n] += get_value(i) * load_vector(i, n)
// load_vector(i, n) returns vector n of the dense operand's row for the column of entry i. get_value is
// called once per entry, in order. With AccumulatorCount = 2, even and odd entries are summed separately,
// which hides the latency of the addition and changes the rounding.
template <int AccumulatorCount = 1, class V, std::size_t N, class GetValue, class LoadVector>
EIGENMEANS_INLINE void accumulate_sparse_row_product(Range entries, GetValue get_value,
                                                     LoadVector load_vector, V (&totals)[N]) {
  static_assert(AccumulatorCount == 1 || AccumulatorCount == 2);
  const auto add_entry = [&](Index i, V(&sums)[N]) __attribute__((always_inline)) {
    const auto value = get_value(i);
    EIGENMEANS_UNROLL
    for (Index n = 0; n < Index{N}; ++n) sums[n] += value * load_vector(i, n);
  };
  if constexpr (AccumulatorCount == 1) {
    for (Index i = entries.first; i < entries.end; ++i) add_entry(i, totals);
  } else {
    V odd_totals[N] = {};
    Index i = entries.first;
    for (; i + 1 < entries.end; i += 2) {
      add_entry(i, totals);
      add_entry(i + 1, odd_totals);
    }
    if (i < entries.end) add_entry(i, totals);
    EIGENMEANS_UNROLL
    for (Index n = 0; n < Index{N}; ++n) totals[n] += odd_totals[n];
  }
}

}  // namespace eigenmeans
