#include "linalg/symmetric_eigensolver.hpp"

#include "kernels/vector_ops.hpp"

namespace eigenmeans {
namespace {

constexpr Index kBandRows = kLanes<double>;
constexpr Index kMaxBandPartitions = 8;

// Returns the number of partial sums of the product with a triangle of `size` rows. It fixes the order of
// additions, so the thresholds are fixed. They give each partition at least 25,000 entries.
Index choose_band_partition_count(Index size) {
  constexpr Index kMinSizeToDouble[] = {320, 900, 1500};
  static_assert(Index{1} << std::size(kMinSizeToDouble) == kMaxBandPartitions);
  Index count = 1;
  for (const Index min_size : kMinSizeToDouble) count *= size >= min_size ? 2 : 1;
  return count;
}

// For the band of kBandRows rows of the lower triangle from row `first`: A -= u w' + w u', then y += A v. One
// pass applies the update of the previous reflection and computes the product for the next one.
EIGENMEANS_INLINE void update_and_multiply(Matrix<double>& a, Index first, const double* u, const double* w,
                                           const double* v, double* y) {
  EIGENMEANS_ASSERT(first % kBandRows == 0 && first + kBandRows <= a.row_count());
  double* const band = a[first];
  const Index stride = a.stride();
  DoubleVector dots[kBandRows] = {};
  for (Index j = 0; j <= first; j += kBandRows) {
    const DoubleVector u_j = load(u + j);
    const DoubleVector w_j = load(w + j);
    const DoubleVector v_j = load(v + j);
    DoubleVector transposed_sums[2] = {load(y + j)};
    EIGENMEANS_UNROLL
    for (Index i = 0; i < kBandRows; ++i) {
      const DoubleVector entry = load(band + i * stride + j) - u[first + i] * w_j - w[first + i] * u_j;
      store(band + i * stride + j, entry);
      dots[i] += entry * v_j;
      transposed_sums[i % 2] += entry * v[first + i];
    }
    // The diagonal block is stored in full, so it has no transposed contribution.
    if (j < first) store(y + j, transposed_sums[0] + transposed_sums[1]);
  }
  transpose(dots);
  DoubleVector total = load(y + first);
  for (const DoubleVector& lane_sums : dots) total += lane_sums;
  store(y + first, total);
}

}  // namespace

SymmetricEigensolver::SymmetricEigensolver(const DenseView& matrix, const Executor& executor)
    : size_(matrix.row_count) {
  if (!matrix.has_contiguous_rows_of<double>() || matrix.column_count != size_)
    throw std::invalid_argument("matrix must be a square float64 array with contiguous rows.");
  double max_diagonal = 0;
  for (Index i = 0; i < size_; ++i) {
    const double diagonal = matrix.row<double>(i)[i];
    if (!std::isfinite(diagonal)) throw NonFiniteError();
    (diagonal > 0 ? nonzero_rows_ : zero_rows_).push_back(i);
    max_diagonal = std::max(max_diagonal, diagonal);
  }
  const auto n = static_cast<Index>(nonzero_rows_.size());
  if (n == 0) return;
  scale_ = std::ldexp(1.0, std::max(std::ilogb(max_diagonal), -1000));
  // A row stride of an odd number of vectors prevents cache set conflicts within a band.
  reflectors_ = Matrix<double>(round_up(n, kBandRows), (ceil_div(n, kBandRows) | 1) * kBandRows);
  const double cycles_per_row = kUpdateCyclesPerElement * static_cast<double>(n);
  executor.parallel_for_ranges(n, cycles_per_row, [&](Index first, Index end, int /*thread*/) {
    const double inverse_scale = 1 / scale_;
    for (Index i = first; i < end; ++i) {
      const auto* row = matrix.row<double>(nonzero_rows_[i]);
      for (Index j = 0; j <= i; ++j) reflectors_[i][j] = row[nonzero_rows_[j]] * inverse_scale;
      for (Index j = i + 1; j < std::min(n, round_up(i + 1, kBandRows)); ++j)
        reflectors_[i][j] = matrix.row<double>(nonzero_rows_[j])[nonzero_rows_[i]] * inverse_scale;
    }
  });
  tridiagonalize(executor);
  check_finite(tridiagonal_.diagonal.data(), n);
}

// Householder tridiagonalization, from the last row to the first.
void SymmetricEigensolver::tridiagonalize(const Executor& executor) {
  const auto n = static_cast<Index>(nonzero_rows_.size());
  Matrix<double>& a = reflectors_;
  tridiagonal_ = {std::vector<double>(n), std::vector<double>(n + 1)};
  Matrix<double> workspace(3 + kMaxBandPartitions, n);
  double* u = workspace[0];
  double* v = workspace[1];
  double* const w = workspace[2];
  for (Index i = n - 1; i >= 0; --i) {
    double* const row = a[i];
    const Index length = round_up(i + 1, kBandRows);
    for (Index j = 0; j < length; j += kBandRows)
      store(row + j, load(row + j) - u[i] * load(w + j) - w[i] * load(u + j));
    tridiagonal_.diagonal[i] = row[i];
    u[i] = w[i] = 0;
    std::fill(row + i, row + length, 0.0);
    if (i == 0) break;

    // v = (x + sign(x_last) |x| e_last) / sqrt(|x| (|x| + |x_last|)) reflects x to -sign(x_last) |x| e_last.
    const double norm = std::copysign(std::sqrt(dot(row, row, i)), row[i - 1]);
    tridiagonal_.off_diagonal[i] = -norm;
    row[i - 1] += norm;
    scale_in_place(row, std::abs(norm) > 1e-140 ? 1 / std::sqrt(norm * row[i - 1]) : 0, i);
    std::copy_n(row, std::min(length + kBandRows, workspace.stride()), v);
    std::fill(v + i, v + std::min(length + kBandRows, workspace.stride()), 0.0);

    // The partitions of the triangle have equal areas, and their count depends on the size only.
    const Index band_count = ceil_div(i, kBandRows);
    const Index partition_count = choose_band_partition_count(i);
    const auto get_first_band = [&](Index partition) {
      return static_cast<Index>(
          static_cast<double>(band_count) *
          std::sqrt(static_cast<double>(partition) / static_cast<double>(partition_count)));
    };
    // Several partitions always run in parallel, so that each stays in the cache of its thread.
    constexpr double kEntriesPerCycle = 3;
    const double cycles =
        std::max(Executor::get_min_parallel_cycles(), static_cast<double>(i * i) / 2 / kEntriesPerCycle);
    executor.parallel_for(partition_count, partition_count > 1 ? cycles : 0,
                          [&](Index partition, int /*thread*/) {
                            std::fill_n(workspace[3 + partition], band_count * kBandRows, 0.0);
                            for (Index band = get_first_band(partition), end = get_first_band(partition + 1);
                                 band < end; ++band)
                              update_and_multiply(a, band * kBandRows, u, w, v, workspace[3 + partition]);
                          });
    // w = y - (v'y / 2) v
    for (Index partition = 1; partition < partition_count; ++partition)
      add_scaled(workspace[3], 1, workspace[3 + partition], i);
    std::copy_n(workspace[3], i, w);
    add_scaled(w, -dot(v, w, i) / 2, v, i);
    std::swap(u, v);
  }
}

std::vector<double> SymmetricEigensolver::compute_eigenvalues(Index count, const Executor& executor) {
  const Index nonzero_count = std::min(count, static_cast<Index>(nonzero_rows_.size()));
  if (const auto computed_count = static_cast<Index>(eigenvalues_.size()); computed_count < nonzero_count) {
    const std::vector<double> new_eigenvalues =
        compute_tridiagonal_eigenvalues(tridiagonal_, {computed_count, nonzero_count}, executor);
    eigenvalues_.insert(eigenvalues_.end(), new_eigenvalues.begin(), new_eigenvalues.end());
  }
  std::vector<double> result(count);
  for (Index k = 0; k < nonzero_count; ++k) result[k] = std::max(0.0, eigenvalues_[k] * scale_);
  return result;
}

Matrix<double> SymmetricEigensolver::compute_eigenvectors(Index count, const Executor& executor) {
  const auto n = static_cast<Index>(nonzero_rows_.size());
  const Index nonzero_count = std::min(count, n);
  Matrix<double> result(count, size_);
  for (Index k = nonzero_count; k < count; ++k) result[k][zero_rows_[k - nonzero_count]] = 1;
  if (nonzero_count == 0) return result;

  compute_eigenvalues(nonzero_count, executor);
  Matrix<double> x = compute_tridiagonal_eigenvectors(tridiagonal_, eigenvalues_, nonzero_count, executor);
  // This many eigenvectors share each pass over the reflectors.
  constexpr Index kVectorsPerTask = 6;
  constexpr Index kReflectorOverheadColumns = 100;  // the horizontal sum of each dot product
  constexpr double kMultiplyAddsPerCycle = 10;
  const double cycles =
      static_cast<double>(nonzero_count * n * (n + kReflectorOverheadColumns)) / kMultiplyAddsPerCycle;
  executor.parallel_for(ceil_div(nonzero_count, kVectorsPerTask), cycles, [&](Index task, int /*thread*/) {
    dispatch_constant<kVectorsPerTask>(nonzero_count - task * kVectorsPerTask, [&](auto size) {
      constexpr int kCount = decltype(size)::value;
      double* const rows = x[task * kVectorsPerTask];
      const Index stride = x.stride();
      // x -= (v'x) v for each reflector v. One pass applies a reflector and computes the dot products
      // with the next one.
      DoubleVector dots[kCount] = {};
      for (Index i = 1; i <= n; ++i) {
        const double* v = reflectors_[i - 1];
        const double* next = reflectors_[std::min(i, n - 1)];
        DoubleVector next_dots[kCount] = {};
        for (Index j = 0; j < i; j += kBandRows) {
          const DoubleVector v_j = load(v + j);
          const DoubleVector next_j = load(next + j);
          for (Index k = 0; k < kCount; ++k) {
            const DoubleVector reflected = load(rows + k * stride + j) - dots[k] * v_j;
            store(rows + k * stride + j, reflected);
            next_dots[k] += reflected * next_j;
          }
        }
        for (Index k = 0; k < kCount; ++k) dots[k] = broadcast(reduce_sum(next_dots[k]));
      }
      for (Index k = task * kVectorsPerTask; k < task * kVectorsPerTask + kCount; ++k) {
        for (Index j = 0; j < n; ++j) result[k][nonzero_rows_[j]] = x[k][j];
      }
    });
  });
  return result;
}

}  // namespace eigenmeans
