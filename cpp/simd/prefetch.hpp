// Software prefetching.
#pragma once

#include <algorithm>
#include <utility>

#include "simd/vector.hpp"

namespace eigenmeans {

// Prefetches the first 32 cache lines and the last one of `count` values. The hardware prefetcher loads the
// rest of a longer array.
template <class T>
EIGENMEANS_INLINE void prefetch(const T* values, Index count) {
  constexpr Index kValuesPerLine = 64 / sizeof(T);
  const Index end = std::min(count, 32 * kValuesPerLine);
  for (Index j = 0; j < end; j += kValuesPerLine) __builtin_prefetch(values + j, 0, 2);
  __builtin_prefetch(values + end - 1, 0, 2);
}

// A memory range that will be read next. A tile prefetches one cache line of it per step, so that the memory
// latency overlaps with its arithmetic.
struct PrefetchCursor {
  static constexpr Index kCacheLineBytes = 64;

  const char* next = nullptr;
  const char* end = nullptr;
  Index requested_lines = 0;  // the sum of the arguments of advance(), also past `end`

  template <class T>
  static PrefetchCursor from_range(const T* first, const T* last) {
    return {reinterpret_cast<const char*>(first), reinterpret_cast<const char*>(last)};
  }

  // Returns the address of the next `line_count` cache lines, or null if the range is exhausted.
  const char* advance(Index line_count) {
    requested_lines += line_count;
    return next < end ? std::exchange(next, next + line_count * kCacheLineBytes) : nullptr;
  }
};

}  // namespace eigenmeans
