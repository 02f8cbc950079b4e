// Finds the nearest center of each row of one chunk: bounds prune groups, a distance filter prunes centers,
// and exact distances resolve the near-ties.
//
// Each row has an upper bound on the distance to its center, and for each group a lower bound on the distance
// to the other centers of that group (Ding et al., Yinyang K-means, 2015). A group whose lower bound exceeds
// the upper bound contains neither the nearest center nor one that ties with it.
#pragma once

#include "kmeans/assignment/candidate_list.hpp"

namespace eigenmeans {

// The stride, in floats, between the arrays of bounds of a chunk. The extra vector keeps the bounds of
// different groups from mapping to the same cache sets.
inline Index get_bounds_stride(Index chunk_rows) {
  return round_up(chunk_rows, 2 * kFloatLanes) + kFloatLanes;
}

// The buffers that one thread reuses for all chunks of at most `chunk_rows` rows.
struct SearchScratch {
  explicit SearchScratch(Index chunk_rows);

  Index stride;
  Buffer<float> bounds;  // for a chunk that stores no bounds between passes
  Buffer<Label> labels;
  Buffer<Label> initial_groups;         // per row, the group with the smallest hyperplane bound
  Buffer<float> min_lower_bounds;       // per row, the minimum over the groups
  Buffer<std::int32_t> active_offsets;  // the rows that have an unpruned group
  Buffer<std::int32_t> group_offsets;   // the rows to filter next
  CandidateList candidates;
  Panel panel;
  DensePanel hyperplane_panel;
  Buffer<ScoreBuffer> scores;  // of the centers of one group
};

// Updates the labels, bounds and moves of `chunk`. Returns the work that `filter`, whose cost is `cost`, has
// done.
WorkCounters search_chunk(const PassContext& pass, const Chunk& chunk, const DistanceFilter& filter,
                          FilterCost cost, SearchScratch& scratch);

// One search of one chunk with one filter: the implementation of search_chunk().
class ChunkSearch {
 public:
  ChunkSearch(const PassContext& pass, const Chunk& chunk, const DistanceFilter& filter, FilterCost cost,
              SearchScratch& scratch);

  WorkCounters run();
  // Searches with the hyperplanes of a bisection. Returns false, with the labels of the chunk unchanged, if
  // the groups that they do not prune would take more than `max_cycles` per vector of rows.
  bool try_run_with_bisection(double max_cycles);

 private:
  RowList reset_bounds();
  std::pair<RowList, Index> update_bounds();
  RowList select_unpruned_rows(const float* lower_bounds, std::int32_t* list) const;
  RowList compute_hyperplane_bounds();

  // The traversals: the orders in which rows and groups reach the filter.
  void filter_active_rows(const RowList& active, Index unpruned_count);
  void filter_by_axis_partition();
  void filter_rows(const RowList& rows, Range groups);

  // The loop of every traversal. Loads each panel of `rows` once, and calls for_each_group(lanes, visit).
  // That calls visit(group) for the groups of the panel, at most `max_group_count`, in visiting order.
  template <class F>
  void filter_panels(const RowList& rows, Index max_group_count, F for_each_group) {
    Index visit_count = 0;  // pairs of a row and a group
    for (Index first = 0; first < rows.row_count; first += kPanelRows) {
      const RowList panel_rows = rows.get_panel(first);
      load_panel(panel_rows, max_group_count);
      const PanelLanes lanes = {RowLanes(panel_rows, 0), RowLanes(panel_rows, 1)};
      for_each_group(lanes, [&](Index group) {
        filter_group(lanes, group);
        visit_count += panel_rows.row_count;
      });
    }
    work_.load_count += static_cast<double>(rows.row_count) / kFloatLanes;
    work_.score_count += static_cast<double>(visit_count * groups_.group_size) / kFloatLanes;
  }

  using PanelLanes = RowLanes[kPanelVectors];
  void load_panel(const RowList& rows, Index max_group_count);
  void filter_group(const PanelLanes& lanes, Index group);
  FloatVector collect_candidates(const RowLanes& lanes, Index vector_index, unsigned ambiguous_mask,
                                 FloatVector upper_bound, IntVector best_offset, Range positions);
  void commit_labels();

  const PassContext& pass_;
  const CenterGroups& groups_;
  const Chunk chunk_;
  const DistanceFilter& filter_;
  const FilterCost cost_;
  SearchScratch& scratch_;
  const ChunkBounds bounds_;
  WorkCounters work_;
};

}  // namespace eigenmeans
