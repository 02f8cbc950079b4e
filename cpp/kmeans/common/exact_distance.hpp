// The exact distance: the float64 sum of squared differences that defines a label.
#pragma once

#include "kernels/vector_ops.hpp"
#include "matrix/sparse_view.hpp"

namespace eigenmeans {

// Returns one vector of row_scale * x - c, starting at column `j`, with zeros from `column_count` on. Both
// `x` and `c` must be readable to the end of that vector.
template <class T, class C>
EIGENMEANS_INLINE DoubleVector load_difference(Index j, const T* x, double row_scale, const C* c,
                                               Index column_count) {
  const DoubleVector difference = load_as_double(x + j) * row_scale - load_as_double(c + j);
  if (j + kLanes<double> <= column_count) return difference;
  return mask_first_lanes<DoubleVector>(column_count - j) ? difference : DoubleVector{};
}

#if __has_attribute(noipa)
#define EIGENMEANS_NO_CLONE __attribute__((noipa))
#else
#define EIGENMEANS_NO_CLONE __attribute__((noinline))
#endif

// Returns |row_scale * x - c|^2. Both `x` and `c` must be readable to a multiple of kLanes<double> columns.
// Never inlined or cloned, so that every caller gets the same order of additions and the same fused
// multiply-adds.
template <class T, class C>
EIGENMEANS_NO_CLONE double compute_exact_distance(const T* x, double row_scale, const C* c,
                                                  Index column_count) {
  const Index vectorized_length = column_count / kLanes<double> * kLanes<double>;
  const auto square_differences = [&](Index j, Index end) {
    const DoubleVector difference = load_difference(j, x, row_scale, c, end);
    return difference * difference;
  };
  const DoubleVector tail =
      vectorized_length < column_count ? square_differences(vectorized_length, column_count) : DoubleVector{};
  if (vectorized_length == 0) return reduce_sum(tail);
  return reduce_sum(accumulate_lanes(vectorized_length,
                                     [&](Index j) { return square_differences(j, j + kLanes<double>); }) +
                    tail);
}

// Whether `squared_distance` lost at most 6 bits to cancellation when it was computed as squared_norm_sum - 2
// x.c, with squared_norm_sum = |x|^2 + |c|^2.
template <class T>
EIGENMEANS_INLINE auto is_expansion_accurate(T squared_distance, T squared_norm_sum) {
  return squared_distance >= squared_norm_sum / 64;
}

// Sparse rows of at most this many columns are converted to dense for the exact distance. That is no slower
// than the sparse sum, and near-ties are resolved as for dense input.
constexpr Index kMaxDensifiedColumns = 512;

// The exact distance of a sparse row, after conversion to dense. `scratch` and `center` have the column count
// of `view`, rounded up to a multiple of kLanes<double>.
inline double compute_densified_distance(const SparseView& view, Index row, double row_scale,
                                         const double* center, double* scratch) {
  store(scratch + round_up(view.column_count, kLanes<double>) - kLanes<double>,
        DoubleVector{});  // the padding
  view.read({row, row + 1}, {0, view.column_count}, scratch, 0);
  return compute_exact_distance(scratch, row_scale, center, view.column_count);
}

}  // namespace eigenmeans
