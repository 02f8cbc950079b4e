// SIMD vectors on the vector extensions of GCC and Clang. The width is a compile-time constant.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/assert.hpp"
#include "base/types.hpp"

#define EIGENMEANS_INLINE __attribute__((always_inline)) inline
#define EIGENMEANS_UNROLL _Pragma("GCC unroll 32")

namespace eigenmeans {

#if defined(EIGENMEANS_VECTOR_BYTES)  // overridden, to test the code for wide vectors on any CPU
constexpr Index kVectorBytes = EIGENMEANS_VECTOR_BYTES;
#elif defined(__AVX512VNNI__)
constexpr Index kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr Index kVectorBytes = 32;
#else
constexpr Index kVectorBytes = 16;
#endif

#if defined(__AVX512VNNI__) || defined(__aarch64__)
constexpr int kVectorRegisterCount = 32;
#else
constexpr int kVectorRegisterCount = 16;
#endif

template <class T>
constexpr Index kLanes = kVectorBytes / Index{sizeof(T)};

template <class T, Index N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));  // NOLINT(modernize-use-using): GCC needs it
};

template <class T, Index N = kLanes<T>>
using Vector = typename VectorOf<T, N>::type;
using FloatVector = Vector<float>;
using DoubleVector = Vector<double>;
using IntVector = Vector<std::int32_t>;

template <class V>
using LaneType = std::decay_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr Index kLanesOf = sizeof(V) / sizeof(LaneType<V>);

template <class To, class From>
EIGENMEANS_INLINE To bit_cast(From source) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  std::memcpy(&result, &source, sizeof(To));
  return result;
}

template <class T>
EIGENMEANS_INLINE Vector<T> load(const T* source) {
  Vector<T> vector;
  std::memcpy(&vector, source, sizeof(vector));
  return vector;
}

template <class V>
EIGENMEANS_INLINE void store(LaneType<V>* destination, V vector) {
  std::memcpy(destination, &vector, sizeof(vector));
}

template <class T>
EIGENMEANS_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};
}

// Returns the vector whose lane i is lane_value(i).
template <class V, class F, std::size_t... I>
EIGENMEANS_INLINE V generate_vector(F lane_value, std::index_sequence<I...> /*lanes*/) {
  return V{static_cast<LaneType<V>>(lane_value(Index{I}))...};
}
template <class V, class F>
EIGENMEANS_INLINE V generate_vector(F lane_value) {
  return generate_vector<V>(lane_value, std::make_index_sequence<kLanesOf<V>>{});
}

template <class V>
EIGENMEANS_INLINE V iota() {
  return generate_vector<V>([](Index lane) { return lane; });
}

template <class V>
EIGENMEANS_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
EIGENMEANS_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
EIGENMEANS_INLINE V abs(V values) {
  using Bits = decltype(values < values);
  return bit_cast<V>(bit_cast<Bits>(values) & std::numeric_limits<LaneType<Bits>>::max());
}

// Returns a mask that is true in the first `count` lanes.
template <class V>
EIGENMEANS_INLINE auto mask_first_lanes(Index count) {
  return iota<V>() < static_cast<LaneType<V>>(count);
}

// Returns the selected `Lanes` of the concatenation of `a` and `b`.
template <Index... Lanes, class V>
EIGENMEANS_INLINE V shuffle(V a, V b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Lanes...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Lanes...});
#endif
}

// Splits `a` and `b` into blocks of `BlockSize` lanes, and interleaves their even blocks (with `Odd`, their
// odd blocks).
template <Index BlockSize, bool Odd, class V, std::size_t... I>
EIGENMEANS_INLINE V interleave(V a, V b, std::index_sequence<I...> /*lanes*/) {
  constexpr Index kFromA = Odd ? BlockSize : 0;
  constexpr Index kFromB = kLanesOf<V> - BlockSize + kFromA;
  return shuffle<Index{I + ((I & BlockSize) != 0 ? kFromB : kFromA)}...>(a, b);
}

// In each group of four lanes, interleaves the first two lanes of `a` and `b` (with `High`, the last two).
template <bool High, class V, std::size_t... I>
EIGENMEANS_INLINE V zip(V a, V b, std::index_sequence<I...> /*lanes*/) {
  return shuffle<Index{I / 4 * 4 + I % 4 / 2 + (High ? 2 : 0) + I % 2 * kLanesOf<V>}...>(a, b);
}

