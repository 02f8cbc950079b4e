#include "kmeans/assignment/hyperplane_bounds.hpp"

#include "kernels/tile.hpp"
#include "kmeans/rows/row_source.hpp"

namespace eigenmeans {

HyperplaneBounds::HyperplaneBounds(const CenterGroups& groups, const Centers& centers,
                                   const ShiftScale& shift_scale, const PanelLoader& source)
    : groups_(groups),
      shift_scale_(shift_scale),
      source_(source),
      error_(source.get_rounding_error(shift_scale)),
      axes_(groups.axes.row_count(), centers.column_count()),
      splits_per_axis_(static_cast<Index>(groups.splits.size()) / axes_.row_count()) {
  const Index d = centers.column_count();
  const double* const origin = shift_scale.origin[0];
  // Per position, a margin for rounding an edge, and a difference from that edge, to float32.
  std::vector<double> rounding_margins(centers.row_count());
  for (Index position = 0; position < centers.row_count(); ++position) {
    const double squared = compute_squared_distance(centers[groups.center_order[position]], origin, d) *
                           shift_scale.scale * shift_scale.scale;
    if (!(squared < kMaxSafeSquaredNorm)) error_ = kInfinity<float>;
    rounding_margins[position] = 8 * kUnitRoundoff * std::sqrt(squared);
  }
  std::vector<double> projections(centers.row_count());
  Matrix<double> axis(1, d);
  const auto project_on_axis = [&](Index i, Range positions) {
    const double normalization = kRoundDownFactor / compute_safe_norm(groups.axes[i], d);
    for (Index j = 0; j < d; ++j)
      axis[0][j] = axes_[i][j] =
          std::isfinite(normalization) ? static_cast<float>(groups.axes[i][j] * normalization) : 0;
    for (Index position = positions.first; position < positions.end; ++position) {
      const double* center = centers[groups.center_order[position]];
      projections[position] = shift_scale.scale * sum_terms(d, [&](Index j) {
                                return (load(center + j) - load(origin + j)) * load(axis[0] + j);
                              });
    }
  };
  for (Index i = 0; i < static_cast<Index>(groups.splits.size()); ++i) {
    const auto [first, middle, end] = groups.splits[i];
    const Range low{groups.position_range(first).first, groups.position_range(middle).first};
    const Range high{low.end, groups.position_range(end - 1).end};
    if (i % splits_per_axis_ == 0) project_on_axis(i / splits_per_axis_, {low.first, high.end});
    double low_side_max = -kInfinity<double>;
    double high_side_min = kInfinity<double>;
    for (Index position = low.first; position < low.end; ++position)
      low_side_max = std::max(low_side_max, projections[position] + rounding_margins[position]);
    for (Index position = high.first; position < high.end; ++position)
      high_side_min = std::min(high_side_min, projections[position] - rounding_margins[position]);
    edges_.push_back({static_cast<float>(low_side_max), static_cast<float>(high_side_min)});
  }
}

// The bound of a range of groups is stored at its first group, and a split propagates it to both sides. The
// bounds are signed, so the smallest one belongs to the group whose cell contains the row.
void HyperplaneBounds::compute_bounds(const RowList& rows, DensePanel& panel, float* lower_bounds,
                                      Index stride, Label* initial_groups) const {
  const Index d = axes_.column_count();
  // For a single axis, dot products are faster than transposing the rows.
  const bool uses_dot_products = axes_.row_count() == 1 && d >= kFloatLanes;
  if (uses_dot_products) source_.load_dot_products(shift_scale_, rows, axes_[0], axes_.stride(), 1, panel);
  if (!uses_dot_products) source_.load_float32(shift_scale_, rows, panel);
  // A bound on the error of a projection. It is infinite for a row that may overflow, and NaN bounds are
  // ignored below.
  const float gamma = compute_gamma(2 * d);
  FloatVector error[kPanelVectors];
  for (Index v = 0; v < kPanelVectors; ++v) {
    error[v] = gamma * sqrt(panel.squared_norm[v]) +
               make_error_bound(panel.squared_norm[v], gamma, broadcast(error_)).error;
    store(lower_bounds + v * kFloatLanes, broadcast(-kInfinity<float>));
  }
  const auto apply_splits = [&](Index axis, Index v, FloatVector projection) {
    for (Index i = axis * splits_per_axis_; i < (axis + 1) * splits_per_axis_; ++i) {
      const CenterGroups::Split& split = groups_.splits[i];
      float* const low = lower_bounds + split.first * stride + v * kFloatLanes;
      const FloatVector parent_bound = load(low);
      // `max` ignores a NaN in its first argument, which results from a row or center that overflows.
      store(low, max(projection - error[v] - edges_[i].low_side_max, parent_bound));
      store(lower_bounds + split.middle * stride + v * kFloatLanes,
            max(edges_[i].high_side_min - projection - error[v], parent_bound));
    }
  };
  if (uses_dot_products) {
    for (Index v = 0; v < kPanelVectors; ++v) apply_splits(0, v, load(&panel.values[v * kFloatLanes]));
  } else {
    const BroadcastOperand<float> axes{axes_[0], axes_.stride(), 1};
    for_each_tile<4>(axes_.row_count(), [&](Index first, auto size) {
      compute_tile<size, kPanelVectors>(
          axes.at_row(first), panel.values.data(), kPanelRows, d, [](Index, Index) { return FloatVector{}; },
          MultiplyAdd{},
          [&](Index m, Index v, FloatVector projection) { apply_splits(first + m, v, projection); });
    });
  }
  for (Index v = 0; v < kPanelVectors; ++v) {
    FloatVector min_bound = load(lower_bounds + v * kFloatLanes);
    IntVector nearest_group{};
    for (Label group = 1; group < groups_.group_count; ++group) {
      const FloatVector bound = load(lower_bounds + group * stride + v * kFloatLanes);
      nearest_group = bound < min_bound ? broadcast(group) : nearest_group;
      min_bound = min(bound, min_bound);
    }
    store(initial_groups + v * kFloatLanes, nearest_group);
  }
}

}  // namespace eigenmeans
