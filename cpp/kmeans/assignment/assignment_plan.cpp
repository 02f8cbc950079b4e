// All cycle counts are per vector of rows unless stated otherwise. The constants are empirical.
#include "kmeans/assignment/assignment_plan.hpp"

#include "kmeans/assignment/chunk_size.hpp"
#include "kmeans/assignment/hyperplane_bounds.hpp"

namespace eigenmeans {
namespace {

constexpr Index kMaxGroupCount = 256;    // limits the bounds to 1 KiB per row
constexpr Index kGroupSizeMultiple = 8;  // the maximum center count of a register tile
constexpr Index kMinBoundedGroupSize = 16;
constexpr Index kBoundBytes = sizeof(float);

class AssignmentPlanner {
 public:
  AssignmentPlanner(const AssignmentProblem& problem, const PlanOverride& plan_override)
      : problem_(problem),
        override_(plan_override),
        center_count_(problem.center_count),
        chunk_rows_(choose_chunk_rows(problem.row_count, problem.column_count, center_count_,
                                      problem.min_chunk_rows)),
        // The minimum is one upper and one lower bound per row.
        keeps_bounds_(problem.pass_count > 1 &&
                      problem.available_bytes >= 2 * kBoundBytes * problem.row_count) {}

  AssignmentPlan make_plan() const {
    constexpr double kEdgeCyclesPerCenter = 100;  // the constructor of HyperplaneBounds
    const auto [partition, group_size] = choose_partition();
    const bool uses_hyperplanes =
        problem_.has_panel_loader && center_count_ > group_size &&
        (partition == PartitionKind::kAxisPartition ||
         (partition == PartitionKind::kBisection &&
          may_bisection_be_faster(group_size, kEdgeCyclesPerCenter * static_cast<double>(center_count_))));
    return {problem_.precision,
            chunk_rows_,
            group_size,
            ceil_div(center_count_, group_size),
            partition,
            keeps_bounds_,
            uses_hyperplanes,
            estimate_bisection_cycles(group_size, 0),
            estimate_unpruned_groups()};
  }

 private:
  // Returns the partition kind and the group size.
  std::pair<PartitionKind, Index> choose_partition() const {
    const Index group_size = choose_group_size();
    if (override_.partition != PartitionKind::kNone) return {override_.partition, group_size};
    if (keeps_bounds_) {
      // An axis partition can speed up the first pass, but a bisection prunes better in all later ones.
      const bool uses_axis = problem_.pass_count == 2 && !may_bisection_be_faster(group_size, 0) &&
                             is_axis_partition_faster(group_size);
      return {uses_axis ? PartitionKind::kAxisPartition : PartitionKind::kBisection, group_size};
    }
    // Without bounds, a partition is useful only for its hyperplanes. A row then costs time for each group,
    // and for each center of the few groups that it visits. With r as the ratio of the two costs, the sum is
    // minimal at a group size of sqrt(r k).
    const auto get_balanced_size = [&](Index cost_ratio) {
      return round_up(std::max<Index>(std::lround(std::sqrt(cost_ratio * center_count_)),
                                      center_count_ / kMaxGroupCount + 1),
                      kGroupSizeMultiple);
    };
    constexpr Index kBisectionCostRatio = 12;
    constexpr Index kAxisCostRatio = 1;
    constexpr double kSplitCyclesPerCenter = 200;  // serial, for each level of the bisection
    const Index bisection_size = get_balanced_size(kBisectionCostRatio);
    const double setup_cycles = kSplitCyclesPerCenter * std::log2(ceil_div(center_count_, bisection_size)) *
                                static_cast<double>(center_count_) / static_cast<double>(problem_.pass_count);
    if (may_bisection_be_faster(bisection_size, setup_cycles))
      return {PartitionKind::kBisection, bisection_size};
    const Index axis_size = get_balanced_size(kAxisCostRatio);
    if (is_axis_partition_faster(axis_size)) return {PartitionKind::kAxisPartition, axis_size};
    return {PartitionKind::kNone, group_size};
  }

