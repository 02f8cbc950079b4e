// The number of rows per task of an assignment pass. Chunks are also the summation blocks of the inertia and
// of the cluster statistics, so their size is a function of the shape only, with fixed constants.
#pragma once

#include <algorithm>

#include "base/types.hpp"

namespace eigenmeans {

// `min_chunk_rows` is RowSource::get_min_chunk_rows().
inline Index choose_chunk_rows(Index row_count, Index column_count, Index center_count,
                               Index min_chunk_rows) {
  // A chunk is read once per unpruned group, so it should stay in the CPU cache: 1.5 MiB of float32 values.
  constexpr Index kMaxChunkValues = Index{3} << 17;
  const Index cache_limit = std::clamp<Index>(kMaxChunkValues / column_count, 512, 2048);
  // Aim at 64 tasks. With many centers, accept as few as 4, so that the rows of each group fill its panels.
  const Index task_limit =
      std::max({row_count / 64, std::min(4 * center_count, row_count / 4), min_chunk_rows});
  return round_up(std::min({cache_limit, task_limit, row_count}), 32);
}

}  // namespace eigenmeans
