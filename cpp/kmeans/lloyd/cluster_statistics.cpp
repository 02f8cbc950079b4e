#include "kmeans/lloyd/cluster_statistics.hpp"

#include "parallel/partition.hpp"

namespace eigenmeans {
namespace {

constexpr double kMaxCancellation = 4096;  // loses at most 12 of the 53 significand bits
// The next two constants fix the order of additions, so changing one changes the bits of results.
constexpr Index kBlockRows = 1024;                   // partitions of a full pass start at multiples of this
constexpr Index kMaxPartialValues = Index{1} << 20;  // limits the partial sums of all partitions to 8 MiB

}  // namespace

ClusterStatistics::ClusterStatistics(const RowSource& rows, const Label* labels,
                                     const Centers& reference_points, const Executor& executor)
    : rows_(rows),
      labels_(labels),
      layout_(rows.column_count(), rows.is_sparse()),
      reference_points_(reference_points.copy()),
      totals_(reference_points.row_count(), layout_.size),
      scatter_(reference_points.row_count()),
      has_changed_(reference_points.row_count(), 1) {
  add_rows(has_changed_, executor);
  recompute_inaccurate_clusters(executor);
}

// Adds to `totals_` the pairs for which for_each_pair(block, emit) calls emit(pair, true). `pair_count`
// estimates their number over all blocks.
//
// The blocks are divided into partitions, each with its own partial sums. The partition count depends on the
// input only. If there are more threads than partitions, each thread owns a range of clusters within one
// partition. Neither division changes the order of additions.
template <class F>
void ClusterStatistics::accumulate(Index block_count, Index pair_count, const Executor& executor,
                                   F for_each_pair) {
  const Index k = cluster_count();
  const double cycles = static_cast<double>(pair_count) * rows_.get_accumulation_work();
  const Index value_count = k * totals_.stride();
  const Index partition_count = choose_partition_count(
      cycles, static_cast<double>(value_count) / 2, std::min(block_count, kMaxPartialValues / value_count));
  const Index cluster_range_count = cycles < Executor::get_min_parallel_cycles()
                                        ? 1
                                        : std::min(k, ceil_div(executor.thread_count(), partition_count));

  std::vector<Matrix<double>> partial_totals;
  for (Index partition = 1; partition < partition_count; ++partition)
    partial_totals.emplace_back(k, layout_.size);
  const double* weights = rows_.weights();
  executor.parallel_for(partition_count * cluster_range_count, cycles, [&](Index task, int /*thread*/) {
    const Index partition = task / cluster_range_count;
    const auto first = static_cast<std::uint32_t>(k * (task % cluster_range_count) / cluster_range_count);
    const auto owned_count =
        static_cast<std::uint32_t>(k * (task % cluster_range_count + 1) / cluster_range_count) - first;
    Matrix<double>& totals = partition == 0 ? totals_ : partial_totals[partition - 1];
    constexpr Index kPairBufferSize = 256;
    RowCenterPair pair_buffer[kPairBufferSize];
    Index count = 0;
    for (Index block = block_count * partition / partition_count;
         block < block_count * (partition + 1) / partition_count; ++block) {
      if (block % 16 == 15) executor.throw_if_cancelled();
      for_each_pair(block, [&](RowCenterPair pair, bool is_included) {
        pair_buffer[count] = pair;
        count += Index{is_included} & Index{pair.center - first < owned_count} &
                 Index{weights == nullptr || weights[pair.row] > 0};
        if (count == kPairBufferSize)
          exact_kernels_->accumulate(pair_buffer, std::exchange(count, 0), totals);
      });
    }
    exact_kernels_->accumulate(pair_buffer, count, totals);
  });
  if (partition_count == 1) return;
  executor.parallel_for_ranges(k, static_cast<double>(partition_count * layout_.size) / 2,
                               [&](Index first, Index end, int /*thread*/) {
                                 for (const Matrix<double>& totals : partial_totals)
                                   add_scaled(totals_[first], 1, totals[first],
                                              (end - first) * totals.stride());
                               });
}

void ClusterStatistics::add_rows(const std::vector<char>& is_selected, const Executor& executor) {
  exact_kernels_ = rows_.make_exact_kernels(reference_points_);
  const Index n = rows_.row_count();
  const Index expected_pair_count =
      n / 16 + n * std::count(is_selected.begin(), is_selected.end(), 1) / cluster_count();
  accumulate(ceil_div(n, kBlockRows), expected_pair_count, executor, [&](Index block, auto emit) {
    for (Index row = block * kBlockRows, end = std::min(n, row + kBlockRows); row < end; ++row) {
      emit({row, labels_[row], false}, is_selected[labels_[row]] != 0);
    }
  });
}

void ClusterStatistics::apply_moves(const LabelMoves& moves, const Executor& executor) {
  Index count = 0;
  for (const auto& chunk : moves.chunks) count += static_cast<Index>(chunk.size());
  // After many moves almost every cluster has changed, so the serial pass that finds them is skipped.
  const bool has_few_moves = count < 8 * cluster_count() + rows_.column_count() / 8;
  std::fill(has_changed_.begin(), has_changed_.end(), static_cast<char>(!has_few_moves));
  for (Index chunk = 0; chunk < static_cast<Index>(moves.chunks.size()) && has_few_moves; ++chunk) {
    for (const LabelMove& move : moves.chunks[chunk])
      has_changed_[move.old_label] = has_changed_[labels_[chunk * moves.chunk_rows + move.offset]] = 1;
  }
  if (count == 0) return;
  accumulate(static_cast<Index>(moves.chunks.size()), 2 * count, executor, [&](Index chunk, auto emit) {
    for (const LabelMove& move : moves.chunks[chunk]) {
      const Index row = chunk * moves.chunk_rows + move.offset;
      emit({row, move.old_label, true}, true);
      emit({row, labels_[row], false}, true);
    }
  });
  recompute_inaccurate_clusters(executor);
}

void ClusterStatistics::recompute_inaccurate_clusters(const Executor& executor) {
  // Each round reduces the error of a reference point by up to 16 decimal digits, so 24 rounds cover 1e308.
  constexpr int kMaxRounds = 24;
  std::vector<char> is_inaccurate(cluster_count());
  for (int round = 0; round < kMaxRounds; ++round) {
    executor.parallel_for_ranges(cluster_count(), 30 + static_cast<double>(rows_.column_count()) / 2,
                                 [&](Index first, Index end, int /*thread*/) {
                                   for (Index c = first; c < end; ++c)
                                     is_inaccurate[c] =
                                         static_cast<char>(has_changed(c) && !try_update_scatter(c, round));
                                 });
    if (std::find(is_inaccurate.begin(), is_inaccurate.end(), 1) == is_inaccurate.end()) return;
    add_rows(is_inaccurate, executor);
  }
  throw NonFiniteError();
}

// Computes the scatter of cluster c. If cancellation makes it inaccurate, moves the reference point to the
// mean, clears the sums and returns false.
bool ClusterStatistics::try_update_scatter(Index c, int round) {
  const Index d = rows_.column_count();
  double* total = totals_[c];
  if (is_empty(c)) {
    std::fill_n(total, layout_.size, 0.0);
    scatter_[c] = 0;
    return true;
  }
  // scatter = sum of w |x - a|^2 - W |mean - a|^2
  const double added_squares = reduce_sum(load(total + layout_.squares_offset));
  const double removed_squares = reduce_sum(load(total + layout_.squares_offset + kLanes<double>));
  const double inverse_weight = 1 / weight(c);
  const double squared_offset = sum_terms(d, [&](Index j) {
    return compute_mean_offset(c, j, inverse_weight) * compute_mean_offset(c, j, inverse_weight);
  });
  scatter_[c] = std::max(0.0, added_squares - removed_squares - weight(c) * squared_offset);
  const bool is_weight_accurate = total[layout_.weights_offset] <= kMaxCancellation * weight(c);
  if (is_weight_accurate && added_squares + removed_squares <= kMaxCancellation * scatter_[c] &&
      std::isfinite(added_squares))
    return true;

  if (is_weight_accurate) {
    // Recomputing cannot improve sums that have no removals and whose reference point is the rounded mean.
    Matrix<double> mean(1, d);
    compute_mean(c, mean[0]);
    const bool is_reference_at_mean = std::equal(mean[0], mean[0] + d, reference_points_[c]) ||
                                      (round > 2 && squared_offset <= 0x1p-60 * dot(mean[0], mean[0], d));
    if (is_reference_at_mean && total[layout_.weights_offset + 1] == 0 && std::isfinite(added_squares))
      return true;
    reference_points_.set_row(c, mean[0]);
  }
  std::fill_n(total, layout_.size, 0.0);
  return false;
}

// Returns mean - a for the vector of columns from j on, where a is the reference point. Each implicit zero of
// a sparse row adds w (0 - a).
DoubleVector ClusterStatistics::compute_mean_offset(Index c, Index j, double inverse_weight) const {
  const DoubleVector stored_sum = load(totals_[c] + j);
  if (!rows_.is_sparse()) return stored_sum * inverse_weight;
  return (stored_sum - (weight(c) - load(totals_[c] + layout_.stored_weights_offset + j)) *
                           load(reference_points_[c] + j)) *
         inverse_weight;
}

double ClusterStatistics::compute_inertia(Index c, const double* center) const {
  if (is_empty(c)) return 0;
  // inertia = scatter + W |(mean - a) - (center - a)|^2
  const double inverse_weight = 1 / weight(c);
  return scatter_[c] + weight(c) * sum_terms(rows_.column_count(), [&](Index j) {
                         const DoubleVector difference = compute_mean_offset(c, j, inverse_weight) -
                                                         (load(center + j) - load(reference_points_[c] + j));
                         return difference * difference;
                       });
}

void ClusterStatistics::compute_mean(Index c, double* out) const {
  // Divides instead of multiplying by the reciprocal, so that a representable mean is exact.
  const double total_weight = weight(c);
  for (Index j = 0; j < rows_.column_count(); j += kLanes<double>) {
    const DoubleVector reference_point = load(reference_points_[c] + j);
    const DoubleVector offset_sum = load(totals_[c] + j);
    if (!rows_.is_sparse()) {
      store(out + j, reference_point + offset_sum / total_weight);
      continue;
    }
    // The mean of a column without stored entries is exactly zero.
    const DoubleVector stored_weight = load(totals_[c] + layout_.stored_weights_offset + j);
    const DoubleVector mean = stored_weight == total_weight
                                  ? reference_point + offset_sum / total_weight
                                  : (reference_point * stored_weight + offset_sum) / total_weight;
    store(out + j, stored_weight == 0 ? DoubleVector{} : mean);
  }
}

}  // namespace eigenmeans
