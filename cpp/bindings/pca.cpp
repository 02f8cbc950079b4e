// The bindings of PCA and of its linear algebra.
#include <algorithm>
#include <optional>

#include "bindings/module.hpp"
#include "kernels/gemm.hpp"
#include "kernels/spmm.hpp"
#include "kernels/syrk.hpp"
#include "linalg/jacobi_svd.hpp"
#include "linalg/qr.hpp"
#include "linalg/symmetric_eigensolver.hpp"
#include "matrix/row_sample.hpp"
#include "pca/moments.hpp"
#include "pca/projection.hpp"
#include "pca/sign_convention.hpp"

namespace eigenmeans::bindings {
namespace {

// Owns the arrays of an AffineTransform.
struct AffineTransformArg {
  OptionalVector shift;
  OptionalVector column_factor;
  OptionalVector row_factor;
};

// Returns the identity if `transform` is null.
AffineTransform get_checked_transform(const AffineTransformArg* transform, const DenseView& view) {
  if (transform == nullptr) return {};
  return {get_checked_pointer(transform->shift, view.column_count, "shift"),
          get_checked_pointer(transform->column_factor, view.column_count, "column_factor"),
          get_checked_pointer(transform->row_factor, view.row_count, "row_factor")};
}

// Returns the named tuple type for the fields of Moments. A struct sequence is used, because constructing and
// reading a pybind11 class would add about 2% to a small fit.
py::object make_moments_result_type() {
  static PyStructSequence_Field fields[] = {
      {"weight", nullptr},     {"shift", nullptr},      {"offset", nullptr},  {"squared_deviations", nullptr},
      {"column_min", nullptr}, {"column_max", nullptr}, {"scatter", nullptr}, {"used_float32", nullptr},
      {nullptr, nullptr}};
  static PyStructSequence_Desc description{"eigenmeans._core.MomentsResult", nullptr, fields,
                                           static_cast<int>(std::size(fields)) - 1};
  PyTypeObject* type = PyStructSequence_NewType(&description);
  if (type == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(type));
}

// Copies `fields` to an instance of the struct sequence `result_type`.
py::object make_struct_sequence(py::handle result_type, const py::tuple& fields) {
  auto result = py::reinterpret_steal<py::object>(
      PyStructSequence_New(reinterpret_cast<PyTypeObject*>(result_type.ptr())));
  if (!result) throw py::error_already_set();
  for (std::size_t i = 0; i < fields.size(); ++i)
    PyStructSequence_SetItem(result.ptr(), static_cast<Py_ssize_t>(i), py::object(fields[i]).release().ptr());
  return result;
}

// Returns the fields of MomentsResult in order, with None for those that were not computed.
py::tuple call_compute_moments(const MatrixArg& matrix, const OptionalVector& weights, bool with_scatter,
                               bool allow_float32, int thread_count) {
  const MatrixView& view = get_checked_view(matrix, thread_count);
  const double* row_weights = get_checked_pointer(weights, matrix.row_count(), "weights");
  Moments moments = run_without_gil(view, thread_count, [&](const Executor& executor) {
    return with_scatter ? compute_full_moments(view, row_weights, allow_float32, executor)
                        : compute_column_moments(view, row_weights, executor);
  });
  const auto copy_unless_empty = [](const std::vector<double>& values) {
    return values.empty() ? py::object(py::none()) : copy_to_array(values);
  };
  return py::make_tuple(moments.weight, copy_to_array(moments.shift), copy_to_array(moments.offset),
                        copy_to_array(moments.squared_deviations), copy_unless_empty(moments.column_min),
                        copy_unless_empty(moments.column_max),
                        with_scatter ? py::object(move_to_array(std::move(moments.scatter))) : py::none(),
                        moments.used_float32);
}

py::array call_gemm(const DenseArg& a, const DenseArg& b, const AffineTransformArg* a_transform,
                    bool transpose_a, bool use_float32, int thread_count) {
  const AffineTransform transform = get_checked_transform(a_transform, a);
  const Index depth = transpose_a ? a.row_count : a.column_count;
  require(b.row_count == depth, "b has {} rows, expected {}.", b.row_count, depth);
  return dispatch_float_type(use_float32, [&](auto type) -> py::array {
    using T = decltype(type);
    Array<T> result({transpose_a ? a.column_count : a.row_count, b.column_count});
    T* out = result.mutable_data();
    run_without_gil(a, thread_count, [&](const Executor& executor) {
      gemm(Operand<T>(a, transform, transpose_a), Operand<T>(b), nullptr, out, executor);
    });
    return result;
  });
}

py::array call_apply_normal_operator(const MatrixArg& a, const DenseArg& b, const OptionalVector& weights,
                                     const OptionalVector& bias, int thread_count) {
  const MatrixView& view = get_checked_view(a, thread_count);
  require(std::holds_alternative<SparseView>(view), "a must be a sparse matrix.");
  require(b.row_count == a.column_count(), "b has {} rows, expected {}.", b.row_count, a.column_count());
  const Matrix<double> padded_b = copy_finite_matrix(b, "the basis");
  const Index width = b.column_count;
  const double* bias_values = get_checked_pointer(bias, width, "bias");
  const Matrix<double> padded_bias =
      bias ? copy_finite_matrix(DenseView::row_major(bias_values, 1, width, width), "the shift")
           : Matrix<double>(1, width);
  const double* row_weights = get_checked_pointer(weights, a.row_count(), "weights");
  return move_to_array(run_without_gil(view, thread_count, [&](const Executor& executor) {
    return apply_normal_operator(std::get<SparseView>(view), row_weights, padded_b, padded_bias[0], executor);
  }));
}

py::array call_compute_gram_matrix(const DenseArg& matrix, const AffineTransformArg* matrix_transform,
                                   bool use_float32, int thread_count) {
  const AffineTransform transform = get_checked_transform(matrix_transform, matrix);
  return move_to_array(run_without_gil(matrix, thread_count, [&](const Executor& executor) {
    return compute_gram_matrix(matrix, transform, use_float32, executor);
  }));
}

py::array call_compute_r_factor(const DenseArg& matrix, const AffineTransformArg* matrix_transform,
                                const std::optional<DenseArg>& initial_factor, int thread_count) {
  const AffineTransform transform = get_checked_transform(matrix_transform, matrix);
  const Index d = matrix.column_count;
  Matrix<double> padded_factor;
  if (initial_factor) {
    require(initial_factor->row_count == d && initial_factor->column_count == d,
            "initial_factor has shape ({}, {}), expected ({}, {}).", initial_factor->row_count,
            initial_factor->column_count, d, d);
    padded_factor = copy_finite_matrix(*initial_factor, "the R factor");
  }
  return move_to_array(run_without_gil(matrix, thread_count, [&](const Executor& executor) {
    return compute_r_factor(matrix, transform, transform.shift != nullptr, padded_factor, executor);
  }));
}

py::tuple call_compute_jacobi_svd(const DenseArg& matrix) {
  require(matrix.row_count == matrix.column_count, "matrix must be square, but has shape ({}, {}).",
          matrix.row_count, matrix.column_count);
  const Matrix<double> copy = copy_finite_matrix(matrix, "the covariance");
  const auto [eigenvalues, eigenvectors] =
      run_without_gil(matrix, 1, [&](const Executor& /*executor*/) { return compute_jacobi_svd(copy); });
  return py::make_tuple(copy_to_array(eigenvalues), copy_to_array(eigenvectors));
}

void call_normalize_signs(py::array axes, double tie_tolerance) {
  const DenseArg view = DenseArg::from(axes);
  normalize_signs(get_output_pointer<double>(axes, view.row_count, view.column_count), view.row_count,
                  view.column_count, tie_tolerance);
}

Array<Index> call_sample_stratified_rows(Index row_count, Index sample_count) {
  require(1 <= sample_count && sample_count <= row_count, "sample_count must be between 1 and {}, got {}.",
          row_count, sample_count);
  return copy_to_array(sample_stratified_rows(row_count, sample_count));
}

PcaModel get_checked_model(const DenseView& axes, const OptionalVector& mean, const OptionalVector& scale,
                           const OptionalVector& score_stddev) {
  const double* scale_values = get_checked_pointer(scale, axes.column_count, "scale");
  if (scale && std::all_of(scale_values, scale_values + axes.column_count, [](double x) { return x == 1; }))
    scale_values = nullptr;
  return {axes, get_checked_pointer(mean, axes.column_count, "mean"), scale_values,
          get_checked_pointer(score_stddev, axes.row_count, "score_stddev")};
}

void check_column_count(const MatrixView& view, Index expected) {
  const Index column_count = get_shape(view).second;
  require(column_count == expected, "X has {} columns, but the components require {}.", column_count,
          expected);
}

// Calls write_rows(pointer, executor) without the GIL, to fill `out` or a new array with one row per row of
// `view`. The result has the working type of `view`.
template <class F>
py::array compute_row_results(const MatrixView& view, Index column_count, const std::optional<py::array>& out,
                              int thread_count, F write_rows) {
  const Index row_count = get_shape(view).first;
  const bool is_float32 = std::visit([](const auto& data) { return data.is_float32(); }, view);
  return dispatch_float_type(is_float32, [&](auto type) {
    using T = decltype(type);
    py::array result = out ? *out : Array<T>({row_count, column_count});
    T* values = get_output_pointer<T>(result, row_count, column_count);
    run_without_gil(view, thread_count, [&](const Executor& executor) { write_rows(values, executor); });
    return result;
  });
}

py::array call_project_rows(const MatrixArg& matrix, const DenseArg& axes, const OptionalVector& mean,
                            const OptionalVector& scale, const OptionalVector& score_stddev,
                            const std::optional<py::array>& out, int thread_count) {
  const MatrixView& view = get_checked_view(matrix, thread_count);
  const PcaModel model = get_checked_model(axes, mean, scale, score_stddev);
  check_column_count(view, axes.column_count);
  return compute_row_results(
      view, axes.row_count, out, thread_count,
      [&](auto* values, const Executor& executor) { project_rows(view, model, values, executor); });
}

py::array call_reconstruct_rows(const DenseArg& scores, const DenseArg& axes, const OptionalVector& mean,
                                const OptionalVector& scale, const OptionalVector& score_stddev,
                                const std::optional<py::array>& out, int thread_count) {
  const PcaModel model = get_checked_model(axes, mean, scale, score_stddev);
  check_column_count(scores, axes.row_count);
  return compute_row_results(
      scores, axes.column_count, out, thread_count,
      [&](auto* values, const Executor& executor) { reconstruct_rows(scores, model, values, executor); });
}

py::array call_compute_residuals(const MatrixArg& matrix, const DenseArg& axes, const OptionalVector& mean,
                                 const OptionalVector& scale, const OptionalVector& score_stddev,
                                 int thread_count) {
  const MatrixView& view = get_checked_view(matrix, thread_count);
  const PcaModel model = get_checked_model(axes, mean, scale, score_stddev);
  check_column_count(view, axes.column_count);
  Array<double> result({matrix.row_count(), Index{2}});
  double* out = result.mutable_data();
  run_without_gil(view, thread_count,
                  [&](const Executor& executor) { compute_residuals(view, model, out, executor); });
  return result;
}

py::array call_standardize_rows(const DenseArg& matrix, const OptionalVector& mean,
                                const OptionalVector& scale, int thread_count) {
  const double* mean_values = get_checked_pointer(mean, matrix.column_count, "mean");
  const double* scale_values = get_checked_pointer(scale, matrix.column_count, "scale");
  return compute_row_results(matrix, matrix.column_count, std::nullopt, thread_count,
                             [&](auto* values, const Executor& executor) {
                               standardize_rows(matrix, mean_values, scale_values, values, executor);
                             });
}

class EigensolverBinding {
 public:
  EigensolverBinding(const DenseArg& matrix, int thread_count)
      : thread_count_(thread_count),
        eigensolver_(run_without_gil(matrix, thread_count, [&](const Executor& executor) {
          return SymmetricEigensolver(matrix, executor);
        })) {}

