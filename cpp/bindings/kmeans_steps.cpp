// The steps of K-means that need no Dataset: two initializations, the mini-batch update and the silhouette
// formula.

#include "bindings/module.hpp"
#include "kmeans/common/exact_distance.hpp"
#include "kmeans/init/initialization.hpp"
#include "kmeans/init/optimal_1d.hpp"
#include "kmeans/lloyd/minibatch_update.hpp"
#include "kmeans/metrics/silhouette.hpp"

namespace eigenmeans::bindings {
namespace {

Array<Index> sample_rows_without_replacement(Index row_count, Index sample_count,
                                             const OptionalVector& weights, std::uint64_t rng_seed) {
  require(0 < sample_count && sample_count <= row_count,
          "sample_count must be between 1 and row_count={}, got {}.", row_count, sample_count);
  Random random(rng_seed);
  return copy_to_array(sample_row_indices(row_count, get_checked_pointer(weights, row_count, "weights"),
                                          sample_count, random));
}

Array<double> solve_optimal_1d(const Array<double>& values, const OptionalVector& weights,
                               Index cluster_count) {
  require(cluster_count > 0, "cluster_count must be at least 1, got {}.", cluster_count);
  require(values.size() > 0, "sorted_values must not be empty.");
  const double* value_weights = get_checked_pointer(weights, values.size(), "weights");
  return copy_to_array(run_without_gil(
      DenseView::row_major(values.data(), values.size(), 1, 1), 1, [&](const Executor& executor) {
        return compute_optimal_1d_centers(values.data(), value_weights, values.size(), cluster_count,
                                          executor);
      }));
}

void update_minibatch_centers(const MatrixArg& batch, const OptionalVector& weights,
                              const Array<Label>& labels, py::array centers, Array<double> cluster_weights,
                              int threads) {
  const MatrixView& rows = get_checked_view(batch, threads);
  const Index k = cluster_weights.size();
  check_labels(labels, batch.row_count(), k);
  const double* row_weights = get_checked_pointer(weights, batch.row_count(), "weights");
  double* cumulative_weights = cluster_weights.mutable_data();
  dispatch_float_type(batch.is_float32(), [&](auto type) {
    auto* values = get_output_pointer<decltype(type)>(centers, k, batch.column_count());
    run_without_gil(rows, threads, [&](const Executor& executor) {
      update_centers(rows, row_weights, labels.data(), values, k, cumulative_weights, executor);
    });
  });
}

Array<double> convert_sums_to_silhouettes(const Array<double>& distance_sums, const Array<Label>& labels,
                                          const Array<Index>& cluster_sizes) try {
  const Index row_count = labels.size();
  const Index cluster_count = cluster_sizes.size();
  require(distance_sums.ndim() == 2 && distance_sums.shape(0) == row_count &&
              distance_sums.shape(1) == cluster_count,
          "distance_sums must have shape ({}, {}).", row_count, cluster_count);
  check_labels(labels, row_count, cluster_count);
  Array<double> silhouettes(row_count);
  compute_silhouettes_from_sums(distance_sums.data(), labels.data(), row_count, cluster_sizes.data(),
                                cluster_count, silhouettes.mutable_data());
  return silhouettes;
} catch (const NonFiniteError&) {
  throw_overflow_error("X");
}

}  // namespace

void bind_kmeans_steps(py::module_& module) {
  using namespace py::literals;
  module.attr("MAX_DENSIFIED_COLUMNS") = kMaxDensifiedColumns;
  module.def("sample_row_indices", &sample_rows_without_replacement, "row_count"_a, "sample_count"_a,
             py::kw_only(), "weights"_a = py::none(), "rng_seed"_a);
  module.def("compute_optimal_1d_centers", &solve_optimal_1d, "sorted_values"_a, py::kw_only(), "weights"_a,
             "cluster_count"_a);
  module.def("compute_silhouettes_from_sums", &convert_sums_to_silhouettes, "distance_sums"_a, "labels"_a,
             "cluster_sizes"_a);
  module.def("update_minibatch_centers", &update_minibatch_centers, "batch"_a, "weights"_a, "labels"_a,
             "centers"_a, "cluster_weights"_a, "threads"_a);
}

}  // namespace eigenmeans::bindings
