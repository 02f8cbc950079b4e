// The int8 and int16 distance filters. Quantization maps x to x' and c to c'. There are two error models.
// The uniform model is tight for rows near their centers:
//   |x - c| is within |x - x'| + |c - c'| of |x' - c'|.
// The per-center model is tight for centers near the origin, and subtracts its error term from each score:
//   x.c is within |x - x'| |c| + |x'| |c - c'| of x'.c'.

#include "kernels/tile.hpp"
#include "kmeans/filter/filter_factory.hpp"
#include "kmeans/filter/quantize.hpp"

namespace eigenmeans {
namespace {

template <class Dot>
class QuantizedFilter final : public DistanceFilter {
 public:
  QuantizedFilter(const PanelLoader& source, const FilterConfig& config, const Executor& executor)
      : source_(source),
        quantized_rows_(config.quantized_rows),
        shift_scale_(config.shift_scale),
        center_count_(config.centers.row_count()),
        column_count_(config.centers.column_count()),
        word_count_(count_words<Dot>(column_count_)),
        block_count_(ceil_div(word_count_, Dot::kMaxBlockWords)),
        stride_(word_count_ + block_count_),
        gamma_(compute_quantized_gamma(column_count_)),
        error_(source.get_rounding_error(shift_scale_)),
        words_(round_up(center_count_, kFloatLanes) * stride_),
        center_terms_(center_count_) {
    Buffer<QuantizationInfo> quantized(ceil_div(center_count_, kFloatLanes));
    for_each_center_vector(config, executor, [&](Index v, const float* values, std::int32_t* /*words*/) {
      choose_quantization_steps<Dot, true>(values, column_count_, quantized[v]);
    });
    Index near_origin_count = 0;
    float step = 0;
    for (Index c = 0; c < center_count_; ++c) {
      const float norm = quantized[c / kFloatLanes].squared_norm[c % kFloatLanes];
      if (!(norm < kMaxSafeSquaredNorm)) error_ = kInfinity<float>;
      // On average |x|^2 = |c|^2 + |x - c|^2, so this compares the norm of a center with the distances of its
      // rows. The per-center model is used if more than a third of the centers are near the origin.
      near_origin_count += Index{norm < 0.4 * shift_scale_.typical_radius * shift_scale_.typical_radius};
      step = std::max(step, quantized[c / kFloatLanes].step[c % kFloatLanes]);
    }
    const bool has_per_center_error =
        config.allow_per_center_error && std::isfinite(error_) && 3 * near_origin_count > center_count_;

    for_each_center_vector(config, executor, [&](Index v, const float* values, std::int32_t* words) {
      QuantizationInfo& centers = quantized[v];
      // The uniform model uses only the largest error, so the largest step can serve all centers.
      if (!has_per_center_error) centers.step = broadcast(step);
      quantize<Dot, 0>(values, column_count_, centers, words);
      append_initial_sums(words);
      transpose_words_to_rows(words, stride_, kFloatLanes, &words_[v * kFloatLanes * stride_]);
      const FloatVector norm =
          (has_per_center_error ? centers.squared_norm : centers.quantized_squared_norm) * (1 - gamma_);
      for (Index lane = 0; lane < std::min(kFloatLanes, center_count_ - v * kFloatLanes); ++lane)
        center_terms_[v * kFloatLanes + lane] = {norm[lane], centers.step[lane], centers.error[lane]};
    });
    if (has_per_center_error) compute_center_error_factors();
    float max_error = 0;
    for (Index c = 0; c < center_count_ && !has_per_center_error; ++c)
      max_error = std::max(max_error, center_terms_[c].error);
    error_ += max_error;
  }

  void load_panel(const RowList& rows, Panel& panel) const override {
    auto& state = panel.ensure_state<QuantizedPanel>();
    if (quantized_rows_ != nullptr) {
      quantized_rows_->load_panel(rows, state);
    } else {
      source_.load_float32(shift_scale_, rows, state);
      quantize_panel<Dot>(column_count_, word_count_, state);
    }
    set_error_bounds(state, panel);
  }

  void compute_scores(Panel& panel, Index first, Index count, ScoreBuffer& scores) const override {
    EIGENMEANS_ASSERT(count <= kCenterBlockSize && first + count <= center_count_);
    if (panel.center_error_factors != nullptr) return compute_scores_with<true>(panel, first, count, scores);
    compute_scores_with<false>(panel, first, count, scores);
  }

  void store_panel(Panel& panel, std::int32_t* words) const override {
    EIGENMEANS_ASSERT(quantized_rows_ != nullptr);
    std::copy_n(panel.get_state<QuantizedPanel>().words, quantized_rows_->words_per_row() * kPanelRows,
                words);
  }

