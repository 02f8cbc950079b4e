#include "kmeans/filter/direct_dense_filter.hpp"

#include "kernels/dot_products.hpp"
#include "kmeans/common/exact_distance.hpp"
#include "kmeans/common/label_rule.hpp"
#include "kmeans/common/numeric_limits.hpp"
#include "kmeans/common/row_pointers.hpp"

namespace eigenmeans {
namespace {

// Returns a view whose rows are arrays of `length` values of T: `view` itself, or a zero-padded copy in
// `copy`.
template <class T>
DenseView make_readable_view(const DenseView& view, Index length, Buffer<T>& copy) {
  if (view.has_contiguous_rows_of<T>() && view.column_count == length) return view;
  copy = Buffer<T>(view.row_count * length, T{});
  view.read({0, view.row_count}, {0, view.column_count}, copy.data(), length);
  return DenseView::row_major(copy.data(), view.row_count, view.column_count, length);
}

// Estimates, summed in T, of the squared differences between each row and each center. C is the element type
// of the centers. These sums have no cancellation, so they need no ShiftScale.
template <class T, class C>
class DirectDistances {
 public:
  DirectDistances(const DenseView& rows, const DenseView& centers, const Executor& executor)
      : executor_(executor),
        padded_length_(std::max(rows.column_count, kLaneCount)),
        block_count_(std::max<Index>(1, padded_length_ / kColumnBlockSize)),
        center_vector_count_(ceil_div(centers.row_count, kLaneCount)),
        rows_(make_readable_view(rows, padded_length_, copied_rows_)),
        centers_(make_readable_view(centers, padded_length_, copied_centers_)),
        estimates_(rows.row_count * center_vector_count_) {
    const Index row_block_count = ceil_div(rows.row_count, kBlockRows);
    // Empirical: half a cycle per column of each row, and 20 cycles for the sums across lanes.
    const auto cycles =
        static_cast<double>(ceil_div(rows.row_count, row_block_count) * (padded_length_ + 40)) / 2;
    executor.parallel_for_ranges(
        center_vector_count_ * row_block_count, cycles, [&](Index first, Index end, int /*thread*/) {
          for (Index task = first; task < end; ++task) {
            const Index block = row_block_count == 1 ? 0 : task % row_block_count;
            compute_estimates({block * kBlockRows, std::min(rows.row_count, (block + 1) * kBlockRows)},
                              row_block_count == 1 ? task : task / row_block_count);
          }
        });
  }

  // Also writes the exact squared distance of each row to its center, unless `squared_distances` is null.
  bool find_labels(Label* labels, double* squared_distances) const {
    const EstimateError error{get_relative_error(), kMinSafeEstimate};
    return for_each_row(squared_distances != nullptr ? padded_length_ : 0, [&](Index row) {
      const V* estimates = &estimates_[row * center_vector_count_];
      V min_estimates = estimates[0];
      for (Index v = 1; v < center_vector_count_; ++v) min_estimates = min(min_estimates, estimates[v]);
      const V threshold = broadcast(get_candidate_threshold(-reduce_max(-min_estimates), error));
      Index candidate_count = 0;
      for_each_candidate(row, threshold, [&](Label center) {
        labels[row] = center;
        ++candidate_count;
      });
      if (candidate_count == 1 && squared_distances == nullptr) return true;
      const CenterDistance nearest = candidate_count == 1
                                         ? CenterDistance{labels[row], compute_exact(row, labels[row]), true}
                                         : resolve_near_tie(row, threshold, error);
      labels[row] = nearest.center;
      if (squared_distances != nullptr) squared_distances[row] = nearest.squared_distance;
      return is_above_underflow(nearest.squared_distance);
    });
  }

