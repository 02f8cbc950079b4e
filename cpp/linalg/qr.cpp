#include "linalg/qr.hpp"

#include "kernels/reduce.hpp"
#include "linalg/cholesky_qr.hpp"

namespace eigenmeans {
namespace {

// The rows per update. One vector of each row is held in registers.
constexpr Index kQrBlockRows = kVectorRegisterCount == 32 ? 24 : 12;

// Updates `r_factor` with the rows of `block`, by one Householder reflection per column. Overwrites `block`.
void update_r_factor(Matrix<double>& r_factor, Matrix<double>& block) {
  const Index d = r_factor.column_count();
  const Index stride = block.stride();
  EIGENMEANS_ASSERT(block.row_count() == kQrBlockRows && stride >= r_factor.stride());
  for (Index j = 0; j < d; ++j) {
    double v[kQrBlockRows];
    double partial_sums[4] = {};
    EIGENMEANS_UNROLL
    for (Index i = 0; i < kQrBlockRows; ++i) {
      v[i] = block[i][j];
      partial_sums[i % 4] += v[i] * v[i];
    }
    const double block_squared_norm =
        (partial_sums[0] + partial_sums[1]) + (partial_sums[2] + partial_sums[3]);
    if (block_squared_norm < 1e-300) continue;
    // H = I - u u' / (norm |head|), with u = (head, v) and head = diagonal + sign(diagonal) norm
    double* row = r_factor[j];
    const double signed_norm = std::copysign(std::sqrt(row[j] * row[j] + block_squared_norm), row[j]);
    const double head = row[j] + signed_norm;
    const double beta = 1 / (signed_norm * head);
    for (Index column = (j + 1) / kLanes<double> * kLanes<double>; column < d; column += kLanes<double>) {
      double* const pointer = block[0] + column;
      DoubleVector x[kQrBlockRows];
      DoubleVector dots[4] = {};
      EIGENMEANS_UNROLL
      for (Index i = 0; i < kQrBlockRows; ++i) dots[i % 4] += v[i] * (x[i] = load(pointer + i * stride));
      // The large term is added last. Adding small equal terms to it would give correlated rounding errors.
      DoubleVector w = (head * load(row + column) + ((dots[0] + dots[1]) + (dots[2] + dots[3]))) * beta;
      w = mask_first_lanes<DoubleVector>(j + 1 - column) ? DoubleVector{} : w;
      store(row + column, load(row + column) - head * w);
      EIGENMEANS_UNROLL
      for (Index i = 0; i < kQrBlockRows; ++i) store(pointer + i * stride, x[i] - v[i] * w);
    }
    row[j] = -signed_norm;
  }
}

// Updates `r_factor` with `rows`, which read_block(first, count, block) writes block by block.
template <class F>
void append_rows(Matrix<double>& r_factor, Range rows, const Executor& executor, F read_block) {
  // The extra columns prevent cache set conflicts between the rows.
  Matrix<double> block(kQrBlockRows, r_factor.column_count() + 2 * kLanes<double>);
  for (Index first = rows.first; first < rows.end; first += kQrBlockRows) {
    const Index count = std::min(kQrBlockRows, rows.end - first);
    if (r_factor.column_count() > 64 || first == rows.first) executor.throw_if_cancelled();
    read_block(first, count, block);
    for (Index i = 0; i < kQrBlockRows; ++i)
      std::fill(block[i] + (i < count ? r_factor.column_count() : 0), block[i] + r_factor.stride(), 0.0);
    update_r_factor(r_factor, block);
  }
}

void merge_r_factors(Matrix<double>& target, const Matrix<double>& source, const Executor& executor) {
  append_rows(target, {0, source.row_count()}, executor,
              [&](Index first, Index count, Matrix<double>& block) {
                for (Index i = 0; i < count; ++i)
                  std::copy_n(source[first + i], source.column_count(), block[i]);
              });
}

// append_rows() with pairwise merging, which limits the number of updates of one factor.
template <class F>
void append_rows_pairwise(Matrix<double>& r_factor, Range rows, const Executor& executor, F read_block) {
  const Index d = r_factor.column_count();
  const auto max_block_count =
      static_cast<Index>(kQrUpdatesPerSqrtColumn * std::sqrt(static_cast<double>(d)));
  if (rows.size() <= max_block_count * kQrBlockRows) return append_rows(r_factor, rows, executor, read_block);
  const Index middle = rows.first + round_up(rows.size() / 2, kQrBlockRows);
  append_rows_pairwise(r_factor, {rows.first, middle}, executor, read_block);
  Matrix<double> second_factor(d, d);
  append_rows_pairwise(second_factor, {middle, rows.end}, executor, read_block);
  merge_r_factors(r_factor, second_factor, executor);
}

// Householder QR. With `center`, a leading column of the square roots of the weights absorbs the mean, and
// the trailing submatrix of R is the factor of the centered rows.
Matrix<double> compute_householder_r_factor(const DenseView& view, const AffineTransform& transform,
                                            bool center, const Matrix<double>& initial_factor,
                                            const Executor& executor) {
  const Operand<double> operand(view, transform);
  const Index mean_column_count = Index{center};
  const Index d = view.column_count + mean_column_count;
  // The work estimates fix the partition, so their constants must not depend on tuning/.
  constexpr Index kReflectorOverheadColumns = 60;  // the square root and division of each reflector
  constexpr double kMultiplyAddsPerCycle = 10;
  constexpr double kTriangularRowSpeedup = 6;  // a row of a factor against a dense row
  const auto work_per_row = static_cast<double>(d * (d + kReflectorOverheadColumns)) / kMultiplyAddsPerCycle;
  const Executor serial_executor = executor.make_serial();
  Matrix<double> r_factor = reduce_partitions(
      view.row_count, d, d, static_cast<double>(view.row_count) * work_per_row,
      static_cast<double>(d) * work_per_row / kTriangularRowSpeedup, executor,
      [&](Range range, Matrix<double>& partial_factor, const Executor& /*executor*/) {
        for (Index i = 0; i < initial_factor.row_count() && range.first == 0; ++i)
          std::copy_n(initial_factor[i], view.column_count,
                      partial_factor[i + mean_column_count] + mean_column_count);
        append_rows_pairwise(
            partial_factor, range, serial_executor, [&](Index first, Index count, Matrix<double>& block) {
              operand.read({first, first + count}, {0, view.column_count}, block[0] + mean_column_count,
                           block.stride());
              for (Index i = 0; i < count && center; ++i)
                block[i][0] = transform.row_factor != nullptr ? transform.row_factor[first + i] : 1;
            });
      },
      [&](Matrix<double>& target, const Matrix<double>& source) {
        merge_r_factors(target, source, serial_executor);
      });
  check_finite(r_factor[0], d * r_factor.stride());
  if (!center) return r_factor;
  Matrix<double> centered(view.column_count, view.column_count);
  for (Index i = 0; i < view.column_count; ++i) centered.set_row(i, r_factor[i + 1] + 1);
  return centered;
}

}  // namespace

Matrix<double> compute_r_factor(const DenseView& view, const AffineTransform& transform, bool center,
                                const Matrix<double>& initial_factor, const Executor& executor) {
  if (center && initial_factor.row_count() == 0 && view.row_count > view.column_count) {
    if (auto r_factor = try_cholesky_qr(view, transform, executor)) return std::move(*r_factor);
  }
  return compute_householder_r_factor(view, transform, center, initial_factor, executor);
}

}  // namespace eigenmeans
