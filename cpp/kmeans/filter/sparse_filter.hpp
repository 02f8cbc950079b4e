// The float32 distance filter for sparse rows. Its dot products have one center per SIMD lane.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/sparse_row_product.hpp"
#include "kernels/tile.hpp"
#include "kernels/vector_ops.hpp"
#include "kmeans/common/centers.hpp"
#include "kmeans/common/shift_scale.hpp"
#include "kmeans/filter/filter_config.hpp"
#include "matrix/sparse_view.hpp"

namespace eigenmeans {

// kPanelRows sparse rows in CSR format and float32, after the ShiftScale.
struct SparsePanel {
  FloatVector squared_norm[kPanelVectors] = {};
  float gamma = 0;  // depends on the longest row
  Buffer<float> values;
  Buffer<Index> column_indices;
  Index row_offsets[kPanelRows + 1] = {};
  RowList rows_to_prefetch{};  // the next panel, which is prefetched while this one is scored
};

// `shift_scale.origin` is zero in all columns except the mostly nonzero ones, so transformed rows stay
// sparse.
class SparseFilter final : public DistanceFilter {
 public:
  // `row_scales` holds the inverse norm of each row, and is null unless the rows are spherical.
  SparseFilter(const double* row_scales, const SparseView& view, const ShiftScale& shift_scale,
               const Centers& centers, const std::vector<Label>& order, const Executor& executor)
      : row_scales_(row_scales),
        view_(view),
        shift_scale_(shift_scale),
        stride_(choose_table_stride(centers.row_count())),
        center_table_(view.column_count * stride_ + kFloatLanes),
        center_norms_(centers.row_count()) {
    const Index k = centers.row_count();
    const double* origin = shift_scale.origin[0];
    for (Index j = 0; j < view.column_count; ++j) {
      if (origin[j] != 0) shifted_columns_.push_back(j);
    }
    executor.parallel_for_ranges(
        k, estimate_center_packing_cycles(view.column_count), [&](Index first, Index end, int /*thread*/) {
          for (Index c = first; c < end; ++c)
            center_norms_[c] =
                static_cast<float>(compute_squared_distance(centers[order[c]], origin, view.column_count) *
                                   shift_scale.scale * shift_scale.scale);
        });
    if (!std::all_of(center_norms_.data(), center_norms_.data() + k,
                     [](float norm) { return norm < kMaxSafeSquaredNorm; }))
      error_ = kInfinity<float>;
    constexpr Index kColumnBlockSize = 1024;  // a multiple of kFloatLanes
    executor.parallel_for_blocks(view.column_count, kColumnBlockSize, static_cast<double>(k),
                                 [&](Range columns, int /*thread*/) { fill_table(centers, order, columns); });
    store(&center_table_[view.column_count * stride_], FloatVector{});
    if (row_scales != nullptr) error_ += static_cast<float>(0x1p-50 * shift_scale.scale);
  }

  void load_panel(const RowList& rows, Panel& panel) const override {
    auto& state = panel.ensure_state<SparsePanel>();
    Index max_entry_count = kPanelRows * static_cast<Index>(shifted_columns_.size());
    for (Index i = 0; i < kPanelRows; ++i) {
      max_entry_count += view_.row_offset(rows.base_row + rows.offsets[i] + 1) -
                         view_.row_offset(rows.base_row + rows.offsets[i]);
    }
    float* values = state.values.ensure_capacity(max_entry_count + kFloatLanes);
    Index* columns = state.column_indices.ensure_capacity(max_entry_count + kFloatLanes);
    Index max_row_length = 0;
    view_.visit_typed([&](auto* stored_values, auto* indices) {
      for (Index i = 0; i < kPanelRows; ++i) {
        const Index first = state.row_offsets[i];
        state.row_offsets[i + 1] = first + transform_row(rows.base_row + rows.offsets[i], stored_values,
                                                         indices, values + first, columns + first);
        max_row_length = std::max(max_row_length, state.row_offsets[i + 1] - first);
      }
    });
    for (Index v = 0; v < kPanelVectors; ++v) {
      FloatVector squares[kFloatLanes] = {};
      for (Index lane = 0; lane < kFloatLanes; ++lane) {
        const Index end = state.row_offsets[v * kFloatLanes + lane + 1];
        for (Index j = state.row_offsets[v * kFloatLanes + lane]; j < end; j += kFloatLanes) {
          const FloatVector x = mask_first_lanes<FloatVector>(end - j) ? load(values + j) : FloatVector{};
          squares[lane] += x * x;
        }
      }
      transpose(squares);
      state.squared_norm[v] = std::accumulate(squares, squares + kFloatLanes, FloatVector{});
    }
    // For rows of at most 24 entries on average, prefetching costs more than the cache misses.
    state.rows_to_prefetch = {rows.base_row, rows.offsets + kPanelRows,
                              max_entry_count > 24 * kPanelRows ? rows.prefetch_count : 0};
    state.gamma = compute_gamma(3 * max_row_length);
    for (Index v = 0; v < kPanelVectors; ++v)
      panel.set_error_bound(v, state.squared_norm[v], state.gamma, broadcast(error_));
  }

