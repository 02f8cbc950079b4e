// The packed layout of the right operand of a register tile.
#pragma once

#include <algorithm>

#include "kernels/tile.hpp"
#include "matrix/operand.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// Rows of an operand, stored strip by strip so that a tile reads contiguous memory. The lanes past the last
// column are unspecified.
template <class T>
class PackedStrips {
 public:
  PackedStrips(Index max_row_count, Index column_count)
      : column_count_(column_count),
        stride_(std::min(kStripWidth<T>, round_up(column_count, kLanes<T>))),
        strip_size_(max_row_count * stride_ + kLanes<T>),
        values_(strip_count() * strip_size_) {}

  Index strip_count() const { return ceil_div(column_count_, kStripWidth<T>); }
  Index stride() const { return stride_; }
  Range column_range(Index strip) const {
    return {strip * kStripWidth<T>, std::min(column_count_, (strip + 1) * kStripWidth<T>)};
  }
  Index vector_count(Index strip) const { return ceil_div(column_range(strip).size(), kLanes<T>); }
  const T* at(Index strip, Index row) const { return &values_[strip * strip_size_ + row * stride_]; }

  void pack(const Operand<T>& source, Range rows, const Executor& executor) {
    EIGENMEANS_ASSERT(rows.size() * stride_ < strip_size_ && column_count_ <= source.column_count());
    // The tasks follow the storage order of `source`: a strip if it is column-major, else a few complete
    // rows.
    const bool by_strip = strip_count() == 1 || source.is_column_major();
    const Index rows_per_task = by_strip ? 1024 : 16;
    const Index row_block_count = ceil_div(rows.size(), rows_per_task);
    executor.parallel_for(
        by_strip ? row_block_count * strip_count() : row_block_count,
        kCopyCyclesPerElement * static_cast<double>(rows.size() * column_count_),
        [&](Index task, int /*thread*/) {
          const Index first = task % row_block_count * rows_per_task;
          for (Index strip = task / row_block_count;
               strip < (by_strip ? task / row_block_count + 1 : strip_count()); ++strip) {
            source.read({rows.first + first, std::min(rows.end, rows.first + first + rows_per_task)},
                        column_range(strip), &values_[strip * strip_size_ + first * stride_], stride_);
          }
        });
  }

 private:
  Index column_count_;
  Index stride_;
  Index strip_size_;
  Buffer<T> values_;
};

}  // namespace eigenmeans
