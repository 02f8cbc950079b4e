// Parallel reductions over rows, with a merge order that depends on the input shape only.
#pragma once

#include <vector>

#include "kernels/vector_ops.hpp"
#include "matrix/buffer.hpp"
#include "parallel/executor.hpp"
#include "parallel/partition.hpp"

namespace eigenmeans {

// The partial results of a reduction hold at most this many values (8 MiB), but kMinPartitionLimit partitions
// are always allowed.
constexpr Index kMaxPartialResultValues = Index{1} << 20;
constexpr Index kMinPartitionLimit = 4;

// Partitions `row_count` rows, calls accumulate(rows, result, executor) on each partition with a zeroed
// `height` x `width` result, and combines the results pairwise with merge(target, source). A single partition
// gets all threads. See choose_partition_count() for `work` and `merge_work`.
template <class Accumulate, class Merge>
Matrix<double> reduce_partitions(Index row_count, Index height, Index width, double work, double merge_work,
                                 const Executor& executor, Accumulate accumulate, Merge merge) {
  const Index max_count_for_memory =
      std::max<Index>(kMinPartitionLimit, kMaxPartialResultValues / (height * width));
  const Index partition_count =
      choose_partition_count(work, merge_work, std::min(row_count, max_count_for_memory));
  std::vector<Matrix<double>> partial_results(partition_count);
  const Executor inner_executor = partition_count > 1 ? executor.make_serial() : executor;
  executor.parallel_for(partition_count, work, [&](Index partition, int /*thread*/) {
    partial_results[partition] = Matrix<double>(height, width);
    accumulate(Range{row_count * partition / partition_count, row_count * (partition + 1) / partition_count},
               partial_results[partition], inner_executor);
  });
  for (Index half = partition_count / 2; half > 0; half /= 2) {
    executor.parallel_for(half, static_cast<double>(half) * merge_work, [&](Index i, int /*thread*/) {
      merge(partial_results[i], partial_results[i + half]);
    });
  }
  return std::move(partial_results[0]);
}

// reduce_partitions() with elementwise addition as the merge.
template <class Accumulate>
Matrix<double> sum_partitions(Index row_count, Index height, Index width, double work,
                              const Executor& executor, Accumulate accumulate) {
  const double merge_work = kUpdateCyclesPerElement * static_cast<double>(height * width);
  return reduce_partitions(row_count, height, width, work, merge_work, executor, accumulate,
                           [](Matrix<double>& target, const Matrix<double>& source) {
                             add_scaled(target[0], 1, source[0], target.row_count() * target.stride());
                           });
}

}  // namespace eigenmeans
