#include "kmeans/fit.hpp"

#include "kmeans/init/initialization.hpp"
#include "kmeans/lloyd/nearest_assignment_step.hpp"
#include "kmeans/metrics/inertia.hpp"
#include "kmeans/refine/resize.hpp"

namespace eigenmeans {
namespace {

// Empirical estimates, which only decide whether restarts run concurrently.
constexpr double kPassOverheadCycles = 200;  // per vector of rows: labels, bounds and cluster statistics
constexpr double kRestartOverheadCycles = 20'000;
// A pass uses its threads efficiently if it has this many cycles for each, counting at most 8 threads.
constexpr double kEfficientCyclesPerThread = 2e6;
constexpr int kMaxCountedThreads = 8;
// Limits the memory for the labels and bounds of the additional concurrent restarts.
constexpr Index kMaxConcurrentRows = 600'000;

struct RestartResult {
  Centers centers;
  std::vector<double> inertia_history;
};

class FitRunner {
 public:
  FitRunner(Dataset& data, const FitOptions& options) : data_(data), options_(options) {}

  FitResult run(const Executor& executor) {
    FitResult result;
    std::unique_ptr<InMemoryLloyd> lloyd;
    Index best_index = 0;
    if (options_.rng_seeds.size() == 1) {
      result.inertia_history = run_restart(0, lloyd, executor);
      result.restart_inertias = {0};
    } else {
      RestartResult best = find_best_restart(result.restart_inertias, best_index, executor);
      lloyd = create_lloyd(best.centers, executor);
      result.inertia_history = std::move(best.inertia_history);
    }

    Random random(~options_.rng_seeds[best_index]);
    Index trial_count = 0;
    if (!is_stopped_) {
      refine_clustering(*lloyd, result.inertia_history, options_.refinement, random,
                        [&](const Centers& centers, double inertia) {
                          return report_progress({"refine", ++trial_count, 0, inertia, &centers});
                        });
    }
    // In the incremental sums of sparse rows, a large offset amplifies the rounding of fractional weights, so
    // the final inertia is recomputed from the rows.
    if (data_.row_source().is_sparse()) {
      const double inertia = compute_inertia(data_.row_source(), lloyd->step->labels(),
                                             lloyd->solver.effective_centers(), executor);
      if (std::abs(inertia - result.inertia_history.back()) > 1e-12 * inertia)
        result.inertia_history.back() = inertia;
    }
    result.restart_inertias[best_index] = result.inertia_history.back();
    result.centers = lloyd->solver.centers().copy();
    result.nonempty_cluster_count = lloyd->solver.count_nonempty_clusters();
    result.labels = lloyd->step->release_labels();
    return result;
  }

 private:
  // Selects the assignment step of the fit.
  std::unique_ptr<InMemoryLloyd> create_lloyd(const Centers& initial_centers,
                                              const Executor& executor) const {
    return std::make_unique<InMemoryLloyd>(std::make_unique<NearestAssignmentStep>(data_, options_.lloyd),
                                           initial_centers, options_.lloyd, executor);
  }

  double estimate_pass_cycles() const {
    const RowSource& rows = data_.row_source();
    return static_cast<double>(rows.row_count()) / kFloatLanes *
           (rows.estimate_costs().float32().estimate_cycles(options_.cluster_count) + kPassOverheadCycles);
  }

  // A small fit cannot use all threads, so each thread runs whole restarts. The result is the same.
  bool should_run_restarts_concurrently(int thread_count) const {
    return !options_.observer && static_cast<Index>(options_.rng_seeds.size()) >= thread_count &&
           estimate_pass_cycles() < kEfficientCyclesPerThread * std::min(thread_count, kMaxCountedThreads) &&
           (thread_count - 1) * data_.row_source().row_count() < kMaxConcurrentRows;
  }

  bool report_progress(const Progress& progress) {
    if (options_.observer && !is_stopped_) is_stopped_ = options_.observer(progress);
    return is_stopped_;
  }

  Centers initialize_centers(Random& random, const Executor& executor) {
    const RowSource& rows = data_.row_source();
    const Index k = options_.cluster_count;
    const std::vector<Index> row_indices =
        options_.use_random_init ? sample_row_indices(rows.row_count(), rows.weights(), k, random)
                                 : run_kmeans_plusplus(data_, k, 0, random, executor, [&](Index count) {
                                     report_progress({"seeding", count, k, 0, nullptr});
                                   });
    Centers centers(k, rows.column_count());
    rows.read(row_indices.data(), k, centers);
    return centers;
  }

  std::vector<double> run_restart(Index restart, std::unique_ptr<InMemoryLloyd>& lloyd,
                                  const Executor& executor) {
    Random random(options_.rng_seeds[restart]);
    const Centers sampled_centers =
        options_.initial_centers.empty() ? initialize_centers(random, executor) : Centers();
    lloyd = create_lloyd(
        options_.initial_centers.empty() ? sampled_centers : options_.initial_centers[restart], executor);
    resize_clustering(*lloyd, options_.cluster_count, random);
    return lloyd->solver.run([&](const std::vector<double>& inertias) {
      return report_progress({"lloyd", static_cast<Index>(inertias.size()), options_.lloyd.max_iterations,
                              inertias.back(), &lloyd->solver.centers()});
    });
  }

  RestartResult find_best_restart(std::vector<double>& inertias, Index& best_index,
                                  const Executor& executor) {
    const auto restart_count = static_cast<Index>(options_.rng_seeds.size());
    inertias.resize(restart_count);
    RestartResult best;
    std::mutex mutex;
    const auto run_and_compare = [&](Index restart, const Executor& restart_executor) {
      std::unique_ptr<InMemoryLloyd> lloyd;
      std::vector<double> inertia_history = run_restart(restart, lloyd, restart_executor);
      const std::scoped_lock lock(mutex);
      inertias[restart] = inertia_history.back();
      if (best.inertia_history.empty() ||
          std::pair(inertias[restart], restart) < std::pair(inertias[best_index], best_index)) {
        best = {lloyd->solver.centers().copy(), std::move(inertia_history)};
        best_index = restart;
      }
    };

    if (should_run_restarts_concurrently(executor.thread_count())) {
      data_.set_concurrent_fit_count(executor.thread_count());
      executor.parallel_for(
          restart_count,
          static_cast<double>(restart_count) *
              (NearestAssignmentStep::kTypicalIterationCount * estimate_pass_cycles() +
               kRestartOverheadCycles),
          [&](Index restart, int /*thread*/) { run_and_compare(restart, executor.make_serial()); });
      data_.set_concurrent_fit_count(1);
      return best;
    }
    for (Index restart = 0; restart < restart_count; ++restart) {
      run_and_compare(restart, executor);
      if (report_progress(
              {"restarts", restart + 1, restart_count, best.inertia_history.back(), &best.centers})) {
        inertias.resize(restart + 1);
        break;
      }
    }
    return best;
  }

  Dataset& data_;
  const FitOptions& options_;
  bool is_stopped_ = false;
};

}  // namespace

FitResult fit(Dataset& data, const FitOptions& options, const Executor& executor) {
  return FitRunner(data, options).run(executor);
}

}  // namespace eigenmeans
