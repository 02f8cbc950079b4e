#include "kmeans/metrics/silhouette.hpp"

#include "kmeans/metrics/cluster_distance_sums.hpp"

namespace eigenmeans {
namespace {

// Using symmetry halves the distance computations, but needs an n x k table of sums. It is faster if rows are
// long and the table is not much larger than the input. The thresholds are empirical. The two methods round
// differently, so the choice depends on the shape only.
bool should_use_symmetry(Index row_count, Index column_count, Index cluster_count) {
  return column_count >= 12 && cluster_count <= column_count + 32 && row_count >= 128 &&
         row_count * column_count >= 6144;
}

// Computes the silhouette of one row from the sum of its distances to each cluster.
class SilhouetteAccumulator {
 public:
  void add(bool is_own_cluster, double distance_sum, Index cluster_size) {
    if (!std::isfinite(distance_sum)) throw NonFiniteError();
    if (is_own_cluster) is_singleton_ = cluster_size == 1;
    if (is_own_cluster && !is_singleton_) own_mean_ = distance_sum / static_cast<double>(cluster_size - 1);
    if (!is_own_cluster)
      min_other_mean_ = std::min(min_other_mean_, distance_sum / static_cast<double>(cluster_size));
  }

  double compute_silhouette() const {
    return is_singleton_ || own_mean_ == min_other_mean_
               ? 0
               : (min_other_mean_ - own_mean_) / std::max(own_mean_, min_other_mean_);
  }

 private:
  bool is_singleton_ = false;
  double own_mean_ = 0;
  double min_other_mean_ = kInfinity<double>;
};

class SilhouetteComputer {
 public:
  SilhouetteComputer(const Dataset& data, const Label* labels, Index cluster_count, double* out,
                     const Executor& executor, const std::function<void(Index)>& observer)
      : data_(data),
        row_count_(data.row_source().row_count()),
        labels_(labels),
        rows_by_label_(labels, row_count_, cluster_count),
        out_(out),
        executor_(executor),
        observer_(observer) {}

  void run(bool is_squared) const {
    const RowSource& rows = data_.row_source();
    const auto run_dense = [&](const auto& sums) {
      if (should_use_symmetry(row_count_, rows.column_count(), rows_by_label_.cluster_count()))
        return run_by_block_pairs(sums);
      run_by_strips(sums);
    };
    if (rows.is_sparse()) return run_by_strips(SparseDistanceSums(data_, rows_by_label_, is_squared));
    if (rows.is_float32() && !rows.is_spherical())
      return run_dense(DenseDistanceSums<float>(data_, rows_by_label_, is_squared, executor_));
    run_dense(DenseDistanceSums<double>(data_, rows_by_label_, is_squared, executor_));
  }

 private:
  double estimate_cycles_per_strip() const {
    return static_cast<double>(row_count_) * data_.row_source().estimate_costs().float32().score_cycles * 4;
  }

  void add(SilhouetteAccumulator& accumulator, Index sorted_index, Index c, double distance_sum) const {
    accumulator.add(labels_[rows_by_label_.row_indices[sorted_index]] == c, distance_sum,
                    rows_by_label_.cluster_range(c).size());
  }

  // Computes the distances from each strip of rows to all rows.
  template <class StripSums>
  void run_by_strips(const StripSums& sums) const {
    constexpr Index kRows = StripSums::kRows;
    const Index strip_count = ceil_div(row_count_, kRows);
    const Index strips_per_report =
        observer_ ? std::max<Index>(4 * executor_.thread_count(), strip_count / 100) : strip_count;
    for (Index first_strip = 0; first_strip < strip_count; first_strip += strips_per_report) {
      const Index task_count = std::min(strips_per_report, strip_count - first_strip);
      executor_.parallel_for(task_count, static_cast<double>(task_count) * estimate_cycles_per_strip(),
                             [&](Index task, int /*thread*/) {
                               const Index first = (first_strip + task) * kRows;
                               const Index count = std::min(kRows, row_count_ - first);
                               SilhouetteAccumulator accumulator[kRows];
                               sums.sum_strip(first, {0, row_count_}, [&](Index c, const double* totals) {
                                 for (Index i = 0; i < count; ++i)
                                   add(accumulator[i], first + i, c, totals[i]);
                               });
                               for (Index i = 0; i < count; ++i)
                                 out_[rows_by_label_.row_indices[first + i]] =
                                     accumulator[i].compute_silhouette();
                             });
      if (observer_) observer_(std::min(row_count_, (first_strip + task_count) * kRows));
    }
  }

