// Quantizes rows or centers to the integer type of a `Dot` of simd/integer_dot.hpp. Each row has its own
// step, and its quantization error is computed.
//
// The functions read one vector of rows, stored as columns that are kPanelRows floats apart, and write 32-bit
// words in the same layout. The columns must be zero-padded to a multiple of 4 (`pad_columns`).
#pragma once

#include <numeric>

#include "kmeans/filter/quantized_rows.hpp"
#include "matrix/dense_view.hpp"
#include "simd/integer_dot.hpp"

namespace eigenmeans {

// Up to this column count, a dot product with a 32-bit accumulator is a single summation block.
constexpr Index kMaxQuantizedColumns = 2 * Int16Dot::kMaxBlockWords;

template <class Dot>
constexpr Index kValuesPerWord = 4 / Index{sizeof(typename Dot::Value)};

template <class Dot>
Index count_words(Index column_count) {
  return ceil_div(column_count, kValuesPerWord<Dot>);
}

// Writes zeros to the columns from `column_count` to the next multiple of 4.
inline void pad_columns(float* values, Index column_count) {
  for (Index j = column_count; j < round_up(column_count, 4); ++j)
    store(values + j * kPanelRows, FloatVector{});
}

// Integer dot products are exact, so rounding affects only the norms and a few operations of the epilogue.
inline float compute_quantized_gamma(Index column_count) {
  return compute_gamma(kNormBlockSize / 2 + column_count / kNormBlockSize + 4);
}

// Sets `result.squared_norm`, and `result.step` to the smallest step that keeps the integers within
// Dot::kMaxMagnitude and Dot::kMaxBlockNorm.
template <class Dot, bool IsCenter>
EIGENMEANS_INLINE void choose_quantization_steps(const float* values, Index column_count,
                                                 QuantizationInfo& result) {
  constexpr float kMinStep = 1e-18F;
  constexpr float kMaxMagnitude = Dot::kMaxMagnitude;
  constexpr float kNormToPeakFactor =
      kMaxMagnitude * kMaxMagnitude / (Dot::kMaxBlockNorm * Dot::kMaxBlockNorm);
  // Rounding increases the norm of m values by at most sqrt(m) / 2. The rounded norm must stay below
  // sqrt(2^15) for an int16 accumulator, and below sqrt(2^31) otherwise.
  constexpr auto kValuesPerSum =
      static_cast<double>(Dot::kHasInt16Accumulator ? 2 * Dot::kMaxBlockWords : kMaxQuantizedColumns);
  constexpr double kNormHeadroom = (Dot::kHasInt16Accumulator ? 181.01 : 46340.9) - Dot::kMaxBlockNorm;
  static_assert(kNormHeadroom > 0 && kValuesPerSum / 4 < kNormHeadroom * kNormHeadroom);
  static_assert(!Dot::kHasInt16Accumulator || 4 * Dot::kMaxBlockWords == kNormBlockSize);
  EIGENMEANS_ASSERT(column_count % 4 == 0 || values[(round_up(column_count, 4) - 1) * kPanelRows] == 0);
  FloatVector norm{};
  FloatVector squared_peaks[2] = {};
  for (Index block = 0; block < column_count; block += kNormBlockSize) {
    // An int16 accumulator sums either the first two or the last two values of every word.
    FloatVector halves[2] = {};
    for (Index j = block; j < std::min(column_count, block + kNormBlockSize); j += 4) {
      EIGENMEANS_UNROLL
      for (Index half = 0; half < 2; ++half) {
        const FloatVector a = load(values + (j + 2 * half) * kPanelRows);
        const FloatVector b = load(values + (j + 2 * half + 1) * kPanelRows);
        halves[half] += a * a + b * b;
        squared_peaks[half] = max(max(a * a, b * b), squared_peaks[half]);
        if (Dot::kHasInt16Accumulator && IsCenter)
          squared_peaks[half] = max((a + b) * (a + b), squared_peaks[half]);
      }
    }
    if (Dot::kHasInt16Accumulator)
      squared_peaks[0] = max(max(halves[0], halves[1]) * kNormToPeakFactor, squared_peaks[0]);
    norm += halves[0] + halves[1];
  }
  const FloatVector squared_peak = max(Dot::kHasInt16Accumulator ? FloatVector{} : norm * kNormToPeakFactor,
                                       max(squared_peaks[0], squared_peaks[1]));
  result.squared_norm = norm;
  result.step = max(sqrt(squared_peak) * (1 / kMaxMagnitude), broadcast(kMinStep));
}

// Writes round(x / step) + Bias to `words`, and sets `result.error` and `result.quantized_squared_norm`.
template <class Dot, int Bias>
EIGENMEANS_INLINE void quantize(const float* values, Index column_count, QuantizationInfo& result,
                                std::int32_t* words) {
  using Bits = Vector<std::uint32_t>;
  constexpr Index kPartCount = kValuesPerWord<Dot>;
  constexpr std::uint32_t kPartBits = 32 / kPartCount;
  constexpr std::uint32_t kHalfRange = 1U << (kPartBits - 1);
  constexpr std::uint32_t kPartOnes = kPartCount == 4 ? 0x01010101 : 0x00010001;
  static_assert(Bias == 0 || Bias == kHalfRange);
  // Adding 1.5 * 2^23 rounds to an integer in the low mantissa bits. Adding kHalfRange makes that integer
  // non-negative, so that the parts of a word can be combined by addition.
  constexpr float kRoundingConstant = 0x1.8p23F + kHalfRange;
  const std::uint32_t exponent_bits = bit_cast<std::uint32_t>(0x1.8p23F) * kPartOnes;
  const FloatVector inverse_step = 1 / result.step;
  FloatVector squared_error{};
  FloatVector squared_norm_sum{};
  for (Index block = 0; block < column_count; block += kNormBlockSize) {
    FloatVector block_errors[kPartCount] = {};
    FloatVector block_norms[kPartCount] = {};
    for (Index j = block; j < std::min(column_count, block + kNormBlockSize);
         j += kPartCount, words += kPanelRows) {
      Bits word{};
      EIGENMEANS_UNROLL
      for (Index part = 0; part < kPartCount; ++part) {
        const FloatVector scaled = load(values + (j + part) * kPanelRows) * inverse_step;
        const FloatVector rounded = scaled + kRoundingConstant;
        const FloatVector q = rounded - kRoundingConstant;
        block_errors[part] += (scaled - q) * (scaled - q);
        block_norms[part] += q * q;
        word += bit_cast<Bits>(rounded) << (part * kPartBits);
      }
      store(words, bit_cast<IntVector>((word - exponent_bits) ^ (Bias == 0 ? kHalfRange * kPartOnes : 0)));
    }
    squared_error += std::accumulate(block_errors + 1, block_errors + kPartCount, block_errors[0]);
    squared_norm_sum += std::accumulate(block_norms + 1, block_norms + kPartCount, block_norms[0]);
  }
  // The second term covers the rounding of x to float32 and of x / step.
  result.error = sqrt(squared_error) * result.step * (1 + compute_quantized_gamma(column_count)) +
                 sqrt(result.squared_norm) * (8 * kUnitRoundoff);
  result.quantized_squared_norm = result.squared_norm < kMaxSafeSquaredNorm
                                      ? squared_norm_sum * result.step * result.step
                                      : result.squared_norm;
}

// Quantizes `panel.values` into `panel.words`, which gets capacity for `word_count` words per row, and sets
// `panel.quantized`.
template <class Dot>
void quantize_panel(Index column_count, Index word_count, QuantizedPanel& panel) {
  EIGENMEANS_ASSERT(panel.values.size() >= round_up(column_count, 4) * kPanelRows &&
                    word_count >= count_words<Dot>(column_count));
  std::int32_t* words = panel.word_buffer.ensure_capacity(word_count * kPanelRows);
  panel.words = words;
  for (Index v = 0; v < kPanelVectors; ++v) {
    pad_columns(&panel.values[v * kFloatLanes], column_count);
    choose_quantization_steps<Dot, false>(&panel.values[v * kFloatLanes], column_count, panel.quantized[v]);
  }
  for (Index v = 0; v < kPanelVectors; ++v)
    quantize<Dot, Dot::kRowBias>(&panel.values[v * kFloatLanes], column_count, panel.quantized[v],
                                 words + v * kFloatLanes);
}

// Transposes a panel of `word_count` >= 2 words per row to `row_count` contiguous rows. The words are viewed
// as floats, which is safe because they are only copied.
inline void transpose_words_to_rows(const std::int32_t* words, Index word_count, Index row_count,
                                    std::int32_t* out) {
  DenseView::row_major(reinterpret_cast<const float*>(words), word_count, row_count, kPanelRows)
      .transposed()
      .read({0, row_count}, {0, word_count}, reinterpret_cast<float*>(out), word_count);
}

}  // namespace eigenmeans
