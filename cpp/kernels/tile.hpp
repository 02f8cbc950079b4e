// The register tile: the micro-kernel of the packed matrix products and of the dense distance kernels.
#pragma once

#include <algorithm>
#include <type_traits>

#include "simd/prefetch.hpp"

namespace eigenmeans {

// The left operand of a tile, whose entries are broadcast. Entry (m, j) is data[m * stride + j * step].
template <class T>
struct BroadcastOperand {
  const T* data;
  Index stride;
  Index step;

  BroadcastOperand at_row(Index m) const { return {data + m * stride, stride, step}; }
};

// The accumulation steps of a tile. Their left operand is a pointer to a scalar, or a vector.
template <class T>
EIGENMEANS_INLINE T load_operand(const T* scalar) {
  return *scalar;
}
EIGENMEANS_INLINE FloatVector load_operand(FloatVector vector) { return vector; }

struct MultiplyAdd {
  template <class T, class A>
  EIGENMEANS_INLINE Vector<T> operator()(Vector<T> total, A a, const T* b_lanes) const {
    return total + load_operand(a) * load(b_lanes);
  }
};

struct AddSquaredDifference {
  template <class T, class A>
  EIGENMEANS_INLINE Vector<T> operator()(Vector<T> total, A a, const T* b_lanes) const {
    const Vector<T> difference = load(b_lanes) - load_operand(a);
    return total + difference * difference;
  }
};

// Computes an M x N tile of vectors in registers. For m < M and n < N:
//   total = initialize(m, n)
//   total = step(total, a(m, j), vector n of row j of b), for each j in `depth`
//   epilogue(m, n, total)
// `depth` is a count or a RowBitset.
template <int M, int N, class T, class Depth, class Initialize, class Step, class Epilogue>
EIGENMEANS_INLINE void compute_tile(BroadcastOperand<T> a, const T* b, Index b_stride, Depth depth,
                                    Initialize initialize, Step step, Epilogue epilogue,
                                    PrefetchCursor* prefetch_cursor = nullptr) {
  Vector<T> totals[M][N];
  EIGENMEANS_UNROLL
  for (int m = 0; m < M; ++m) {
    EIGENMEANS_UNROLL
    for (int n = 0; n < N; ++n) totals[m][n] = initialize(m, n);
  }
  const auto accumulate = [&](const T* a_column, const T* b_row) __attribute__((always_inline)) {
    EIGENMEANS_UNROLL
    for (int m = 0; m < M; ++m) {
      EIGENMEANS_UNROLL
      for (int n = 0; n < N; ++n)
        totals[m][n] = step(totals[m][n], a_column + m * a.stride, b_row + n * kLanes<T>);
    }
  };
  if constexpr (std::is_integral_v<Depth>) {
    const char* prefetch_address = prefetch_cursor != nullptr ? prefetch_cursor->advance(depth) : nullptr;
    for (Index j = 0; j < depth; ++j, a.data += a.step, b += b_stride) {
      if (prefetch_address != nullptr)
        __builtin_prefetch(prefetch_address + j * PrefetchCursor::kCacheLineBytes, 0, 2);
      accumulate(a.data, b);
    }
  } else {
    depth.for_each([&](Index j)
                       __attribute__((always_inline)) { accumulate(a.data + j * a.step, b + j * b_stride); });
  }
  EIGENMEANS_UNROLL
  for (int m = 0; m < M; ++m) {
    EIGENMEANS_UNROLL
    for (int n = 0; n < N; ++n) epilogue(m, n, totals[m][n]);
  }
}

// Covers `count` items with calls of body(first, size), where size is a compile-time constant up to Max.
template <int Max, class F>
EIGENMEANS_INLINE void for_each_tile(Index count, F body) {
  for (Index first = 0; first < count;) {
    // A small remainder has too few accumulators to hide the latency of a step, so the last two tiles are
    // balanced.
    const Index remaining = count - first;
    const Index size = remaining <= Max ? remaining : std::min<Index>(Max, (remaining + 1) / 2);
    dispatch_constant<Max>(size, [&](auto constant) { body(first, constant); });
    first += size;
  }
}

// A strip is the group of columns of the right operand that one tile covers. The kStripTileRows x
// kStripVectors accumulators use three quarters of the vector registers.
constexpr int kStripVectors = kVectorRegisterCount == 32 ? 4 : 2;
constexpr int kStripTileRows = 6;
template <class T>
constexpr Index kStripWidth = kStripVectors * kLanes<T>;

// Calls body(first_row, height, width) for tiles that cover `row_count` rows and the first `vector_count`
// vectors of a strip (at most kStripVectors).
template <int MaxRows = kStripTileRows, class F>
EIGENMEANS_INLINE void for_each_strip_tile(Index row_count, Index vector_count, F body) {
  dispatch_constant<kStripVectors>(vector_count, [&](auto width) {
    for_each_tile<decltype(width)::value == kStripVectors ? MaxRows : 8>(
        row_count, [&](Index first, auto height) { body(first, height, width); });
  });
}

// Runs compute_tile() on each tile of for_each_strip_tile(). The row index m of the callbacks is relative to
// `a`.
template <class T, class Initialize, class Step, class Epilogue>
EIGENMEANS_INLINE void compute_strip_tiles(BroadcastOperand<T> a, Index row_count, const T* strip,
                                           Index stride, Index vector_count, Index depth,
                                           Initialize initialize, Step step, Epilogue epilogue,
                                           PrefetchCursor* prefetch_cursor = nullptr) {
  // With 16 registers, the difference needs the last one, and the compiler would spill an accumulator.
  constexpr bool kNeedsExtraRegister =
      kVectorRegisterCount == 16 && std::is_same_v<Step, AddSquaredDifference>;
  for_each_strip_tile<kStripTileRows - int{kNeedsExtraRegister}>(
      row_count, vector_count, [&](Index first, auto height, auto width) {
        compute_tile<decltype(height)::value, decltype(width)::value>(
            a.at_row(first), strip, stride, depth, [&](Index m, Index n) { return initialize(first + m, n); },
            step, [&](Index m, Index n, Vector<T> total) { epilogue(first + m, n, total); }, prefetch_cursor);
      });
}

}  // namespace eigenmeans
