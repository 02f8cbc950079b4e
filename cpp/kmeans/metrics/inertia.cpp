#include "kmeans/metrics/inertia.hpp"

#include <numeric>

#include "kmeans/assignment/assigner.hpp"

namespace eigenmeans {
namespace {

// Accumulates the inertia per block of rows, so that the total does not depend on the thread count.
class BlockInertias {
 public:
  static constexpr Index kMaxBatchRows = 512;  // rows per call of the exact kernel

  BlockInertias(const RowSource& rows, const Label* labels, const Centers& centers, Index block_rows)
      : rows_(rows),
        labels_(labels),
        exact_kernels_(rows.make_exact_kernels(centers)),
        block_rows_(block_rows),
        inertias_(ceil_div(rows.row_count(), block_rows)) {}

  // `range` must consist of whole blocks. Threads may add disjoint ranges concurrently.
  void add_range(Range range) {
    for (Index first = range.first; first < range.end;) {
      const Index count = std::min({kMaxBatchRows, range.end - first, block_rows_ - first % block_rows_});
      RowCenterPair pairs[kMaxBatchRows];
      double distances[kMaxBatchRows];
      for (Index i = 0; i < count; ++i) pairs[i] = {first + i, labels_[first + i], false};
      exact_kernels_->compute_distances(pairs, count, distances);
      double inertia = 0;
      for (Index i = 0; i < count; ++i) inertia += rows_.weight(first + i) * distances[i];
      inertias_[first / block_rows_] += inertia;
      first += count;
    }
  }

  double compute_total() const {
    const double total = std::accumulate(inertias_.begin(), inertias_.end(), 0.0);
    if (!std::isfinite(total)) throw NonFiniteError();
    return total;
  }

 private:
  const RowSource& rows_;
  const Label* labels_;
  std::unique_ptr<ExactKernels> exact_kernels_;
  Index block_rows_;
  std::vector<double> inertias_;
};

}  // namespace

double compute_inertia(const RowSource& rows, const Label* labels, const Centers& centers,
                       const Executor& executor) {
  BlockInertias inertias(rows, labels, centers, BlockInertias::kMaxBatchRows);
  executor.parallel_for_blocks(rows.row_count(), BlockInertias::kMaxBatchRows,
                               rows.estimate_costs().exact_cycles,
                               [&](Range range, int /*thread*/) { inertias.add_range(range); });
  return inertias.compute_total();
}

double assign_and_compute_inertia(Dataset& data, const Centers& centers, Label* labels,
                                  const Executor& executor) {
  Assigner assigner(data, centers, 1, false, labels, executor);
  BlockInertias inertias(data.row_source(), labels, centers, assigner.moves().chunk_rows);
  assigner.assign(centers, {}, executor, [&](Range chunk) { inertias.add_range(chunk); });
  return inertias.compute_total();
}

}  // namespace eigenmeans
