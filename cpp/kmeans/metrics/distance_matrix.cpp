#include "kmeans/metrics/distance_matrix.hpp"

#include "kernels/packed_operand.hpp"
#include "kmeans/metrics/sparse_distances.hpp"
#include "tuning/machine_model.hpp"

namespace eigenmeans {
namespace {

// Up to this row count, packing the centers takes longer than the distances themselves. The two methods round
// differently, so this is a fixed constant.
constexpr Index kMaxUnpackedRows = 4;

template <class Out>
Out compute_checked_root(double squared) {
  const auto root = static_cast<Out>(std::sqrt(squared));
  if (!std::isfinite(root)) throw NonFiniteError();
  return root;
}

// Computes distances as register tiles of summed squared differences in T. Unlike |x|^2 + |c|^2 - 2 x.c they
// do not cancel, and they are as fast on processors with separate addition units.
template <class T, class Out>
class DenseDistanceKernel {
 public:
  DenseDistanceKernel(const RowSource& rows, const Centers& centers, const Executor& executor)
      : rows_(rows),
        exact_kernels_(rows.make_exact_kernels(centers)),
        center_count_(centers.row_count()),
        packed_centers_(Operand<T>(make_view(centers), {}, /*is_transposed=*/true), center_count_,
                        /*allow_interleaving=*/true, executor) {}

  // Writes the distances of the rows in `range`. `block` is scratch memory for those rows.
  void compute_block(Range range, Matrix<T>& block, Out* out) const {
    rows_.read_range(range.first, range.size(), block);
    out += range.first * center_count_;
    if (!compute_tiles(block, range.size(), out,
                       rows_.dense_view().make_prefetch_cursor({range.end, range.end + range.size()})))
      return;
    for (Index row = range.first; row < range.end; ++row, out += center_count_) {
      // The count is vectorized, and is zero for most rows.
      int remaining_count = 0;
      for (Index c = 0; c < center_count_; ++c) remaining_count += int{is_out_of_range(out[c])};
      for (Index c = 0; remaining_count > 0; ++c) {
        if (!is_out_of_range(out[c])) continue;
        out[c] = compute_checked_root<Out>(exact_kernels_->compute_distance(row, static_cast<Label>(c)));
        --remaining_count;
      }
    }
  }

 private:
  // Below this distance, squared differences may have underflowed.
  static constexpr T kMinAccurateDistance = std::is_same_v<T, float> ? 1e-15 : 0;
  // The root of a smaller square is representable in Out.
  static constexpr T kMaxRepresentableSquare = std::is_same_v<T, Out> ? kInfinity<T> : kMaxSquaredDistance;

  static bool is_out_of_range(Out root) {
    return int{root >= kMinAccurateDistance} + int{root < kInfinity<Out>} < 2;
  }

  // Returns whether any written distance may have underflowed or overflowed.
  bool compute_tiles(const Matrix<T>& block, Index row_count, Out* out,
                     PrefetchCursor prefetch_cursor) const {
    using Roots = Vector<Out, kLanes<T>>;
    const Index k = center_count_;
    decltype(Vector<T>{} < Vector<T>{}) may_be_out_of_range{};
    packed_centers_.multiply(
        {block[0], block.stride(), 1}, row_count, {0, rows_.column_count()}, AddSquaredDifference{}, out, k,
        &prefetch_cursor, [&](Index /*row*/, Index first_center, Vector<T> total) {
          may_be_out_of_range |= ~((total >= kMinAccurateDistance * kMinAccurateDistance * 2) &
                                   (total < kMaxRepresentableSquare)) &
                                 mask_first_lanes<Vector<T>>(k - first_center);
          return __builtin_convertvector(sqrt(total), Roots);
        });
    return reduce_sum(may_be_out_of_range & 1) != 0;
  }

