// The Python class Dataset. _core.pyi documents its methods.
#pragma once

#include "bindings/kmeans_types.hpp"
#include "bindings/module.hpp"

namespace eigenmeans::bindings {

// The keyword arguments of the constructor.
struct DatasetArgs {
  OptionalVector weights;
  bool is_spherical = false;
  int threads = 0;
  Index memory_limit_bytes = std::numeric_limits<Index>::max();
  std::optional<DenseArg> centers;
  bool avoid_underflow = true;
  OptionalVector shift;
  OptionalVector factor;
  std::optional<PlanOverride> plan_override;
};

// Owns a Dataset and the arrays that it reads. Tiny rows or weights are replaced by a rescaled copy. All
// methods take and return values in the original units.
class DatasetBinding {
 public:
  DatasetBinding(MatrixArg input, DatasetArgs arguments);

  FitResultArrays fit(const FitOptionsArg& options, const std::vector<DenseArg>& initial_centers,
                      const py::object& report);
  Array<Index> run_kmeans_plusplus(Index cluster_count, Index trial_count, std::uint64_t rng_seed,
                                   const py::object& report);

  Array<Label> find_nearest(const DenseArg& centers);
  Array<Label> find_unambiguous_labels(const DenseArg& centers, double min_gap);
  Array<Label> assign_with_cached_bounds(const DenseArg& centers);
  std::pair<Array<Label>, double> assign_and_compute_inertia(const DenseArg& centers);

  double compute_inertia(const DenseArg& centers, const Array<Label>& labels) const;
  ClusterSummaryArrays summarize_clusters(const DenseArg& centers, const Array<Label>& labels) const;
  Array<Index> find_farthest_rows(const DenseArg& centers, const Array<Label>& labels, Index count) const;
  void compute_distances(const DenseArg& centers, py::array out) const;
  Array<double> compute_silhouettes(const Array<Label>& labels, Index cluster_count, bool is_squared,
                                    const py::object& report) const;
  py::array read_rows(const Array<Index>& indices) const;

  std::optional<Precision> get_quantized_precision() const;
  bool may_underflow() const { return value_scale_ != 1 || data_->shift_scale().may_underflow; }

 private:
  const RowSource& row_source() const { return data_->row_source(); }

  template <class F>
  std::invoke_result_t<F, const Executor&> run(F work) const {
    return run_without_gil(view_, arguments_.threads, work);
  }

  const double* rescale_weights(const double* weights);
  bool try_rescale_rows();
  void check_cluster_count(Index cluster_count) const;

  // Conversions between the original units and those of `data_`.
  Centers import_centers(const DenseArg& array, const char* name) const;
  Centers import_effective_centers(const DenseArg& array) const;
  py::array export_points(const Matrix<double>& points, bool is_float32) const;
  double export_inertia(double inertia) const {
    return inertia / value_scale_ / value_scale_ / weight_scale_;
  }
  py::array export_inertias(std::vector<double> inertias) const;

  MatrixArg input_;
  DatasetArgs arguments_;
  MatrixView view_;
  double value_scale_ = 1;
  double weight_scale_ = 1;
  Buffer<double> rescaled_values_;
  Buffer<double> rescaled_weights_;
  std::unique_ptr<Dataset> data_;
  std::unique_ptr<InMemoryLloyd> cached_assignment_;  // of assign_with_cached_bounds()
};

}  // namespace eigenmeans::bindings
