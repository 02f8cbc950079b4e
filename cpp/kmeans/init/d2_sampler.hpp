// D^2 sampling: stores the squared distance D^2 from each row to its nearest center, and draws rows with
// probability proportional to w D^2.
#pragma once

#include <numeric>

#include "kmeans/init/initialization.hpp"

namespace eigenmeans {

class D2Sampler {
 public:
  D2Sampler(const RowSource& rows, Index chunk_rows)
      : rows_(rows),
        chunk_rows_(chunk_rows),
        chunk_count_(ceil_div(rows.row_count(), chunk_rows)),
        squared_distances_(rows.row_count()),
        chunk_sums_(chunk_count_) {}

  Index chunk_count() const { return chunk_count_; }
  Index chunk_rows() const { return chunk_rows_; }
  Index chunk_first_row(Index chunk) const { return chunk * chunk_rows_; }
  Index chunk_row_count(Index chunk) const {
    return std::min(chunk_rows_, rows_.row_count() - chunk_first_row(chunk));
  }

  // After a write, call update_chunk_sum() for the chunk of `row`.
  double& operator[](Index row) { return squared_distances_[row]; }
  void update_chunk_sum(Index chunk) {
    chunk_sums_[chunk] = sum_weighted_distances(chunk_first_row(chunk), chunk_row_count(chunk));
  }

  // Inverts the cumulative distribution in three levels: chunk, block of 32 rows, row.
  Index sample_row(Random& random) const {
    const double total = std::accumulate(chunk_sums_.begin(), chunk_sums_.end(), 0.0);
    if (!std::isfinite(total)) throw NonFiniteError();
    // Every row equals a center, so any row of positive weight is equally good.
    if (total == 0) return sample_row_indices(rows_.row_count(), rows_.weights(), 1, random)[0];
    double target = random.uniform() * total;
    const auto select_index = [&](Index count, auto get_mass) {
      Index last_positive = 0;
      for (Index i = 0; i < count; ++i) {
        const double mass = get_mass(i);
        if (mass > 0) last_positive = i;
        if (target < mass) break;
        target -= mass;
      }
      return last_positive;
    };
    constexpr Index kBlockRows = 32;
    const Index chunk = select_index(chunk_count_, [&](Index i) { return chunk_sums_[i]; });
    const auto get_block_row_count = [&](Index block) {
      return std::min(kBlockRows, chunk_row_count(chunk) - block * kBlockRows);
    };
    const Index block = select_index(ceil_div(chunk_row_count(chunk), kBlockRows), [&](Index i) {
      return sum_weighted_distances(chunk_first_row(chunk) + i * kBlockRows, get_block_row_count(i));
    });
    const Index first = chunk_first_row(chunk) + block * kBlockRows;
    return first + select_index(get_block_row_count(block), [&](Index i) {
             return squared_distances_[first + i] * rows_.weight(first + i);
           });
  }

 private:
  // Returns the sum of w D^2 over `count` rows from `first` on.
  double sum_weighted_distances(Index first, Index count) const {
    const double* squared = &squared_distances_[first];
    const double* weights = rows_.weights() != nullptr ? rows_.weights() + first : nullptr;
    const Index vectorized_length = count / kLanes<double> * kLanes<double>;
    double total = weights == nullptr
                       ? sum_terms(vectorized_length, [&](Index i) { return load(squared + i); })
                       : dot(squared, weights, vectorized_length);
    for (Index i = vectorized_length; i < count; ++i) total += squared[i] * rows_.weight(first + i);
    return total;
  }

  const RowSource& rows_;
  Index chunk_rows_;
  Index chunk_count_;
  Buffer<double> squared_distances_;
  std::vector<double> chunk_sums_;
};

}  // namespace eigenmeans
