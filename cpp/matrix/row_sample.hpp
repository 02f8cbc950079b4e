// A deterministic sample of rows, for estimates that must not depend on the thread count or on a seed.
#pragma once

#include <vector>

#include "base/assert.hpp"
#include "base/random.hpp"

namespace eigenmeans {

// Returns `sample_count` ascending row indices: a pseudorandom one from each of `sample_count` consecutive
// intervals of equal length (stratified sampling). Unlike a fixed stride, this does not alias with periodic
// data. Requires 1 <= sample_count <= row_count.
inline std::vector<Index> sample_stratified_rows(Index row_count, Index sample_count) {
  EIGENMEANS_ASSERT(1 <= sample_count && sample_count <= row_count);
  const Index interval_length = row_count / sample_count;
  std::vector<Index> row_indices(sample_count);
  Random random(0);
  for (Index i = 0; i < sample_count; ++i)
    row_indices[i] = i * interval_length + random.uniform_index(interval_length);
  return row_indices;
}

}  // namespace eigenmeans