  void load_stored_panel(const RowList& rows, const std::int32_t* words, Panel& panel) const override {
    auto& state = panel.ensure_state<QuantizedPanel>();
    quantized_rows_->load_stored_panel(rows, words, state);
    set_error_bounds(state, panel);
  }

 private:
  struct CenterTerms {
    float squared_norm;  // (1 - gamma) |c|^2 in the per-center model, and (1 - gamma) |c'|^2 otherwise
    float step;
    float error;  // |c - c'|
  };

  // Also sets `state.squared_norm` to the norm that the scores use.
  EIGENMEANS_INLINE void set_error_bounds(QuantizedPanel& state, Panel& panel) const {
    const bool has_per_center_error = center_error_factors_.size() > 0;
    panel.center_error_factors = center_error_factors_.data();
    for (Index v = 0; v < kPanelVectors; ++v) {
      const QuantizationInfo& row = state.quantized[v];
      state.squared_norm[v] = has_per_center_error ? row.squared_norm : row.quantized_squared_norm;
      panel.set_error_bound(v, state.squared_norm[v], gamma_,
                            has_per_center_error ? broadcast(error_) : row.error + error_);
      if (!has_per_center_error) continue;
      // The factor is the 2 of -2 x.c, with 1% added for rounding.
      const FloatVector row_norm = sqrt(row.quantized_squared_norm) + kUnderflowMargin;
      panel.row_error_factors[v] = 2.02F * (row.error + kUnderflowMargin + relative_center_error_ * row_norm);
    }
  }

  // Calls body(v, values, words) for each vector v of centers, with its transposed values and a scratch
  // buffer for its words. The last vector is padded with copies of the last center.
  template <class F>
  void for_each_center_vector(const FilterConfig& config, const Executor& executor, F body) const {
    const double cycles = kFloatLanes * estimate_center_packing_cycles(column_count_);
    executor.parallel_for_ranges(
        ceil_div(center_count_, kFloatLanes), cycles, [&](Index first, Index end, int /*thread*/) {
          Buffer<float> values((column_count_ + 3) * kPanelRows);
          Buffer<std::int32_t> words(stride_ * kPanelRows);
          pad_columns(values.data(), column_count_);
          for (Index v = first; v < end; ++v) {
            const double* centers[kFloatLanes];
            for (Index lane = 0; lane < kFloatLanes; ++lane)
              centers[lane] =
                  config.centers[config.center_order[std::min(v * kFloatLanes + lane, center_count_ - 1)]];
            transpose_rows(
                {0, column_count_},
                [&](Index lane, Index j, auto /*used_lanes*/) {
                  return transform_center(shift_scale_, centers[lane], j);
                },
                [&](Index j, FloatVector column) { store(&values[j * kPanelRows], column); });
            body(v, values.data(), words.data());
          }
        });
  }

  // Appends the initial accumulator of each summation block to `words`. It cancels the contribution of
  // Dot::kRowBias to that block.
  void append_initial_sums(std::int32_t* words) const {
    const IntVector bias = broadcast(bit_cast<std::int32_t>(0x01010101U * Dot::kRowBias));
    for (Index block = 0; block < block_count_; ++block) {
      const Index end = std::min(word_count_, (block + 1) * Dot::kMaxBlockWords);
      IntVector total{};
      for (Index j = block * Dot::kMaxBlockWords; j < end && Dot::kRowBias != 0; ++j)
        total = Dot::multiply_add(total, bias, load(words + j * kPanelRows));
      store(words + (word_count_ + block) * kPanelRows,
            bit_cast<IntVector>(-bit_cast<typename Dot::Accumulator>(total)));
    }
  }

  // Computes a factor f for each center with |c| <= f and |c - c'| <= relative_center_error_ * f.
  void compute_center_error_factors() {
    center_error_factors_ = Buffer<float>(center_count_ + 64, 0.0F);  // gather() reads up to 64 entries
    float error_sum = kUnderflowMargin;
    float norm_sum = kUnderflowMargin;
    for (Index c = 0; c < center_count_; ++c) {
      norm_sum += center_error_factors_[c] = std::sqrt(center_terms_[c].squared_norm) * (1 + 2 * gamma_);
      error_sum += center_terms_[c].error;
    }
    relative_center_error_ = error_sum / norm_sum;
    for (Index c = 0; c < center_count_; ++c)
      center_error_factors_[c] =
          std::max(center_error_factors_[c], center_terms_[c].error / relative_center_error_) +
          kUnderflowMargin;
  }

