// Seeded input for the C++ tests.
#pragma once

#include <vector>

#include "base/random.hpp"
#include "kmeans/common/centers.hpp"
#include "matrix/dense_view.hpp"

namespace eigenmeans::testing {

// Row-major values: `blob_count` overlapping blobs, with rows that are not exactly summable in float64.
template <class T>
struct SampleRows {
  SampleRows(Index row_count, Index column_count, Index blob_count = 7)
      : row_count(row_count), column_count(column_count), values(row_count * column_count) {
    Random random(row_count + column_count);
    for (Index i = 0; i < row_count * column_count; ++i) {
      const Index blob_offset = i / column_count % blob_count * (i % column_count + 1) % 5;
      values[i] = static_cast<T>(static_cast<double>(blob_offset) +
                                 static_cast<double>(random.uniform_index(1'000'000)) / 300'007);
    }
  }

  DenseView view() const {
    return DenseView::row_major(values.data(), row_count, column_count, column_count);
  }

  Index row_count;
  Index column_count;
  std::vector<T> values;
};

// Returns centers of one column.
inline Centers make_1d_centers(const std::vector<double>& values) {
  Centers centers(static_cast<Index>(values.size()), 1);
  for (Index c = 0; c < centers.row_count(); ++c) centers[c][0] = values[c];
  return centers;
}

}  // namespace eigenmeans::testing
