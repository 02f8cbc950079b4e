// The centering, scaling and bias that multiply() applies around a matrix product.
#pragma once

#include <algorithm>
#include <vector>

#include "base/types.hpp"

namespace eigenmeans {

// Multiplies column j by values[j], or divides it if `is_inverse`. Null `values` is the identity.
struct ColumnScaling {
  const double* values = nullptr;
  bool is_inverse = false;

  // As in a pseudoinverse, division by zero gives zero. NaN and infinity still give NaN.
  static double divide(double x, double divisor) { return x / (divisor != 0 ? divisor : kInfinity<double>); }

  double apply(double x, Index j) const {
    if (values == nullptr) return x;
    return is_inverse ? divide(x, values[j]) : x * values[j];
  }
};

// A ColumnScaling of `count` columns as an array of factors, for kernels that apply it to many rows.
class ColumnFactors {
 public:
  ColumnFactors(ColumnScaling scaling, Index count) : values_(scaling.values) {
    if (values_ == nullptr || !scaling.is_inverse) return;
    reciprocals_.resize(count);
    for (Index j = 0; j < count; ++j) reciprocals_[j] = ColumnScaling::divide(1, values_[j]);
  }

  // Null for the identity.
  const double* data() const { return reciprocals_.empty() ? values_ : reciprocals_.data(); }

 private:
  const double* values_;
  std::vector<double> reciprocals_;
};

// out = output_scaling(input_scaling(a - shift) b) + bias. `shift` and `bias` are rows, or null for zero.
struct ProductTransform {
  const double* shift = nullptr;
  ColumnScaling input_scaling;
  ColumnScaling output_scaling;
  const double* bias = nullptr;

  // Returns the output entry in `column` for a `product` of the transformed input.
  double apply_to_output(double product, Index column) const {
    const double scaled = output_scaling.apply(product, column);
    return bias != nullptr ? scaled + bias[column] : scaled;
  }
};

// x = scaling(x - shift) for each of the contiguous `rows`, in float64 arithmetic. `shift` may be null.
template <class T>
void shift_and_scale_rows(T* rows, Index row_count, Index column_count, const double* shift,
                          ColumnScaling scaling) {
  const auto transform_rows = [&](auto scale) {
    for (T* x = rows; x < rows + row_count * column_count; x += column_count) {
      if (shift != nullptr) {
        for (Index j = 0; j < column_count; ++j) x[j] = static_cast<T>(scale(x[j] - shift[j], j));
      } else {
        for (Index j = 0; j < column_count; ++j) x[j] = static_cast<T>(scale(x[j], j));
      }
    }
  };
  const double* const values = scaling.values;
  if (values == nullptr) {
    if (shift != nullptr) transform_rows([](double x, Index /*j*/) { return x; });
  } else if (scaling.is_inverse) {
    transform_rows([=](double x, Index j) { return ColumnScaling::divide(x, values[j]); });
  } else {
    transform_rows([=](double x, Index j) { return x * values[j]; });
  }
}

}  // namespace eigenmeans