  template <class Out>
  bool write_distances(Out* out) const {
    const Index k = centers_.row_count;
    return for_each_row(4 * k, [&](Index row) {
      for (Index c = 0; c < k; c += kLaneCount) {
        const V estimates = estimates_[row * center_vector_count_ + c / kLaneCount];
        const V distances = sqrt(estimates);
        for (Index lane = 0; lane < std::min(kLaneCount, k - c); ++lane) {
          out[row * k + c + lane] = static_cast<Out>(distances[lane]);
          if (estimates[lane] > kMinSafeEstimate) continue;
          const double squared = compute_exact(row, c + lane);
          if (!is_above_underflow(squared)) return false;
          out[row * k + c + lane] = static_cast<Out>(std::sqrt(squared));
        }
      }
      return true;
    });
  }

 private:
  using V = Vector<T>;
  static constexpr bool kIsFloat32 = std::is_same_v<T, float>;
  static constexpr Index kLaneCount = kLanes<T>;
  static constexpr Index kBlockRows = 16;
  // The columns per summation block, chosen so that one vector of centers fits in a 32 KiB L1 cache. It
  // affects rounding, so it is fixed.
  static constexpr Index kColumnBlockSize = 512;
  // Below the minimum, squares may have underflowed. Above the maximum, float32 may overflow.
  static constexpr T kMinSafeEstimate = kIsFloat32 ? kMinSafeSquaredDistanceFloat32 : kMinSafeSquaredDistance;
  static constexpr T kMaxSafeEstimate = kIsFloat32 ? kMaxSafeSquaredNorm : kMaxSquaredDistance;

  // Differences of float32 values do not underflow in float64.
  static bool is_above_underflow(double squared) { return kIsFloat32 || squared > kMinSafeSquaredDistance; }

  // The relative error of an estimate plus that of the exact distance. The last block has up to 2 *
  // kColumnBlockSize columns.
  T get_relative_error() const {
    const Index addition_count =
        std::min(padded_length_, 2 * kColumnBlockSize) / kLaneCount + block_count_ + 16;
    return static_cast<T>(addition_count) * std::numeric_limits<T>::epsilon() +
           static_cast<T>(padded_length_) * T{0x1p-53};
  }

  // Calls body(center) for each center whose estimate for `row` is at most `threshold`.
  template <class F>
  EIGENMEANS_INLINE void for_each_candidate(Index row, V threshold, F body) const {
    const V* estimates = &estimates_[row * center_vector_count_];
    for (Index v = 0; v < center_vector_count_; ++v) {
      for_each_set_bit(compare_le_mask(estimates[v], threshold),
                       [&](Index lane) { body(static_cast<Label>(v * kLaneCount + lane)); });
    }
  }

  // Returns the nearest candidate and its exact distance. Not inlined, which keeps the loop over rows small.
  __attribute__((noinline)) CenterDistance resolve_near_tie(Index row, V threshold,
                                                            EstimateError error) const {
    const auto compute_exact_for_row = [&](Label center) { return compute_exact(row, center); };
    NearestCenter nearest;
    for_each_candidate(row, threshold, [&](Label center) {
      nearest.insert_candidate({center, compute_exact_for_row(center), true}, error, compute_exact_for_row);
    });
    return {nearest.center, nearest.squared_distance, true};
  }

  // Computes the estimates of `rows` for one vector of centers. The lanes after the last center are infinite.
  void compute_estimates(Range rows, Index vector_index) {
    const Index count = std::min(kLaneCount, centers_.row_count - vector_index * kLaneCount);
    const C* centers[kLaneCount];
    for (Index lane = 0; lane < kLaneCount; ++lane)
      centers[lane] = centers_.row<C>(vector_index * kLaneCount + std::min(lane, count - 1));
    V* const estimates = &estimates_[rows.first * center_vector_count_ + vector_index];
    for (Index column_block = 0, first = 0; column_block < block_count_;
         ++column_block, first += kColumnBlockSize) {
      const auto load_center_vector = [&centers, first](Index lane, Index j) __attribute__((always_inline)) {
        if constexpr (kIsFloat32) {
          return load(centers[lane] + first + j);
        } else {
          return load_as_double(centers[lane] + first + j);
        }
      };
      compute_dot_products<DotTerm::kSquaredDifferences>(
          load_center_vector, count, rows_.row<T>(rows.first) + first, rows_.row_stride, rows.size(),
          column_block + 1 < block_count_ ? kColumnBlockSize : padded_length_ - first, [&](Index i, V total) {
            estimates[i * center_vector_count_] =
                column_block == 0 ? total : estimates[i * center_vector_count_] + total;
          });
    }
    for (Index i = 0; i < rows.size(); ++i) {
      V& total = estimates[i * center_vector_count_];
      if (compare_le_mask(total, broadcast(kMaxSafeEstimate)) != (1U << kLaneCount) - 1) is_in_range_ = false;
      total = mask_first_lanes<V>(count) ? total : broadcast(kInfinity<T>);
    }
  }

