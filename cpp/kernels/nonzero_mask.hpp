// The positions of the nonzeros in a block of rows, so that products can skip the zeros.
#pragma once

#include <vector>

#include "kernels/packed_strips.hpp"

namespace eigenmeans {

// A subset of the rows of one summation block. compute_tile() accepts it as its depth.
class RowBitset {
 public:
  static constexpr Index kCapacity = 256;

  // Assigns the bits of the 64 rows from `first`, which is a multiple of 64.
  void set(Index first, std::uint64_t bits) {
    EIGENMEANS_ASSERT(first % 64 == 0 && first < kCapacity);
    words_[first / 64] = bits;
  }

  RowBitset operator|(RowBitset other) const {
    for (Index w = 0; w < kWordCount; ++w) other.words_[w] |= words_[w];
    return other;
  }
  RowBitset operator&(RowBitset other) const {
    for (Index w = 0; w < kWordCount; ++w) other.words_[w] &= words_[w];
    return other;
  }
  bool empty() const { return (words_[0] | words_[1] | words_[2] | words_[3]) == 0; }

  template <class F>
  EIGENMEANS_INLINE void for_each(F body) const {
    for (Index w = 0; w < kWordCount; ++w) {
      for (std::uint64_t bits = words_[w]; bits != 0; bits &= bits - 1) body(64 * w + __builtin_ctzll(bits));
    }
  }

 private:
  static constexpr Index kWordCount = kCapacity / 64;

  std::uint64_t words_[kWordCount] = {};
};

// For each column and each strip of `block`, the subset of `rows` in which it has a nonzero.
class NonzeroMask {
 public:
  NonzeroMask(const PackedStrips<double>& block, Range rows, const Executor& executor)
      : column_rows_(block.strip_count() * kStripWidth<double>), strip_rows_(block.strip_count()) {
    constexpr Index kCyclesPerVector = 2;
    const auto cycles_per_strip = static_cast<double>(kCyclesPerVector * kStripVectors * rows.size());
    executor.parallel_for_ranges(block.strip_count(), cycles_per_strip,
                                 [&](Index first, Index end, int /*thread*/) {
                                   for (Index strip = first; strip < end; ++strip) {
                                     for (Index n = 0; n < block.vector_count(strip); ++n)
                                       mark_nonzeros(block, strip, n, rows);
                                     strip_rows_[strip] = get_column_rows(block.column_range(strip));
                                   }
                                 });
  }

  const RowBitset& get_strip_rows(Index strip) const { return strip_rows_[strip]; }
  RowBitset get_column_rows(Range columns) const {
    RowBitset rows;
    for (Index j = columns.first; j < columns.end; ++j) rows = rows | column_rows_[j];
    return rows;
  }

 private:
  void mark_nonzeros(const PackedStrips<double>& block, Index strip, Index vector_index, Range rows) {
    using Words = Vector<std::uint64_t>;
    RowBitset* const bitsets = &column_rows_[strip * kStripWidth<double> + vector_index * kLanes<double>];
    for (Index first = 0; first < rows.size(); first += 64) {
      Words bits{};
      // bits = 2 bits + (value != 0), from the last row to the first. A true comparison is -1.
      for (Index i = std::min(first + 64, rows.size()) - 1; i >= first; --i)
        bits += bits -
                bit_cast<Words>(load(block.at(strip, rows.first + i) + vector_index * kLanes<double>) != 0);
      for (Index lane = 0; lane < kLanes<double>; ++lane) bitsets[lane].set(first, bits[lane]);
    }
  }

  std::vector<RowBitset> column_rows_;
  std::vector<RowBitset> strip_rows_;
};

}  // namespace eigenmeans