  Index choose_group_size() const {
    if (override_.group_size > 0) return std::min(center_count_, override_.group_size);
    // Without bounds, groups only limit the second scan of the scores after a near-tie, which is most
    // frequent with int8.
    Index group_count = ceil_div(
        center_count_, problem_.precision == Precision::kInt8 ? kCenterBlockSize : 4 * kCenterBlockSize);
    if (keeps_bounds_) {
      const Index max_group_count = problem_.available_bytes / (kBoundBytes * problem_.row_count) - 1;
      group_count = std::min(max_group_count, choose_bounded_group_count());
    }
    return std::min(center_count_,
                    round_up(ceil_div(center_count_, std::clamp<Index>(group_count, 1, kMaxGroupCount)),
                             kGroupSizeMultiple));
  }

  // Smaller groups prune more centers, but each group costs a row one more bound and possibly one more load.
  Index choose_bounded_group_count() const {
    constexpr double kScoreToOverheadRatio = 1.5;  // of the time spent on one group
    constexpr double kMaxSizeForTwoGroups = 24;  // with cheaper centers, two groups cost more than they prune
    constexpr Index kCheapGroupCount = 6;        // costs little more than the overhead of having several
    constexpr Index kRegroupingCyclesPerRow = 19;
    const FilterCost cost = problem_.filter_cost;
    const double ideal_size = std::max<double>(
        kMinBoundedGroupSize,
        kScoreToOverheadRatio * (cost.load_cycles + kSearchOverheadCycles) / cost.score_cycles);
    const Index ideal_count = std::lround(static_cast<double>(center_count_) / ideal_size);
    const bool are_groups_faster = ideal_count > (ideal_size > kMaxSizeForTwoGroups ? 2 : 1);
    if (!problem_.has_panel_loader) return are_groups_faster ? ideal_count : 1;
    const Index group_count =
        std::max(ideal_count,
                 std::min(kCheapGroupCount, center_count_ / std::max(kMinBoundedGroupSize, 2 * kFloatLanes)));
    if (are_groups_faster) return group_count;
    // If one axis has most of the variance, few rows are near a second group, so fewer centers justify
    // groups.
    const bool does_scoring_dominate = static_cast<double>(center_count_) * cost.score_cycles >
                                       2 * (cost.load_cycles + kRegroupingCyclesPerRow * kFloatLanes);
    return group_count > 1 && does_scoring_dominate && problem_.get_principal_variance_fraction() > 0.5
               ? group_count
               : 1;
  }

  // An optimistic estimate of the groups, other than the initial one, that a bisection does not prune for a
  // row. The search corrects it with measurements.
  double estimate_unpruned_groups() const {
    return std::min(static_cast<double>(problem_.column_count) / 2, 3.5);
  }

  // The hyperplane bounds, plus the visits to the initial group and to `unpruned_groups` others.
  double estimate_bisection_cycles(Index group_size, double unpruned_groups) const {
    constexpr double kSplitOverheadCycles = 15;  // in addition to the projection on the normal
    const auto group_count = static_cast<double>(ceil_div(center_count_, group_size));
    // Each group has two partly filled panels per chunk: one of initial visits and one of later visits.
    const double padding_visits = group_count * kPanelRows / static_cast<double>(chunk_rows_);
    return problem_.float32_cost.load_cycles +
           group_count * (static_cast<double>(problem_.column_count) / 2 + kSplitOverheadCycles) +
           (1 + unpruned_groups + padding_visits) * estimate_visit_cycles(problem_.float32_cost, group_size);
  }

  // Converts the cycles of a serial step, during which all threads wait, to cycles per vector of rows.
  double amortize_serial_cycles(double cycles) const {
    return cycles * problem_.thread_count * kFloatLanes / static_cast<double>(problem_.row_count);
  }

