#include "kmeans/refine/split_candidates.hpp"

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "base/argsort.hpp"
#include "matrix/compact_csr.hpp"

namespace eigenmeans {
namespace {

// The sample of a cluster is small, because it only ranks splits. Long rows reduce it to 4 MiB of values.
constexpr Index kMinSampleRows = 8;
constexpr Index kMaxSampleRows = 160;
constexpr Index kMaxSampleValues = Index{1} << 19;

// Selects half of `requested_count` clusters by scatter, and half by scatter per weight: two small clusters
// that share one center have less scatter than one large cluster. Skips clusters whose scatter is at most
// `min_scatter`.
std::vector<Index> select_high_scatter_clusters(const ClusterStatistics& statistics, Index requested_count,
                                                double min_scatter) {
  std::vector<char> is_selected(statistics.cluster_count());
  std::vector<Index> selected;
  for (const bool per_weight : {false, true}) {
    std::vector<double> negated_scatter(statistics.cluster_count());
    for (Index c = 0; c < statistics.cluster_count(); ++c) {
      if (is_selected[c] == 0 && statistics.scatter(c) > min_scatter)
        negated_scatter[c] = -statistics.scatter(c) / (per_weight ? statistics.weight(c) : 1);
    }
    const std::vector<Index> order = argsort(negated_scatter);
    for (Index i = 0; i < std::min(statistics.cluster_count(), ceil_div(requested_count, 2)) &&
                      negated_scatter[order[i]] < 0;
         ++i) {
      is_selected[order[i]] = 1;
      selected.push_back(order[i]);
    }
  }
  return selected;
}

// Returns a systematic sample of the rows of each cluster in `selected`.
std::vector<std::vector<Index>> sample_clusters(const InMemoryLloyd& lloyd,
                                                const std::vector<Index>& selected, Random& random) {
  const RowSource& rows = lloyd.step->data().row_source();
  const Index k = lloyd.solver.centers().row_count();
  const Index sample_size =
      std::clamp<Index>(kMaxSampleValues / rows.column_count(), kMinSampleRows, kMaxSampleRows);
  std::vector<Index> spacing(k);
  std::vector<Index> countdown(k, rows.row_count() + 1);
  for (const Index c : selected) {
    spacing[c] = ceil_div(static_cast<Index>(lloyd.step->clusters().row_count(c)), sample_size);
    countdown[c] = 1 + random.uniform_index(spacing[c]);
  }
  std::vector<std::vector<Index>> samples(k);
  const Label* labels = lloyd.step->labels();
  for (Index row = 0; row < rows.row_count(); ++row) {
    const Label c = labels[row];
    if (rows.weight(row) == 0 || --countdown[c] > 0) continue;
    countdown[c] = spacing[c];
    samples[c].push_back(row);
  }
  return samples;
}

// Runs 2-means on `points`, the values of the rows in `sample`, and writes the two centers. Returns the
// fraction of the scatter of the sample that the split removes. Overwrites `points`.
double run_two_means(const RowSource& rows, const std::vector<Index>& sample, Matrix<double>& points,
                     const double* center, double* first_child, double* second_child, Random random) {
  const Index count = points.row_count();
  const Index d = points.column_count();
  Matrix<double> work(3, d);
  double* const total = work[0];
  double* const axis = work[1];
  double* const side_sum = work[2];
  double weight = 0;
  double squares = 0;
  Index initial_row = 0;
  for (Index i = 0; i < count; ++i) {
    add_scaled(points[i], -1, center, d);
    const double w = rows.weight(sample[i]);
    const double square = w * dot(points[i], points[i], d);
    add_scaled(total, w, points[i], d);
    weight += w;
    squares += square;
    if (random.uniform() * squares < square) initial_row = i;
  }
  Matrix<double> mean(1, d);
  add_scaled(mean[0], 1 / weight, total, d);
  const double scatter = squares - dot(total, mean[0], d);
  if (!(scatter > 0)) return 0;

  std::copy_n(points[initial_row], d, axis);
  add_scaled(axis, -1, mean[0], d);
  double threshold = dot(axis, mean[0], d);
  double removed_scatter = 0;
  for (int round = 0; round < 6; ++round) {
    std::fill_n(side_sum, d, 0.0);
    double side_weight = 0;
    Index side_count = 0;
    for (Index i = 0; i < count; ++i) {
      const bool is_second_side = dot(points[i], axis, d) > threshold;
      const double w = is_second_side ? rows.weight(sample[i]) : 0;
      add_scaled(side_sum, w, points[i], d);
      side_weight += w;
      side_count += Index{is_second_side};
    }
    if (side_count == 0 || side_count == count || !(side_weight < weight)) break;
    for (Index j = 0; j < d; ++j) {
      second_child[j] = side_sum[j] / side_weight;
      first_child[j] = (total[j] - side_sum[j]) / (weight - side_weight);
      axis[j] = second_child[j] - first_child[j];
    }
    threshold = (dot(axis, second_child, d) + dot(axis, first_child, d)) / 2;
    const double previous_scatter =
        std::exchange(removed_scatter, side_weight * ((weight - side_weight) / weight) * dot(axis, axis, d));
    if (removed_scatter < 1.01 * previous_scatter) break;
  }
  add_scaled(first_child, 1, center, d);
  add_scaled(second_child, 1, center, d);
  return removed_scatter / scatter;
}

// Reads the rows in `sample` and calls run_two_means(). The two child centers must be zero on entry, and stay
// zero in the columns in which a sparse sample has no entry.
double split_sample(const RowSource& rows, const std::vector<Index>& sample, const double* center,
                    double* first_child, double* second_child, Random random) {
  const auto count = static_cast<Index>(sample.size());
  if (!rows.is_sparse()) {
    Matrix<double> points(count, rows.column_count());
    rows.read(sample.data(), count, points);
    return run_two_means(rows, sample, points, center, first_child, second_child, random);
  }
  const CompactCsr compact(rows.sparse_view(), rows.row_scales(), sample);
  Matrix<double> points(count, compact.column_count());
  for (Index i = 0; i < count; ++i) {
    for (const auto* entry = compact.begin(i); entry < compact.end(i); ++entry)
      points[i][entry->compact_column] = entry->value;
  }
  Matrix<double> centers(3, compact.column_count());
  for (Index j = 0; j < compact.column_count(); ++j) centers[0][j] = center[compact.original_columns[j]];
  const double removed_fraction =
      run_two_means(rows, sample, points, centers[0], centers[1], centers[2], random);
  for (Index j = 0; j < compact.column_count(); ++j)
    std::tie(first_child[compact.original_columns[j]], second_child[compact.original_columns[j]]) =
        std::pair(centers[1][j], centers[2][j]);
  return removed_fraction;
}

}  // namespace

SplitCandidates find_split_candidates(const InMemoryLloyd& lloyd, Index requested_count, double min_gain,
                                      Random& random) {
  const Centers& centers = lloyd.solver.centers();
  const Index k = centers.row_count();
  const std::vector<Index> selected =
      select_high_scatter_clusters(lloyd.step->clusters(), requested_count, min_gain);
  const auto samples = sample_clusters(lloyd, selected, random);

  SplitCandidates splits{std::vector<double>(k), Centers(2 * k, centers.column_count())};
  const std::uint64_t rng_seed = random.next_uint64();
  const auto count = static_cast<Index>(selected.size());
  const auto cycles =
      static_cast<double>(std::min(count * kMaxSampleRows, lloyd.step->data().row_source().row_count()) *
                          (100 + 2 * centers.column_count()));
  lloyd.solver.executor().parallel_for(count, cycles, [&](Index i, int /*thread*/) {
    const Index c = selected[i];
    if (samples[c].size() < 2) return;
    const double removed_fraction =
        split_sample(lloyd.step->data().row_source(), samples[c], centers[c], splits.child_centers[2 * c],
                     splits.child_centers[2 * c + 1], Random(rng_seed + c));
    if (removed_fraction > 0) splits.gain[c] = removed_fraction * lloyd.step->clusters().scatter(c);
  });
  return splits;
}

}  // namespace eigenmeans
