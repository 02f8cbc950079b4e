#include "linalg/tridiagonal.hpp"

#include <Eigen/Eigenvalues>

#include "base/random.hpp"
#include "kernels/vector_ops.hpp"

namespace eigenmeans {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr Index kEigenpairsPerVector = kLanes<double>;
constexpr int kBisectionSteps = 54;  // reduces the radius to a quarter of kEpsilon times the norm
// The costs per matrix row of one vector of eigenpairs, which are dominated by the divisions.
constexpr Index kBisectionCyclesPerRow = 300;
constexpr Index kInverseIterationCyclesPerRow = 100;

// Returns Gershgorin's upper bound on the spectral norm.
double compute_norm_bound(const Tridiagonal& t) {
  EIGENMEANS_ASSERT(t.off_diagonal.size() == t.diagonal.size() + 1 && t.off_diagonal.back() == 0);
  double norm = 0;
  for (Index i = 0; i < t.size(); ++i)
    norm = std::max(norm,
                    std::abs(t.diagonal[i]) + std::abs(t.off_diagonal[i]) + std::abs(t.off_diagonal[i + 1]));
  return norm;
}

// Writes the eigenvalues of VectorCount vectors of ranks from `first_rank`, by bisection. The number of
// positive pivots of T - x I is the number of eigenvalues above x (Sturm).
template <int VectorCount>
void bisect_eigenvalues(const Tridiagonal& t, const std::vector<double>& squared_off_diagonal, double norm,
                        Index first_rank, double* out) {
  DoubleVector midpoint[VectorCount] = {};
  double radius = 1.01 * norm;
  for (int step = 0; step < kBisectionSteps; ++step) {
    DoubleVector pivot[VectorCount];
    DoubleVector count_above[VectorCount] = {};
    std::fill_n(pivot, VectorCount, broadcast(1.0));
    for (Index i = 0; i < t.size(); ++i) {
      EIGENMEANS_UNROLL
      for (int v = 0; v < VectorCount; ++v) {
        // A zero pivot makes the next one infinite. The count stays correct, because no squared off-diagonal
        // entry is zero.
        pivot[v] = (t.diagonal[i] + 0.0 - midpoint[v]) - squared_off_diagonal[i] / pivot[v];
        count_above[v] += pivot[v] >= 0 ? broadcast(1.0) : DoubleVector{};
      }
    }
    radius /= 2;
    for (int v = 0; v < VectorCount; ++v) {
      const DoubleVector rank =
          iota<DoubleVector>() + static_cast<double>(first_rank + v * kEigenpairsPerVector);
      midpoint[v] += count_above[v] > rank ? broadcast(radius) : broadcast(-radius);
    }
  }
  std::memcpy(out, midpoint, sizeof(midpoint));
}

// Solves (T - shift I) y = x in place, with one shift per lane, by Gaussian elimination with partial
// pivoting. `upper` is scratch memory for t.size() rows of the U factor.
void solve_shifted(const Tridiagonal& t, DoubleVector shift, double min_pivot, DoubleVector* x,
                   DoubleVector (*upper)[3]) {
  const Index n = t.size();
  const auto invert_pivot = [&](DoubleVector pivot) {
    return 1 / (abs(pivot) < min_pivot ? broadcast(min_pivot) : pivot);
  };
  DoubleVector current[] = {t.diagonal[0] - shift, broadcast(t.off_diagonal[1]), x[0]};
  for (Index i = 0; i + 1 < n; ++i) {
    const DoubleVector next[] = {broadcast(t.off_diagonal[i + 1]), t.diagonal[i + 1] - shift, x[i + 1]};
    const DoubleVector next_superdiagonal = broadcast(t.off_diagonal[i + 2]);
    const auto swap_rows = abs(next[0]) > abs(current[0]);
    upper[i][0] = invert_pivot(swap_rows ? next[0] : current[0]);
    upper[i][1] = swap_rows ? next[1] : current[1];
    upper[i][2] = swap_rows ? next_superdiagonal : DoubleVector{};
    x[i] = swap_rows ? next[2] : current[2];
    const DoubleVector multiplier = (swap_rows ? current[0] : next[0]) * upper[i][0];
    current[0] = (swap_rows ? current[1] : next[1]) - multiplier * upper[i][1];
    current[1] = (swap_rows ? DoubleVector{} : next_superdiagonal) - multiplier * upper[i][2];
    current[2] = (swap_rows ? current[2] : next[2]) - multiplier * x[i];
  }
  x[n - 1] = current[2] * invert_pivot(current[0]);
  DoubleVector x_after_next{};
  for (Index i = n - 2; i >= 0; --i) {
    x[i] = (x[i] - upper[i][2] * x_after_next - upper[i][1] * x[i + 1]) * upper[i][0];
    x_after_next = x[i + 1];
  }
}

// Modified Gram-Schmidt on the rows of `vectors`. Pairs whose eigenvalues differ by more than `max_gap` are
// already orthogonal to working accuracy, and are skipped.
void orthonormalize(Matrix<double>& vectors, const std::vector<double>& values, double max_gap,
                    const Executor& executor) {
  const Index n = vectors.column_count();
  for (Index k = 0, first = 0; k < vectors.row_count(); ++k) {
    while (values[first] - values[k] > max_gap) ++first;
    if (k - first > 64) executor.throw_if_cancelled();
    // Reorthogonalize only if the previous pass removed most of the squared norm.
    double remaining_fraction = 0;
    for (int pass = 0; remaining_fraction < 0.1 && pass < 3; ++pass) {
      const double squared_norm_before = dot(vectors[k], vectors[k], n);
      for (Index other = first; other < k; ++other)
        add_scaled(vectors[k], -dot(vectors[k], vectors[other], n), vectors[other], n);
      const double squared_norm_after = first < k ? dot(vectors[k], vectors[k], n) : squared_norm_before;
      scale_in_place(vectors[k], 1 / std::sqrt(squared_norm_after), n);
      remaining_fraction = squared_norm_after / squared_norm_before;
    }
  }
}

bool are_residuals_within(const Tridiagonal& t, const Matrix<double>& vectors,
                          const std::vector<double>& values, double tolerance) {
  const Index n = t.size();
  Matrix<double> residual(1, n);
  for (Index k = 0; k < vectors.row_count(); ++k) {
    const double* x = vectors[k];
    double* r = residual[0];
    for (Index i = 0; i < n; ++i) r[i] = (t.diagonal[i] - values[k]) * x[i];
    for (Index i = 1; i < n; ++i) r[i] += t.off_diagonal[i] * x[i - 1];
    for (Index i = 1; i < n; ++i) r[i - 1] += t.off_diagonal[i] * x[i];
    if (!(dot(r, r, n) <= tolerance * tolerance)) return false;
  }
  return true;
}

// The fallback if inverse iteration does not converge: Eigen's implicit QR iteration, which is slower.
void compute_eigenvectors_by_qr(const Tridiagonal& t, Matrix<double>& vectors) {
  const Index n = t.size();
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  solver.computeFromTridiagonal(Eigen::Map<const Eigen::VectorXd>(t.diagonal.data(), n),
                                Eigen::Map<const Eigen::VectorXd>(&t.off_diagonal[1], n - 1));
  if (solver.info() != Eigen::Success) throw std::runtime_error("The eigenvalue iteration did not converge.");
  for (Index k = 0; k < vectors.row_count(); ++k) vectors.set_row(k, &solver.eigenvectors()(0, n - 1 - k));
}

}  // namespace