  // Computes the distances between each pair of row blocks once, and adds them to both. Blocks a and b are
  // paired in round (a + b) mod block_count, so the tasks of one round write to disjoint rows.
  template <class StripSums>
  void run_by_block_pairs(const StripSums& sums) const {
    constexpr Index kRows = StripSums::kRows;
    const Index strip_count = ceil_div(row_count_, kRows);
    // Blocks have about 256 rows, and small input gets up to 8 blocks so that threads have tasks. The blocks
    // fix the order of additions, so their count depends on the shape only.
    const Index block_count =
        std::clamp<Index>(row_count_ / 256, std::min({strip_count, row_count_ / 32, Index{8}}), 256);
    const auto get_block_range = [&](Index b) {
      return Range{strip_count * b / block_count * kRows,
                   std::min(row_count_, strip_count * (b + 1) / block_count * kRows)};
    };
    Matrix<double> distance_sums(strip_count * kRows, rows_by_label_.cluster_count());
    for (Index round = 0; round < block_count; ++round) {
      const double cycles = static_cast<double>(strip_count) * estimate_cycles_per_strip() /
                            static_cast<double>(2 * block_count);
      executor_.parallel_for(block_count / 2 + 1, cycles, [&](Index task, int /*thread*/) {
        if (2 * task + round % 2 > block_count) return;
        const Index a = ((round + 1) / 2 + task) % block_count;
        const Index b = (round - a + block_count) % block_count;
        for (Index first = get_block_range(a).first; first < get_block_range(a).end; first += kRows) {
          executor_.throw_if_cancelled();
          const auto on_cluster = [&](Index c, const double* totals) {
            for (Index i = 0; i < kRows; ++i) distance_sums[first + i][c] += totals[i];
          };
          sums.sum_strip(first, get_block_range(b), on_cluster, a == b ? nullptr : &distance_sums);
        }
      });
      if (observer_) observer_(row_count_ * (round + 1) / block_count);
    }
    for (Index sorted_index = 0; sorted_index < row_count_; ++sorted_index) {
      SilhouetteAccumulator accumulator;
      for (Index c = 0; c < rows_by_label_.cluster_count(); ++c)
        add(accumulator, sorted_index, c, distance_sums[sorted_index][c]);
      out_[rows_by_label_.row_indices[sorted_index]] = accumulator.compute_silhouette();
    }
  }

  const Dataset& data_;
  Index row_count_;
  const Label* labels_;
  RowsByLabel rows_by_label_;
  double* out_;
  const Executor& executor_;
  const std::function<void(Index)>& observer_;
};

}  // namespace

void compute_silhouettes(const Dataset& data, const Label* labels, Index cluster_count, bool is_squared,
                         double* out, const Executor& executor, const std::function<void(Index)>& observer) {
  // At unit length, 1 - cosine = |x - y|^2 / 2, and the factor cancels.
  SilhouetteComputer(data, labels, cluster_count, out, executor, observer)
      .run(is_squared || data.row_source().is_spherical());
}

void compute_silhouettes_from_sums(const double* distance_sums, const Label* labels, Index row_count,
                                   const Index* cluster_sizes, Index cluster_count, double* out) {
  for (Index row = 0; row < row_count; ++row) {
    const double* sums = distance_sums + row * cluster_count;
    out[row] = 0;
    if (std::any_of(sums, sums + cluster_count, [](double sum) { return std::isnan(sum); })) continue;
    SilhouetteAccumulator accumulator;
    for (Index c = 0; c < cluster_count; ++c) accumulator.add(labels[row] == c, sums[c], cluster_sizes[c]);
    out[row] = accumulator.compute_silhouette();
  }
}

}  // namespace eigenmeans
