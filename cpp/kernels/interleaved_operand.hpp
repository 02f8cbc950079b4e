// The packed layout of a float32 right operand that is at most half a vector wide. Two consecutive rows are
// interleaved in one vector, which halves the number of steps and of unused lanes.
#pragma once

#include "kernels/tile.hpp"
#include "matrix/buffer.hpp"

namespace eigenmeans {

class InterleavedOperand {
 public:
  template <class T>
  static bool is_applicable(Index depth, Index width) {
    return std::is_same_v<T, float> && 2 * width <= kLanes<float> && depth >= 8;
  }

  // get_entry(j, c) returns the entry in row j < `depth` and column c < `width`.
  template <class F>
  InterleavedOperand(Index depth, Index width, F get_entry)
      : depth_(depth), values_(ceil_div(depth, 2), kLanes<float>) {
    EIGENMEANS_ASSERT(2 * width <= kLanes<float>);
    for (Index j = 0; j < depth; ++j) {
      for (Index c = 0; c < width; ++c) values_[j / 2][2 * c + j % 2] = static_cast<float>(get_entry(j, c));
    }
  }

  // Like compute_strip_tiles() with zero initial totals. Calls epilogue(m, 0, total) for each row m of `a`.
  // If the depth is odd, each row of `a` must be followed by a zero.
  template <class Step, class Epilogue>
  EIGENMEANS_INLINE void compute_tiles(const float* a, Index stride, Index row_count, Step step,
                                       Epilogue epilogue, PrefetchCursor* prefetch_cursor) const {
    for (Index m = 0; kAssertionsEnabled && m < row_count; ++m)
      EIGENMEANS_ASSERT(depth_ % 2 == 0 || a[m * stride + depth_] == 0);
    const auto step_pair = [=](FloatVector total, const float* a_pair, const float* b_lanes) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, a_pair, sizeof(bits));
      return step(total, bit_cast<FloatVector>(broadcast(bits)), b_lanes);
    };
    for_each_tile<8>(row_count, [&](Index first, auto height) {
      compute_tile<decltype(height)::value, 1>(
          BroadcastOperand<float>{a, stride, 2}.at_row(first), values_[0], kLanes<float>, values_.row_count(),
          [](Index, Index) { return FloatVector{}; }, step_pair,
          [&](Index m, Index n, FloatVector total) {
            epilogue(first + m, n, add_adjacent_lanes(total, std::make_index_sequence<kLanes<float>>{}));
          },
          prefetch_cursor);
    });
  }

 private:
  // Lane i of the result is values[2 i] + values[2 i + 1]. The upper half of the lanes is zero.
  template <std::size_t... I>
  static EIGENMEANS_INLINE FloatVector add_adjacent_lanes(FloatVector values,
                                                          std::index_sequence<I...> /*lanes*/) {
    return shuffle<Index{2 * I}...>(add_lane_pairs<1>(values), FloatVector{});
  }

  Index depth_;
  Matrix<float> values_;
};

}  // namespace eigenmeans
