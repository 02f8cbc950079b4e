#include "bindings/module.hpp"

#include <Eigen/Core>
#include <cmath>
#include <string_view>

#include "kernels/vector_ops.hpp"

namespace eigenmeans::bindings {
namespace {

bool has_valid_indices(const MatrixArg& input, int threads) {
  const auto* view = std::get_if<SparseView>(&input.unchecked_view);
  return view == nullptr || run_without_gil(*view, threads, [&](const Executor& executor) {
           return view->row_offset(0) == 0 && view->is_canonical(executor);
         });
}

// Raises the exception that eigenmeans._exceptions.<factory_name>(arguments...) returns.
template <class... Arguments>
[[noreturn]] void throw_package_error(const char* factory_name, const Arguments&... arguments) {
  const py::object error = py::module_::import("eigenmeans._exceptions").attr(factory_name)(arguments...);
  py::set_error(py::type::of(error), error);
  throw py::error_already_set();
}

bool is_canonical(py::handle matrix) {
  const std::optional<MatrixArg> input = try_parse_csr(matrix);
  return input && has_valid_indices(*input, 1);
}

}  // namespace

const MatrixView& get_checked_view(const MatrixArg& input, int threads) {
  require(has_valid_indices(input, threads), kMalformedCsrMessage);
  return input.unchecked_view;
}

Executor make_executor(int threads) {
  return Executor(threads, [is_main_thread = true]() mutable {
    if (!is_main_thread) return;
    const ScopedGilAcquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    // Only the main thread handles signals, so other threads stop acquiring the GIL.
    const py::object main = py::module_::import("threading").attr("main_thread")();
    is_main_thread = main.attr("ident").cast<unsigned long>() == PyThread_get_thread_ident();
  });
}

void throw_overflow_error(const char* name) { throw_package_error("create_overflow_error", name); }

void throw_invalid_row_error(const std::string& prefix, Index row, const std::string& suffix,
                             std::optional<Index> column) {
  throw_package_error("InvalidRowError", prefix, row, suffix, column);
}

void throw_non_finite_error(const MatrixView& view, const char* name) {
  const auto entry = [&] {
    const ScopedGilRelease released;
    return find_non_finite(view, make_executor(1));
  }();
  if (!entry) throw_overflow_error(name);
  const std::string prefix =
      std::string(name) + " contains " + (std::isnan(entry->value) ? "NaN" : "infinity") + " at row ";
  const std::string suffix = ", column " + std::to_string(entry->column) + ". Fill in or drop such values.";
  // Only X is ever split into blocks, whose row indices the caller must be able to offset.
  if (std::string_view(name) == "X") throw_invalid_row_error(prefix, entry->row, suffix, entry->column);
  throw py::value_error(prefix + std::to_string(entry->row) + suffix);
}

Matrix<double> copy_finite_matrix(const DenseView& view, const char* name) {
  Matrix<double> matrix(view.row_count, view.column_count);
  view.read({0, view.row_count}, {0, view.column_count}, matrix[0], matrix.stride());
  try {
    check_finite(matrix[0], view.row_count * matrix.stride());
  } catch (const NonFiniteError&) {
    throw_non_finite_error(view, name);
  }
  return matrix;
}

}  // namespace eigenmeans::bindings

PYBIND11_MODULE(EIGENMEANS_MODULE, module) {
  using namespace eigenmeans;
  namespace py = pybind11;
  module.attr("eigen") =
      py::str("{}.{}.{}").format(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  module.attr("compiler") = EIGENMEANS_COMPILER;
  module.def("get_default_thread_count", [] { return Executor().thread_count(); });
  module.def("limit_default_threads", &Executor::set_default_thread_limit);
  module.def("convert_nested_lists", &bindings::convert_nested_lists);
  module.def("is_canonical", &bindings::is_canonical);
  bindings::bind_gather_rows(module);
  bindings::bind_kmeans_types(module);
  bindings::bind_dataset(module);
  bindings::bind_prediction(module);
  bindings::bind_kmeans_steps(module);
  bindings::bind_remote_assignment_step(module);
  bindings::bind_pca(module);
}
