#include "kernels/multiply.hpp"

#include <algorithm>
#include <limits>

#include "kernels/gemm.hpp"
#include "kernels/gemm_unpacked.hpp"
#include "kernels/product_kernel.hpp"
#include "kernels/spmm.hpp"
#include "matrix/reshaped_view.hpp"

namespace eigenmeans {
namespace {

// Returns whether one of the `count` factors of `scaling` is the reciprocal of a float32 subnormal.
bool may_overflow_float32(ColumnScaling scaling, Index count) {
  return scaling.is_inverse && scaling.values != nullptr &&
         std::any_of(scaling.values, scaling.values + count,
                     [](double x) { return x > 0 && x < std::numeric_limits<float>::min(); });
}

// Computes the product in float64, and rounds it to float32.
void multiply_in_float64(const DenseView& a, const DenseView& b, const ProductTransform& transform,
                         float* out, const Executor& executor) {
  // The row count selects the kernel, so the blocks have a fixed size.
  constexpr Index kBlockRows = 1024;
  const Index width = b.column_count;
  const double cycles = estimate_tile_work(a.row_count, b.row_count, ceil_div(width, kLanes<double>));
  executor.parallel_for(ceil_div(a.row_count, kBlockRows), cycles, [&](Index block, int /*thread*/) {
    const Range rows{block * kBlockRows, std::min(a.row_count, (block + 1) * kBlockRows)};
    Buffer<double> result(rows.size() * width);
    multiply(slice_rows(a, rows), b, transform, result.data(), executor.make_serial());
    std::transform(result.data(), result.data() + result.size(), out + rows.first * width,
                   [](double x) { return static_cast<float>(x); });
    check_finite(out + rows.first * width, result.size());
  });
}

// Returns the padded row `bias` - (shift * input_factors) b * output_factors, which replaces the subtraction
// of `shift` from each row of a. get_shift(j) returns entry j of that shift.
template <class F>
Matrix<double> fold_shift_into_bias(F get_shift, const double* input_factors, const DenseView& b,
                                    const double* output_factors, const double* bias,
                                    const Executor& executor) {
  const Index depth = b.row_count;
  Matrix<double> result(1, b.column_count);
  if (bias != nullptr) result.set_row(0, bias);
  Index first_nonzero = 0;
  while (first_nonzero < depth && get_shift(first_nonzero) == 0) ++first_nonzero;
  if (first_nonzero == depth) return result;
  Matrix<double> scaled_shift(1, depth);
  for (Index j = 0; j < depth; ++j) scaled_shift[0][j] = -get_shift(j) * get_weight(input_factors, j);
  const Operand<double> b_columns(b.transposed(), {nullptr, nullptr, output_factors});
  constexpr double kColumnOverheadCycles = 20;
  const double cycles_per_column =
      kColumnOverheadCycles + kUpdateCyclesPerElement * static_cast<double>(depth);
  executor.parallel_for_ranges(b.column_count, cycles_per_column,
                               [&](Index first, Index end, int /*thread*/) {
                                 Matrix<double> column(1, depth);
                                 for (Index c = first; c < end; ++c) {
                                   b_columns.read({c, c + 1}, {0, depth}, column[0], column.stride());
                                   std::fill(column[0] + depth, column[0] + column.stride(), 0.0);
                                   result[0][c] += dot(scaled_shift[0], column[0], depth);
                                 }
                               });
  return result;
}

// gemm() that multiplies short rows as a ReshapedView, by a block diagonal matrix of copies of b.
template <class T>
void gemm_reshaped(const DenseView& a, const AffineTransform& a_transform, const Operand<T>& b,
                   const double* bias, T* out, const Executor& executor) {
  const Index depth = b.row_count();
  const Index width = b.column_count();
  const Index fold_count =
      depth < 2 * kLanes<T> ? ReshapedView::choose_fold_count<T>(a, a_transform, width) : 1;
  if (fold_count == 1) return gemm(Operand<T>(a, a_transform), b, bias, out, executor);
  Matrix<T> block(depth, width);
  b.read({0, depth}, {0, width}, block[0], block.stride());
  Matrix<T> block_diagonal(fold_count * depth, fold_count * width);
  for (Index j = 0; j < fold_count * depth; ++j)
    std::copy_n(block[j % depth], width, block_diagonal[j] + j / depth * width);
  const ReshapedView view(a, a_transform, fold_count);
  gemm(Operand<T>(view.reshaped, view.reshaped_transform()), Operand<T>(make_view(block_diagonal)),
       data_or_null(ReshapedView::repeat_values(bias, width, fold_count)), out, executor);
  gemm(Operand<T>(view.remaining_rows, a_transform), b, bias,
       out + view.reshaped.row_count * fold_count * width, executor);
}

// Runs `kernel`, which is kGemm or kGemmUnpacked. Both subtract the shift in T as they read `a`.
template <class T>
void multiply_dense(ProductKernel kernel, const DenseView& a, const DenseView& b,
                    const ProductTransform& transform, T* out, const Executor& executor) {
  const ColumnFactors input_factors(transform.input_scaling, b.row_count);
  const ColumnFactors output_factors(transform.output_scaling, b.column_count);
  const double* const shift = transform.shift;
  const double* bias = transform.bias;
  Matrix<double> corrected_bias;
  if (std::is_same_v<T, float> && shift != nullptr) {
    const auto get_rounding_error = [=](Index j) { return shift[j] - static_cast<T>(shift[j]); };
    corrected_bias = fold_shift_into_bias(get_rounding_error, input_factors.data(), b, output_factors.data(),
                                          bias, executor);
    bias = corrected_bias[0];
  }
  if (kernel == ProductKernel::kGemmUnpacked) {
    const Operand<T> b_columns(b.transposed(), {nullptr, input_factors.data()});
    return gemm_unpacked(a, shift, b_columns, output_factors.data(), bias, out, executor);
  }
  // Without a shift, the input factors are applied to b, so that `a` can be read in place.
  const AffineTransform a_transform{shift, shift != nullptr ? input_factors.data() : nullptr};
  const AffineTransform b_transform{nullptr, output_factors.data(),
                                    shift != nullptr ? nullptr : input_factors.data()};
  gemm_reshaped(a, a_transform, Operand<T>(b, b_transform), bias, out, executor);
}

// Applies both scalings to a copy of b, and the shift to the bias, so that `a` stays sparse.
template <class T>
void multiply_sparse(const SparseView& a, const DenseView& b, const ProductTransform& transform, T* out,
                     const Executor& executor) {
  constexpr Index kCopyBlockRows = 256;
  const ColumnFactors input_factors(transform.input_scaling, b.row_count);
  const ColumnFactors output_factors(transform.output_scaling, b.column_count);
  const auto get_shift = [&](Index j) { return transform.shift != nullptr ? transform.shift[j] : 0; };
  const Matrix<double> bias = fold_shift_into_bias(get_shift, input_factors.data(), b, output_factors.data(),
                                                   transform.bias, executor);
  const Operand<double> scaled_b(b, {nullptr, output_factors.data(), input_factors.data()});
  Matrix<double> b_copy(b.row_count, b.column_count);
  // Each row is transposed, then scaled.
  const double cycles_per_row = 2 * kUpdateCyclesPerElement * static_cast<double>(b.column_count);
  executor.parallel_for_blocks(b.row_count, kCopyBlockRows, cycles_per_row, [&](Range rows, int /*thread*/) {
    scaled_b.read(rows, {0, b.column_count}, b_copy[rows.first], b_copy.stride());
  });
  spmm(a, b_copy, bias[0], out, executor);
}

// Applies the input scaling to a copy of the stored values and of the shift, so that b is read in place.
template <class T>
void multiply_sparse_unpacked(const SparseView& a, const DenseView& b, const ProductTransform& transform,
                              T* out, const Executor& executor) {
  const Index depth = b.row_count;
  const Index width = b.column_count;
  Buffer<double> scaled_values(a.entry_count);
  double* next_value = scaled_values.data();
  for (Index row = 0; row < a.row_count; ++row)
    a.for_each_entry(row, [&](Index j, double x) { *next_value++ = transform.input_scaling.apply(x, j); });
  Matrix<double> scaled_shift(1, depth);
  if (transform.shift != nullptr) {
    scaled_shift.set_row(0, transform.shift);
    shift_and_scale_rows(scaled_shift[0], 1, depth, nullptr, transform.input_scaling);
  }
  const ColumnFactors output_factors(transform.output_scaling, width);
  const auto store_column = [&](Index column, const auto* b_column, const double* products) {
    const double shift_product = sum_unpadded_terms(
        b_column, depth, [&](Index j, DoubleVector values) { return values * load(scaled_shift[0] + j); });
    const double factor = get_weight(output_factors.data(), column);
    const double bias = transform.bias != nullptr ? transform.bias[column] : 0;
    for (Index row = 0; row < a.row_count; ++row)
      out[row * width + column] = static_cast<T>((products[row] - shift_product) * factor + bias);
  };
  spmm_unpacked(a, scaled_values.data(), b.transposed(), executor, store_column);
  check_finite(out, a.row_count * width);
}

}  // namespace

template <class T>
void multiply(const MatrixView& a, const DenseView& b, const ProductTransform& transform, T* out,
              const Executor& executor) {
  const ProductKernel kernel = select_product_kernel<T>(a, b);
  if (kernel == ProductKernel::kSpmm)
    return multiply_sparse(std::get<SparseView>(a), b, transform, out, executor);
  if (kernel == ProductKernel::kSpmmUnpacked)
    return multiply_sparse_unpacked(std::get<SparseView>(a), b, transform, out, executor);
  const auto& dense = std::get<DenseView>(a);
  if (kernel == ProductKernel::kGemv) {
    if (b.is_float32()) return gemv<float>(dense, b.transposed(), transform, out);
    return gemv<double>(dense, b.transposed(), transform, out);
  }
  // The remaining kernels compute in T.
  if constexpr (std::is_same_v<T, float>) {
    if (may_overflow_float32(transform.input_scaling, b.row_count) ||
        may_overflow_float32(transform.output_scaling, b.column_count))
      return multiply_in_float64(dense, b, transform, out, executor);
  }
  if (kernel == ProductKernel::kGemmInPlace) return gemm_in_place(dense, b, transform, out, executor);
  multiply_dense(kernel, dense, b, transform, out, executor);
}

template void multiply(const MatrixView&, const DenseView&, const ProductTransform&, float*, const Executor&);
template void multiply(const MatrixView&, const DenseView&, const ProductTransform&, double*,
                       const Executor&);

}  // namespace eigenmeans
