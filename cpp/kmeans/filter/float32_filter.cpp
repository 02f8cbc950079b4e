// The float32 distance filters for dense rows.

#include "kernels/dot_products.hpp"
#include "kernels/vector_ops.hpp"
#include "kmeans/filter/filter_factory.hpp"

namespace eigenmeans {
namespace {

// The base of the float32 filters for dense rows: the packed centers, and the error bound of the scores.
class Float32Filter : public DistanceFilter {
 protected:
  Float32Filter(const PanelLoader& source, const FilterConfig& config, Index addition_count,
                const Executor& executor)
      : source_(source),
        shift_scale_(config.shift_scale),
        column_count_(config.centers.column_count()),
        stride_(round_up(column_count_, kFloatLanes)),
        gamma_(compute_gamma(addition_count)),
        error_(source.get_rounding_error(shift_scale_)),
        packed_centers_(config.centers.row_count() * stride_),
        center_norms_(config.centers.row_count()) {
    const Index k = config.centers.row_count();
    executor.parallel_for_ranges(k, estimate_center_packing_cycles(column_count_),
                                 [&](Index first, Index end, int /*thread*/) {
                                   for (Index position = first; position < end; ++position)
                                     pack_center(config.centers[config.center_order[position]], position);
                                 });
    if (!std::all_of(center_norms_.data(), center_norms_.data() + k,
                     [](float norm) { return norm < kMaxSafeSquaredNorm; }))
      error_ = kInfinity<float>;
  }

  EIGENMEANS_INLINE void set_error_bounds(const DensePanel& state, Panel& panel) const {
    for (Index v = 0; v < kPanelVectors; ++v)
      panel.set_error_bound(v, state.squared_norm[v], gamma_, broadcast(error_));
  }

  // Returns (1 - gamma) (|x|^2 + |c|^2), which is the score without its dot product.
  FloatVector add_squared_norms(const DensePanel& panel, Index vector_index, Index position) const {
    return panel.squared_norm[vector_index] * (1 - gamma_) + center_norms_[position];
  }

  const PanelLoader& source_;
  const ShiftScale& shift_scale_;
  Index column_count_;
  Index stride_;
  float gamma_;
  float error_;
  Buffer<float> packed_centers_;  // -2 c
  Buffer<float> center_norms_;    // (1 - gamma) |c|^2

 private:
  void pack_center(const double* center, Index position) {
    for (Index j = 0; j < stride_; j += kFloatLanes)
      store(&packed_centers_[position * stride_ + j], -2 * transform_center(shift_scale_, center, j));
    const double norm = compute_squared_distance(center, shift_scale_.origin[0], column_count_) *
                        shift_scale_.scale * shift_scale_.scale;
    center_norms_[position] = static_cast<float>(norm) * (1 - gamma_);
  }
};

// Transposes the rows into a panel, and multiplies it by any number of centers with register tiles.
class TileFilter final : public Float32Filter {
 public:
  TileFilter(const PanelLoader& source, const FilterConfig& config, const Executor& executor)
      : Float32Filter(source, config, count_additions(config.centers.column_count()), executor) {}

  void load_panel(const RowList& rows, Panel& panel) const override {
    auto& state = panel.ensure_state<TilePanel>();
    source_.load_float32(shift_scale_, rows, state);
    state.columns = state.values.data();
    set_error_bounds(state, panel);
  }

  // The stored form is the squared norms, followed by the columns.
  void store_panel(Panel& panel, std::int32_t* words) const override {
    const auto& state = panel.get_state<TilePanel>();
    std::memcpy(words, state.squared_norm, sizeof(state.squared_norm));
    std::memcpy(words + kPanelRows, state.columns, column_count_ * kPanelRows * sizeof(float));
  }

  void load_stored_panel(const RowList& /*rows*/, const std::int32_t* words, Panel& panel) const override {
    auto& state = panel.ensure_state<TilePanel>();
    std::memcpy(state.squared_norm, words, sizeof(state.squared_norm));
    state.columns = reinterpret_cast<const float*>(words + kPanelRows);
    state.prefetch_cursor = {};
    set_error_bounds(state, panel);
  }

  void compute_scores(Panel& panel, Index first, Index count, ScoreBuffer& scores) const override {
    EIGENMEANS_ASSERT(count <= kCenterBlockSize && first + count <= center_norms_.size());
    auto& state = panel.get_state<TilePanel>();
    const float* all_values = state.columns;
    if (column_count_ <= kMaxRegisterColumns) {
      return dispatch_constant<kMaxRegisterColumns>(column_count_, [&](auto depth) {
        score_from_registers<decltype(depth)::value>(state, all_values, {first, first + count}, scores);
      });
    }
    const auto add_column_block = [&](Index j, auto start, auto finish) {
      const BroadcastOperand<float> centers{&packed_centers_[first * stride_ + j], stride_, 1};
      const float* values = all_values + j * kPanelRows;
      const Index depth = std::min(kProductBlockSize, column_count_ - j);
      for_each_tile<kTileCenters>(count, [&](Index c, auto size) {
        compute_tile<size, kPanelVectors>(
            centers.at_row(c), values, kPanelRows, depth, [&](Index m, Index v) { return start(c + m, v); },
            MultiplyAdd{}, [&](Index m, Index v, FloatVector total) { finish(scores[c + m][v], total); },
            &state.prefetch_cursor);
      });
    };
    // The squared norms of the rows are reloaded for each tile. Keeping them in registers would spill an
    // accumulator.
    add_column_block(
        0, [&](Index c, Index v) { return add_squared_norms(state, v, first + c); },
        [](FloatVector& score, FloatVector total) { score = total; });
    for (Index j = kProductBlockSize; j < column_count_; j += kProductBlockSize) {
      add_column_block(
          j, [](Index, Index) { return FloatVector{}; },
          [](FloatVector& score, FloatVector total) { score += total; });
    }
  }

