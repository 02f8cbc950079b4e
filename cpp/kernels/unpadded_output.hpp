// Lets the tiles of one strip store full vectors into output rows that have no padding.
#pragma once

#include <algorithm>

#include "kernels/tile.hpp"

namespace eigenmeans {

// The last vector of a row overlaps the next row. Callers must therefore write rows in ascending and strips
// in descending order, so that correct values overwrite the overlap. The final rows, whose last vector would
// pass the end of the block, are written to a tail buffer and copied by flush().
template <class T, class Out = T>
class UnpaddedOutput {
 public:
  // The caller owns the buffer. If it were a member, the compiler would assume that stores to it alias the
  // other members.
  using TailBuffer = Out[kLanes<T>][kStripWidth<T>];

  UnpaddedOutput(Out* block, Index row_count, Index stride, Range columns, TailBuffer& tail_buffer)
      : out_(block + columns.first),
        tail_buffer_(tail_buffer),
        row_count_(row_count),
        stride_(stride),
        width_(columns.size()) {
    const Index overlap = std::max<Index>(0, round_up(columns.end, kLanes<T>) - stride);
    direct_row_count_ = overlap == 0 ? row_count : std::max<Index>(0, row_count - ceil_div(overlap, stride));
    EIGENMEANS_ASSERT(columns.end <= stride && width_ <= kStripWidth<T>);
    EIGENMEANS_ASSERT(row_count - direct_row_count_ <= kLanes<T>);
  }

  EIGENMEANS_INLINE Out* get_vector_pointer(Index m, Index n) const {
    EIGENMEANS_ASSERT(m < row_count_ && n * kLanes<T> < width_);
    return (m < direct_row_count_ ? out_ + m * stride_ : tail_buffer_[m - direct_row_count_]) + n * kLanes<T>;
  }

  void flush() const {
    for (Index m = direct_row_count_; m < row_count_; ++m)
      std::copy_n(tail_buffer_[m - direct_row_count_], width_, out_ + m * stride_);
  }

 private:
  Out* out_;
  TailBuffer& tail_buffer_;
  Index row_count_;
  Index stride_;
  Index width_;
  Index direct_row_count_;
};

}  // namespace eigenmeans
