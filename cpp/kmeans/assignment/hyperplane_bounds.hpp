// Lower bounds for a pass that has none from an earlier pass, from the hyperplanes that separate the center
// groups.
//
// For a unit vector u, |x - c| >= |u.x - u.c|. The distance from a row to every center on one side of a split
// is therefore at least the distance from u.x to the edge (the extreme u.c) of that side.
#pragma once

#include "kmeans/assignment/center_groups.hpp"
#include "kmeans/filter/panel_loader.hpp"

namespace eigenmeans {

class HyperplaneBounds {
 public:
  // The limit for bisection. With more columns, nearly every hyperplane is nearer to a row than its nearest
  // center, and prunes nothing.
  static constexpr Index kMaxColumns = 32;

  // `groups.splits` must not be empty. `centers` may have moved since the groups were built.
  HyperplaneBounds(const CenterGroups& groups, const Centers& centers, const ShiftScale& shift_scale,
                   const PanelLoader& source);

  // For the rows of one panel, writes the bounds of group g to lower_bounds + g * stride, and the group with
  // the smallest bound to `initial_groups`. `panel` is scratch space.
  void compute_bounds(const RowList& rows, DensePanel& panel, float* lower_bounds, Index stride,
                      Label* initial_groups) const;

 private:
  struct Edges {
    float low_side_max;   // at least u.c for the centers of the groups before Split::middle
    float high_side_min;  // at most u.c for the centers of the other groups of the split
  };

  const CenterGroups& groups_;
  const ShiftScale& shift_scale_;
  const PanelLoader& source_;
  float error_;         // see ErrorBound::error
  Matrix<float> axes_;  // each of norm at most 1
  Index splits_per_axis_;
  std::vector<Edges> edges_;
};

}  // namespace eigenmeans
