// The traversals for rows that have no bounds from an earlier pass, and get them from hyperplanes. Both
// search the initial group of a row first, which gives the upper bound that prunes the others.

#include "kmeans/assignment/chunk_search.hpp"
#include "kmeans/common/rows_by_label.hpp"

namespace eigenmeans {

// Starts a search, sets the lower bounds and the initial groups, and returns all rows.
RowList ChunkSearch::compute_hyperplane_bounds() {
  const RowList all_rows = reset_bounds();
  for (Index first = 0; first < all_rows.row_count; first += kPanelRows)
    pass_.hyperplanes->bounds.compute_bounds(all_rows.get_panel(first), scratch_.hyperplane_panel,
                                             bounds_.group_lower_bounds(0) + first, bounds_.stride,
                                             &scratch_.initial_groups[first]);
  return all_rows;
}

// A cell of a bisection has many neighbors, and each row needs different ones. Rows are short, so they are
// loaded again for each group.
bool ChunkSearch::try_run_with_bisection(double max_cycles) {
  HyperplanePass& hyperplanes = *pass_.hyperplanes;
  const double visit_cycles = estimate_visit_cycles(cost_, groups_.group_size);
  if (hyperplanes.min_cycles + hyperplanes.unpruned_group_estimate * visit_cycles > max_cycles &&
      !hyperplanes.is_forced)
    return false;

  compute_hyperplane_bounds();
  const auto filter_each_group = [&](auto get_mask) {
    for (Label group = 0; group < groups_.group_count; ++group) {
      const auto get_group_mask = [&](Index i) { return get_mask(group, i); };
      filter_rows(
          select_rows(chunk_.base_row, chunk_.row_count, scratch_.group_offsets.data(), get_group_mask),
          {group, group + 1});
    }
  };
  const auto is_not_initial = [initial_groups = scratch_.initial_groups.data()](Label group, Index i) {
    return compare_ne_mask(load(initial_groups + i), broadcast(group));
  };
  const auto is_unpruned = [=, bounds = bounds_](Label group, Index i) {
    return is_not_initial(group, i) &
           compare_le_mask(load(bounds.group_lower_bounds(group) + i), load(bounds.upper_bounds + i));
  };
  filter_each_group(
      [=](Label group, Index i) { return is_not_initial(group, i) ^ ((1U << kFloatLanes) - 1); });

  constexpr Index kMaxSampleRows = 256;
  const Index sample_rows = std::min(chunk_.row_count, kMaxSampleRows);
  double unpruned_groups = 0;  // per row
  for (Label group = 0; group < groups_.group_count; ++group) {
    for (Index i = 0; i < sample_rows; i += kFloatLanes)
      unpruned_groups += __builtin_popcount(is_unpruned(group, i));
  }
  unpruned_groups /= static_cast<double>(sample_rows);
  hyperplanes.unpruned_group_estimate = (3 * hyperplanes.unpruned_group_estimate + unpruned_groups) / 4;
  if (unpruned_groups * visit_cycles >= max_cycles) return false;
  filter_each_group(is_unpruned);
  commit_labels();
  return true;
}

// Between parallel hyperplanes, rows with the same initial group need nearly the same groups. They share
// panels, which are loaded once and scored against each group that is unpruned for any of their rows, from
// the initial group outward.
void ChunkSearch::filter_by_axis_partition() {
  const Index group_count = groups_.group_count;
  const Index row_count = compute_hyperplane_bounds().row_count;
  const RowsByLabel sorted(scratch_.initial_groups.data(), row_count, group_count);
  std::int32_t* const offsets = scratch_.group_offsets.data();
  std::copy(sorted.row_indices.begin(), sorted.row_indices.end(), offsets);
  // A RowList is sorted within each panel, and padded.
  for (Index first = 0; first < row_count; first += kPanelRows)
    std::sort(offsets + first, offsets + std::min(row_count, first + kPanelRows));
  std::fill_n(offsets + row_count, kPanelRows, offsets[row_count - 1]);

  filter_panels({chunk_.base_row, offsets, row_count}, group_count,
                [&](const PanelLanes& panel_lanes, auto visit) {
                  const auto visit_if_unpruned = [&](Index group) {
                    unsigned unpruned_mask = 0;
                    for (const RowLanes& lanes : panel_lanes)
                      unpruned_mask |= compare_le_mask(lanes.read(bounds_.group_lower_bounds(group)),
                                                       lanes.read(bounds_.upper_bounds));
                    if (unpruned_mask != 0) visit(group);
                  };
                  const Index initial_group = scratch_.initial_groups[panel_lanes[0][0]];
                  for (Index step = 0; step < group_count; ++step) {
                    if (initial_group + step < group_count) visit_if_unpruned(initial_group + step);
                    if (initial_group - step > 0) visit_if_unpruned(initial_group - step - 1);
                  }
                });
}

}  // namespace eigenmeans
