#include "kmeans/lloyd/minibatch_update.hpp"

#include "kmeans/common/row_pointers.hpp"
#include "kmeans/common/rows_by_label.hpp"

namespace eigenmeans {
namespace {

// The rows of a batch that are nearest to one center.
struct BatchCluster {
  const Index* rows;
  Index row_count;
  const double* weights;
  double weight_scale;   // a power of two that keeps the products with the weights in range
  double weight;         // the sum of the scaled weights
  double learning_rate;  // the weight of these rows over the cumulative weight of the center

  double get_scaled_weight(Index row) const { return weight_scale * get_weight(weights, row); }

  // Returns the new value of one coordinate of the center, given the `mean` of these rows.
  double interpolate(double value, double mean) const {
    return learning_rate == 1 ? mean : value + learning_rate * (mean - value);
  }
};

// mean = a + sum of w (x - a) / W. The reference a is the row of largest weight, so a large offset causes no
// cancellation.
template <class T>
void update_center(const DenseView& view, const BatchCluster& cluster, T* center, Buffer<double>& scratch) {
  const Index d = view.column_count;
  const Index length = round_up(d, kLanes<double>);
  double* const reference = scratch.ensure_capacity(2 * length);
  double* const total = reference + length;
  std::fill_n(reference + d, 2 * length - d, 0.0);
  const auto has_smaller_weight = [&](Index a, Index b) { return cluster.weights[a] < cluster.weights[b]; };
  view.gather(cluster.weights == nullptr
                  ? cluster.rows
                  : std::max_element(cluster.rows, cluster.rows + cluster.row_count, has_smaller_weight),
              1, reference, length);
  RowPointers<T> batch(view);
  for (Index first = 0; first < cluster.row_count && cluster.row_count > 1; first += kPanelRows) {
    const Index size = std::min(kPanelRows, cluster.row_count - first);
    const Index* rows = cluster.rows + first;
    batch.set_rows(size, [&](Index i) { return rows[i]; });
    double weights[kPanelRows];
    for (Index i = 0; i < size; ++i) weights[i] = cluster.get_scaled_weight(rows[i]);
    for (Index j = 0; j < d; j += kLanes<double>) {
      DoubleVector panel_sum{};
      for (Index i = 0; i < size; ++i)
        panel_sum += weights[i] * (load_as_double(batch[i] + j) - load(reference + j));
      store(total + j, load(total + j) + panel_sum);
    }
  }
  for (Index j = 0; j < d; ++j)
    center[j] = static_cast<T>(cluster.interpolate(center[j], reference[j] + total[j] / cluster.weight));
}

// The same for sparse rows. The reference of a column is its stored value of largest weight. `scratch` is
// zero before and after the call.
template <class T>
void update_center(const SparseView& view, const BatchCluster& cluster, T* center, Buffer<double>& scratch) {
  if (scratch.size() == 0) scratch = Buffer<double>(3 * view.column_count, 0.0);
  const auto weight = [&](Index j) -> double& { return scratch[3 * j]; };
  const auto reference = [&](Index j) -> double& { return scratch[3 * j + 1]; };
  const auto total = [&](Index j) -> double& { return scratch[3 * j + 2]; };
  std::vector<Index> stored_columns;
  std::vector<Index> rows(cluster.rows, cluster.rows + cluster.row_count);
  if (cluster.weights != nullptr) {
    std::stable_sort(rows.begin(), rows.end(),
                     [&](Index a, Index b) { return cluster.weights[a] > cluster.weights[b]; });
  }
  for (const Index row : rows) {
    const double w = cluster.get_scaled_weight(row);
    if (w == 0) break;
    view.for_each_entry(row, [&](Index j, double x) {
      if (weight(j) == 0) reference(stored_columns.emplace_back(j)) = x;
      weight(j) += w;
      total(j) += w * (x - reference(j));
    });
  }
  for (const Index j : stored_columns) {
    const double mean = std::exchange(weight(j), 0) / cluster.weight * reference(j) +
                        std::exchange(total(j), 0) / cluster.weight;
    reference(j) = cluster.interpolate(center[j], mean);
  }
  for (Index j = 0; j < view.column_count; ++j)
    center[j] = static_cast<T>((1 - cluster.learning_rate) * center[j]);
  for (const Index j : stored_columns) center[j] = static_cast<T>(std::exchange(reference(j), 0));
}

}  // namespace

template <class T>
void update_centers(const MatrixView& batch, const double* weights, const Label* labels, T* centers, Index k,
                    double* cluster_weights, const Executor& executor) {
  const Index n = get_shape(batch).first;
  const Index d = get_shape(batch).second;
  const RowsByLabel rows_by_label(labels, n, k);
  const auto* sparse = std::get_if<SparseView>(&batch);
  const Index cycles =
      std::min(n, k) * d / 2 + (sparse != nullptr ? 10 * sparse->entry_count : n * (8 + d / 4));
  PerThread<Buffer<double>> scratch(executor);
  executor.parallel_for_ranges(
      k, static_cast<double>(ceil_div(1 + cycles, k)), [&](Index first, Index end, int thread) {
        for (Index c = first; c < end; ++c) {
          const Index* rows = rows_by_label.row_indices.data() + rows_by_label.offsets[c];
          const Index count = rows_by_label.cluster_range(c).size();
          double weight = weights == nullptr ? static_cast<double>(count) : 0;
          for (Index i = 0; i < count && weights != nullptr; ++i) weight += weights[rows[i]];
          if (weight == 0) continue;
          cluster_weights[c] += weight;
          const double weight_scale =
              weights == nullptr ? 1 : std::ldexp(1.0, std::clamp(-std::ilogb(weight), -1000, 1000));
          const BatchCluster cluster{
              rows, count, weights, weight_scale, weight_scale * weight, weight / cluster_weights[c]};
          std::visit(
              [&](const auto& view) { update_center(view, cluster, centers + c * d, scratch.get(thread)); },
              batch);
        }
      });
}

template void update_centers(const MatrixView&, const double*, const Label*, float*, Index, double*,
                             const Executor&);
template void update_centers(const MatrixView&, const double*, const Label*, double*, Index, double*,
                             const Executor&);

}  // namespace eigenmeans
