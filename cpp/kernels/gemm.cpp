#include "kernels/gemm.hpp"

#include <algorithm>
#include <optional>

#include "kernels/dot_products.hpp"
#include "kernels/packed_operand.hpp"
#include "kernels/product_kernel.hpp"
#include "kernels/vector_ops.hpp"
#include "tuning/machine_model.hpp"

namespace eigenmeans {
namespace {

// Packs b once, and computes the result in blocks of rows. The order of additions comes from
// choose_gemm_partition(). The row blocks affect the speed only.
template <class T>
class PackedProduct {
 public:
  PackedProduct(const Operand<T>& a, const Operand<T>& b, const double* bias, T* out,
                const Executor& executor)
      : a_(a),
        width_(b.column_count()),
        padded_width_(round_up(width_, kLanes<T>)),
        partition_(choose_gemm_partition<T>(a.column_count(), width_, a.is_column_major())),
        dot_columns_(partition_.dot_column_count, a.column_count()),
        b_(b, width_ - partition_.dot_column_count, !a.is_column_major() && !has_several_depth_blocks(),
           executor),
        bias_(padded_width_, T{}),
        out_(out),
        block_rows_(choose_block_rows(executor.thread_count())) {
    if (partition_.dot_column_count > 0)
      b.transposed().read({width_ - partition_.dot_column_count, width_}, {0, b.row_count()}, dot_columns_[0],
                          dot_columns_.stride());
    if (bias != nullptr)
      std::transform(bias, bias + width_, bias_.data(), [](double x) { return static_cast<T>(x); });
    if (a.is_column_major()) a_transposed_.emplace(a.transposed());
  }

  Index block_count() const { return ceil_div(a_.row_count(), block_rows_); }

  double estimate_cycles_per_block() const {
    // Storing the result and reading `a` cost as much as this many more steps and columns.
    constexpr Index kStoreOverheadSteps = 8;
    constexpr Index kReadOverheadColumns = 4;
    const Index multiply_add_count =
        block_rows_ * (a_.column_count() + kStoreOverheadSteps) * (padded_width_ + kReadOverheadColumns);
    return static_cast<double>(multiply_add_count) /
           (get_machine_model().vector_multiply_adds_per_cycle * kLanes<T>);
  }

  void compute_blocks(Index first_block, Index end_block) const {
    // Packed rows longer than this get an extra vector, which prevents cache set conflicts.
    constexpr Index kMaxUnpaddedDepth = 128;
    // `a` is copied if more strips than this read it, to make it contiguous and aligned.
    constexpr Index kMaxInPlaceStrips = 4;
    const Index depth = a_.column_count();
    const Index block_depth = partition_.depth_block_size;
    const Index stride = round_up(a_transposed_ ? block_rows_ : block_depth, kLanes<T>) +
                         (a_transposed_ || block_depth > kMaxUnpaddedDepth ? kLanes<T> : 0);
    const bool read_in_place =
        a_.is_usable_in_place() && b_.strips().strip_count() <= kMaxInPlaceStrips && !b_.needs_zero_column();
    const bool prefetch_next_block =
        block_rows_ * depth * Index{sizeof(T)} < get_machine_model().l2_cache_bytes;
    Buffer<T> packed_a((a_transposed_ ? block_depth : block_rows_) * stride);
    Buffer<T> partial_sums(has_rows_in_lanes()          ? width_ * stride
                           : has_several_depth_blocks() ? block_rows_ * padded_width_
                                                        : 0);
    const Index end_row = std::min(a_.row_count(), end_block * block_rows_);
    for (Index first = first_block * block_rows_; first < end_row; first += block_rows_) {
      const Range rows{first, std::min(end_row, first + block_rows_)};
      PrefetchCursor prefetch_cursor =
          a_.view().make_prefetch_cursor({rows.end, rows.end + (prefetch_next_block ? block_rows_ : 0)});
      for (Index j = 0; j < depth; j += block_depth) {
        const Range depth_range{j, std::min(depth, j + block_depth)};
        BroadcastOperand<T> a_block{packed_a.data(), a_transposed_ ? 1 : stride, a_transposed_ ? stride : 1};
        if (a_transposed_) {
          a_transposed_->read(depth_range, rows, packed_a.data(), stride);
        } else if (read_in_place) {
          a_block = {a_.view().template row<T>(first) + j, a_.view().row_stride, 1};
        } else {
          a_.read(rows, depth_range, packed_a.data(), stride);
          for (Index i = 0; i < rows.size() && b_.needs_zero_column(); ++i) packed_a[i * stride + depth] = 0;
        }
        if (has_rows_in_lanes()) {
          accumulate_transposed_block(packed_a.data(), stride, rows, depth_range, partial_sums.data());
        } else {
          accumulate_block(a_block, rows, depth_range, partial_sums.data(), prefetch_cursor);
        }
      }
      check_finite(out_ + first * width_, rows.size() * width_);
    }
  }

