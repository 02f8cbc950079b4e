// Tests of PrecisionSelector, on a machine model with fixed integer speedups.
#include "check.hpp"
#include "kmeans/assignment/precision_selector.hpp"
#include "sample_data.hpp"
#include "tuning/machine_model.hpp"

namespace eigenmeans::testing {
namespace {

MachineModel make_model_with_speedups(double int16_speedup, double int8_speedup) {
  MachineModel model;
  model.int16_speedup = int16_speedup;
  model.int8_speedup = int8_speedup;
  return model;
}

struct SelectorFixture {
  explicit SelectorFixture(const MachineModel& model, const DatasetOptions& options = {},
                           const WorkloadEstimate& workload = {500, 20, 1.4})
      : scoped_model(model), data(rows.view(), options, executor), selector(data, workload, executor) {}

  // Runs a pass in which the selected precision spends `near_tie_cycles`, and returns that precision.
  Precision run_pass(double near_tie_cycles) {
    selector.update_quantized_rows(executor);
    selector.begin_pass(1000);
    const Precision precision = selector.select_precision();
    selector.record_work(precision, {0, 0, near_tie_cycles, 0});
    selector.end_pass();
    return precision;
  }

  ScopedMachineModel scoped_model;
  Executor executor{1};
  SampleRows<float> rows{2000, 128};
  Dataset data;
  PrecisionSelector selector;
};

EIGENMEANS_TEST(test_fastest_precision_of_the_model_is_selected_and_cached) {
  for (const auto& [model, expected] : {std::pair(make_model_with_speedups(2, 4), Precision::kInt8),
                                        std::pair(make_model_with_speedups(2, 0.5), Precision::kInt16),
                                        std::pair(make_model_with_speedups(0.5, 0.5), Precision::kFloat32)}) {
    const SelectorFixture fixture(model);
    EIGENMEANS_CHECK(fixture.selector.select_precision() == expected);
    EIGENMEANS_CHECK((fixture.selector.get_quantized_rows(expected) != nullptr) ==
                     (expected != Precision::kFloat32));
  }
}

EIGENMEANS_TEST(test_rows_are_not_quantized_beyond_the_memory_limit) {
  DatasetOptions options;
  options.memory_limit_bytes = 1000;
  EIGENMEANS_CHECK(SelectorFixture(make_model_with_speedups(2, 4), options).data.quantized_rows() == nullptr);
}

EIGENMEANS_TEST(test_precision_is_disabled_within_a_pass_once_its_loss_exceeds_the_allowance) {
  SelectorFixture fixture(make_model_with_speedups(2, 4));
  fixture.selector.begin_pass(1000);
  fixture.selector.record_work(Precision::kInt8, {0, 0, 900, 0});
  EIGENMEANS_CHECK(fixture.selector.select_precision() == Precision::kInt8);
  fixture.selector.record_work(Precision::kInt8, {0, 0, 200, 0});
  EIGENMEANS_CHECK(fixture.selector.select_precision() == Precision::kInt16);
}

EIGENMEANS_TEST(test_backoff_grows_exponentially_after_repeated_losses) {
  SelectorFixture fixture(make_model_with_speedups(0.5, 4));
  std::vector<int> int8_passes;
  for (int pass = 0; pass < 16; ++pass) {
    if (fixture.run_pass(1e6) == Precision::kInt8) int8_passes.push_back(pass);
  }
  EIGENMEANS_CHECK(int8_passes == std::vector<int>{0, 2, 6, 14});
}

EIGENMEANS_TEST(test_int8_copy_is_replaced_by_int16_after_the_second_loss) {
  SelectorFixture fixture(make_model_with_speedups(2, 4));
  fixture.selector.reserve_memory(0);
  for (const double near_tie_cycles : {1e6, 0.0, 1e6}) {
    fixture.run_pass(near_tie_cycles);
    EIGENMEANS_CHECK(fixture.data.quantized_rows()->precision() == Precision::kInt8);
  }
  EIGENMEANS_CHECK(fixture.run_pass(0) == Precision::kInt16);
  EIGENMEANS_CHECK(fixture.data.quantized_rows()->precision() == Precision::kInt16);
}

EIGENMEANS_TEST(test_overridden_precision_is_kept_despite_losses) {
  DatasetOptions options;
  options.plan_override.precision = Precision::kInt8;
  SelectorFixture fixture(make_model_with_speedups(0.5, 0.5), options);
  for (int pass = 0; pass < 3; ++pass) EIGENMEANS_CHECK(fixture.run_pass(1e9) == Precision::kInt8);
}

EIGENMEANS_TEST(test_quantization_is_deferred_until_a_second_pass_loads_most_rows) {
  SelectorFixture fixture(make_model_with_speedups(0.5, 8), {}, {24, 20, 0, /*may_end_early=*/true});
  for (int pass = 0; pass < 2; ++pass) {
    EIGENMEANS_CHECK(fixture.data.quantized_rows() == nullptr);
    fixture.selector.record_work(Precision::kFloat32, {2000.0 / kFloatLanes, 0, 0, 0});
    fixture.selector.update_quantized_rows(fixture.executor);
  }
  EIGENMEANS_CHECK(fixture.data.quantized_rows() != nullptr);
}

}  // namespace
}  // namespace eigenmeans::testing
