#include "kmeans/assignment/small_batch_search.hpp"

#include "kmeans/common/label_rule.hpp"
#include "kmeans/filter/direct_dense_filter.hpp"
#include "kmeans/filter/direct_sparse_filter.hpp"
#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {
namespace {

// The exact distances of sparse rows, prepared as for an Assigner. This copies all centers, so it is created
// only at a near-tie.
struct NearTieKernels {
  NearTieKernels(const SparseView& view, const DenseView& center_view, bool is_spherical,
                 const Executor& executor)
      : rows(make_row_source(view, nullptr)), centers(center_view.row_count, center_view.column_count) {
    center_view.read({0, centers.row_count()}, {0, centers.column_count()}, centers[0], centers.stride());
    if (is_spherical) {
      rows->make_spherical(executor);
      for (Index c = 0; c < centers.row_count(); ++c) normalize_center(centers[c], centers.column_count());
    }
    exact = rows->make_exact_kernels(centers);
  }

  std::unique_ptr<RowSource> rows;
  Centers centers;
  std::unique_ptr<ExactKernels> exact;
};

bool try_find_nearest_sparse(const SparseView& rows, const DenseView& centers, bool is_spherical,
                             Label* labels, double* squared_distances, const Executor& executor) {
  const Index n = rows.row_count;
  Buffer<double> estimates(centers.row_count * n);
  if (!try_compute_sparse_distances_direct(rows, centers, is_spherical, estimates.data(), executor))
    return false;
  const EstimateError error{get_direct_sparse_error_bound(rows.column_count), kMinSafeSquaredDistance};
  Buffer<double> thresholds(n, kInfinity<double>);
  for (Index c = 0; c < centers.row_count; ++c) {
    for (Index row = 0; row < n; ++row)
      thresholds[row] = std::min(thresholds[row], get_candidate_threshold(estimates[c * n + row], error));
  }
  std::vector<NearestCenter> nearest(n);
  std::optional<NearTieKernels> kernels;
  for (Label c = 0; c < centers.row_count; ++c) {
    for (Index row = 0; row < n; ++row) {
      if (estimates[c * n + row] > thresholds[row]) continue;
      nearest[row].insert_candidate({c, estimates[c * n + row]}, error, [&](Label center) {
        if (!kernels) kernels.emplace(rows, centers, is_spherical, executor);
        return kernels->exact->compute_distance(row, center);
      });
    }
  }
  for (Index row = 0; row < n; ++row) {
    labels[row] = nearest[row].center;
    if (squared_distances != nullptr) squared_distances[row] = nearest[row].squared_distance;
  }
  return true;
}

}  // namespace

bool is_small_batch(const MatrixView& rows, const DenseView& centers, bool is_spherical) {
  if (get_shape(rows).second != centers.column_count) return false;
  if (const auto* sparse = std::get_if<SparseView>(&rows)) return is_small_sparse_batch(*sparse, centers);
  return !is_spherical && is_small_dense_batch(std::get<DenseView>(rows), centers);
}

bool try_find_nearest_direct(const MatrixView& rows, const DenseView& centers, bool is_spherical,
                             Label* labels, double* squared_distances, const Executor& executor) {
  EIGENMEANS_ASSERT(is_small_batch(rows, centers, is_spherical));
  if (const auto* sparse = std::get_if<SparseView>(&rows))
    return try_find_nearest_sparse(*sparse, centers, is_spherical, labels, squared_distances, executor);
  return try_find_nearest_direct(std::get<DenseView>(rows), centers, labels, squared_distances, executor);
}

template <class Out>
bool try_compute_distances_direct(const MatrixView& rows, const DenseView& centers, bool is_spherical,
                                  Out* out, const Executor& executor) {
  EIGENMEANS_ASSERT(is_small_batch(rows, centers, is_spherical));
  const auto* sparse = std::get_if<SparseView>(&rows);
  if (sparse == nullptr)
    return try_compute_distances_direct(std::get<DenseView>(rows), centers, out, executor);
  const Index n = sparse->row_count;
  const Index k = centers.row_count;
  Buffer<double> squared_distances(k * n);
  if (!try_compute_sparse_distances_direct(*sparse, centers, is_spherical, squared_distances.data(),
                                           executor))
    return false;
  for (Index row = 0; row < n; ++row) {
    for (Index c = 0; c < k; ++c)
      out[row * k + c] = static_cast<Out>(std::sqrt(squared_distances[c * n + row]));
  }
  return true;
}

template bool try_compute_distances_direct(const MatrixView&, const DenseView&, bool, float*,
                                           const Executor&);
template bool try_compute_distances_direct(const MatrixView&, const DenseView&, bool, double*,
                                           const Executor&);

}  // namespace eigenmeans
