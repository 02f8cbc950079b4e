#include "bindings/arrays.hpp"

namespace eigenmeans::bindings {
namespace {

ElementType get_element_type(const py::dtype& type) {
  struct SupportedType {
    char kind;
    Index bytes;
    ElementType element_type;
  };
  static constexpr SupportedType kSupportedTypes[] = {
      {'f', 4, ElementType::kFloat32}, {'f', 8, ElementType::kFloat64}, {'f', 2, ElementType::kFloat16},
      {'b', 1, ElementType::kBool},    {'u', 1, ElementType::kUint8},   {'i', 1, ElementType::kInt8},
      {'u', 2, ElementType::kUint16},  {'i', 2, ElementType::kInt16},   {'i', 4, ElementType::kInt32},
      {'i', 8, ElementType::kInt64}};
  for (const SupportedType& supported : kSupportedTypes) {
    if (type.kind() == supported.kind && type.itemsize() == supported.bytes) return supported.element_type;
  }
  throw py::type_error("The core cannot read arrays of dtype " + std::string(py::str(type)) + ".");
}

py::array to_aligned_native_array(py::handle source) {
  py::array array = py::isinstance<py::array>(source) ? py::reinterpret_borrow<py::array>(source)
                                                      : py::array::ensure(source);
  require(static_cast<bool>(array), "Expected an array of numbers.");
  if ((array.flags() & kAligned) != 0 && array.dtype().byteorder() != '>') return array;
  return array.attr("astype")(array.dtype().attr("newbyteorder")("="));
}

// Moves `value` to the heap, and returns it with the capsule that owns it.
template <class T>
std::pair<const T*, py::capsule> transfer_to_capsule(T value) {
  auto owner = std::make_unique<T>(std::move(value));
  py::capsule capsule(owner.get(), [](void* pointer) { delete static_cast<T*>(pointer); });
  return {owner.release(), std::move(capsule)};
}

}  // namespace

DenseArg DenseArg::from(py::handle source) {
  const py::array array = to_aligned_native_array(source);
  require(array.ndim() == 2, "Expected a 2D array, got {} dimensions.", array.ndim());
  require(array.size() > 0, "Expected a non-empty array, got shape ({}, {}).", array.shape(0),
          array.shape(1));
  const ElementType element = get_element_type(array.dtype());
  // The stride of an axis of length 1 is arbitrary.
  const Index column_count = array.shape(1);
  return {{array.data(), element, array.shape(0), column_count,
           array.shape(0) == 1 ? column_count : array.strides(0) / array.itemsize(),
           column_count == 1 ? 1 : array.strides(1) / array.itemsize()},
          array};
}

MatrixArg MatrixArg::from(py::handle matrix) {
  if (!py::isinstance<py::tuple>(matrix)) {
    const DenseArg dense = DenseArg::from(matrix);
    return {static_cast<const DenseView&>(dense), dense.owner};
  }
  std::optional<MatrixArg> sparse = try_parse_csr(matrix);
  if (!sparse) throw py::value_error(kMalformedCsrMessage);
  return std::move(*sparse);
}

std::optional<MatrixArg> try_parse_csr(py::handle matrix) {
  const auto parts = matrix.cast<py::tuple>();
  const py::array values = to_aligned_native_array(parts[0]);
  const py::array indices = to_aligned_native_array(parts[1]);
  const py::array row_offsets = to_aligned_native_array(parts[2]);
  const auto shape = parts[3].cast<std::pair<Index, Index>>();
  const bool is_float32 = py::isinstance<Array<float>>(values);
  const bool has_int64_indices =
      py::isinstance<Array<std::int64_t>>(indices) && py::isinstance<Array<std::int64_t>>(row_offsets);
  const bool has_int32_indices =
      py::isinstance<Array<std::int32_t>>(indices) && py::isinstance<Array<std::int32_t>>(row_offsets);
  if (!(is_float32 || py::isinstance<Array<double>>(values)) || !(has_int64_indices || has_int32_indices) ||
      shape.first < 1 || shape.second < 1 || row_offsets.size() != shape.first + 1 ||
      values.size() != indices.size()) {
    return std::nullopt;
  }
  const SparseView view{values.data(),      indices.data(),
                        row_offsets.data(), is_float32 ? ElementType::kFloat32 : ElementType::kFloat64,
                        has_int64_indices,  shape.first,
                        shape.second,       values.size()};
  return MatrixArg{view, py::make_tuple(values, indices, row_offsets)};
}

// np.array() is about ten times slower, because it must handle any nesting and any type.
py::object convert_nested_lists(const py::list& rows) {
  const Index count = PyList_GET_SIZE(rows.ptr());
  if (count == 0 || !PyList_CheckExact(PyList_GET_ITEM(rows.ptr(), 0))) return py::none();
  const Index column_count = PyList_GET_SIZE(PyList_GET_ITEM(rows.ptr(), 0));
  Array<double> array({count, column_count});
  double* out = array.mutable_data();
  for (Index i = 0; i < count; ++i) {
    // Allocating the array may have released the GIL, so another thread may have changed the list.
    PyObject* row = PyList_GET_SIZE(rows.ptr()) == count ? PyList_GET_ITEM(rows.ptr(), i) : Py_None;
    if (!PyList_CheckExact(row) || PyList_GET_SIZE(row) != column_count) return py::none();
    for (Index j = 0; j < column_count; ++j) {
      PyObject* item = PyList_GET_ITEM(row, j);
      int overflow = 0;
      if (!PyFloat_CheckExact(item) && !PyLong_CheckExact(item)) return py::none();
      *out++ = PyFloat_CheckExact(item) ? PyFloat_AS_DOUBLE(item)
                                        : static_cast<double>(PyLong_AsLongLongAndOverflow(item, &overflow));
      if (overflow != 0) return py::none();
    }
  }
  return std::move(array);
}

void check_labels(const Array<Label>& labels, Index row_count, Index cluster_count) {
  std::uint32_t max_label = 0;
  const Label* values = labels.data();
  for (Index i = 0, count = labels.size(); i < count; ++i)
    max_label = std::max(max_label, static_cast<std::uint32_t>(values[i]));
  require(labels.size() == row_count, "labels has length {}, but X has {} rows.", labels.size(), row_count);
  require(max_label < cluster_count, "labels must be between 0 and {}, got {}.", cluster_count - 1,
          static_cast<Label>(max_label));
}

void check_row_indices(const Array<Index>& indices, Index row_count) {
  std::for_each(indices.data(), indices.data() + indices.size(), [&](Index row) {
    require(0 <= row && row < row_count, "Row index {} is out of range for {} rows.", row, row_count);
  });
}

py::array copy_to_array(const Matrix<double>& matrix, bool is_float32) {
  return dispatch_float_type(is_float32, [&](auto type) -> py::array {
    Array<decltype(type)> array({matrix.row_count(), matrix.column_count()});
    make_view(matrix).read({0, matrix.row_count()}, {0, matrix.column_count()}, array.mutable_data(),
                           matrix.column_count());
    return array;
  });
}

py::array move_to_array(Matrix<double> matrix) {
  constexpr Index kBytes = sizeof(double);
  const auto [owned, capsule] = transfer_to_capsule(std::move(matrix));
  return py::array_t<double>({owned->row_count(), owned->column_count()}, {owned->stride() * kBytes, kBytes},
                             (*owned)[0], capsule);
}

py::array move_to_array(Buffer<Label> labels) {
  const auto [buffer, capsule] = transfer_to_capsule(std::move(labels));
  return Array<Label>(buffer->size(), buffer->data(), capsule);
}

}  // namespace eigenmeans::bindings
