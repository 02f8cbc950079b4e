#include "kmeans/assignment/assigner.hpp"

namespace eigenmeans {
namespace {

// The exact distances per row that the int8 filter typically leaves on data without distinct clusters.
constexpr double kExactDistancesPerRow = 1.4;
// The fraction of the centers that a panel is typically scored against where an axis partition is chosen.
constexpr double kAxisPartitionVisitFraction = 0.25;
// The fraction of the estimated time of a pass that a precision may lose before it is disabled.
constexpr double kLossAllowanceFraction = 0.05;
// The cycles per vector of rows, outside the filter, in the estimate of the time of a pass.
constexpr double kPassOverheadCycles = 100;

AssignmentProblem describe_problem(const Dataset& data, Index center_count, Index pass_count,
                                   const PrecisionSelector& precision_selector, const Executor& executor) {
  const RowSource& rows = data.row_source();
  const Precision precision = precision_selector.select_precision();
  return {rows.row_count(),
          rows.column_count(),
          center_count,
          pass_count,
          executor.thread_count(),
          data.get_available_bytes(),
          rows.get_min_chunk_rows(),
          rows.panel_loader() != nullptr,
          rows.has_contiguous_rows(),
          precision,
          precision_selector.get_cost(precision),
          precision_selector.get_cost(Precision::kFloat32),
          [&data] { return data.principal_axis().variance_fraction; }};
}

// Upper bounds on the scaled distances that the centers moved.
struct CenterShifts {
  CenterShifts() = default;
  CenterShifts(const std::vector<double>& squared_shifts, const ShiftScale& shift_scale,
               const CenterGroups& groups)
      : per_center(round_up(static_cast<Index>(squared_shifts.size()), 64),
                   0.0F),  // gather() reads up to 64 entries
        per_group(groups.group_count, 0.0F) {
    for (Index c = 0; c < static_cast<Index>(squared_shifts.size()); ++c) {
      // A finite limit avoids infinity - infinity. It still exceeds every lower bound.
      per_center[c] = std::min(shift_scale.to_upper_bound(squared_shifts[c]), kMaxSafeSquaredNorm);
      float& group_shift = per_group[groups.group_of_center[c]];
      group_shift = std::max(group_shift, per_center[c]);
    }
  }

  Buffer<float> per_center;
  Buffer<float> per_group;  // the maximum over the group
};

}  // namespace

Assigner::Assigner(Dataset& data, const Centers& centers, Index pass_count, bool may_end_early, Label* labels,
                   const Executor& executor)
    : data_(data),
      labels_(labels),
      precision_selector_(data, {centers.row_count(), pass_count, kExactDistancesPerRow, may_end_early},
                          executor),
      plan_(plan_assignment(
          describe_problem(data, centers.row_count(), pass_count, precision_selector_, executor),
          data.options().plan_override)),
      groups_(
          centers, plan_.group_size, plan_.partition,
          plan_.partition == PartitionKind::kAxisPartition ? data.principal_axis().direction[0] : nullptr),
      moves_{plan_.chunk_rows, {}},
      scratch_(executor) {
  if (plan_.partition == PartitionKind::kAxisPartition)
    precision_selector_.set_expected_center_count(
        static_cast<Index>(kAxisPartitionVisitFraction * static_cast<double>(centers.row_count())));
  if (pass_count == 1) return;
  const Index chunk_count = ceil_div(data.row_source().row_count(), plan_.chunk_rows);
  moves_.chunks.resize(chunk_count);
  if (plan_.keeps_bounds) bounds_ = Buffer<float>(chunk_count * get_bounds_per_chunk());
  precision_selector_.reserve_memory(bounds_.size() * Index{sizeof(float)});
}

Index Assigner::get_bounds_per_chunk() const {
  return (plan_.group_count + 1) * get_bounds_stride(plan_.chunk_rows);
}

void Assigner::assign(const Centers& centers, const std::vector<double>& squared_shifts,
                      const Executor& executor, const std::function<void(Range)>& on_chunk_labeled) {
  const RowSource& rows = data_.row_source();
  const bool is_first_pass = squared_shifts.empty();
  const bool has_bounds = plan_.keeps_bounds && !is_first_pass;
  const CenterShifts shifts =
      has_bounds ? CenterShifts(squared_shifts, data_.shift_scale(), groups_) : CenterShifts();
  precision_selector_.update_quantized_rows(executor);

  // Only the filter of the first chunk is certain to be needed. A task that needs another builds it serially.
  PerPrecision<std::unique_ptr<DistanceFilter>> filters;
  std::mutex filters_mutex;
  const auto get_filter = [&](Precision precision, bool is_in_task) -> const DistanceFilter& {
    const std::scoped_lock lock(filters_mutex);
    auto& filter = filters[precision];
    if (!filter)
      filter = rows.make_filter({data_.shift_scale(), centers, groups_.center_order, precision,
                                 precision_selector_.get_quantized_rows(precision)},
                                is_in_task ? executor.make_serial() : executor);
    return *filter;
  };
  get_filter(precision_selector_.select_precision(), false);
  std::optional<HyperplanePass> hyperplanes;
  if (plan_.uses_hyperplanes && !has_bounds) {
    hyperplanes.emplace(groups_, centers, data_, plan_);
    if (plan_.partition == PartitionKind::kBisection)
      hyperplanes->float32_filter = &get_filter(Precision::kFloat32, false);
  }

  const auto exact = rows.make_exact_kernels(centers);
  const PassContext pass{data_.shift_scale(),
                         groups_,
                         *exact,
                         rows.estimate_costs(),
                         shifts.per_center.data(),
                         shifts.per_group.data(),
                         hyperplanes ? &*hyperplanes : nullptr,
                         executor};
  const double cycles = static_cast<double>(rows.row_count()) / kFloatLanes *
                        (kPassOverheadCycles + pass.costs.float32().estimate_cycles(centers.row_count()));
  const Index chunk_rows = plan_.chunk_rows;
  precision_selector_.begin_pass(kLossAllowanceFraction * cycles);
  executor.parallel_for(ceil_div(rows.row_count(), chunk_rows), cycles, [&](Index index, int thread) {
    const Index base_row = index * chunk_rows;
    const Chunk chunk{base_row, std::min(chunk_rows, rows.row_count() - base_row), labels_ + base_row,
                      plan_.keeps_bounds ? &bounds_[index * get_bounds_per_chunk()] : nullptr,
                      is_first_pass ? nullptr : &moves_.chunks[index]};
    const Precision precision = precision_selector_.select_precision();
    const DistanceFilter& filter = get_filter(precision, true);
    const WorkCounters work = search_chunk(pass, chunk, filter, precision_selector_.get_cost(precision),
                                           scratch_.get(thread, chunk_rows));
    precision_selector_.record_work(precision, work);
    if (on_chunk_labeled) on_chunk_labeled({base_row, base_row + chunk.row_count});
  });
  precision_selector_.end_pass();
}

void find_nearest_centers(Dataset& data, const Centers& centers, Label* labels, const Executor& executor) {
  Assigner(data, centers, 1, false, labels, executor).assign(centers, {}, executor);
}

}  // namespace eigenmeans