  // Calls finish(m, v, integer dot products) for the M centers from position `first` on, and each vector v of
  // rows. Multiplying by both steps gives x'.c'.
  template <int M, class Finish>
  EIGENMEANS_INLINE void multiply_tile(QuantizedPanel& panel, Index first, Finish finish) const {
    const std::int32_t* rows = panel.words;
    const Index stride = stride_;
    const std::int32_t* centers = &words_[first * stride];
    const std::int32_t* initial_sums = centers + word_count_;
    const auto add_block = [&](Index block, Index depth, auto consume,
                               PrefetchCursor* prefetch_cursor) __attribute__((always_inline)) {
      const Index j = block * Dot::kMaxBlockWords;
      compute_tile<M, kPanelVectors>(
          BroadcastOperand<std::int32_t>{centers + j, stride, 1}, rows + j * kPanelRows, kPanelRows, depth,
          [&](Index m, Index /*v*/) { return broadcast(initial_sums[m * stride + block]); },
          [](IntVector total, const std::int32_t* center, const std::int32_t* row) {
            return Dot::multiply_add(total, load(row), broadcast(*center));
          },
          [&](Index m, Index v, IntVector total) { consume(m, v, Dot::widen(total)); }, prefetch_cursor);
    };
    const Index word_count = word_count_;
    if (!Dot::kHasInt16Accumulator) return add_block(0, word_count, finish, &panel.prefetch_cursor);
    // Unsigned, because the sums of out-of-range rows may wrap around.
    Vector<std::uint32_t> totals[M][kPanelVectors] = {};
    const auto add = [&](Index m, Index v, IntVector total) {
      totals[m][v] += bit_cast<Vector<std::uint32_t>>(total);
    };
    const Index full_block_count = word_count / Dot::kMaxBlockWords;
    // The blocks are too short to amortize a cursor update each, so the cursor advances once for all.
    const char* prefetch_address = panel.prefetch_cursor.advance(full_block_count * Dot::kMaxBlockWords);
    for (Index block = 0; block < full_block_count; ++block) {
      for (Index line = 0; line < Dot::kMaxBlockWords && prefetch_address != nullptr; ++line)
        __builtin_prefetch(
            std::exchange(prefetch_address, prefetch_address + PrefetchCursor::kCacheLineBytes), 0, 2);
      add_block(block, Dot::kMaxBlockWords, add, nullptr);
    }
    if (full_block_count < block_count_)
      add_block(full_block_count, word_count % Dot::kMaxBlockWords, add, &panel.prefetch_cursor);
    EIGENMEANS_UNROLL
    for (Index m = 0; m < M; ++m) {
      for (Index v = 0; v < kPanelVectors; ++v) finish(m, v, bit_cast<IntVector>(totals[m][v]));
    }
  }

  template <bool PerCenterError>
  void compute_scores_with(Panel& panel, Index first, Index count, ScoreBuffer& scores) const {
    auto& state = panel.get_state<QuantizedPanel>();
    const CenterTerms* terms = &center_terms_[first];
    const float* center_factors = PerCenterError ? panel.center_error_factors + first : nullptr;
    const float common_factor = PerCenterError ? -2 : -2 * terms->step;
    const FloatVector product_scales[] = {state.quantized[0].step * common_factor,
                                          state.quantized[1].step * common_factor};
    const FloatVector norm[] = {state.squared_norm[0] * (1 - gamma_), state.squared_norm[1] * (1 - gamma_)};
    const FloatVector row_factors[] = {panel.row_error_factors[0], panel.row_error_factors[1]};
    for_each_tile<Dot::kHasInt16Accumulator ? 4 : kTileCenters>(count, [&](Index c, auto size) {
      multiply_tile<size>(state, first + c, [&](Index m, Index v, IntVector total) {
        const CenterTerms& center = terms[c + m];
        const FloatVector products = __builtin_convertvector(total, FloatVector) * product_scales[v];
        scores[c + m][v] = PerCenterError ? products * center.step + (norm[v] + center.squared_norm -
                                                                      row_factors[v] * center_factors[c + m])
                                          : products + (norm[v] + center.squared_norm);
      });
    });
  }

  const PanelLoader& source_;
  const QuantizedRows* quantized_rows_;
  const ShiftScale& shift_scale_;
  Index center_count_;
  Index column_count_;
  Index word_count_;  // the words per row
  Index block_count_;
  Index stride_;
  float gamma_;
  float error_;
  Buffer<std::int32_t> words_;  // for each center: its words, then the initial sum of each block
  Buffer<CenterTerms> center_terms_;
  Buffer<float> center_error_factors_;  // see Panel; empty in the uniform model
  float relative_center_error_ = 0;
};

}  // namespace

std::unique_ptr<DistanceFilter> make_quantized_filter(const PanelLoader& source, const FilterConfig& config,
                                                      const Executor& executor) {
  if (config.precision == Precision::kInt8)
    return std::make_unique<QuantizedFilter<Int8Dot>>(source, config, executor);
  return std::make_unique<QuantizedFilter<Int16Dot>>(source, config, executor);
}

}  // namespace eigenmeans
