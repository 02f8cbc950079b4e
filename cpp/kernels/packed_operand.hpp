// The right operand of a packed product, and the loop of register tiles over it.
#pragma once

#include <optional>
#include <type_traits>

#include "base/assert.hpp"
#include "kernels/interleaved_operand.hpp"
#include "kernels/packed_strips.hpp"
#include "kernels/unpadded_output.hpp"

namespace eigenmeans {

template <class T>
class PackedOperand {
 public:
  // Packs the first `column_count` columns of `b`. Set `allow_interleaving` only if multiply() will always
  // get all rows of `b` as its `depth_range`, and a left operand with unit step.
  PackedOperand(const Operand<T>& b, Index column_count, bool allow_interleaving, const Executor& executor)
      : depth_(b.row_count()), strips_(depth_, column_count) {
    strips_.pack(b, {0, depth_}, executor);
    if (allow_interleaving && InterleavedOperand::is_applicable<T>(depth_, column_count))
      interleaved_.emplace(depth_, column_count, [&](Index j, Index c) { return strips_.at(0, j)[c]; });
  }

  const PackedStrips<T>& strips() const { return strips_; }

  // Whether each row of the left operand must be followed by a zero, as the rows of a Matrix are.
  bool needs_zero_column() const { return interleaved_ && depth_ % 2 != 0; }

  // For each row m < `row_count` of `a`, and each `column` of b that starts a vector:
  //   total = the accumulation of step(total, a(m, j - depth_range.first), b(j, column...)) over
  //   `depth_range` out[m * out_stride + column...] = epilogue(m, column, total)
  // `step` is MultiplyAdd or AddSquaredDifference. `epilogue` returns a Vector<Out, kLanes<T>>. The lanes
  // past the last column are unspecified. `out` needs no padding: nothing is written past its last row.
  template <class Out, class Step, class Epilogue>
  EIGENMEANS_INLINE void multiply(BroadcastOperand<T> a, Index row_count, Range depth_range, Step step,
                                  Out* out, Index out_stride, PrefetchCursor* prefetch_cursor,
                                  Epilogue epilogue) const {
    multiply_by_strip(
        a, row_count, depth_range, step, out, out_stride, prefetch_cursor, [&](Index first_column) {
          return [&epilogue, first_column](Index m, Index offset, Vector<T> total)
                     __attribute__((always_inline)) { return epilogue(m, first_column + offset, total); };
        });
  }

  // Like multiply(), but make_epilogue(first_column) returns the epilogue of each strip, whose column
  // argument is relative to the strip. This lets the caller compute addresses once per strip.
  template <class Out, class Step, class MakeEpilogue>
  EIGENMEANS_INLINE void multiply_by_strip(BroadcastOperand<T> a, Index row_count, Range depth_range,
                                           Step step, Out* out, Index out_stride,
                                           PrefetchCursor* prefetch_cursor,
                                           MakeEpilogue make_epilogue) const {
    EIGENMEANS_ASSERT(0 <= depth_range.first && depth_range.end <= depth_);
    EIGENMEANS_ASSERT(!interleaved_ || (depth_range.size() == depth_ && a.step == 1));
    for (Index strip = strips_.strip_count() - 1; strip >= 0; --strip) {
      const Range columns = strips_.column_range(strip);
      typename UnpaddedOutput<T, Out>::TailBuffer tail_buffer;
      const UnpaddedOutput<T, Out> output(out, row_count, out_stride, columns, tail_buffer);
      auto epilogue = make_epilogue(columns.first);
      const auto store_result = [&](Index m, Index n, Vector<T> total) __attribute__((always_inline)) {
        store(output.get_vector_pointer(m, n), epilogue(m, n * kLanes<T>, total));
      };
      if (!interleaved_) {
        compute_strip_tiles(
            a, row_count, strips_.at(strip, depth_range.first), strips_.stride(), strips_.vector_count(strip),
            depth_range.size(), [](Index, Index) { return Vector<T>{}; }, step, store_result,
            prefetch_cursor);
      } else if constexpr (std::is_same_v<T, float>) {
        interleaved_->compute_tiles(a.data, a.stride, row_count, step, store_result, prefetch_cursor);
      }
      output.flush();
    }
  }

 private:
  Index depth_;
  PackedStrips<T> strips_;
  std::optional<InterleavedOperand> interleaved_;  // a second copy, if b is at most half a vector wide
};

}  // namespace eigenmeans
