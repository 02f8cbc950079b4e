#include "bindings/dataset.hpp"

#include "bindings/underflow_scale.hpp"
#include "kmeans/assignment/score_matrix.hpp"
#include "kmeans/init/initialization.hpp"
#include "kmeans/lloyd/center_rounding.hpp"
#include "kmeans/lloyd/farthest_rows.hpp"
#include "kmeans/lloyd/nearest_assignment_step.hpp"
#include "kmeans/metrics/distance_matrix.hpp"
#include "kmeans/metrics/inertia.hpp"
#include "kmeans/metrics/silhouette.hpp"

namespace eigenmeans::bindings {
namespace {

// Returns a function that passes a step count to `report`, or an empty one for None. `report` must outlive
// it.
std::function<void(Index)> make_step_observer(const py::object& report) {
  if (report.is_none()) return {};
  return [&report](Index step_count) {
    const ScopedGilAcquire gil;
    report(step_count);
  };
}

}  // namespace

DatasetBinding::DatasetBinding(MatrixArg input, DatasetArgs arguments)
    : input_(std::move(input)),
      arguments_(std::move(arguments)),
      view_(get_checked_view(input_, arguments_.threads)) {
  if (arguments_.shift || arguments_.factor) {
    auto* dense = std::get_if<DenseView>(&view_);
    require(dense != nullptr, "shift and factor require dense rows.");
    require(arguments_.shift && arguments_.factor, "shift and factor must be given together.");
    require(!arguments_.avoid_underflow, "shift and factor require avoid_underflow=False.");
    dense->shift = get_checked_pointer(arguments_.shift, dense->column_count, "shift");
    dense->factor = get_checked_pointer(arguments_.factor, dense->column_count, "factor");
  }
  const DatasetOptions options{
      rescale_weights(get_checked_pointer(arguments_.weights, input_.row_count(), "weights")),
      arguments_.is_spherical, arguments_.memory_limit_bytes,
      arguments_.plan_override.value_or(PlanOverride{})};
  run([&](const Executor& executor) {
    data_ = std::make_unique<Dataset>(view_, options, executor);
    if (try_rescale_rows()) data_ = std::make_unique<Dataset>(view_, options, executor);
  });
  arguments_.centers.reset();
}

// Returns `weights`, or a rescaled copy.
const double* DatasetBinding::rescale_weights(const double* weights) {
  if (weights == nullptr) return nullptr;
  const DenseView view = DenseView::row_major(weights, 1, input_.row_count(), input_.row_count());
  weight_scale_ = choose_underflow_scale(find_max_magnitude(view, kMinSafeWeight), kMinSafeWeight);
  if (weight_scale_ == 1) return weights;
  rescaled_weights_ = copy_scaled(view, weight_scale_);
  return rescaled_weights_.data();
}

// Points `view_` to a rescaled copy and returns true if the rows, and the centers if known, are tiny.
bool DatasetBinding::try_rescale_rows() {
  if (!arguments_.avoid_underflow || !data_->shift_scale().may_underflow || arguments_.is_spherical)
    return false;
  auto* sparse = std::get_if<SparseView>(&view_);
  const DenseView values = sparse != nullptr ? DenseView{sparse->values,      sparse->element_type, 1,
                                                         sparse->entry_count, sparse->entry_count,  1}
                                             : std::get<DenseView>(view_);
  if (values.element_type != ElementType::kFloat64) return false;  // No other type can be that small.
  double max_magnitude = find_max_magnitude(values, kMinSafeMagnitude);
  if (arguments_.centers)
    max_magnitude = std::max(max_magnitude, find_max_magnitude(*arguments_.centers, kMinSafeMagnitude));
  value_scale_ = choose_underflow_scale(max_magnitude, kMinSafeMagnitude);
  if (value_scale_ == 1) return false;
  data_.reset();
  rescaled_values_ = copy_scaled(values, value_scale_);
  if (sparse != nullptr) {
    sparse->values = rescaled_values_.data();
  } else {
    view_ = DenseView::row_major(rescaled_values_.data(), values.row_count, values.column_count,
                                 values.column_count);
  }
  return true;
}

void DatasetBinding::check_cluster_count(Index cluster_count) const {
  const Index max_count = std::min<Index>(row_source().row_count(), std::numeric_limits<Label>::max());
  require(0 < cluster_count && cluster_count <= max_count, "cluster_count must be between 1 and {}, got {}.",
          max_count, cluster_count);
}

Centers DatasetBinding::import_centers(const DenseArg& array, const char* name) const {
  Centers centers = copy_finite_matrix(array, name);
  require(centers.column_count() == row_source().column_count(), "{} has {} columns, but X has {}.", name,
          centers.column_count(), row_source().column_count());
  if (value_scale_ == 1) return centers;
  scale_in_place(centers[0], value_scale_, centers.row_count() * centers.stride());
  if (std::isinf(find_max_magnitude(make_view(centers), kInfinity<double>))) throw_overflow_error(name);
  return centers;
}

Centers DatasetBinding::import_effective_centers(const DenseArg& array) const {
  Centers centers = import_centers(array, "centers");
  return row_source().is_spherical() ? make_effective_centers(row_source().feature_space(), centers)
                                     : std::move(centers);
}

py::array DatasetBinding::export_points(const Matrix<double>& points, bool is_float32) const {
  if (value_scale_ == 1) return copy_to_array(points, is_float32);
  Matrix<double> unscaled = points.copy();
  scale_in_place(unscaled[0], 1 / value_scale_, unscaled.row_count() * unscaled.stride());
  return copy_to_array(unscaled, is_float32);
}

py::array DatasetBinding::export_inertias(std::vector<double> inertias) const {
  for (double& inertia : inertias) inertia = export_inertia(inertia);
  return copy_to_array(inertias);
}

FitResultArrays DatasetBinding::fit(const FitOptionsArg& options,
                                    const std::vector<DenseArg>& initial_centers, const py::object& report) {
  check_cluster_count(options.cluster_count);
  require(initial_centers.empty() || initial_centers.size() == options.rng_seeds.size(),
          "initial_centers has {} matrices, but rng_seeds has {} seeds.", initial_centers.size(),
          options.rng_seeds.size());
  const bool is_float32 = row_source().is_float32();
  FitOptions fit_options{options.cluster_count, options.rng_seeds,  {}, options.use_random_init,
                         options.lloyd,         options.refinement, {}};
  for (const DenseArg& centers : initial_centers)
    fit_options.initial_centers.push_back(import_centers(centers, "init"));
  if (!report.is_none()) {
    fit_options.observer = [&](const Progress& progress) {
      const ScopedGilAcquire gil;
      if (progress.centers == nullptr)
        return report(progress.stage, progress.step, progress.total).cast<bool>();
      return report(progress.stage, progress.step, progress.total, export_inertia(progress.inertia),
                    export_points(*progress.centers, is_float32))
          .cast<bool>();
    };
  }
  FitResult result =
      run([&](const Executor& executor) { return eigenmeans::fit(*data_, fit_options, executor); });
  return {{export_points(result.centers, is_float32), export_inertias(std::move(result.inertia_history)),
           result.nonempty_cluster_count},
          move_to_array(std::move(result.labels)),
          export_inertias(std::move(result.restart_inertias))};
}

Array<Index> DatasetBinding::run_kmeans_plusplus(Index cluster_count, Index trial_count,
                                                 std::uint64_t rng_seed, const py::object& report) {
  check_cluster_count(cluster_count);
  Random random(rng_seed);
  return copy_to_array(run([&](const Executor& executor) {
    return eigenmeans::run_kmeans_plusplus(*data_, cluster_count, trial_count, random, executor,
                                           make_step_observer(report));
  }));
}

Array<Label> DatasetBinding::find_nearest(const DenseArg& centers) {
  const Centers effective_centers = import_effective_centers(centers);
  Array<Label> labels(row_source().row_count());
  Label* out = labels.mutable_data();
  run([&](const Executor& executor) { find_nearest_centers(*data_, effective_centers, out, executor); });
  return labels;
}

Array<Label> DatasetBinding::find_unambiguous_labels(const DenseArg& centers, double min_gap) {
  const Centers effective_centers = import_effective_centers(centers);
  Array<Label> labels(row_source().row_count());
  Label* out = labels.mutable_data();
  run([&](const Executor& executor) {
    eigenmeans::find_unambiguous_labels(*data_, effective_centers, min_gap * value_scale_, out, executor);
  });
  return labels;
}

Array<Label> DatasetBinding::assign_with_cached_bounds(const DenseArg& centers) {
  const Centers next_centers = import_centers(centers, "centers");
  // If this call throws, the partly updated bounds are discarded.
  std::unique_ptr<InMemoryLloyd> lloyd = std::move(cached_assignment_);
  run([&](const Executor& executor) {
    if (lloyd) return lloyd->solver.set_centers(next_centers);
    const LloydOptions options{NearestAssignmentStep::kTypicalIterationCount, /*tolerance=*/0};
    lloyd = std::make_unique<InMemoryLloyd>(std::make_unique<NearestAssignmentStep>(*data_, options),
                                            next_centers, options, executor);
  });
  cached_assignment_ = std::move(lloyd);
  return Array<Label>(row_source().row_count(), cached_assignment_->step->labels());
}

std::pair<Array<Label>, double> DatasetBinding::assign_and_compute_inertia(const DenseArg& centers) {
  const Centers effective_centers = import_effective_centers(centers);
  Array<Label> labels(row_source().row_count());
  Label* out = labels.mutable_data();
  const double inertia = run([&](const Executor& executor) {
    return eigenmeans::assign_and_compute_inertia(*data_, effective_centers, out, executor);
  });
  return {labels, export_inertia(inertia)};
}

double DatasetBinding::compute_inertia(const DenseArg& centers, const Array<Label>& labels) const {
  const Centers effective_centers = import_effective_centers(centers);
  check_labels(labels, row_source().row_count(), centers.row_count);
  return export_inertia(run([&](const Executor& executor) {
    return eigenmeans::compute_inertia(row_source(), labels.data(), effective_centers, executor);
  }));
}

ClusterSummaryArrays DatasetBinding::summarize_clusters(const DenseArg& centers,
                                                        const Array<Label>& labels) const {
  const Centers effective_centers = import_effective_centers(centers);
  check_labels(labels, row_source().row_count(), centers.row_count);
  Centers means = effective_centers.copy();
  std::vector<double> weights(centers.row_count);
  std::vector<double> inertias(centers.row_count);
  run([&](const Executor& executor) {
    const ClusterStatistics statistics(row_source(), labels.data(), effective_centers, executor);
    for (Index c = 0; c < centers.row_count; ++c) {
      if (!statistics.is_empty(c)) statistics.compute_mean(c, means[c]);
      weights[c] = statistics.weight(c) / weight_scale_;
      inertias[c] = statistics.compute_inertia(c, effective_centers[c]);
    }
  });
  return {copy_to_array(weights), export_points(means, /*is_float32=*/false),
          export_inertias(std::move(inertias))};
}

Array<Index> DatasetBinding::find_farthest_rows(const DenseArg& centers, const Array<Label>& labels,
                                                Index count) const {
  const Centers effective_centers = import_effective_centers(centers);
  check_labels(labels, row_source().row_count(), centers.row_count);
  return copy_to_array(run([&](const Executor& executor) {
    return eigenmeans::find_farthest_rows(row_source(), labels.data(), effective_centers, count, executor);
  }));
}

void DatasetBinding::compute_distances(const DenseArg& centers, py::array out) const {
  const Centers effective_centers = import_effective_centers(centers);
  const Index row_count = row_source().row_count();
  dispatch_float_type(row_source().is_float32(), [&](auto type) {
    auto* distances = get_output_pointer<decltype(type)>(out, row_count, centers.row_count);
    run([&](const Executor& executor) {
      compute_distance_matrix(*data_, effective_centers, centers.is_float32(), distances, executor);
      if (value_scale_ == 1) return;
      for (Index i = 0; i < row_count * centers.row_count; ++i) distances[i] /= value_scale_;
    });
  });
}

Array<double> DatasetBinding::compute_silhouettes(const Array<Label>& labels, Index cluster_count,
                                                  bool is_squared, const py::object& report) const {
  check_labels(labels, row_source().row_count(), cluster_count);
  Array<double> silhouettes(row_source().row_count());
  double* out = silhouettes.mutable_data();
  run([&](const Executor& executor) {
    eigenmeans::compute_silhouettes(*data_, labels.data(), cluster_count, is_squared, out, executor,
                                    make_step_observer(report));
  });
  return silhouettes;
}

py::array DatasetBinding::read_rows(const Array<Index>& indices) const {
  check_row_indices(indices, row_source().row_count());
  Matrix<double> values(indices.size(), row_source().column_count());
  row_source().read(indices.data(), indices.size(), values);
  return export_points(values, /*is_float32=*/false);
}

std::optional<Precision> DatasetBinding::get_quantized_precision() const {
  const auto quantized_rows = data_->quantized_rows();
  return quantized_rows ? std::optional(quantized_rows->precision()) : std::nullopt;
}

void bind_dataset(py::module_& module) {
  using namespace py::literals;
  const auto create = [](MatrixArg matrix, OptionalVector weights, bool is_spherical, int threads,
                         Index memory_limit_bytes, std::optional<DenseArg> centers, bool avoid_underflow,
                         OptionalVector shift, OptionalVector factor,
                         std::optional<PlanOverride> plan_override) {
    return std::make_unique<DatasetBinding>(
        std::move(matrix),
        DatasetArgs{std::move(weights), is_spherical, threads, memory_limit_bytes, std::move(centers),
                    avoid_underflow, std::move(shift), std::move(factor), plan_override});
  };
  py::class_<DatasetBinding>(module, "Dataset", py::module_local())
      .def(py::init(create), "matrix"_a, "weights"_a = py::none(), "spherical"_a = false, "threads"_a = 0,
           "memory_limit_bytes"_a = std::numeric_limits<Index>::max(), "centers"_a = py::none(),
           "avoid_underflow"_a = true, "shift"_a = py::none(), "factor"_a = py::none(),
           "plan_override"_a = py::none())
      .def("fit", &DatasetBinding::fit, "options"_a, "initial_centers"_a = py::tuple(),
           "report"_a = py::none())
      .def("run_kmeans_plusplus", &DatasetBinding::run_kmeans_plusplus, "cluster_count"_a, py::kw_only(),
           "trial_count"_a = 0, "rng_seed"_a, "report"_a = py::none())
      .def("find_nearest", &DatasetBinding::find_nearest, "centers"_a)
      .def("find_unambiguous_labels", &DatasetBinding::find_unambiguous_labels, "centers"_a, "min_gap"_a)
      .def("assign_with_cached_bounds", &DatasetBinding::assign_with_cached_bounds, "centers"_a)
      .def("assign_and_compute_inertia", &DatasetBinding::assign_and_compute_inertia, "centers"_a)
      .def("compute_inertia", &DatasetBinding::compute_inertia, "centers"_a, "labels"_a)
      .def("summarize_clusters", &DatasetBinding::summarize_clusters, "centers"_a, "labels"_a)
      .def("find_farthest_rows", &DatasetBinding::find_farthest_rows, "centers"_a, "labels"_a, "count"_a)
      .def("compute_distances", &DatasetBinding::compute_distances, "centers"_a, "out"_a)
      .def("compute_silhouettes", &DatasetBinding::compute_silhouettes, "labels"_a, py::kw_only(),
           "cluster_count"_a, "squared"_a = false, "report"_a = py::none())
      .def("read_rows", &DatasetBinding::read_rows, "indices"_a)
      .def("get_quantized_precision", &DatasetBinding::get_quantized_precision)
      .def_property_readonly("may_underflow", &DatasetBinding::may_underflow);
}

}  // namespace eigenmeans::bindings
