// Compares the kernels with scalar loops. It needs no Python, so it also runs under an emulator, for the SIMD
// levels of other processors.
#include <string>

#include "check.hpp"
#include "kmeans/fit.hpp"
#include "linalg/symmetric_eigensolver.hpp"
#include "pca/moments.hpp"
#include "pca/projection.hpp"

namespace {

using namespace eigenmeans;

constexpr Index kRowCount = 601;

void require(bool holds, const std::string& what, Index column_count) {
  if (!holds) throw std::runtime_error(what + " is wrong for " + std::to_string(column_count) + " columns");
}

// Returns small integers plus an offset, which have many tied distances.
template <class T>
std::vector<T> make_points(Index column_count) {
  Random random(column_count);
  std::vector<T> points(kRowCount * column_count);
  for (Index i = 0; i < kRowCount * column_count; ++i)
    points[i] =
        static_cast<T>(1000 + random.uniform_index(6) + i / column_count % 4 * (i % column_count % 3));
  return points;
}

template <class T>
Label find_nearest_reference(const T* point, const Centers& centers) {
  std::vector<double> squared_distances(centers.row_count());
  for (Index c = 0; c < centers.row_count(); ++c) {
    for (Index j = 0; j < centers.column_count(); ++j)
      squared_distances[c] += (point[j] - centers[c][j]) * (point[j] - centers[c][j]);
  }
  const double min_squared_distance = *std::min_element(squared_distances.begin(), squared_distances.end());
  return static_cast<Label>(std::find_if(squared_distances.begin(), squared_distances.end(),
                                         [&](double s) { return s <= min_squared_distance * (1 + 1e-14); }) -
                            squared_distances.begin());
}

template <class T>
void check_kmeans(const std::vector<T>& points, Index column_count, const Executor& executor) {
  std::optional<double> first_inertia;
  for (const Precision precision : {Precision::kFloat32, Precision::kInt16, Precision::kInt8}) {
    for (const Index group_size : {5, 70}) {
      DatasetOptions path;
      path.plan_override.precision = precision;
      path.plan_override.group_size = group_size;
      if (precision == Precision::kInt16) path.plan_override.partition = PartitionKind::kBisection;
      if (precision == Precision::kInt8) path.plan_override.partition = PartitionKind::kAxisPartition;
      Dataset data(DenseView::row_major(points.data(), kRowCount, column_count, column_count), path,
                   executor);
      FitOptions options;
      options.cluster_count = 70;
      const FitResult result = fit(data, options, executor);
      for (Index i = 0; i < kRowCount; ++i)
        require(result.labels[i] == find_nearest_reference(&points[i * column_count], result.centers),
                "A label", column_count);
      require(result.inertia_history.back() == first_inertia.value_or(result.inertia_history.back()),
              "The cost on some path", column_count);
      first_inertia = result.inertia_history.back();
    }
  }
}

// The scores on the axes must be uncorrelated, with the eigenvalues as their sums of squares.
template <class T>
void check_pca(const std::vector<T>& points, Index column_count, const Executor& executor) {
  const DenseView view = DenseView::row_major(points.data(), kRowCount, column_count, column_count);
  const Moments moments = compute_full_moments(view, nullptr, true, executor);
  SymmetricEigensolver eigensolver(make_view(moments.scatter), executor);
  const std::vector<double> values = eigensolver.compute_eigenvalues(column_count, executor);
  const Matrix<double> axes = eigensolver.compute_eigenvectors(column_count, executor);
  std::vector<double> mean(column_count);
  for (Index i = 0; i < kRowCount * column_count; ++i)
    mean[i % column_count] += static_cast<double>(points[i]) / kRowCount;
  std::vector<T> scores(kRowCount * column_count);
  project_rows(view,
               {DenseView::row_major(axes[0], column_count, column_count, axes.stride()), mean.data(),
                nullptr, nullptr},
               scores.data(), executor);
  for (Index a = 0; a < column_count; ++a) {
    for (Index b = 0; b <= a; ++b) {
      double product = a == b ? -values[a] : 0;
      for (Index i = 0; i < kRowCount; ++i)
        product += static_cast<double>(scores[i * column_count + a]) * scores[i * column_count + b];
      require(std::abs(product) <= (sizeof(T) == 4 ? 1e-5 : 1e-11) * values[0], "A component", column_count);
    }
  }
}

template <class T>
void check_all(const Executor& executor) {
  for (const Index column_count : {2, 7, 21, 70}) {
    const std::vector<T> points = make_points<T>(column_count);
    check_kmeans(points, column_count, executor);
    check_pca(points, column_count, executor);
  }
}

EIGENMEANS_TEST(test_float32_kernels_match_scalar_loops) { check_all<float>(Executor()); }
EIGENMEANS_TEST(test_float64_kernels_match_scalar_loops) { check_all<double>(Executor()); }

}  // namespace