std::vector<double> compute_tridiagonal_eigenvalues(const Tridiagonal& matrix, Range ranks,
                                                    const Executor& executor) {
  constexpr int kVectorsPerTask = 4;  // independent divisions, to hide their latency
  std::vector<double> squared_off_diagonal(matrix.size());
  for (Index i = 0; i < matrix.size(); ++i)
    squared_off_diagonal[i] = std::max(matrix.off_diagonal[i] * matrix.off_diagonal[i], 1e-100);
  const double norm = compute_norm_bound(matrix);
  const Index vector_count = ceil_div(ranks.size(), kEigenpairsPerVector);
  std::vector<double> values(vector_count * kEigenpairsPerVector);
  executor.parallel_for(ceil_div(vector_count, kVectorsPerTask),
                        static_cast<double>(kBisectionCyclesPerRow * vector_count * matrix.size()),
                        [&](Index task, int /*thread*/) {
                          const Index first = task * kVectorsPerTask * kEigenpairsPerVector;
                          dispatch_constant<kVectorsPerTask>(
                              vector_count - task * kVectorsPerTask, [&](auto size) {
                                bisect_eigenvalues<decltype(size)::value>(
                                    matrix, squared_off_diagonal, norm, ranks.first + first, &values[first]);
                              });
                        });
  values.resize(ranks.size());
  return values;
}

// Inverse iteration. The shifts are slightly offset from the eigenvalues, so that the vectors of a repeated
// eigenvalue grow at the same rate and stay independent.
Matrix<double> compute_tridiagonal_eigenvectors(const Tridiagonal& matrix, const std::vector<double>& values,
                                                Index count, const Executor& executor) {
  const Index n = matrix.size();
  const double norm = compute_norm_bound(matrix);
  Matrix<double> vectors(count, n);
  const auto run_iteration = [&](bool is_first_iteration) {
    executor.parallel_for_ranges(
        ceil_div(count, kEigenpairsPerVector), static_cast<double>(kInverseIterationCyclesPerRow * n),
        [&](Index first_task, Index end_task, int /*thread*/) {
          Buffer<DoubleVector> x(n);
          Buffer<DoubleVector[3]> upper(n);
          for (Index first = first_task * kEigenpairsPerVector; first < end_task * kEigenpairsPerVector;
               first += kEigenpairsPerVector) {
            const auto get_row = [&](Index lane) { return std::min(first + lane, count - 1); };
            Random random(first);
            for (Index i = 0; i < n; ++i)
              x[i] = generate_vector<DoubleVector>([&](Index lane) {
                return is_first_iteration ? random.uniform() - 0.5 : vectors[get_row(lane)][i];
              });
            const auto shift = generate_vector<DoubleVector>(
                [&](Index lane) { return values[get_row(lane)] + 8 * kEpsilon * norm; });
            solve_shifted(matrix, shift, kEpsilon * norm, x.data(), upper.data());
            for (Index lane = 0; lane < std::min(kEigenpairsPerVector, count - first); ++lane) {
              for (Index i = 0; i < n; ++i) vectors[first + lane][i] = x[i][lane];
            }
          }
        });
    // The first iteration only needs to separate the vectors of nearly equal eigenvalues.
    orthonormalize(vectors, values, (is_first_iteration ? 1e-11 : 1e-5) * norm, executor);
  };
  run_iteration(true);
  for (int iteration = 0; iteration < 4; ++iteration) {
    run_iteration(false);
    if (are_residuals_within(matrix, vectors, values, (64 + static_cast<double>(n)) * kEpsilon * norm))
      return vectors;
  }
  compute_eigenvectors_by_qr(matrix, vectors);
  return vectors;
}

}  // namespace eigenmeans
