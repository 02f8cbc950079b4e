// The only parallel loop of the core, and its cancellation.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "base/types.hpp"

namespace eigenmeans {

// The threads that one call may use. Results do not depend on the thread count: tasks never share an
// accumulator, and reductions are partitioned by the input shape only (see partition.hpp).
class Executor {
 public:
  // With thread_count = 0, uses OpenMP's default thread count. The constructing thread calls `poll` between
  // tasks, about 20 times per second. `poll` cancels the work by throwing.
  explicit Executor(int thread_count = 0, std::function<void()> poll = {});

  // Limits the default thread count, for a container whose CPU quota OpenMP does not detect.
  static void set_default_thread_limit(int thread_count);

  // Returns the estimated cost in cycles below which a loop runs on the calling thread.
  static double get_min_parallel_cycles();

  int thread_count() const { return thread_count_; }

  // Returns a single-threaded executor for use inside a task. It shares the cancellation state of this one.
  Executor make_serial() const;

  // Runs body(task, thread) for each task in [0, task_count). `cycles` estimates the cost of the whole loop,
  // and a cheap loop runs on the calling thread. The first exception cancels the loop and is rethrown here.
  template <class F>
  void parallel_for(Index task_count, double cycles, const F& body) const {
    if (cycles < get_min_parallel_cycles()) {
      for (Index task = 0; task < task_count; ++task) body(task, 0);
    } else {
      run_tasks(task_count, cycles, std::cref(body));
    }
  }

  // Runs body(first, end, thread) on ranges that cover [0, count). The range length depends on the cost
  // estimate, so results must not depend on it.
  template <class F>
  void parallel_for_ranges(Index count, double cycles_per_item, const F& body) const {
    // The smallest parallel loop has two tasks.
    const auto length = static_cast<Index>(get_min_parallel_cycles() / 2 / cycles_per_item) + 1;
    parallel_for(
        ceil_div(count, length), static_cast<double>(count) * cycles_per_item,
        [&](Index task, int thread) { body(task * length, std::min(count, (task + 1) * length), thread); });
  }

  // Like parallel_for_ranges(), but calls body(range, thread), and each range starts at a multiple of
  // `block_size`.
  template <class F>
  void parallel_for_blocks(Index count, Index block_size, double cycles_per_item, const F& body) const {
    parallel_for_ranges(ceil_div(count, block_size),
                        static_cast<double>(std::min(block_size, count)) * cycles_per_item,
                        [&](Index first, Index end, int thread) {
                          body(Range{first * block_size, std::min(count, end * block_size)}, thread);
                        });
  }

  // Throws if the work has been cancelled. Long serial loops call it periodically.
  void throw_if_cancelled() const;

 private:
  struct CancellationState {
    std::function<void()> poll;
    std::thread::id polling_thread = std::this_thread::get_id();
    std::chrono::steady_clock::time_point last_poll_time = std::chrono::steady_clock::now();
    std::atomic<bool> is_cancelled{false};
  };

  void run_tasks(Index task_count, double cycles, const std::function<void(Index, int)>& body) const;

  int thread_count_;
  std::shared_ptr<CancellationState> cancellation_;
};

// One lazily constructed T per thread of an executor, for scratch memory.
template <class T>
class PerThread {
 public:
  explicit PerThread(const Executor& executor) : instances_(executor.thread_count()) {}

  // Returns the instance of `thread`. The first call constructs it from `arguments`, on the calling thread.
  template <class... Arguments>
  T& get(int thread, Arguments... arguments) {
    if (!instances_[thread]) instances_[thread] = std::make_unique<T>(arguments...);
    return *instances_[thread];
  }

 private:
  std::vector<std::unique_ptr<T>> instances_;
};

}  // namespace eigenmeans