 private:
  struct TilePanel : DensePanel {
    const float* columns = nullptr;  // in `values` or a PanelCache
  };

  // Dot products are summed in blocks of this many columns, so that gamma grows slowly with the column count.
  static constexpr Index kProductBlockSize = 128;
  static constexpr int kMaxRegisterColumns = 6;

  // For at most kMaxRegisterColumns columns, the prologue and epilogue of a tile dominate its time. This
  // kernel keeps the whole panel in registers instead.
  template <int Depth>
  void score_from_registers(const DensePanel& panel, const float* values, Range positions,
                            ScoreBuffer& scores) const {
    FloatVector rows[Depth][kPanelVectors];
    FloatVector norms[kPanelVectors];
    for (Index v = 0; v < kPanelVectors; ++v) {
      norms[v] = panel.squared_norm[v] * (1 - gamma_);
      for (Index j = 0; j < Depth; ++j) rows[j][v] = load(values + j * kPanelRows + v * kFloatLanes);
    }
    const Index stride = stride_;
    const float* center = &packed_centers_[positions.first * stride];
    const float* center_norms = &center_norms_[positions.first];
    for (Index c = 0; c < positions.size(); ++c, center += stride) {
      FloatVector totals[kPanelVectors];
      for (Index v = 0; v < kPanelVectors; ++v) totals[v] = norms[v] + center_norms[c];
      EIGENMEANS_UNROLL
      for (Index j = 0; j < Depth; ++j) {
        for (Index v = 0; v < kPanelVectors; ++v) totals[v] += center[j] * rows[j][v];
      }
      for (Index v = 0; v < kPanelVectors; ++v) scores[c][v] = totals[v];
    }
  }

  // The addition count for compute_gamma. Additions of products count twice, because a partial sum of a score
  // is at most 2 (|x|^2 + |c|^2).
  static Index count_additions(Index column_count) {
    const auto count_for_block_size = [&](Index block_size) {
      return std::min(column_count, block_size) + ceil_div(column_count, block_size);
    };
    return count_for_block_size(kNormBlockSize) + 2 * count_for_block_size(kProductBlockSize);
  }
};

// Multiplies each row by every center while reading it. For a few centers, that is faster than transposing
// the rows.
class DotFilter final : public Float32Filter {
 public:
  // The addition count: the norm and the dot product are each summed per lane and then across the lanes, and
  // the score adds the two.
  DotFilter(const PanelLoader& source, const FilterConfig& config, const Executor& executor)
      : Float32Filter(source, config, 2 * (ceil_div(config.centers.column_count(), kFloatLanes) + 4) + 8,
                      executor) {}

  // The upper limit on `column_count` keeps gamma small, since these sums are not blocked.
  static bool is_applicable(Index k, Index column_count) {
    return k <= kMaxDotVectors && column_count >= (k + 1) * kFloatLanes && column_count <= 512 * kFloatLanes;
  }

  void load_panel(const RowList& rows, Panel& panel) const override {
    auto& state = panel.ensure_state<DensePanel>();
    source_.load_dot_products(shift_scale_, rows, packed_centers_.data(), stride_, center_norms_.size(),
                              state);
    set_error_bounds(state, panel);
  }

  void compute_scores(Panel& panel, Index first, Index count, ScoreBuffer& scores) const override {
    EIGENMEANS_ASSERT(first + count <= center_norms_.size());
    const auto& state = panel.get_state<DensePanel>();
    const float* products = &state.values[first * kPanelRows];
    for (Index c = 0; c < count; ++c) {
      for (Index v = 0; v < kPanelVectors; ++v)
        scores[c][v] =
            add_squared_norms(state, v, first + c) + load(products + c * kPanelRows + v * kFloatLanes);
    }
  }
};

}  // namespace

std::unique_ptr<DistanceFilter> make_float32_filter(const PanelLoader& source, const FilterConfig& config,
                                                    const Executor& executor) {
  if (!config.needs_row_values &&
      DotFilter::is_applicable(config.centers.row_count(), config.centers.column_count()))
    return std::make_unique<DotFilter>(source, config, executor);
  return std::make_unique<TileFilter>(source, config, executor);
}

}  // namespace eigenmeans