 private:
  bool has_several_depth_blocks() const { return partition_.depth_block_size < a_.column_count(); }

  // Whether to compute the transposed product b' a', because b would fill at most three quarters of a vector.
  bool has_rows_in_lanes() const { return a_transposed_ && 4 * width_ <= 3 * kLanes<T>; }

  // A block is long in the contiguous direction of `a`, and stays in cache together with its partial sums.
  Index choose_block_rows(int thread_count) const {
    // Empirical limits, all multiples of the tile heights 6 and 8.
    constexpr Index kMinRows = 24;
    constexpr Index kMultiStripRows = 96;
    constexpr Index kMaxRowMajorRows = 192;
    constexpr Index kMaxColumnMajorMultiStripRows = 480;
    constexpr Index kMaxColumnMajorRows = 1008;
    constexpr Index kMinColumnMajorBlockCount = 4;
    const MachineModel& machine = get_machine_model();
    const Index row_count = a_.row_count();
    const bool has_several_strips = width_ > kStripWidth<T>;
    Index max_rows = kMultiStripRows;
    if (a_.is_column_major()) {
      const Index rows_in_l2 = machine.l2_cache_bytes / Index{sizeof(double)} / padded_width_;
      max_rows = std::min({std::max(kMultiStripRows, rows_in_l2),
                           has_several_strips ? kMaxColumnMajorMultiStripRows : kMaxColumnMajorRows,
                           row_count / kMinColumnMajorBlockCount + 1});
    } else if (!has_several_strips) {
      const Index row_bytes = std::max(partition_.depth_block_size, padded_width_) * Index{sizeof(T)};
      max_rows = std::clamp(machine.l1_cache_bytes / 2 / row_bytes, kMinRows, kMaxRowMajorRows);
    }
    // Dot products take up to 16 rows at a time. The block count is rounded up to balance the threads.
    const Index count =
        ceil_div(row_count, round_up(max_rows, partition_.dot_column_count > 0 ? 2 * kMinRows : kMinRows));
    return std::min(round_up(ceil_div(row_count, round_up(count, thread_count)), kStripTileRows), row_count);
  }

  // Like accumulate_block(), but the columns of the block of `a` and of `partial_sums` are `stride` apart.
  void accumulate_transposed_block(const T* a_columns, Index stride, Range rows, Range depth_range,
                                   T* partial_sums) const {
    const BroadcastOperand<T> b_transposed{b_.strips().at(0, depth_range.first), 1, b_.strips().stride()};
    for (Index i = 0; i < rows.size(); i += kStripWidth<T>) {
      compute_strip_tiles(
          b_transposed, width_, a_columns + i, stride, ceil_div(rows.size() - i, kLanes<T>),
          depth_range.size(), [](Index, Index) { return Vector<T>{}; }, MultiplyAdd{},
          [&](Index m, Index n, Vector<T> total) {
            T* const sums = partial_sums + m * stride + i + n * kLanes<T>;
            store(sums, total + (depth_range.first == 0 ? broadcast(bias_[m]) : load(sums)));
          });
    }
    if (depth_range.end < a_.column_count()) return;
    const DenseView result = DenseView::row_major(partial_sums, width_, rows.size(), stride).transposed();
    result.read({0, rows.size()}, {0, width_}, out_ + rows.first * width_, width_);
  }

