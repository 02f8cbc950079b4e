#include "kmeans/assignment/center_groups.hpp"

#include "kernels/vector_ops.hpp"
#include "kmeans/filter/filter_config.hpp"

namespace eigenmeans {
namespace {

using Projections = std::vector<std::pair<double, Label>>;

// Returns the projection on `axis` and the index of each of the `count` centers in `members`.
Projections project_centers(const double* axis, const Centers& centers, const Label* members, Index count) {
  Projections projections(count);
  for (Index i = 0; i < count; ++i) {
    const double projection = dot(centers[members[i]], axis, centers.column_count());
    projections[i] = {std::isfinite(projection) ? projection : 0, members[i]};
  }
  return projections;
}

// Splits the centers of the groups in `range` into two halves along their direction of largest spread, and
// recurses into each half.
void bisect_groups(const Centers& centers, Range range, CenterGroups& groups) {
  if (range.size() < 2) return;
  const Index d = centers.column_count();
  const Index middle = range.first + range.size() / 2;
  Label* const members = &groups.center_order[range.first * groups.group_size];
  const Index count = groups.position_range(range.end - 1).end - range.first * groups.group_size;
  const Index low_count = (middle - range.first) * groups.group_size;
  double* const axis = groups.axes[static_cast<Index>(groups.splits.size())];
  groups.splits.push_back({range.first, middle, range.end});
  add_scaled(axis, 1, centers[members[0]], d);
  add_scaled(axis, -1, centers[members[count - 1]], d);

  // Balanced 2-means: each iteration sets the axis to the difference between the means of the two sides.
  constexpr int kIterationCount = 4;
  for (int iteration = 1;; ++iteration) {
    Projections projections = project_centers(axis, centers, members, count);
    std::nth_element(projections.begin(), projections.begin() + low_count, projections.end());
    for (Index i = 0; i < count; ++i) members[i] = projections[i].second;
    if (iteration == kIterationCount) break;
    std::fill_n(axis, d, 0.0);
    for (Index i = 0; i < count; ++i)
      add_scaled(axis, 1 / static_cast<double>(i < low_count ? -low_count : count - low_count),
                 centers[members[i]], d);
  }
  bisect_groups(centers, {range.first, middle}, groups);
  bisect_groups(centers, {middle, range.end}, groups);
}

// Sorts the centers by their projection on `axis`. Split i separates group i from all later groups.
void partition_along_axis(const Centers& centers, const double* axis, CenterGroups& groups) {
  groups.axes = Matrix<double>(1, centers.column_count());
  groups.axes.set_row(0, axis);
  Projections projections = project_centers(axis, centers, groups.center_order.data(), centers.row_count());
  std::sort(projections.begin(), projections.end());
  for (Index i = 0; i < centers.row_count(); ++i) groups.center_order[i] = projections[i].second;
  for (Index group = 1; group < groups.group_count; ++group)
    groups.splits.push_back({group - 1, group, groups.group_count});
}

}  // namespace

CenterGroups::CenterGroups(const Centers& centers, Index group_size, PartitionKind kind, const double* axis)
    : kind(kind),
      group_size(group_size),
      group_count(ceil_div(centers.row_count(), group_size)),
      center_order(make_identity_order(centers.row_count())),
      group_of_center(centers.row_count()),
      axes(kind == PartitionKind::kBisection ? group_count - 1 : 0, centers.column_count()) {
  if (kind == PartitionKind::kBisection) bisect_groups(centers, {0, group_count}, *this);
  if (kind == PartitionKind::kAxisPartition && group_count > 1) partition_along_axis(centers, axis, *this);
  for (Index position = 0; position < centers.row_count(); ++position)
    group_of_center[center_order[position]] = static_cast<Label>(position / group_size);
}

}  // namespace eigenmeans
