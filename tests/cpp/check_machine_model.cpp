// Tests that the machine model changes the plan of a fit, and no bit of its result.
#include <set>

#include "check.hpp"
#include "kmeans/assignment/assigner.hpp"
#include "kmeans/fit.hpp"
#include "sample_data.hpp"
#include "tuning/machine_model.hpp"

namespace eigenmeans::testing {
namespace {

// The default model, and two in which every field is far from its default.
std::vector<MachineModel> make_perturbed_models() {
  std::vector<MachineModel> models(1);
  for (const double factor : {1.0 / 64, 64.0}) {
    MachineModel& model = models.emplace_back();
    for (Index* bytes : {&model.l1_cache_bytes, &model.l2_cache_bytes, &model.last_level_cache_bytes})
      *bytes = static_cast<Index>(static_cast<double>(*bytes) * factor);
    for (double* value : {&model.cache_bytes_per_cycle, &model.memory_bytes_per_cycle,
                          &model.quantized_bytes_per_cycle, &model.int16_speedup, &model.int8_speedup,
                          &model.min_parallel_cycles, &model.min_work_stealing_cycles})
      *value *= factor;
    model.vector_multiply_adds_per_cycle /= factor;
  }
  return models;
}

// Returns the number of distinct plans.
Index check_fit_is_identical_on_all_models(const MatrixView& view, Index cluster_count) {
  const Executor executor(2);
  const auto [row_count, column_count] = get_shape(view);
  std::set<std::string> plans;
  std::vector<double> expected;
  for (const MachineModel& model : make_perturbed_models()) {
    const ScopedMachineModel scoped_model(model);
    Dataset data(view, {}, executor);
    FitOptions options;
    options.cluster_count = cluster_count;
    options.rng_seeds = {1, 2};
    FitResult result = fit(data, options, executor);
    std::vector<double> actual = result.inertia_history;
    actual.insert(actual.end(), result.labels.data(), result.labels.data() + row_count);
    for (Index c = 0; c < cluster_count; ++c)
      actual.insert(actual.end(), result.centers[c], result.centers[c] + column_count);
    if (expected.empty()) expected = actual;
    EIGENMEANS_CHECK(actual == expected);
    plans.insert(
        describe_plan(Assigner(data, result.centers, 20, false, result.labels.data(), executor).plan()));
  }
  return static_cast<Index>(plans.size());
}

EIGENMEANS_TEST(test_dense_fit_does_not_depend_on_the_machine_model) {
  EIGENMEANS_CHECK(check_fit_is_identical_on_all_models(SampleRows<double>(6000, 3).view(), 90) > 1);
  EIGENMEANS_CHECK(check_fit_is_identical_on_all_models(SampleRows<float>(3000, 64).view(), 40) > 1);
  check_fit_is_identical_on_all_models(SampleRows<double>(6000, 40).view(), 3);
}

EIGENMEANS_TEST(test_sparse_fit_does_not_depend_on_the_machine_model) {
  constexpr std::int32_t kRowCount = 2000;
  constexpr std::int32_t kEntriesPerRow = 10;
  constexpr std::int32_t kColumnStep = 60;
  const SampleRows<double> entries(kRowCount, kEntriesPerRow);
  std::vector<std::int32_t> indices;
  std::vector<std::int32_t> row_offsets{0};
  for (std::int32_t row = 0; row < kRowCount; ++row) {
    for (std::int32_t i = 0; i < kEntriesPerRow; ++i) indices.push_back(i * kColumnStep + row * (i + 1) % 13);
    row_offsets.push_back((row + 1) * kEntriesPerRow);
  }
  check_fit_is_identical_on_all_models(
      SparseView{entries.values.data(), indices.data(), row_offsets.data(), ElementType::kFloat64, false,
                 kRowCount, kEntriesPerRow * kColumnStep, kRowCount * kEntriesPerRow},
      12);
}

}  // namespace
}  // namespace eigenmeans::testing
