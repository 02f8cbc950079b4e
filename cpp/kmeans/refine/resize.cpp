#include "kmeans/refine/resize.hpp"

#include <algorithm>
#include <vector>

#include "base/argsort.hpp"
#include "kmeans/refine/merge_candidates.hpp"
#include "kmeans/refine/split_candidates.hpp"

namespace eigenmeans {

void resize_clustering(InMemoryLloyd& lloyd, Index k, Random& random) {
  const Index d = lloyd.solver.centers().column_count();
  while (lloyd.solver.centers().row_count() > k) {
    const MergeCandidates merges = find_merge_candidates(lloyd);
    const Index source = argsort(merges.loss)[0];
    Centers merged = lloyd.solver.centers().copy();
    merge_centers(merges, source, merged);
    Centers remaining(merged.row_count() - 1, d);
    for (Index c = 0; c < remaining.row_count(); ++c) remaining.set_row(c, merged[c < source ? c : c + 1]);
    lloyd.solver.set_centers(remaining);
  }
  while (lloyd.solver.centers().row_count() < k) {
    // Each round splits at most a quarter of the clusters, so that a cluster can be split repeatedly.
    const Index previous_count = lloyd.solver.centers().row_count();
    const Index added_count = std::min(k - previous_count, ceil_div(previous_count, 4));
    const SplitCandidates splits = find_split_candidates(lloyd, 12 + 4 * added_count, 0, random);
    const std::vector<Index> order = argsort(splits.gain);
    Centers enlarged(previous_count + added_count, d);
    for (Index c = 0; c < previous_count; ++c) enlarged.set_row(c, lloyd.solver.centers()[c]);
    for (Index i = 0; i < added_count; ++i) {
      const Index c = order[previous_count - 1 - i];
      // The center of a cluster that cannot be split is duplicated. The duplicate is empty and gets reseeded.
      if (splits.gain[c] > 0) enlarged.set_row(c, splits.child_centers[2 * c]);
      enlarged.set_row(previous_count + i,
                       splits.gain[c] > 0 ? splits.child_centers[2 * c + 1] : enlarged[c]);
    }
    lloyd.solver.set_centers(enlarged);
  }
}

}  // namespace eigenmeans
