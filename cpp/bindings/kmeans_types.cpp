#include "bindings/kmeans_types.hpp"

#include "bindings/module.hpp"

namespace eigenmeans::bindings {
namespace {

// All types are module-local, because one process can load the modules of several SIMD levels.
void bind_kmeans_enums(py::module_& module) {
  py::enum_<EmptyClusterPolicy>(module, "EmptyClusterPolicy", py::module_local())
      .value("RESEED", EmptyClusterPolicy::kReseed)
      .value("DROP", EmptyClusterPolicy::kDrop)
      .value("KEEP", EmptyClusterPolicy::kKeep);
  py::enum_<RefinementMode>(module, "RefinementMode", py::module_local())
      .value("NONE", RefinementMode::kNone)
      .value("BUDGETED", RefinementMode::kBudgeted)
      .value("THOROUGH", RefinementMode::kThorough);
  py::enum_<Precision>(module, "Precision", py::module_local())
      .value("FLOAT32", Precision::kFloat32)
      .value("INT16", Precision::kInt16)
      .value("INT8", Precision::kInt8);
  py::enum_<PartitionKind>(module, "PartitionKind", py::module_local())
      .value("NONE", PartitionKind::kNone)
      .value("BISECTION", PartitionKind::kBisection)
      .value("AXIS_PARTITION", PartitionKind::kAxisPartition);
}

PlanOverride make_plan_override(std::optional<Precision> precision, Index group_size,
                                PartitionKind partition) {
  require(group_size >= 0, "group_size must be at least 0, got {}.", group_size);
  return {precision, group_size, partition};
}

LloydOptions make_lloyd_options(Index max_iterations, double tolerance, EmptyClusterPolicy policy) {
  require(max_iterations > 0, "max_iter must be at least 1, got {}.", max_iterations);
  require(tolerance >= 0, "tol must be at least 0, got {}.", tolerance);
  return {max_iterations, tolerance, policy};
}

FitOptionsArg make_fit_options(Index cluster_count, std::vector<std::uint64_t> rng_seeds,
                               bool use_random_init, const LloydOptions& lloyd, RefinementMode refinement) {
  require(!rng_seeds.empty(), "rng_seeds must have one seed per restart, got none.");
  return {cluster_count, std::move(rng_seeds), use_random_init, lloyd, refinement};
}

}  // namespace

void bind_kmeans_types(py::module_& module) {
  using namespace py::literals;
  bind_kmeans_enums(module);
  py::class_<PlanOverride>(module, "PlanOverride", py::module_local())
      .def(py::init(&make_plan_override), py::kw_only(), "precision"_a = py::none(), "group_size"_a = 0,
           "partition"_a = PartitionKind::kNone);
  py::class_<LloydOptions>(module, "LloydOptions", py::module_local())
      .def(py::init(&make_lloyd_options), "max_iter"_a, "tol"_a, "empty_cluster"_a);
  py::class_<FitOptionsArg>(module, "FitOptions", py::module_local())
      .def(py::init(&make_fit_options), "cluster_count"_a, "rng_seeds"_a, "use_random_init"_a, "lloyd"_a,
           "refinement"_a);
  py::class_<LloydResultArrays>(module, "LloydResult", py::module_local())
      .def_readonly("centers", &LloydResultArrays::centers)
      .def_readonly("inertia_history", &LloydResultArrays::inertia_history)
      .def_readonly("nonempty_cluster_count", &LloydResultArrays::nonempty_cluster_count);
  py::class_<FitResultArrays, LloydResultArrays>(module, "FitResult", py::module_local())
      .def_readonly("labels", &FitResultArrays::labels)
      .def_readonly("restart_inertias", &FitResultArrays::restart_inertias);
  py::class_<ClusterSummaryArrays>(module, "ClusterSummary", py::module_local())
      .def_readonly("weights", &ClusterSummaryArrays::weights)
      .def_readonly("means", &ClusterSummaryArrays::means)
      .def_readonly("inertias", &ClusterSummaryArrays::inertias);
}

}  // namespace eigenmeans::bindings