  // Whether the hyperplanes of a bisection could be faster than scoring every center, including
  // `setup_cycles` of serial work.
  bool may_bisection_be_faster(Index group_size, double setup_cycles) const {
    if (!problem_.has_panel_loader || center_count_ <= group_size) return false;
    if (override_.partition != PartitionKind::kNone) return true;
    if (override_.precision || problem_.column_count > HyperplaneBounds::kMaxColumns) return false;
    return estimate_bisection_cycles(group_size, estimate_unpruned_groups()) +
               amortize_serial_cycles(setup_cycles) <
           estimate_visit_cycles(problem_.filter_cost, center_count_);
  }

  // The same for parallel hyperplanes normal to the principal axis, which has the fraction s of the variance.
  // A row is about as far from its nearest center as from that axis. If rows and centers are Gaussian along
  // the axis, the fraction of the centers that is not pruned is
  //   erf(sqrt((1 - s) / (4 s))).
  bool is_axis_partition_faster(Index group_size) const {
    constexpr double kMinSpeedup = 1.3;            // a margin, since this traversal has no fallback
    constexpr double kMaxVarianceFraction = 0.95;  // if even this is too low, the estimate is not computed
    constexpr double kRowSortCycles = 200;
    constexpr double kGroupTestCycles = 25;
    constexpr Index kStridedReadCycles = 5;       // per value, to read noncontiguous rows out of order
    constexpr Index kSetupCyclesPerCenter = 150;  // serial, plus one per column
    constexpr Index kAxisEstimateCenterEquivalents = 100;  // the cost of PrincipalAxisEstimate, in centers
    if (!problem_.has_panel_loader || override_.precision) return false;
    const Index d = problem_.column_count;
    const auto group_count = static_cast<double>(ceil_div(center_count_, group_size));
    const auto setup_cycles =
        static_cast<double>((center_count_ + kAxisEstimateCenterEquivalents) * (kSetupCyclesPerCenter + d));
    const Index strided_cycles = problem_.has_contiguous_rows ? 0 : kStridedReadCycles * kFloatLanes * d;
    const double overhead_cycles = problem_.float32_cost.load_cycles + static_cast<double>(strided_cycles) +
                                   kRowSortCycles + kGroupTestCycles * group_count +
                                   amortize_serial_cycles(setup_cycles);
    const auto is_faster_at = [&](double s) {
      const Index visit_count = std::lround(1.5 + group_count * std::erf(std::sqrt((1 - s) / (4 * s))));
      return kMinSpeedup *
                 (overhead_cycles + estimate_visit_cycles(problem_.filter_cost, group_size, visit_count)) <
             estimate_visit_cycles(problem_.filter_cost, center_count_);
    };
    return is_faster_at(kMaxVarianceFraction) && is_faster_at(problem_.get_principal_variance_fraction());
  }

  const AssignmentProblem& problem_;
  const PlanOverride& override_;
  Index center_count_;
  Index chunk_rows_;
  bool keeps_bounds_;
};

}  // namespace

AssignmentPlan plan_assignment(const AssignmentProblem& problem, const PlanOverride& plan_override) {
  return AssignmentPlanner(problem, plan_override).make_plan();
}

std::string describe_plan(const AssignmentPlan& plan) {
  constexpr PerPrecision<const char*> kPrecisionNames{{"float32", "int16", "int8"}};
  constexpr const char* kPartitionNames[] = {"no partition", "bisection", "axis partition"};
  return kPrecisionNames[plan.initial_precision] + (", " + std::to_string(plan.chunk_rows)) +
         " rows per chunk, " + std::to_string(plan.group_count) + " groups of " +
         std::to_string(plan.group_size) + ", " + kPartitionNames[static_cast<int>(plan.partition)] +
         (plan.keeps_bounds ? ", bounds" : "") + (plan.uses_hyperplanes ? ", hyperplanes" : "");
}

}  // namespace eigenmeans
