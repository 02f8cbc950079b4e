// Copies selected rows of a matrix.

#include "bindings/module.hpp"

namespace eigenmeans::bindings {
namespace {

py::array gather_dense_rows(const DenseArg& view, const Array<Index>& indices, int threads) {
  check_row_indices(indices, view.row_count);
  const Index d = view.column_count;
  return dispatch_float_type(view.is_float32(), [&](auto type) -> py::array {
    Array<decltype(type)> rows({Index{indices.size()}, d});
    auto* out = rows.mutable_data();
    run_without_gil(view, threads,
                    [&, row_indices = indices.data(), count = indices.size()](const Executor& executor) {
                      executor.parallel_for_ranges(
                          count, static_cast<double>(40 + d), [&](Index first, Index end, int /*thread*/) {
                            view.gather(row_indices + first, end - first, out + first * d, d);
                          });
                    });
    return rows;
  });
}

// Validates only the offsets of the selected rows, so the time does not depend on the size of the matrix.
py::tuple gather_sparse_rows(const MatrixArg& matrix, const Array<Index>& indices, int threads) {
  const auto& view = std::get<SparseView>(matrix.unchecked_view);
  check_row_indices(indices, view.row_count);
  const Index count = indices.size();
  const Index* row_indices = indices.data();
  std::vector<Index> source_offsets(count);
  std::vector<Index> target_offsets(count + 1);
  for (Index i = 0; i < count; ++i) {
    source_offsets[i] = view.row_offset(row_indices[i]);
    const Index end = view.row_offset(row_indices[i] + 1);
    require(0 <= source_offsets[i] && source_offsets[i] <= end && end <= view.entry_count,
            kMalformedCsrMessage);
    target_offsets[i + 1] = target_offsets[i] + end - source_offsets[i];
  }
  Array<Index> columns(target_offsets[count]);
  py::array values;
  view.visit_typed([&](auto* stored, auto* stored_columns) {
    Array<std::decay_t<decltype(*stored)>> gathered_values(target_offsets[count]);
    const double cycles =
        100 + 2 * static_cast<double>(target_offsets[count]) / static_cast<double>(count + 1);
    run_without_gil(
        view, threads,
        [&, out = gathered_values.mutable_data(),
         out_columns = columns.mutable_data()](const Executor& executor) {
          executor.parallel_for_ranges(count, cycles, [&](Index first, Index end, int /*thread*/) {
            for (Index i = first; i < end; ++i) {
              if (i + 4 < end) view.prefetch(row_indices[i + 4]);
              std::copy_n(stored + source_offsets[i], target_offsets[i + 1] - target_offsets[i],
                          out + target_offsets[i]);
              std::copy_n(stored_columns + source_offsets[i], target_offsets[i + 1] - target_offsets[i],
                          out_columns + target_offsets[i]);
            }
          });
        });
    values = std::move(gathered_values);
  });
  return py::make_tuple(values, columns, copy_to_array(target_offsets));
}

}  // namespace

void bind_gather_rows(py::module_& module) {
  module.def("gather_dense_rows", &gather_dense_rows);
  module.def("gather_sparse_rows", &gather_sparse_rows);
}

}  // namespace eigenmeans::bindings
