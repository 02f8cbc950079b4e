// A read-only view of the caller's dense or sparse matrix.
#pragma once

#include <optional>
#include <utility>
#include <variant>

#include "matrix/dense_view.hpp"
#include "matrix/sparse_view.hpp"

namespace eigenmeans {

using MatrixView = std::variant<DenseView, SparseView>;

inline std::pair<Index, Index> get_shape(const MatrixView& view) {
  return std::visit([](const auto& data) { return std::pair(data.row_count, data.column_count); }, view);
}

struct MatrixEntry {
  Index row;
  Index column;
  double value;
};

// Returns the first stored NaN or infinity in row-major order, if there is one.
std::optional<MatrixEntry> find_non_finite(const MatrixView& view, const Executor& executor);

}  // namespace eigenmeans
