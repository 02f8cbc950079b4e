// Dot products of int8 and int16 values, packed into the 32-bit lanes of a vector.
#pragma once

#include <cstdint>
#include <limits>

#include "simd/intrinsics.hpp"

namespace eigenmeans {

// Dot products of integers of type T, several to a 32-bit word. multiply_add(total, rows, center) adds to
// each lane of `total` the dot product of that lane's words in `rows` and `center`. Values lie within
// +-kMaxMagnitude, and row values are stored with kRowBias added. An intermediate sum may wrap around,
// provided that the final sum is in range. By the Cauchy-Schwarz inequality that holds for a block of at most
// kMaxBlockWords words whose values have a norm of at most kMaxBlockNorm before rounding.
template <class T>
struct PortableIntegerDot {
  using Value = T;
  using Accumulator = Vector<std::uint32_t>;
  static constexpr int kMaxMagnitude = std::numeric_limits<T>::max();
  static constexpr int kRowBias = 0;
  static constexpr Index kMaxBlockWords = 16384;
  static constexpr float kMaxBlockNorm = 46000;
  static constexpr bool kHasInt16Accumulator = false;

  static EIGENMEANS_INLINE IntVector multiply_add(IntVector total, IntVector rows, IntVector center) {
    constexpr int kBits = 8 * sizeof(T);
    const auto extract_value = [](IntVector words, int shift) {
      return bit_cast<IntVector>(bit_cast<Accumulator>(words) << shift) >> (32 - kBits);
    };
    auto result = bit_cast<Accumulator>(total);
    for (int shift = 0; shift < 32; shift += kBits)
      result += bit_cast<Accumulator>(extract_value(rows, shift) * extract_value(center, shift));
    return bit_cast<IntVector>(result);
  }
  // Converts the accumulator of a block to one 32-bit sum per lane.
  static EIGENMEANS_INLINE IntVector widen(IntVector total) { return total; }
};

// Some instructions below are inline assembly, because GCC 12 otherwise copies or spills the accumulators.
struct Int8Dot : PortableIntegerDot<std::int8_t> {
#if defined(EIGENMEANS_AVX512)
  static constexpr int kRowBias = 128;

  static EIGENMEANS_INLINE IntVector multiply_add(IntVector total, IntVector rows, IntVector center) {
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(rows), "v"(center));
    return total;
  }
#elif defined(EIGENMEANS_AVX2)
  // Each half of a word has its own 16-bit accumulator. vpmaddubsw saturates the sum of two adjacent
  // products, so the magnitudes of two adjacent center values must sum to at most kMaxMagnitude too. After
  // rounding, that sum is at most 128, and 255 * 128 < 2^15.
  using Accumulator = Vector<std::uint16_t>;
  static constexpr int kRowBias = 128;
  static constexpr Index kMaxBlockWords = 8;
  static constexpr float kMaxBlockNorm = 179;
  static constexpr bool kHasInt16Accumulator = true;

  static EIGENMEANS_INLINE IntVector multiply_add(IntVector total, IntVector rows, IntVector center) {
    asm("vpaddw %2, %1, %0"
        : "=x"(total)
        : "x"(total), "x"(_mm256_maddubs_epi16(bit_cast<__m256i>(rows), bit_cast<__m256i>(center))));
    return total;
  }
  static EIGENMEANS_INLINE IntVector widen(IntVector total) {
    return bit_cast<IntVector>(_mm256_madd_epi16(bit_cast<__m256i>(total), _mm256_set1_epi16(1)));
  }
#elif defined(EIGENMEANS_NEON) && defined(__ARM_FEATURE_DOTPROD)
  static EIGENMEANS_INLINE IntVector multiply_add(IntVector total, IntVector rows, IntVector center) {
    return vdotq_s32(total, bit_cast<int8x16_t>(rows), bit_cast<int8x16_t>(center));
  }
#endif
};

struct Int16Dot : PortableIntegerDot<std::int16_t> {
#if defined(EIGENMEANS_AVX512) || defined(EIGENMEANS_AVX2) || defined(EIGENMEANS_SSE2)
  static EIGENMEANS_INLINE IntVector multiply_add(IntVector total, IntVector rows, IntVector center) {
#if defined(EIGENMEANS_AVX512)
    asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(rows), "v"(center));
#elif defined(EIGENMEANS_AVX2)
    asm("vpaddd %1, %0, %0"
        : "+x"(total)
        : "x"(_mm256_madd_epi16(bit_cast<__m256i>(rows), bit_cast<__m256i>(center))));
#else
    asm("paddd %1, %0"
        : "+x"(total)
        : "x"(_mm_madd_epi16(bit_cast<__m128i>(rows), bit_cast<__m128i>(center))));
#endif
    return total;
  }
#endif
};

}  // namespace eigenmeans
