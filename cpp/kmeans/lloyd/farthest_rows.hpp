// The rows at which empty clusters are reseeded.
#pragma once

#include <vector>

#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

// Returns the indices of at most `requested_count` rows, by decreasing distance from the center of their
// label. Skips duplicates of a returned row, rows of weight zero and rows that equal their center.
std::vector<Index> find_farthest_rows(const RowSource& rows, const Label* labels, const Centers& centers,
                                      Index requested_count, const Executor& executor);

}  // namespace eigenmeans