  const RowSource& rows_;
  std::unique_ptr<ExactKernels> exact_kernels_;
  Index center_count_;
  PackedOperand<T> packed_centers_;
};

template <class T, class Out>
void compute_dense_distances(const RowSource& rows, const Centers& centers, Out* out,
                             const Executor& executor) {
  // 48 rows are a multiple of every tile height. If they would take more than 3/8 of the L2 cache, half as
  // many leave space for a strip of centers. The block size does not change any result.
  const Index d = rows.column_count();
  const Index block_rows = 48 * d * Index{sizeof(T)} > get_machine_model().l2_cache_bytes * 3 / 8 ? 24 : 48;
  const DenseDistanceKernel<T, Out> kernel(rows, centers, executor);
  const auto cycles_per_row = static_cast<double>((d + 10) * ceil_div(centers.row_count(), kLanes<T>)) / 8;
  executor.parallel_for_blocks(
      rows.row_count(), block_rows, cycles_per_row, [&](Range range, int /*thread*/) {
        Matrix<T> block(block_rows, d);
        for (Index first = range.first; first < range.end; first += block_rows)
          kernel.compute_block({first, std::min(range.end, first + block_rows)}, block, out);
      });
}

template <class Out>
void compute_unpacked_distances(const RowSource& rows, const Centers& centers, Out* out,
                                const Executor& executor) {
  const Index k = centers.row_count();
  const Index d = rows.column_count();
  executor.parallel_for_ranges(
      rows.row_count(), static_cast<double>(k) * rows.estimate_costs().exact_cycles,
      [&](Index first, Index end, int /*thread*/) {
        Matrix<double> values(1, d);
        for (Index row = first; row < end; ++row) {
          rows.read(&row, 1, values);
          for (Index c = 0; c < k; ++c)
            out[row * k + c] = compute_checked_root<Out>(compute_squared_distance(values[0], centers[c], d));
        }
      });
}

template <class Out>
void compute_sparse_distances(const RowSource& rows, const Centers& centers, Out* out,
                              const Executor& executor) {
  const SparseView& view = rows.sparse_view();
  const Index k = centers.row_count();
  const Index d = rows.column_count();
  const auto exact_kernels = rows.make_exact_kernels(centers);
  Matrix<double> transposed_centers(d, k);
  make_view(centers).transposed().read({0, d}, {0, k}, transposed_centers[0], transposed_centers.stride());
  Buffer<double> center_norms(transposed_centers.stride(), 0.0);
  for (Index c = 0; c < k; ++c) center_norms[c] = dot(centers[c], centers[c], d);

  const auto compute_row = [&](Index row, const auto* values, const auto* columns) {
    const Range entries{view.row_offset(row), view.row_offset(row + 1)};
    const auto get_value = [values, row_scale = rows.row_scale(row)](Index i) {
      return values[i] * row_scale;
    };
    const double row_norm =
        sum_unpadded_terms(values + entries.first, entries.size(),
                           [row_scale = rows.row_scale(row)](Index /*i*/, DoubleVector x) {
                             return (x * row_scale) * (x * row_scale);
                           });
    for_each_tile<4>(ceil_div(k, kLanes<double>), [&](Index vector_index, auto vector_count) {
      const Index first = vector_index * kLanes<double>;
      const Index count = std::min(vector_count * kLanes<double>, k - first);
      DoubleVector squares[vector_count];
      compute_sparse_squared_distances(
          entries, get_value, row_norm,
          [&](Index i, Index n) { return load(transposed_centers[columns[i]] + first + n * kLanes<double>); },
          &center_norms[first], count,
          [&](Index i) { return exact_kernels->compute_distance(row, static_cast<Label>(first + i)); },
          squares);
      for (Index i = 0; i < count; ++i)
        out[row * k + first + i] = compute_checked_root<Out>(squares[i / kLanes<double>][i % kLanes<double>]);
    });
  };
  executor.parallel_for_ranges(rows.row_count(), static_cast<double>(k) * rows.estimate_costs().exact_cycles,
                               [&](Index first, Index end, int /*thread*/) {
                                 view.visit_typed([&](const auto* values, const auto* columns) {
                                   for (Index row = first; row < end; ++row)
                                     compute_row(row, values, columns);
                                 });
                               });
}

}  // namespace

template <class Out>
void compute_distance_matrix(const Dataset& data, const Centers& centers, bool is_float32, Out* out,
                             const Executor& executor) {
  const RowSource& rows = data.row_source();
  if (rows.is_sparse()) return compute_sparse_distances(rows, centers, out, executor);
  if (rows.row_count() <= kMaxUnpackedRows) return compute_unpacked_distances(rows, centers, out, executor);
  if constexpr (std::is_same_v<Out, float>) {
    if (is_float32 && !rows.is_spherical())
      return compute_dense_distances<float>(rows, centers, out, executor);
  }
  compute_dense_distances<double>(rows, centers, out, executor);
}

template void compute_distance_matrix(const Dataset&, const Centers&, bool, float*, const Executor&);
template void compute_distance_matrix(const Dataset&, const Centers&, bool, double*, const Executor&);

}  // namespace eigenmeans
