// Lloyd's algorithm on rows that only Python can reach, such as the blocks of a Dask collection.

#include "bindings/kmeans_types.hpp"
#include "bindings/module.hpp"
#include "kernels/vector_ops.hpp"
#include "kmeans/lloyd/lloyd_solver.hpp"

namespace eigenmeans::bindings {
namespace {

// Delegates to a Python object with the RemoteRows protocol of _core.pyi. The GIL is held throughout.
class RemoteAssignmentStep final : public AssignmentStep, ClusterSummary {
 public:
  RemoteAssignmentStep(py::object rows, FeatureSpace space) : rows_(std::move(rows)), space_(space) {}

  FeatureSpace feature_space() const override { return space_; }
  const ClusterSummary& clusters() const override { return *this; }

  void assign(const Centers& centers, const Centers& effective_centers,
              const std::vector<double>& /*squared_shifts*/, const Executor& /*executor*/) override {
    const py::object summary = rows_.attr("assign_and_summarize")(copy_to_array(centers, space_.is_float32));
    weights_ = summary.attr("weights").cast<std::vector<double>>();
    means_ = copy_finite_matrix(DenseArg::from(summary.attr("means")), "the cluster means");
    inertias_ = summary.attr("inertias").cast<std::vector<double>>();
    effective_centers_ = &effective_centers;
  }

  Matrix<double> find_reseed_rows(const Centers& next_centers, Index requested_count,
                                  const Executor& /*executor*/) override {
    const py::array rows =
        rows_.attr("find_reseed_rows")(copy_to_array(next_centers, space_.is_float32), requested_count);
    return rows.size() > 0 ? copy_finite_matrix(DenseArg::from(rows), "the reseed rows") : Matrix<double>();
  }

 private:
  bool is_empty(Index c) const override { return weights_[c] == 0; }
  double weight(Index c) const override { return weights_[c]; }
  void compute_mean(Index c, double* out) const override {
    std::copy_n(means_[c], means_.column_count(), out);
  }

  // inertia about a point = inertia about the center + W (|mean - point|^2 - |mean - center|^2)
  double compute_inertia(Index c, const double* point) const override {
    const double* center = (*effective_centers_)[c];
    if (is_empty(c) || point == center) return inertias_[c];
    const auto compute_mean_offset = [&](const double* reference) {
      return compute_squared_distance(means_[c], reference, means_.column_count());
    };
    return std::max(0.0, inertias_[c] - weights_[c] * compute_mean_offset(center)) +
           weights_[c] * compute_mean_offset(point);
  }

  py::object rows_;
  FeatureSpace space_;
  const Centers* effective_centers_ = nullptr;
  std::vector<double> weights_;
  Matrix<double> means_;
  std::vector<double> inertias_;  // about `effective_centers_`
};

LloydResultArrays run_remote_lloyd(const py::object& rows, const DenseArg& initial_centers, bool is_float32,
                                   bool is_spherical, const LloydOptions& options,
                                   const py::object& should_stop) try {
  RemoteAssignmentStep step(rows, {initial_centers.column_count, is_float32, is_spherical});
  LloydSolver solver(step, copy_finite_matrix(initial_centers, "init"), options, Executor(1));
  const std::vector<double> inertia_history = solver.run([&](const std::vector<double>& inertias) {
    return should_stop(inertias.size(), inertias.back(), copy_to_array(solver.centers(), is_float32))
        .cast<bool>();
  });
  return {copy_to_array(solver.centers(), is_float32), copy_to_array(inertia_history),
          solver.count_nonempty_clusters()};
} catch (const NonFiniteError&) {
  throw_overflow_error("X");
}

}  // namespace

void bind_remote_assignment_step(py::module_& module) {
  using namespace py::literals;
  module.def("run_remote_lloyd", &run_remote_lloyd, "rows"_a, "initial_centers"_a, py::kw_only(),
             "is_float32"_a, "spherical"_a, "options"_a, "should_stop"_a);
}

}  // namespace eigenmeans::bindings