  // sums = previous_sums + a_block b for the columns in `dot_columns_`. If this were inlined,
  // accumulate_block() would be too large for the compiler to inline its tiles.
  __attribute__((noinline)) void accumulate_dot_columns(BroadcastOperand<T> a_block, Index row_count,
                                                        Range depth_range, const T* previous_sums,
                                                        Index previous_stride, T* sums, Index stride) const {
    for (Index m = 0; m < row_count; m += kLanes<T>) {
      const Index count = std::min(kLanes<T>, row_count - m);
      const auto load_row = [=](Index lane, Index j) __attribute__((always_inline)) {
        return load(a_block.at_row(m + std::min(lane, count - 1)).data + j);
      };
      const auto store_column = [&](Index dot_column, Vector<T> totals) {
        const Index column = width_ - dot_columns_.row_count() + dot_column;
        for (Index i = m; i < m + count; ++i)
          sums[i * stride + column] = totals[i - m] + previous_sums[i * previous_stride + column];
      };
      compute_dot_products(load_row, count, dot_columns_[0] + depth_range.first, dot_columns_.stride(),
                           dot_columns_.row_count(), depth_range.size(), store_column);
    }
  }

  // Adds the product over `depth_range` to `partial_sums`. The first range starts from the bias instead, and
  // the last one writes to the output.
  void accumulate_block(BroadcastOperand<T> a_block, Range rows, Range depth_range, T* partial_sums,
                        PrefetchCursor& prefetch_cursor) const {
    const bool is_first = depth_range.first == 0;
    const bool is_last = depth_range.end == a_.column_count();
    const T* const previous_sums = is_first ? bias_.data() : partial_sums;
    const Index previous_stride = is_first ? 0 : padded_width_;
    T* const sums = is_last ? out_ + rows.first * width_ : partial_sums;
    const Index stride = is_last ? width_ : padded_width_;
    if (partition_.dot_column_count > 0)
      accumulate_dot_columns(a_block, rows.size(), depth_range, previous_sums, previous_stride, sums, stride);
    const auto make_epilogue = [=](Index first_column) {
      return [strip = previous_sums + first_column, previous_stride](Index m, Index offset, Vector<T> total) {
        return total + load(strip + m * previous_stride + offset);
      };
    };
    b_.multiply_by_strip(a_block, rows.size(), depth_range, MultiplyAdd{}, sums, stride, &prefetch_cursor,
                         make_epilogue);
  }

  const Operand<T>& a_;
  std::optional<Operand<T>> a_transposed_;  // only if `a` is column-major
  Index width_;
  Index padded_width_;
  GemmPartition partition_;
  Matrix<T> dot_columns_;  // the last columns of b, as rows
  PackedOperand<T> b_;     // the other columns
  Buffer<T> bias_;
  T* out_;
  Index block_rows_;
};

}  // namespace

template <class T>
void gemm(const Operand<T>& a, const Operand<T>& b, const double* bias, T* out, const Executor& executor) {
  // A task has several consecutive blocks, so that each block can prefetch the next one.
  constexpr double kCyclesPerTask = 200'000;
  constexpr Index kMinTaskCount = 8;
  const PackedProduct<T> product(a, b, bias, out, executor);
  const Index block_count = product.block_count();
  const double cycles_per_block = product.estimate_cycles_per_block();
  const Index blocks_per_task = std::clamp<Index>(static_cast<Index>(kCyclesPerTask / cycles_per_block), 1,
                                                  block_count / kMinTaskCount + 1);
  executor.parallel_for(ceil_div(block_count, blocks_per_task),
                        static_cast<double>(block_count) * cycles_per_block, [&](Index task, int /*thread*/) {
                          product.compute_blocks(task * blocks_per_task, (task + 1) * blocks_per_task);
                        });
}

template void gemm(const Operand<float>&, const Operand<float>&, const double*, float*, const Executor&);
template void gemm(const Operand<double>&, const Operand<double>&, const double*, double*, const Executor&);

}  // namespace eigenmeans