  py::array compute_eigenvalues(Index count) {
    return copy_to_array(call_without_gil(&SymmetricEigensolver::compute_eigenvalues, count));
  }
  py::array compute_eigenvectors(Index count) {
    return copy_to_array(call_without_gil(&SymmetricEigensolver::compute_eigenvectors, count));
  }

 private:
  template <class Result>
  Result call_without_gil(Result (SymmetricEigensolver::*method)(Index, const Executor&), Index count) {
    require(1 <= count && count <= eigensolver_.size(), "count must be between 1 and {}, got {}.",
            eigensolver_.size(), count);
    const ScopedGilRelease released;
    return (eigensolver_.*method)(count, make_executor(thread_count_));
  }

  int thread_count_;
  SymmetricEigensolver eigensolver_;
};

}  // namespace

void bind_pca(py::module_& module) {
  using py::arg;
  const auto optional_arg = [](const char* name) { return arg(name) = py::none(); };
  const py::arg_v thread_count = arg("thread_count") = 0;

  module.attr("SCATTER_BLOCK_SIZE") = kScatterBlockSize;
  module.attr("FLOAT64_SCATTER_ERROR") = kFloat64ScatterError;
  module.attr("QR_UPDATES_PER_SQRT_COLUMN") = kQrUpdatesPerSqrtColumn;

  py::class_<AffineTransformArg>(module, "AffineTransform", py::module_local())
      .def(py::init<OptionalVector, OptionalVector, OptionalVector>(), py::kw_only(), optional_arg("shift"),
           optional_arg("column_factor"), optional_arg("row_factor"));
  py::class_<EigensolverBinding>(module, "SymmetricEigensolver", py::module_local())
      .def(py::init<const DenseArg&, int>(), arg("matrix"), thread_count)
      .def("compute_eigenvalues", &EigensolverBinding::compute_eigenvalues, arg("count"))
      .def("compute_eigenvectors", &EigensolverBinding::compute_eigenvectors, arg("count"));

  const py::object result_type = make_moments_result_type();
  module.attr("MomentsResult") = result_type;
  const auto compute_moments = [result_type](const MatrixArg& matrix, const OptionalVector& weights,
                                             bool with_scatter, bool allow_float32, int threads) {
    return make_struct_sequence(result_type,
                                call_compute_moments(matrix, weights, with_scatter, allow_float32, threads));
  };
  module.def("compute_moments", compute_moments, arg("matrix"), arg("weights"), py::kw_only(),
             arg("with_scatter") = false, arg("allow_float32") = false, thread_count);
  module.def("gemm", &call_gemm, arg("a"), arg("b"), py::kw_only(), optional_arg("a_transform"),
             arg("transpose_a") = false, arg("use_float32") = false, thread_count);
  module.def("apply_normal_operator", &call_apply_normal_operator, arg("a"), arg("b"), py::kw_only(),
             optional_arg("weights"), optional_arg("bias"), thread_count);
  module.def("compute_gram_matrix", &call_compute_gram_matrix, arg("matrix"), py::kw_only(),
             optional_arg("transform"), arg("use_float32") = false, thread_count);
  module.def("compute_r_factor", &call_compute_r_factor, arg("matrix"), py::kw_only(),
             optional_arg("transform"), optional_arg("initial_factor"), thread_count);
  module.def("compute_jacobi_svd", &call_compute_jacobi_svd, arg("matrix"));
  module.def("normalize_signs", &call_normalize_signs, arg("axes"), arg("tie_tolerance"));
  module.def("sample_stratified_rows", &call_sample_stratified_rows, arg("row_count"), arg("sample_count"));
  module.def("compute_residuals", &call_compute_residuals, arg("matrix"), arg("axes"), py::kw_only(),
             optional_arg("mean"), optional_arg("scale"), optional_arg("score_stddev"), thread_count);
  module.def("standardize_rows", &call_standardize_rows, arg("matrix"), py::kw_only(), optional_arg("mean"),
             optional_arg("scale"), thread_count);
  // These two also accept positional arguments, because keywords slow down a one-row call measurably.
  module.def("project_rows", &call_project_rows, arg("matrix"), arg("axes"), optional_arg("mean"),
             optional_arg("scale"), optional_arg("score_stddev"), optional_arg("out"), thread_count);
  module.def("reconstruct_rows", &call_reconstruct_rows, arg("scores"), arg("axes"), optional_arg("mean"),
             optional_arg("scale"), optional_arg("score_stddev"), optional_arg("out"), thread_count);
}

}  // namespace eigenmeans::bindings
