// Tests that a small batch gets the labels of an assignment pass, including ties and near-ties.
#include "check.hpp"
#include "kmeans/assignment/assigner.hpp"
#include "kmeans/assignment/small_batch_search.hpp"
#include "sample_data.hpp"

namespace eigenmeans::testing {
namespace {

// Centers 0, 1 and 2 differ by a few units in the last place, and center 3 equals center 1.
Centers make_nearly_tied_centers(Index column_count) {
  Centers centers(5, column_count);
  Random random(1);
  for (Index j = 0; j < column_count; ++j) {
    const double value = static_cast<double>(1 + random.uniform_index(1000)) / 997;
    for (Index c = 0; c < 3; ++c)
      centers[c][j] = value * (1 + static_cast<double>(random.uniform_index(64)) * 0x1p-52);
    centers[3][j] = centers[1][j];
    centers[4][j] = -value;
  }
  return centers;
}

void check_labels_match_assignment_pass(const MatrixView& rows, bool is_spherical) {
  const Executor executor(1);
  const auto [row_count, column_count] = get_shape(rows);
  const Centers centers = make_nearly_tied_centers(column_count);
  std::vector<Label> labels(row_count);
  std::vector<double> squared_distances(row_count);
  EIGENMEANS_CHECK(is_small_batch(rows, make_view(centers), is_spherical));
  EIGENMEANS_CHECK(try_find_nearest_direct(rows, make_view(centers), is_spherical, labels.data(),
                                           squared_distances.data(), executor));

  DatasetOptions options;
  options.is_spherical = is_spherical;
  Dataset data(rows, options, executor);
  Centers effective_centers = centers.copy();
  for (Index c = 0; c < centers.row_count() && is_spherical; ++c)
    normalize_center(effective_centers[c], column_count);
  std::vector<Label> expected(row_count);
  find_nearest_centers(data, effective_centers, expected.data(), executor);
  EIGENMEANS_CHECK(labels == expected);
  const auto exact = data.row_source().make_exact_kernels(effective_centers);
  for (Index row = 0; row < row_count; ++row)
    EIGENMEANS_CHECK(labels[row] < 3 && squared_distances[row] == exact->compute_distance(row, labels[row]));
}

EIGENMEANS_TEST(test_small_dense_batch_resolves_near_ties_like_an_assignment_pass) {
  check_labels_match_assignment_pass(SampleRows<double>(20, 13).view(), false);
  check_labels_match_assignment_pass(SampleRows<float>(20, 13).view(), false);
}

EIGENMEANS_TEST(test_small_sparse_batch_resolves_near_ties_like_an_assignment_pass) {
  constexpr std::int32_t kRowCount = 30;
  constexpr std::int32_t kEntriesPerRow = 20;
  const SampleRows<double> entries(kRowCount, kEntriesPerRow);
  std::vector<std::int32_t> indices;
  std::vector<std::int32_t> row_offsets{0};
  for (std::int32_t row = 0; row < kRowCount; ++row) {
    for (std::int32_t i = 0; i < kEntriesPerRow; ++i) indices.push_back(i * kRowCount + row);
    row_offsets.push_back((row + 1) * kEntriesPerRow);
  }
  const SparseView rows{entries.values.data(),
                        indices.data(),
                        row_offsets.data(),
                        ElementType::kFloat64,
                        false,
                        kRowCount,
                        601,
                        kRowCount * kEntriesPerRow};
  for (const bool is_spherical : {false, true}) check_labels_match_assignment_pass(rows, is_spherical);
}

}  // namespace
}  // namespace eigenmeans::testing
