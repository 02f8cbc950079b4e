#include "parallel/executor.hpp"

#include <omp.h>
#include <pthread.h>
#include <strings.h>

#include <algorithm>
#include <cfenv>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <vector>

#include "tuning/machine_model.hpp"

namespace eigenmeans {
namespace {

// Reading the clock costs as much as a small task, so cancellation is checked once per this many cycles.
constexpr double kCyclesPerCancellationCheck = 100'000;
// Polling may acquire the GIL. This interval keeps that cheap, and Ctrl-C responsive.
constexpr std::chrono::milliseconds kPollInterval{50};
// This many threads are allowed on any machine, so that tests can vary the thread count.
constexpr int kMinThreadLimit = 8;

std::atomic<int> default_thread_limit{std::numeric_limits<int>::max()};
std::atomic<bool> is_thread_pool_unusable{false};

// Exits a task after another task has thrown. The caller receives the other task's exception.
struct Cancelled : std::exception {};

// libgomp's thread pool does not survive a fork: a child that used it would wait for threads that do not
// exist. Releasing the pool before the fork makes parent and child each start a new one. The handler is
// registered at load time, because another library may start the pool first. libgomp releases only the pool
// of the forking thread, so other threads may be inside a parallel region at the time. The OpenMP standard
// does not guarantee this.
#if !defined(KMP_VERSION_MAJOR)
const int kForkHook = pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#else
// LLVM's runtime reinitializes itself in the child unless KMP_INIT_AT_FORK disables that, which importing
// scikit-learn does. Its pool cannot be released while other threads may use it, so the child then uses one
// thread.
const int kForkHook = pthread_atfork(nullptr, nullptr, [] {
  const char* init_at_fork = std::getenv("KMP_INIT_AT_FORK");
  if (init_at_fork != nullptr && strcasecmp(init_at_fork, "true") != 0) is_thread_pool_unusable = true;
});
#endif

// A snapshot of the constructing thread's rounding mode and flush-to-zero flags.
class FloatingPointMode {
 public:
#if defined(FE_DFL_MODE)  // faster than fegetenv, but not in every C library
  FloatingPointMode() { fegetmode(&mode_); }
  void apply() const { fesetmode(&mode_); }

 private:
  femode_t mode_;
#else
  FloatingPointMode() { std::fegetenv(&mode_); }
  void apply() const { std::fesetenv(&mode_); }

 private:
  std::fenv_t mode_;
#endif
};

// The unclaimed tasks of one thread. The alignment prevents false sharing.
struct alignas(64) TaskRange {
  std::atomic<Index> next{0};
  Index end = 0;
};

}  // namespace

Executor::Executor(int thread_count, std::function<void()> poll)
    : thread_count_(is_thread_pool_unusable ? 1 : thread_count),
      cancellation_(std::make_shared<CancellationState>()) {
  if (thread_count_ <= 0) thread_count_ = std::min(omp_get_max_threads(), default_thread_limit.load());
  // Oversubscription gains nothing, and libgomp aborts if it cannot create a thread.
  if (thread_count_ > kMinThreadLimit)
    thread_count_ = std::min(thread_count_, std::max(kMinThreadLimit, 2 * omp_get_num_procs()));
  cancellation_->poll = std::move(poll);
}

void Executor::set_default_thread_limit(int thread_count) { default_thread_limit = thread_count; }

double Executor::get_min_parallel_cycles() { return get_machine_model().min_parallel_cycles; }

Executor Executor::make_serial() const {
  Executor executor = *this;
  executor.thread_count_ = 1;
  return executor;
}

void Executor::throw_if_cancelled() const {
  CancellationState& state = *cancellation_;
  if (state.is_cancelled.load(std::memory_order_relaxed)) throw Cancelled();
  if (!state.poll || state.polling_thread != std::this_thread::get_id()) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - state.last_poll_time < kPollInterval) return;
  state.last_poll_time = now;
  state.poll();
}

void Executor::run_tasks(Index task_count, double cycles, const std::function<void(Index, int)>& body) const {
  const auto tasks_per_check =
      static_cast<Index>(static_cast<double>(task_count) * kCyclesPerCancellationCheck / cycles) + 1;
  const auto active_thread_count = static_cast<int>(std::min<Index>(thread_count_, task_count));
  if (active_thread_count <= 1) {
    for (Index task = 0; task < task_count; ++task) {
      if (task % tasks_per_check == 0) throw_if_cancelled();
      body(task, 0);
    }
    return;
  }

  // A thread gets the same task range in every loop, so its data is still in its cache. In a long loop it
  // then steals tasks from the other ranges. In a short loop the cache misses would cost more than waiting.
  std::vector<TaskRange> task_ranges(
      cycles < get_machine_model().min_work_stealing_cycles ? 0 : active_thread_count);
  for (Index i = 0; i < static_cast<Index>(task_ranges.size()); ++i) {
    task_ranges[i].next = task_count * i / active_thread_count;
    task_ranges[i].end = task_count * (i + 1) / active_thread_count;
  }
  std::exception_ptr first_exception;
  std::mutex exception_mutex;
  // libgomp's threads keep the floating-point mode that they were created with, and a result must not depend
  // on the thread that computes it.
  const FloatingPointMode caller_mode;
#pragma omp parallel num_threads(thread_count_)
  {
    const FloatingPointMode worker_mode;
    caller_mode.apply();
    const int thread = omp_get_thread_num();
    try {
      Index started_task_count = 0;
      const auto run_task = [&](Index task) {
        if (started_task_count++ % tasks_per_check == 0) throw_if_cancelled();
        body(task, thread);
      };
      if (task_ranges.empty()) {
        const int region_thread_count = omp_get_num_threads();
        for (Index task = task_count * thread / region_thread_count;
             task < task_count * (thread + 1) / region_thread_count; ++task)
          run_task(task);
      }
      for (std::size_t offset = 0; offset < task_ranges.size() && thread < active_thread_count; ++offset) {
        TaskRange& task_range = task_ranges[(thread + offset) % active_thread_count];
        for (Index task = task_range.next++; task < task_range.end; task = task_range.next++) run_task(task);
      }
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the cause is recorded by its own thread
    } catch (...) {
      const std::scoped_lock lock(exception_mutex);
      if (!first_exception) first_exception = std::current_exception();
      cancellation_->is_cancelled = true;
    }
    worker_mode.apply();  // other libraries use these threads too
  }
  if (first_exception) std::rethrow_exception(first_exception);
}

}  // namespace eigenmeans
