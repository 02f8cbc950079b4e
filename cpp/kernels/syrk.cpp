#include "kernels/syrk.hpp"

#include "kernels/lane_pair_products.hpp"
#include "kernels/nonzero_mask.hpp"
#include "kernels/reduce.hpp"
#include "matrix/reshaped_view.hpp"

namespace eigenmeans {
namespace {

static_assert(kScatterBlockSize <= RowBitset::kCapacity);

// The constants and work estimates of this file fix the order of additions. They must not depend on tuning/.
// Above this column count, a partial result per row partition takes too much memory.
constexpr Index kMaxRowPartitionedColumns = 448;

// Returns the number of rows that are packed at a time.
template <class T>
Index choose_scatter_block_rows(Index column_count, Index padded_width) {
  // Threads that share a block of rows synchronize twice per block, so shared blocks are longer.
  if (column_count > kMaxRowPartitionedColumns) return 2 * kScatterBlockSize;
  // A block of narrow rows stays in a 32 KiB L1 cache, but is long enough to amortize the float64 update.
  constexpr Index kMaxNarrowColumns = 64;
  constexpr Index kBlockBytes = 24 << 10;
  constexpr Index kMinBlockRows = 96;
  if (column_count > kMaxNarrowColumns) return kScatterBlockSize;
  return std::clamp(kBlockBytes / Index{sizeof(T)} / padded_width, kMinBlockRows, kScatterBlockSize);
}

template <class T>
EIGENMEANS_INLINE void add_widened(double* totals, Vector<T> values) {
  T lanes[kLanes<T>];
  store(lanes, values);
  EIGENMEANS_UNROLL
  for (Index j = 0; j < kLanes<T>; j += kLanes<double>)
    store(totals + j, load(totals + j) + load_as_double(lanes + j));
}

// Adds to `totals` the products of the columns of `strip` with those of `other_strip` <= `strip`, except the
// products within one vector. With `nonzero_mask`, skips the rows in which either factor is zero.
template <class T>
void add_off_diagonal_blocks(const PackedStrips<T>& block, Index strip, Index other_strip, Range rows,
                             const NonzeroMask* nonzero_mask, Matrix<double>& totals,
                             PrefetchCursor* prefetch_cursor) {
  const Range columns = block.column_range(strip);
  const Index stride = totals.stride();
  const Index step = strip == other_strip ? kLanes<T> : columns.size();
  for (Index first = strip == other_strip ? step : 0; first < columns.size(); first += step) {
    const auto add_tile = [&](Index offset, auto height, auto width) {
      const Index column = columns.first + first + offset;
      double* const tile_totals = totals[column] + block.column_range(other_strip).first;
      const auto run_tile = [&](auto depth) {
        compute_tile<decltype(height)::value, decltype(width)::value>(
            BroadcastOperand<T>{block.at(strip, rows.first) + first + offset, 1, block.stride()},
            block.at(other_strip, rows.first), block.stride(), depth,
            [=](Index m, Index n) {
              // A large result matrix is not in cache. The arithmetic of the tile hides the latency of this
              // prefetch.
              for (Index j = 0; j < kLanes<T>; j += 8)
                __builtin_prefetch(tile_totals + m * stride + n * kLanes<T> + j, 1, 2);
              return Vector<T>{};
            },
            MultiplyAdd{},
            [=](Index m, Index n, Vector<T> total) {
              add_widened<T>(tile_totals + m * stride + n * kLanes<T>, total);
            },
            prefetch_cursor);
      };
      if (std::is_same_v<T, float> || nonzero_mask == nullptr) return run_tile(rows.size());
      const RowBitset nonzero_rows = nonzero_mask->get_column_rows({column, column + height}) &
                                     nonzero_mask->get_strip_rows(other_strip);
      if (!nonzero_rows.empty()) run_tile(nonzero_rows);
    };
    for_each_strip_tile(std::min(step, columns.size() - first),
                        strip == other_strip ? first / kLanes<T> : kStripVectors, add_tile);
  }
}

// Accumulates the statistics that involve a single vector of columns, in the rows of `totals` from
// `first_output_row`: the column sums, the nonzero flags, and one row per product of LanePairProducts.
template <class T>
void add_diagonal_blocks(const PackedStrips<T>& block, Index strip, Range rows, const double* row_factors,
                         Matrix<double>& totals, Index first_output_row, PrefetchCursor* prefetch_cursor) {
  using Bits = decltype(Vector<T>{} < Vector<T>{});
  constexpr Index kProductCount = LanePairProducts<T>::kProductCount;
  // With few accumulators the loop is bound by the latency of addition, so even and odd rows get separate
  // sets.
  constexpr Index kAccumulatorSets =
      kProductCount < 8 && 2 * kProductCount + 6 <= kVectorRegisterCount ? 2 : 1;
  for (Index n = 0; n < block.vector_count(strip); ++n) {
    Vector<T> sums[kAccumulatorSets] = {};
    Vector<T> products[kAccumulatorSets][kProductCount] = {};
    Bits nonzero_bits{};
    const T* pointer = block.at(strip, rows.first) + n * kLanes<T>;
    const char* prefetch_address =
        prefetch_cursor != nullptr ? prefetch_cursor->advance(rows.size()) : nullptr;
    const auto accumulate_row = [&, stride = block.stride()](Index i, Index set) {
      if (prefetch_address != nullptr)
        __builtin_prefetch(prefetch_address + (i - rows.first) * PrefetchCursor::kCacheLineBytes, 0, 2);
      const Vector<T> x = load(std::exchange(pointer, pointer + stride));
      sums[set] += row_factors != nullptr ? x * static_cast<T>(row_factors[i]) : x;
      nonzero_bits |= bit_cast<Bits>(x);
      LanePairProducts<T>::accumulate(x, products[set]);
    };
    Index i = rows.first;
    for (; i + kAccumulatorSets <= rows.end; i += kAccumulatorSets) {
      EIGENMEANS_UNROLL
      for (Index set = 0; set < kAccumulatorSets; ++set) accumulate_row(i + set, set);
    }
    if (i < rows.end) accumulate_row(i, 0);

    const Index column = block.column_range(strip).first + n * kLanes<T>;
    add_widened<T>(totals[first_output_row + 1] + column,
                   bit_cast<Vector<T>>(nonzero_bits) != 0 ? broadcast(T{1}) : Vector<T>{});
    EIGENMEANS_UNROLL
    for (Index set = 0; set < kAccumulatorSets; ++set) {
      add_widened<T>(totals[first_output_row] + column, sums[set]);
      EIGENMEANS_UNROLL
      for (Index p = 0; p < kProductCount; ++p)
        add_widened<T>(totals[first_output_row + 2 + p] + column, products[set][p]);
    }
  }
}

// Copies the lane pair products of add_diagonal_blocks() to their positions in the d x d lower triangle.
template <class T>
Matrix<double> unpack_diagonal_blocks(Matrix<double> totals, Index d) {
  for (Index column = 0; column < d; column += kLanes<T>) {
    for (Index p = 0; p < LanePairProducts<T>::kProductCount; ++p) {
      for (Index lane = 0; lane < kLanes<T>; ++lane) {
        const Index a = column + LanePairProducts<T>::first_lane(p, lane);
        const Index b = column + LanePairProducts<T>::second_lane(p, lane);
        if (std::max(a, b) < d) totals[std::max(a, b)][std::min(a, b)] = totals[d + 2 + p][column + lane];
      }
    }
  }
  return totals;
}

// Returns the nominal cycles for the lower triangle: half of the products, at two vectors per cycle.
template <class T>
double estimate_scatter_work(Index row_count, Index d) {
  constexpr Index kPackingOverheadColumns = 16;
  const Index vector_count = ceil_div(d, kLanes<T>) + 1;
  return static_cast<double>(row_count * (d + kPackingOverheadColumns) * vector_count) / 4;
}

// Packs `rows` into `block`, and returns a prefetch cursor for the next block.
template <class T>
using PackBlock = std::function<PrefetchCursor(PackedStrips<T>& block, Range rows, const Executor& executor)>;

// Returns the layout of compute_shifted_scatter() for an n x d matrix, followed by scratch rows. For small d,
// each thread accumulates row partitions of its own. For large d, the threads share each block of rows and
// split the strips of the result.
template <class T>
Matrix<double> accumulate_scatter(Index n, Index d, const PackBlock<T>& pack_block, const Executor& executor,
                                  const double* row_factors = nullptr, bool skip_zeros = false) {
  const Index padded_width = std::max(kLanes<T>, round_up(d, kLanes<T>));
  const bool split_by_strip = d > kMaxRowPartitionedColumns;
  const Index block_rows = std::min(n, choose_scatter_block_rows<T>(d, padded_width));
  const auto add_rows = [&](Range range, Matrix<double>& totals, const Executor& inner_executor) {
    PackedStrips<T> block(block_rows, d);
    const Index strip_count = block.strip_count();
    for (Index first = range.first; first < range.end; first += block_rows) {
      const Index row_count = std::min(block_rows, range.end - first);
      PrefetchCursor prefetch_cursor = pack_block(block, {first, first + row_count}, inner_executor);
      std::vector<NonzeroMask> nonzero_masks;
      if constexpr (std::is_same_v<T, double>) {
        for (Index offset = 0; offset < row_count && skip_zeros; offset += kScatterBlockSize)
          nonzero_masks.emplace_back(block, Range{offset, std::min(row_count, offset + kScatterBlockSize)},
                                     inner_executor);
      }
      // Long and short tasks alternate, to balance the task ranges of the threads.
      inner_executor.parallel_for(
          strip_count, estimate_scatter_work<T>(row_count, d), [&](Index task, int /*thread*/) {
            const Index strip = task % 2 == 0 ? strip_count - 1 - task / 2 : task / 2;
            for (Index other_strip = 0; other_strip <= strip; ++other_strip) {
              for (Index offset = 0; offset < row_count; offset += kScatterBlockSize) {
                const Range rows{offset, std::min(row_count, offset + kScatterBlockSize)};
                PrefetchCursor* const cursor =
                    !split_by_strip && inner_executor.thread_count() == 1 ? &prefetch_cursor : nullptr;
                add_off_diagonal_blocks(
                    block, strip, other_strip, rows,
                    nonzero_masks.empty() ? nullptr : &nonzero_masks[offset / kScatterBlockSize], totals,
                    cursor);
                if (other_strip == strip)
                  add_diagonal_blocks(block, strip, rows,
                                      row_factors != nullptr ? row_factors + first : nullptr, totals, d,
                                      cursor);
              }
            }
          });
      if ((first - range.first) / block_rows % 256 == 255) inner_executor.throw_if_cancelled();
    }
  };
  const Index result_row_count = d + 2 + LanePairProducts<T>::kProductCount;
  if (!split_by_strip)
    return unpack_diagonal_blocks<T>(
        sum_partitions(n, result_row_count, padded_width, estimate_scatter_work<T>(n, d), executor, add_rows),
        d);
  Matrix<double> totals(result_row_count, padded_width);
  add_rows({0, n}, totals, executor);
  return unpack_diagonal_blocks<T>(std::move(totals), d);
}

template <class T>
Matrix<double> accumulate_scatter(const Operand<T>& operand, const Executor& executor,
                                  const double* row_factors = nullptr, bool skip_zeros = false) {
  const PackBlock<T> pack_block = [&](PackedStrips<T>& block, Range rows, const Executor& inner_executor) {
    block.pack(operand, rows, inner_executor);
    return operand.view().make_prefetch_cursor({rows.end, rows.end + rows.size()});
  };
  return accumulate_scatter(operand.row_count(), operand.column_count(), pack_block, executor, row_factors,
                            skip_zeros);
}

// Returns X'WX by converting each block of rows to dense form.
Matrix<double> compute_densified_scatter(const SparseView& view, const double* weights,
                                         const Executor& executor) {
  const Index d = view.column_count;
  const PackBlock<double> pack_block = [&](PackedStrips<double>& block, Range rows,
                                           const Executor& inner_executor) {
    Buffer<double> dense(rows.size() * d);
    // Each row is cleared, then updated.
    inner_executor.parallel_for_ranges(
        rows.size(), 2 * kUpdateCyclesPerElement * static_cast<double>(d),
        [&](Index first, Index end, int /*thread*/) {
          std::fill_n(&dense[first * d], (end - first) * d, 0.0);
          for (Index i = first; i < end; ++i) {
            const double sqrt_weight = std::sqrt(get_weight(weights, rows.first + i));
            view.for_each_entry(rows.first + i,
                                [&](Index j, double x) { dense[i * d + j] = sqrt_weight * x; });
          }
        });
    block.pack(Operand<double>(DenseView::row_major(dense.data(), rows.size(), d, d)), {0, rows.size()},
               inner_executor);
    return PrefetchCursor{};
  };
  Matrix<double> totals = accumulate_scatter(view.row_count, d, pack_block, executor);
  totals.crop(d, d);
  return totals;
}

// The scatter matrix of a view is the sum of the diagonal blocks of the scatter matrix of its ReshapedView.
template <class T>
Matrix<double> compute_reshaped_scatter(const DenseView& view, const AffineTransform& transform,
                                        ScatterMode mode, const Executor& executor) {
  const Index d = view.column_count;
  const Index fold_count = ReshapedView::choose_fold_count<T>(view, transform, d);
  if (fold_count == 1)
    return accumulate_scatter(Operand<T>(view, transform), executor, transform.row_factor,
                              mode == ScatterMode::kFloat64SkipZeros);
  const ReshapedView reshaped_view(view, transform, fold_count);
  const Matrix<double> reshaped_totals =
      accumulate_scatter(Operand<T>(reshaped_view.reshaped, reshaped_view.reshaped_transform()), executor);
  Matrix<double> totals = accumulate_scatter(Operand<T>(reshaped_view.remaining_rows, transform), executor);
  for (Index first = 0; first < fold_count * d; first += d) {
    for (Index i = 0; i < d + 2; ++i) {
      for (Index j = 0; j < d; ++j)
        totals[i][j] += reshaped_totals[i < d ? first + i : fold_count * d + i - d][first + j];
    }
  }
  return totals;
}

}  // namespace

Matrix<double> compute_shifted_scatter(const DenseView& view, const AffineTransform& transform,
                                       ScatterMode mode, const Executor& executor) {
  Matrix<double> totals = mode == ScatterMode::kFloat32
                              ? compute_reshaped_scatter<float>(view, transform, mode, executor)
                              : compute_reshaped_scatter<double>(view, transform, mode, executor);
  totals.crop(view.column_count + 2, view.column_count);
  return totals;
}

Matrix<double> compute_gram_matrix(const DenseView& view, const AffineTransform& transform, bool use_float32,
                                   const Executor& executor) {
  Matrix<double> gram = use_float32 ? accumulate_scatter(Operand<float>(view, transform, true), executor)
                                    : accumulate_scatter(Operand<double>(view, transform, true), executor);
  gram.crop(view.row_count, view.row_count);
  mirror_lower_triangle(gram, executor);
  return gram;
}

Matrix<double> compute_sparse_scatter(const SparseView& view, const double* weights,
                                      const Executor& executor) {
  // The pairwise loop takes one nominal cycle per ordered pair of entries in a row, plus this per entry.
  constexpr double kWorkPerEntry = 4;
  constexpr double kDensificationOverhead = 1.2;  // relative to the dense product
  const auto entry_count = static_cast<double>(view.entry_count);
  const double pairwise_work = entry_count * entry_count / static_cast<double>(view.row_count);
  if (pairwise_work >
      kDensificationOverhead * estimate_scatter_work<double>(view.row_count, view.column_count))
    return compute_densified_scatter(view, weights, executor);
  const double work = kWorkPerEntry * entry_count + pairwise_work;
  return sum_partitions(view.row_count, view.column_count, view.column_count, work, executor,
                        [&](Range range, Matrix<double>& totals, const Executor& inner_executor) {
                          view.visit_typed([&](auto* values, auto* indices) {
                            for (Index row = range.first; row < range.end; ++row) {
                              const Index first = view.row_offset(row);
                              const Index end = view.row_offset(row + 1);
                              if (row % 1024 == 0 || end - first > 500) inner_executor.throw_if_cancelled();
                              for (Index i = first; i < end; ++i) {
                                const double factor = get_weight(weights, row) * values[i];
                                double* totals_row = totals[indices[i]];
                                for (Index j = first; j < i; ++j)
                                  totals_row[indices[j]] += factor * values[j];
                              }
                            }
                          });
                        });
}

void mirror_lower_triangle(Matrix<double>& matrix, const Executor& executor) {
  constexpr Index kBlockSize = 32;
  const Index d = matrix.column_count();
  const DenseView transposed = make_view(matrix).transposed();
  const double cycles_per_row = kUpdateCyclesPerElement * static_cast<double>(d);
  executor.parallel_for_blocks(d, kBlockSize, cycles_per_row, [&](Range range, int /*thread*/) {
    for (Index first = range.first; first < range.end; first += kBlockSize) {
      const Index end = std::min(d, first + kBlockSize);
      for (Index i = first; i < end; ++i) {
        for (Index j = i + 1; j < end; ++j) matrix[i][j] = matrix[j][i];
      }
      if (end < d) transposed.read({first, end}, {end, d}, matrix[first] + end, matrix.stride());
    }
  });
}

}  // namespace eigenmeans
