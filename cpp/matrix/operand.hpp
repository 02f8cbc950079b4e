// A dense matrix that is centered and scaled as it is read, so that no centered copy is ever made.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "matrix/dense_view.hpp"

namespace eigenmeans {

// Entry (i, j) is read as (x - shift[j]) * column_factor[j] * row_factor[i]. Each pointer may be null.
struct AffineTransform {
  const double* shift = nullptr;
  const double* column_factor = nullptr;
  const double* row_factor = nullptr;
};

inline const double* data_or_null(const std::vector<double>& values) {
  return values.empty() ? nullptr : values.data();
}

// A view with an affine transform, read as T and optionally transposed. The transform refers to the rows and
// columns before transposition. With T = float the shift is rounded to float32, and callers must correct for
// that.
template <class T>
class Operand {
 public:
  explicit Operand(const DenseView& view, const AffineTransform& transform = {}, bool is_transposed = false)
      : view_(is_transposed ? view.transposed() : view),
        transform_(transform),
        original_view_(view),
        is_transposed_(is_transposed),
        is_identity_(transform.shift == nullptr && transform.column_factor == nullptr &&
                     transform.row_factor == nullptr) {
    if (is_identity_) return;
    const auto convert_padded = [&](const double* values, T default_value) {
      Buffer<T> result(view_.column_count + kLanes<T>, default_value);
      if (values != nullptr)
        std::transform(values, values + view_.column_count, result.data(),
                       [](double x) { return static_cast<T>(x); });
      return result;
    };
    column_shifts_ = convert_padded(is_transposed ? nullptr : transform.shift, 0);
    column_factors_ = convert_padded(is_transposed ? transform.row_factor : transform.column_factor, 1);
  }

  Index row_count() const { return view_.row_count; }
  Index column_count() const { return view_.column_count; }
  const DenseView& view() const { return view_; }
  bool is_usable_in_place() const { return is_identity_ && view_.has_contiguous_rows_of<T>(); }
  bool is_column_major() const {
    return view_.column_count > 1 && std::abs(view_.row_stride) < std::abs(view_.column_stride);
  }
  Operand transposed() const { return Operand(original_view_, transform_, !is_transposed_); }

  // Writes a block of the transformed matrix to `out`. Each output row must have capacity for columns.size()
  // rounded up to a multiple of the vector width. The padding gets unspecified values.
  void read(Range rows, Range columns, T* out, Index out_stride) const {
    EIGENMEANS_ASSERT(0 <= rows.first && rows.first <= rows.end && rows.end <= row_count());
    EIGENMEANS_ASSERT(0 <= columns.first && columns.first < columns.end && columns.end <= column_count());
    EIGENMEANS_ASSERT(out_stride >= round_up(columns.size(), kLanes<T>));
    // The last vector of a row extends into the next rows, so the final rows of the view are copied to `out`
    // before they are transformed.
    const Index in_place_end = std::clamp(view_.count_overreadable_rows<T>(kLanes<T>), rows.first, rows.end);
    apply_transform({rows.first, in_place_end}, columns, view_.row<T>(rows.first) + columns.first,
                    view_.row_stride, out, out_stride);
    if (in_place_end == rows.end) return;
    out += (in_place_end - rows.first) * out_stride;
    const Index last_vector_offset = round_up(columns.size(), kLanes<T>) - kLanes<T>;
    for (Index i = 0; i < rows.end - in_place_end; ++i)
      store(out + i * out_stride + last_vector_offset, Vector<T>{});
    view_.read({in_place_end, rows.end}, columns, out, out_stride);
    if (!is_identity_) apply_transform({in_place_end, rows.end}, columns, out, out_stride, out, out_stride);
  }

 private:
  void apply_transform(Range rows, Range columns, const T* source, Index source_stride, T* out,
                       Index out_stride) const {
    const Index width = columns.size();
    const double* row_shifts = is_transposed_ ? transform_.shift : nullptr;
    const double* row_factors = is_transposed_ ? transform_.column_factor : transform_.row_factor;
    const auto transform_rows = [&](auto transform_vector) {
      for (Index i = rows.first; i < rows.end; ++i, source += source_stride, out += out_stride) {
        const auto shift = static_cast<T>(row_shifts != nullptr ? row_shifts[i] : 0);
        const auto factor = static_cast<T>(row_factors != nullptr ? row_factors[i] : 1);
        for (Index j = 0; j < width; j += kLanes<T>)
          store(out + j, transform_vector(load(source + j), j, shift, factor));
      }
    };
    if (is_identity_) return transform_rows([](Vector<T> x, Index, T, T) { return x; });
    const T* column_shifts = &column_shifts_[columns.first];
    const T* column_factors = &column_factors_[columns.first];
    if (!is_transposed_ && transform_.column_factor == nullptr && row_factors == nullptr) {
      return transform_rows([=](Vector<T> x, Index j, T, T) { return x - load(column_shifts + j); });
    }
    transform_rows([=](Vector<T> x, Index j, T shift, T factor) {
      return (x - load(column_shifts + j) - shift) * load(column_factors + j) * factor;
    });
  }

  DenseView view_;
  AffineTransform transform_;
  DenseView original_view_;
  bool is_transposed_;
  bool is_identity_;
  Buffer<T> column_shifts_;
  Buffer<T> column_factors_;
};

}  // namespace eigenmeans
