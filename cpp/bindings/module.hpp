// Shared by the binding files: calls without the GIL, and the errors for non-finite values.
#pragma once

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "kmeans/rows/row_source.hpp"

namespace eigenmeans::bindings {

// Validates sparse indices on every call, because Python code may have modified them since the last one.
const MatrixView& get_checked_view(const MatrixArg& input, int threads);

// Returns an executor that polls for Python signals, so that Ctrl-C cancels its work.
Executor make_executor(int threads);

[[noreturn]] void throw_overflow_error(const char* name);
// Raises eigenmeans._exceptions.InvalidRowError with the message prefix + row + suffix.
[[noreturn]] void throw_invalid_row_error(const std::string& prefix, Index row, const std::string& suffix,
                                          std::optional<Index> column = {});
// Raises a ValueError that locates the first NaN or infinity in `view`. If there is none, reports overflow.
[[noreturn]] void throw_non_finite_error(const MatrixView& view, const char* name);

// Runs work(executor) without the GIL. If it throws NonFiniteError, searches `view` for the cause.
template <class F>
auto run_without_gil(const MatrixView& view, int threads, F work) {
  try {
    const ScopedGilRelease released;
    return work(make_executor(threads));
  } catch (const NonFiniteError&) {
    throw_non_finite_error(view, "X");
  } catch (const ZeroRowError& error) {
    throw_invalid_row_error(ZeroRowError::kPrefix, error.row, ZeroRowError::kSuffix);
  }
}

// Returns a float64 copy of `view`. Raises a ValueError that mentions `name` if a value is not finite.
Matrix<double> copy_finite_matrix(const DenseView& view, const char* name);

void bind_gather_rows(py::module_& module);
void bind_kmeans_types(py::module_& module);
void bind_dataset(py::module_& module);
void bind_prediction(py::module_& module);
void bind_kmeans_steps(py::module_& module);
void bind_remote_assignment_step(py::module_& module);
void bind_pca(py::module_& module);

}  // namespace eigenmeans::bindings
