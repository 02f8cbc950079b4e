// Labels, inertia and distances against given centers. Each function selects its own path: the direct kernels
// for a small batch, and a Dataset for all other input, including any that the direct kernels decline.

#include "bindings/dataset.hpp"
#include "kmeans/assignment/small_batch_search.hpp"

namespace eigenmeans::bindings {
namespace {

// Below this many multiply-adds, releasing the GIL and creating an Executor cost more than the work.
// Empirical.
constexpr Index kMaxWorkWithGil = 100'000;
constexpr Index kWorkPerPair = 16;  // in addition to the columns

using OptionalPlanOverride = std::optional<PlanOverride>;

// The arguments that all prediction functions share.
struct PredictionQuery {
  const MatrixArg& matrix;
  const DenseArg& centers;
  bool is_spherical;
  int threads;
  const OptionalPlanOverride& plan_override;

  // An override applies to the plan of a Dataset, so it disables the direct kernels.
  bool is_small() const {
    return !plan_override && is_small_batch(matrix.unchecked_view, centers, is_spherical);
  }

  // Returns kernel(rows, executor).
  template <class F>
  bool run_direct(F kernel) const {
    static const Executor kSerialExecutor(1);
    const MatrixView& rows = get_checked_view(matrix, threads);
    if (matrix.row_count() * centers.row_count * (centers.column_count + kWorkPerPair) < kMaxWorkWithGil)
      return kernel(rows, kSerialExecutor);
    return run_without_gil(rows, threads, [&](const Executor& executor) { return kernel(rows, executor); });
  }

  // `squared_distances` may be null. Requires is_small().
  std::optional<Array<Label>> try_find_nearest(double* squared_distances) const {
    Array<Label> labels(matrix.row_count());
    Label* out = labels.mutable_data();
    const bool is_done = run_direct([&](const MatrixView& rows, const Executor& executor) {
      return try_find_nearest_direct(rows, centers, is_spherical, out, squared_distances, executor);
    });
    return is_done ? std::optional(std::move(labels)) : std::nullopt;
  }

  // Requires is_small().
  template <class Out>
  bool try_compute_distances(Out* out) const {
    return run_direct([&](const MatrixView& rows, const Executor& executor) {
      return try_compute_distances_direct(rows, centers, is_spherical, out, executor);
    });
  }

  DatasetBinding create_dataset(const OptionalVector& weights = {}) const {
    DatasetArgs arguments;
    arguments.weights = weights;
    arguments.is_spherical = is_spherical;
    arguments.threads = threads;
    arguments.centers = centers;
    arguments.plan_override = plan_override;
    return {matrix, std::move(arguments)};
  }
};

Array<Label> predict_labels(const MatrixArg& matrix, const DenseArg& centers, bool is_spherical, int threads,
                            const OptionalPlanOverride& plan_override) {
  const PredictionQuery query{matrix, centers, is_spherical, threads, plan_override};
  if (query.is_small()) {
    if (auto labels = query.try_find_nearest(nullptr)) return std::move(*labels);
  }
  return query.create_dataset().find_nearest(centers);
}

std::pair<Array<Label>, double> predict_labels_and_inertia(const MatrixArg& matrix,
                                                           const OptionalVector& weights,
                                                           const DenseArg& centers, bool is_spherical,
                                                           int threads,
                                                           const OptionalPlanOverride& plan_override) {
  const PredictionQuery query{matrix, centers, is_spherical, threads, plan_override};
  if (query.is_small()) {
    const double* row_weights = get_checked_pointer(weights, matrix.row_count(), "weights");
    std::vector<double> squared_distances(matrix.row_count());
    if (auto labels = query.try_find_nearest(squared_distances.data())) {
      double inertia = 0;
      for (Index row = 0; row < matrix.row_count(); ++row)
        inertia += get_weight(row_weights, row) * squared_distances[row];
      if (std::isfinite(inertia)) return {std::move(*labels), inertia};
    }
  }
  return query.create_dataset(weights).assign_and_compute_inertia(centers);
}

void predict_distances(const MatrixArg& matrix, const DenseArg& centers, bool is_spherical, int threads,
                       py::array out, const OptionalPlanOverride& plan_override) {
  const PredictionQuery query{matrix, centers, is_spherical, threads, plan_override};
  const auto try_direct = [&](auto type) {
    return query.try_compute_distances(
        get_output_pointer<decltype(type)>(out, matrix.row_count(), centers.row_count));
  };
  if (query.is_small() && dispatch_float_type(matrix.is_float32(), try_direct)) return;
  query.create_dataset().compute_distances(centers, out);
}

bool uses_direct_kernels(const MatrixArg& matrix, const DenseArg& centers, bool is_spherical) {
  const OptionalPlanOverride no_override;
  const PredictionQuery query{matrix, centers, is_spherical, 1, no_override};
  if (!query.is_small()) return false;
  std::vector<double> scratch(matrix.row_count() * centers.row_count);
  return query.try_find_nearest(scratch.data()) && query.try_compute_distances(scratch.data());
}

}  // namespace

void bind_prediction(py::module_& module) {
  using namespace py::literals;
  module.def("find_nearest", &predict_labels, "matrix"_a, "centers"_a, "spherical"_a, "threads"_a,
             "plan_override"_a = py::none());
  module.def("assign_and_compute_inertia", &predict_labels_and_inertia, "matrix"_a, "weights"_a, "centers"_a,
             "spherical"_a, "threads"_a, "plan_override"_a = py::none());
  module.def("compute_distances", &predict_distances, "matrix"_a, "centers"_a, "spherical"_a, "threads"_a,
             "out"_a, "plan_override"_a = py::none());
  module.def("uses_direct_kernels", &uses_direct_kernels, "matrix"_a, "centers"_a, "spherical"_a = false);
}

}  // namespace eigenmeans::bindings
