// Converts NumPy arguments to views, and results to NumPy arrays.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "matrix/matrix_view.hpp"

namespace eigenmeans::bindings {

namespace py = pybind11;

constexpr int kAligned = 0x100;  // NPY_ARRAY_ALIGNED
constexpr const char* kMalformedCsrMessage = "The sparse matrix has malformed indices. Build it again.";

// Arguments of the types Array, DenseArg and MatrixArg are read in place if possible, and copied otherwise.
// For example, an array from a Dask worker can be unaligned.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast | kAligned>;

struct DenseArg : DenseView {
  static DenseArg from(py::handle array);

  py::object owner;
};

// A dense array, or a CSR tuple (data, indices, indptr, shape).
struct MatrixArg {
  static MatrixArg from(py::handle matrix);

  Index row_count() const { return get_shape(unchecked_view).first; }
  Index column_count() const { return get_shape(unchecked_view).second; }
  bool is_float32() const {
    return std::visit([](const auto& view) { return view.is_float32(); }, unchecked_view);
  }

  MatrixView unchecked_view;
  py::object owner;
};

// Returns nullopt unless the arrays of the tuple have the dtypes and sizes of a CSR matrix.
std::optional<MatrixArg> try_parse_csr(py::handle matrix);

// Converts a list of equally long lists of floats and ints to a float64 array. Returns None for other input.
py::object convert_nested_lists(const py::list& rows);

// Raises ValueError unless `condition` holds. `message` is a Python format string for `values`. Needs the
// GIL.
template <class... Values>
void require(bool condition, const char* message, const Values&... values) {
  if (!condition) throw py::value_error(py::str(message).format(values...));
}

using OptionalVector = std::optional<Array<double>>;

// Returns the data of `values`, or null if it is absent. Raises ValueError unless it has `expected_length`
// values.
inline const double* get_checked_pointer(const OptionalVector& values, Index expected_length,
                                         const char* name = "An array") {
  if (!values) return nullptr;
  require(values->size() == expected_length, "{} has length {}, expected {}.", name, values->size(),
          expected_length);
  return values->data();
}

void check_labels(const Array<Label>& labels, Index row_count, Index cluster_count);
void check_row_indices(const Array<Index>& indices, Index row_count);

// Calls body(float{}) if `is_float32`, and body(double{}) otherwise.
template <class F>
auto dispatch_float_type(bool is_float32, F body) {
  return is_float32 ? body(float{}) : body(double{});
}

py::array copy_to_array(const Matrix<double>& matrix, bool is_float32 = false);

template <class T>
Array<T> copy_to_array(const std::vector<T>& values) {
  return Array<T>(static_cast<Index>(values.size()), values.data());
}

// These transfer ownership of the memory without a copy.
py::array move_to_array(Matrix<double> matrix);
py::array move_to_array(Buffer<Label> labels);

// Returns the data of `out`. Raises ValueError unless it is a C-contiguous array of T with the given shape.
template <class T>
T* get_output_pointer(py::array& out, Index row_count, Index column_count) {
  require(py::isinstance<Array<T>>(out) && out.ndim() == 2 && out.shape(0) == row_count &&
              out.shape(1) == column_count,
          "out must be a C-contiguous {} array of shape ({}, {}).",
          std::is_same_v<T, float> ? "float32" : "float64", row_count, column_count);
  return static_cast<T*>(out.mutable_data());
}

}  // namespace eigenmeans::bindings

namespace pybind11::detail {

template <class T>
struct type_caster<T, std::enable_if_t<std::is_same_v<T, eigenmeans::bindings::DenseArg> ||
                                       std::is_same_v<T, eigenmeans::bindings::MatrixArg>>> {
  PYBIND11_TYPE_CASTER(T, const_name("matrix"));

  bool load(handle source, bool /*convert*/) {
    value = T::from(source);
    return true;
  }
};

}  // namespace pybind11::detail
