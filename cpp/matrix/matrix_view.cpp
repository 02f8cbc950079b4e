#include "matrix/matrix_view.hpp"

#include <cmath>
#include <optional>
#include <variant>
#include <vector>

namespace eigenmeans {

std::optional<MatrixEntry> find_non_finite(const MatrixView& view, const Executor& executor) {
  std::optional<MatrixEntry> found;
  const auto check_entry = [&](Index row, Index column, double value) {
    if (!found && !std::isfinite(value)) found = {row, column, value};
  };
  if (const auto* sparse = std::get_if<SparseView>(&view)) {
    for (Index row = 0; row < sparse->row_count && !found; ++row) {
      sparse->for_each_entry(row, [&](Index column, double value) { check_entry(row, column, value); });
    }
    return found;
  }
  DenseView dense = std::get<DenseView>(view);
  dense.shift = dense.factor = nullptr;
  std::vector<double> values(dense.column_count);
  for (Index row = 0; row < dense.row_count && !found; ++row) {
    if (row % 256 == 0) executor.throw_if_cancelled();
    dense.gather(&row, 1, values.data(), dense.column_count);
    for (Index column = 0; column < dense.column_count; ++column) check_entry(row, column, values[column]);
  }
  return found;
}

}  // namespace eigenmeans