// Transposes a square matrix of vectors in place. The compiler removes the shuffles of unused rows.
template <class V, Index BlockSize = kLanesOf<V> / 2>
EIGENMEANS_INLINE void transpose(V (&square)[kLanesOf<V>]) {
  constexpr auto kAllLanes = std::make_index_sequence<kLanesOf<V>>{};
  // On x86, interleave() of single 32-bit lanes takes two instructions, and zip() takes one.
  if constexpr (BlockSize == 2 && sizeof(LaneType<V>) == 4) {
    EIGENMEANS_UNROLL
    for (Index i = 0; i < kLanesOf<V>; i += 4) {
      V* const group = square + i;
      const V low[] = {zip<false>(group[0], group[1], kAllLanes), zip<false>(group[2], group[3], kAllLanes)};
      const V high[] = {zip<true>(group[0], group[1], kAllLanes), zip<true>(group[2], group[3], kAllLanes)};
      group[0] = interleave<2, false>(low[0], low[1], kAllLanes);
      group[1] = interleave<2, true>(low[0], low[1], kAllLanes);
      group[2] = interleave<2, false>(high[0], high[1], kAllLanes);
      group[3] = interleave<2, true>(high[0], high[1], kAllLanes);
    }
    return;
  }
  EIGENMEANS_UNROLL
  for (Index i = 0; i < kLanesOf<V>; ++i) {
    if ((i & BlockSize) != 0) continue;
    const V even = interleave<BlockSize, false>(square[i], square[i + BlockSize], kAllLanes);
    square[i + BlockSize] = interleave<BlockSize, true>(square[i], square[i + BlockSize], kAllLanes);
    square[i] = even;
  }
  if constexpr (BlockSize > 1) transpose<V, BlockSize / 2>(square);
}

// Combines the lanes pairwise, in a fixed order.
template <class V, Index BlockSize = kLanesOf<V> / 2, class F>
EIGENMEANS_INLINE LaneType<V> reduce(V vector, F combine) {
  vector =
      combine(vector, interleave<BlockSize, true>(vector, vector, std::make_index_sequence<kLanesOf<V>>{}));
  if constexpr (BlockSize > 1) {
    return reduce<V, BlockSize / 2>(vector, combine);
  } else {
    return vector[0];
  }
}

template <class V>
EIGENMEANS_INLINE LaneType<V> reduce_sum(V vector) {
  return reduce(vector, [](V a, V b) { return a + b; });
}
template <class V>
EIGENMEANS_INLINE LaneType<V> reduce_max(V vector) {
  return reduce(vector, [](V a, V b) { return max(a, b); });
}

// Lane i of the result is the sum of the lanes of vectors[i]. Overwrites `vectors`.
template <class V, Index BlockSize = kLanesOf<V> / 2>
EIGENMEANS_INLINE V reduce_sum_each(V (&vectors)[kLanesOf<V>]) {
  constexpr auto kAllLanes = std::make_index_sequence<kLanesOf<V>>{};
  EIGENMEANS_UNROLL
  for (Index i = 0; i < BlockSize; ++i) {
    vectors[i] = interleave<BlockSize, false>(vectors[i], vectors[i + BlockSize], kAllLanes) +
                 interleave<BlockSize, true>(vectors[i], vectors[i + BlockSize], kAllLanes);
  }
  if constexpr (BlockSize > 1) return reduce_sum_each<V, BlockSize / 2>(vectors);
  return vectors[0];
}

// Lane i of the result is the sum of the lanes i and (i XOR BlockSize).
template <Index BlockSize, class V>
EIGENMEANS_INLINE V add_lane_pairs(V vector) {
  constexpr auto kAllLanes = std::make_index_sequence<kLanesOf<V>>{};
  return interleave<BlockSize, false>(vector, vector, kAllLanes) +
         interleave<BlockSize, true>(vector, vector, kAllLanes);
}

// Calls body(std::integral_constant<int, size>{}) for a run-time `size`, clamped to [1, Max].
template <int Max, class F>
EIGENMEANS_INLINE void dispatch_constant(Index size, F body) {
  if constexpr (Max > 1) {
    if (size < Max) return dispatch_constant<Max - 1>(size, body);
  }
  body(std::integral_constant<int, Max>{});
}

}  // namespace eigenmeans
