#include "kmeans/assignment/score_matrix.hpp"

namespace eigenmeans {

void compute_score_matrix(const Dataset& data, const Centers& centers, const Executor& executor,
                          const std::function<void(const ScoreBlock&)>& visit) {
  const RowSource& rows = data.row_source();
  const Index k = centers.row_count();
  const auto filter = rows.make_filter({data.shift_scale(), centers, make_identity_order(k)}, executor);
  const double cycles =
      (rows.estimate_costs().float32().estimate_cycles(k) + static_cast<double>(2 * k)) / kFloatLanes;
  PerThread<Panel> panels(executor);
  executor.parallel_for_blocks(rows.row_count(), kPanelRows, cycles, [&](Range range, int thread) {
    const Index base = range.first;
    const Index count = range.size();
    Buffer<std::int32_t> offsets(get_row_list_capacity(count));
    Buffer<ScoreBuffer> score_blocks(ceil_div(k, kCenterBlockSize));
    Panel& panel = panels.get(thread);
    const RowList all_rows = select_all_rows(base, count, offsets.data());
    for (Index first = 0; first < count; first += kPanelRows) {
      filter->load_panel(all_rows.get_panel(first), panel);
      for (Index c = 0; c < k; c += kCenterBlockSize)
        filter->compute_scores(panel, c, std::min(kCenterBlockSize, k - c),
                               score_blocks[c / kCenterBlockSize]);
      for (Index v = 0, row = first; v < kPanelVectors && row < count; ++v, row += kFloatLanes) {
        visit({base + row, std::min(kFloatLanes, count - row), panel.get_error_bound(v),
               reinterpret_cast<const FloatVector*>(score_blocks.data()) + v});
      }
    }
  });
}

void find_unambiguous_labels(const Dataset& data, const Centers& centers, double min_gap, Label* labels,
                             const Executor& executor) {
  const auto k = static_cast<Label>(centers.row_count());
  const float scaled_gap = data.shift_scale().to_upper_bound(min_gap * min_gap);
  compute_score_matrix(data, centers, executor, [&](const ScoreBlock& scored) {
    FloatVector best = broadcast(kInfinity<float>);
    FloatVector second = best;
    IntVector nearest{};
    for (Label c = 0; c < k; ++c) {
      nearest = scored[c] < best ? broadcast(c) : nearest;
      second = min(second, max(best, scored[c]));
      best = min(best, scored[c]);
    }
    const FloatVector threshold =
        scored.error_bound.to_score_threshold(scored.error_bound.upper_bound(best) + scaled_gap);
    nearest = second > threshold ? nearest : broadcast(Label{-1});
    for (Index lane = 0; lane < scored.row_count; ++lane) labels[scored.first_row + lane] = nearest[lane];
  });
}

}  // namespace eigenmeans
