#include "pca/projection.hpp"

#include <algorithm>

#include "kernels/gemm.hpp"
#include "kernels/multiply.hpp"
#include "kernels/product_kernel.hpp"
#include "kernels/vector_ops.hpp"
#include "tuning/machine_model.hpp"

namespace eigenmeans {
namespace {

// Returns the sum of squares of the first `length` lanes of load_vector(0), load_vector(lanes), ...
template <class F>
double sum_squares(Index length, F load_vector) {
  return sum_terms(length, [&](Index j) {
    const DoubleVector values = mask_first_lanes<DoubleVector>(length - j) ? load_vector(j) : DoubleVector{};
    return values * values;
  });
}

}  // namespace

template <class T>
void project_rows(const MatrixView& view, const PcaModel& model, T* out, const Executor& executor) {
  const ProductTransform transform{model.mean, {model.scale, true}, {model.score_stddev, true}, nullptr};
  multiply(view, model.axes.transposed(), transform, out, executor);
}

template <class T>
void reconstruct_rows(const DenseView& scores, const PcaModel& model, T* out, const Executor& executor) {
  const ProductTransform transform{nullptr, {model.score_stddev}, {model.scale}, model.mean};
  multiply(scores, model.axes, transform, out, executor);
}

void compute_residuals(const MatrixView& view, const PcaModel& model, double* out, const Executor& executor) {
  // A block of rows and its reconstruction stay in the L2 cache, but the block is long enough to amortize
  // packing the axes. The result of gemm() for a row does not depend on the other rows.
  constexpr Index kMinBlockRows = 96;
  constexpr Index kMaxBlockRows = 1024;
  constexpr Index kOverheadVectors =
      4;  // the elementwise steps cost as much as this many more vectors of scores
  const Index d = model.axes.column_count;
  const Index k = model.axes.row_count;
  const Index row_count = get_shape(view).first;
  const Index block_rows = std::clamp(get_machine_model().l2_cache_bytes / (2 * d * Index{sizeof(double)}),
                                      kMinBlockRows, kMaxBlockRows);
  const double cycles_per_row = estimate_tile_work(1, d, ceil_div(k, kLanes<double>) + kOverheadVectors);
  const ColumnFactors whitening({model.score_stddev, true}, k);
  const double* const whitening_factors = whitening.data();
  const Executor serial_executor = executor.make_serial();
  executor.parallel_for_blocks(row_count, block_rows, cycles_per_row, [&](Range range, int /*thread*/) {
    const Index max_count = std::min(block_rows, range.size());
    Buffer<double> rows(max_count * d);
    Buffer<double> scores(max_count * k);
    Buffer<double> reconstructed(max_count * d);
    for (Index first = range.first; first < range.end; first += block_rows) {
      const Index count = std::min(block_rows, row_count - first);
      std::visit([&](const auto& data) { data.read({first, first + count}, {0, d}, rows.data(), d); }, view);
      shift_and_scale_rows(rows.data(), count, d, model.mean, {model.scale, true});
      gemm(Operand<double>(DenseView::row_major(rows.data(), count, d, d)),
           Operand<double>(model.axes, {}, true), nullptr, scores.data(), serial_executor);
      gemm(Operand<double>(DenseView::row_major(scores.data(), count, k, k)), Operand<double>(model.axes),
           nullptr, reconstructed.data(), serial_executor);
      shift_and_scale_rows(scores.data(), count, k, nullptr, {whitening_factors});
      for (Index i = 0; i < count; ++i) {
        out[2 * (first + i)] =
            sum_squares(d, [&](Index j) { return load(&rows[i * d + j]) - load(&reconstructed[i * d + j]); });
        out[2 * (first + i) + 1] = sum_squares(k, [&](Index j) { return load(&scores[i * k + j]); });
      }
    }
  });
  check_finite(out, 2 * row_count);
}

template <class T>
void standardize_rows(const DenseView& view, const double* mean, const double* scale, T* out,
                      const Executor& executor) {
  constexpr Index kBlockRows = 64;
  const Index d = view.column_count;
  const double cycles_per_row = kCopyCyclesPerElement * static_cast<double>(d);
  executor.parallel_for_blocks(view.row_count, kBlockRows, cycles_per_row, [&](Range rows, int /*thread*/) {
    view.read(rows, {0, d}, out + rows.first * d, d);
    shift_and_scale_rows(out + rows.first * d, rows.size(), d, mean, {scale, true});
  });
}

template void standardize_rows(const DenseView&, const double*, const double*, float*, const Executor&);
template void standardize_rows(const DenseView&, const double*, const double*, double*, const Executor&);
template void project_rows(const MatrixView&, const PcaModel&, float*, const Executor&);
template void project_rows(const MatrixView&, const PcaModel&, double*, const Executor&);
template void reconstruct_rows(const DenseView&, const PcaModel&, float*, const Executor&);
template void reconstruct_rows(const DenseView&, const PcaModel&, double*, const Executor&);

}  // namespace eigenmeans