  void compute_scores(Panel& panel, Index first, Index count, ScoreBuffer& scores) const override {
    EIGENMEANS_ASSERT(count <= kCenterBlockSize && first + count <= center_norms_.size());
    auto& state = panel.get_state<SparsePanel>();
    for_each_tile<4>(ceil_div(count, kFloatLanes), [&](Index vector_index, auto size) {
      const Index c = vector_index * kFloatLanes;
      const float* const table = &center_table_[first + c];
      const float* const values = state.values.data();
      const Index* const columns = state.column_indices.data();
      const Index stride = stride_;
      const RowList next_rows = std::exchange(state.rows_to_prefetch, {});
      for (Index v = 0; v < kPanelVectors; ++v) {
        FloatVector blocks[size][kFloatLanes];
        for (Index lane = 0; lane < kFloatLanes; ++lane) {
          if (v * kFloatLanes + lane < next_rows.row_count)
            view_.prefetch(next_rows.base_row + next_rows.offsets[v * kFloatLanes + lane]);
          FloatVector totals[size] = {};
          const Index row = v * kFloatLanes + lane;
          accumulate_sparse_row_product<2>(
              {state.row_offsets[row], state.row_offsets[row + 1]}, [&](Index i) { return values[i]; },
              [&](Index i, Index n) { return load(table + columns[i] * stride + n * kFloatLanes); }, totals);
          for (Index n = 0; n < size; ++n) blocks[n][lane] = totals[n];
        }
        for (FloatVector(&block)[kFloatLanes] : blocks) transpose(block);
        for (Index i = 0; i < std::min<Index>(size * kFloatLanes, count - c); ++i) {
          scores[c + i][v] = (state.squared_norm[v] + center_norms_[first + c + i]) * (1 - state.gamma) +
                             blocks[i / kFloatLanes][i % kFloatLanes];
        }
      }
    });
  }

 private:
  // The stride is chosen so that no vector of centers straddles two cache lines.
  static Index choose_table_stride(Index k) {
    Index alignment = 1;
    while (alignment < std::min(k, kFloatLanes)) alignment *= 2;
    return round_up(k, alignment);
  }

  void fill_table(const Centers& centers, const std::vector<Label>& order, Range columns) {
    for (Index c = 0; c < centers.row_count(); c += kFloatLanes) {
      for (Index j = columns.first; j < columns.end; j += kFloatLanes) {
        FloatVector block[kFloatLanes];
        for (Index i = 0; i < kFloatLanes; ++i)
          block[i] = c + i < centers.row_count()
                         ? -2 * transform_center(shift_scale_, centers[order[c + i]], j)
                         : FloatVector{};
        transpose(block);
        for (Index i = 0; i < std::min(kFloatLanes, columns.end - j); ++i) {
          float* destination = &center_table_[(j + i) * stride_ + c];
          // If stride_ < kFloatLanes, a vector store overwrites the following columns, which is allowed only
          // if this task fills them later.
          if (stride_ >= kFloatLanes || j + 2 * kFloatLanes <= columns.end) {
            store(destination, block[i]);
          } else {
            std::memcpy(destination, &block[i], stride_ * sizeof(float));
          }
        }
      }
    }
  }

  // Writes the entries of (x - origin) * scale to `values` and `columns`, and returns their count.
  template <class Value, class Column>
  Index transform_row(Index row, const Value* stored_values, const Column* indices, float* values,
                      Index* columns) const {
    const double row_scale = get_weight(row_scales_, row);
    const Index first_entry = view_.row_offset(row);
    const Index count = view_.row_offset(row + 1) - first_entry;
    stored_values += first_entry;
    indices += first_entry;
    // Full vectors are read where the CSR arrays are long enough, which avoids a mispredicted remainder loop
    // for short rows.
    const Index vectorized_length =
        std::min(round_up(count, kFloatLanes), (view_.entry_count - first_entry) / kFloatLanes * kFloatLanes);
    for (Index i = 0; i < vectorized_length; i += kFloatLanes) {
      const auto transform = [&](Index entry) {
        return load_as_double(stored_values + entry) * row_scale * shift_scale_.scale;
      };
      store(values + i, narrow_to_float(transform(i), transform(i + kLanes<double>)));
      std::copy_n(indices + i, kFloatLanes, columns + i);
    }
    for (Index i = vectorized_length; i < count; ++i) {
      values[i] = static_cast<float>(stored_values[i] * row_scale * shift_scale_.scale);
      columns[i] = indices[i];
    }
    Index length = count;
    Index i = 0;
    for (const Index j : shifted_columns_) {
      while (i < count && indices[i] < j) ++i;
      const bool is_stored = i < count && indices[i] == j;
      const Index index = is_stored ? i : length++;
      columns[index] = j;
      values[index] = static_cast<float>(
          ((is_stored ? stored_values[i] * row_scale : 0) - shift_scale_.origin[0][j]) * shift_scale_.scale);
    }
    return length;
  }

  const double* row_scales_;
  const SparseView& view_;
  const ShiftScale& shift_scale_;
  Index stride_;
  Buffer<float> center_table_;  // -2 c, transposed: one table row per column
  Buffer<float> center_norms_;
  std::vector<Index> shifted_columns_;
  float error_ = 0;
};

}  // namespace eigenmeans