  double compute_exact(Index row, Index center) const {
    RowPointers<T> x(rows_);
    RowPointers<C> c(centers_);
    x.set_rows(1, [=](Index /*i*/) { return row; });
    c.set_rows(1, [=](Index /*i*/) { return center; });
    return compute_exact_distance(x[0], 1.0, c[0], rows_.column_count);
  }

  // Returns whether all estimates are in range and body(row) is true for every row. `cycles` is the work per
  // row in addition to scanning its estimates.
  template <class F>
  bool for_each_row(Index cycles, F body) const {
    executor_.parallel_for_ranges(rows_.row_count,
                                  static_cast<double>(40 + 4 * center_vector_count_ + cycles) / 2,
                                  [&](Index first, Index end, int /*thread*/) {
                                    for (Index row = first; row < end && is_in_range_; ++row) {
                                      if (!body(row)) is_in_range_ = false;
                                    }
                                  });
    return is_in_range_;
  }

  const Executor& executor_;
  Index padded_length_;
  Index block_count_;
  Index center_vector_count_;
  Buffer<T> copied_rows_;
  Buffer<C> copied_centers_;
  DenseView rows_;
  DenseView centers_;
  Buffer<V> estimates_;
  mutable std::atomic<bool> is_in_range_{true};
};

template <class F>
bool with_direct_distances(const DenseView& rows, const DenseView& centers, const Executor& executor,
                           F body) {
  if (!centers.is_float32()) return body(DirectDistances<double, double>(rows, centers, executor));
  if (!rows.is_float32()) return body(DirectDistances<double, float>(rows, centers, executor));
  return body(DirectDistances<float, float>(rows, centers, executor));
}

}  // namespace

bool is_small_dense_batch(const DenseView& rows, const DenseView& centers) {
  // Empirical cycle counts. A distance filter has a setup cost, and then saves time on each row. The two
  // paths round distances differently, so this is a function of the shape only, without the machine model.
  const Index d = rows.column_count;
  const Index k = centers.row_count;
  const Index lanes = rows.is_float32() && centers.is_float32() ? kLanes<float> : kLanes<double>;
  const Index setup_cycles = 10'000 + 30 * d + k * (10 + 4 * d);
  const Index cycles_saved_per_row =
      ceil_div(k, lanes) * (d / 3 + 5 * kFloatLanes) - d / 2 - k * (d / 16 + 2) / kFloatLanes;
  constexpr Index kMaxRowCount = 512;  // limits the memory of the estimates
  return rows.row_count <= kMaxRowCount && rows.row_count * cycles_saved_per_row < setup_cycles;
}

bool try_find_nearest_direct(const DenseView& rows, const DenseView& centers, Label* labels,
                             double* squared_distances, const Executor& executor) {
  return with_direct_distances(rows, centers, executor, [&](const auto& direct) {
    return direct.find_labels(labels, squared_distances);
  });
}

template <class Out>
bool try_compute_distances_direct(const DenseView& rows, const DenseView& centers, Out* out,
                                  const Executor& executor) {
  return with_direct_distances(rows, centers, executor,
                               [&](const auto& direct) { return direct.write_distances(out); });
}

template bool try_compute_distances_direct(const DenseView&, const DenseView&, float*, const Executor&);
template bool try_compute_distances_direct(const DenseView&, const DenseView&, double*, const Executor&);

}  // namespace eigenmeans
