// SIMD operations that vector extensions do not compile well. Each has a portable fallback. The only other
// file with intrinsics is integer_dot.hpp.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "simd/vector.hpp"

#if defined(EIGENMEANS_VECTOR_BYTES)
#elif defined(__AVX512VNNI__)
#define EIGENMEANS_AVX512
#elif defined(__AVX2__)
#define EIGENMEANS_AVX2
#elif defined(__SSE2__)
#define EIGENMEANS_SSE2
#elif defined(__aarch64__)
#define EIGENMEANS_NEON
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace eigenmeans {

// Bit i is set where a[i] <= b[i].
template <class V>
EIGENMEANS_INLINE unsigned compare_le_mask(V a, V b) {
  constexpr bool kIsFloat32 [[maybe_unused]] = std::is_same_v<V, FloatVector>;
#if defined(EIGENMEANS_AVX512)
  if constexpr (kIsFloat32) return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
  if constexpr (!kIsFloat32) return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#elif defined(EIGENMEANS_AVX2)
  if constexpr (kIsFloat32) return _mm256_movemask_ps(bit_cast<V>(a <= b));
  if constexpr (!kIsFloat32) return _mm256_movemask_pd(bit_cast<V>(a <= b));
#elif defined(EIGENMEANS_SSE2)
  if constexpr (kIsFloat32) return _mm_movemask_ps(bit_cast<V>(a <= b));
  if constexpr (!kIsFloat32) return _mm_movemask_pd(bit_cast<V>(a <= b));
#else
  return reduce_sum((a <= b) & (1 << iota<decltype(a <= b)>()));
#endif
}

// Bit i is set where lane i of the comparison result `mask` is true.
EIGENMEANS_INLINE unsigned to_bitmask(IntVector mask) {
#if defined(EIGENMEANS_AVX512)
  return _mm512_movepi32_mask(bit_cast<__m512i>(mask));
#elif defined(EIGENMEANS_AVX2)
  return _mm256_movemask_ps(bit_cast<FloatVector>(mask));
#elif defined(EIGENMEANS_SSE2)
  return _mm_movemask_ps(bit_cast<FloatVector>(mask));
#else
  return reduce_sum(mask & (1 << iota<IntVector>()));
#endif
}

// Bit i is set where a[i] != b[i].
EIGENMEANS_INLINE unsigned compare_ne_mask(IntVector a, IntVector b) {
#if defined(EIGENMEANS_AVX512)
  return _mm512_cmpneq_epi32_mask(bit_cast<__m512i>(a), bit_cast<__m512i>(b));
#else
  return to_bitmask(a != b);
#endif
}

// Appends first + i to `list` for each set bit i, and returns the new end of the list. `list` must have
// capacity for 16 more entries, which may all be overwritten.
EIGENMEANS_INLINE std::int32_t* append_set_bit_indices(unsigned bits, std::int32_t first,
                                                       std::int32_t* list) {
#if defined(EIGENMEANS_AVX512)
  store(list,
        bit_cast<IntVector>(_mm512_maskz_compress_epi32(bits, bit_cast<__m512i>(iota<IntVector>() + first))));
  return list + __builtin_popcount(bits);
#else
  static constexpr auto kSetBitIndices = [] {
    std::array<std::array<std::int32_t, 8>, 256> table{};
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0, count = 0; bit < 8; ++bit) {
        if ((byte >> bit & 1) != 0) table[byte][count++] = bit;
      }
    }
    return table;
  }();
  for (int shift = 0; shift < kLanes<float>; shift += 8) {
    const unsigned byte = bits >> shift & 255U;
    Vector<std::int32_t, 8> indices;
    std::memcpy(&indices, kSetBitIndices[byte].data(), sizeof(indices));
    indices += first + shift;
    std::memcpy(list, &indices, sizeof(indices));
    list += __builtin_popcount(byte);
  }
  return list;
#endif
}

// Returns table[indices[lane]] in each lane. `table` has `size` entries, and at least 64 must be readable.
EIGENMEANS_INLINE FloatVector gather(const float* table, Index size [[maybe_unused]], IntVector indices) {
  EIGENMEANS_ASSERT(
      reduce_sum((indices < 0) | (indices >= static_cast<std::int32_t>(size < 64 ? 64 : size))) == 0);
#if defined(EIGENMEANS_AVX512)
  if (size <= 64) {
    const auto index = bit_cast<__m512i>(indices);
    const FloatVector low = _mm512_permutex2var_ps(load(table), index, load(table + 16));
    const FloatVector high = _mm512_permutex2var_ps(load(table + 32), index, load(table + 48));
    return indices < 32 ? low : high;
  }
#endif
  return generate_vector<FloatVector>([&](Index lane) { return table[indices[lane]]; });
}

template <class V>
EIGENMEANS_INLINE V sqrt(V vector) {
  constexpr bool kIsFloat32 [[maybe_unused]] = std::is_same_v<V, FloatVector>;
#if defined(EIGENMEANS_AVX512)
  if constexpr (kIsFloat32) return _mm512_maskz_sqrt_ps(0xFFFF, vector);
  if constexpr (!kIsFloat32) return _mm512_maskz_sqrt_pd(0xFF, vector);
#elif defined(EIGENMEANS_AVX2)
  if constexpr (kIsFloat32) return _mm256_sqrt_ps(vector);
  if constexpr (!kIsFloat32) return _mm256_sqrt_pd(vector);
#else
  return generate_vector<V>([&](Index lane) { return std::sqrt(vector[lane]); });
#endif
}

EIGENMEANS_INLINE DoubleVector load_as_double(const double* source) { return load(source); }
EIGENMEANS_INLINE DoubleVector load_as_double(const float* source) {
#if defined(EIGENMEANS_AVX512)
  return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(source));
#elif defined(EIGENMEANS_AVX2)
  return _mm256_cvtps_pd(_mm_loadu_ps(source));
#else
  return generate_vector<DoubleVector>([&](Index lane) { return source[lane]; });
#endif
}

EIGENMEANS_INLINE FloatVector narrow_to_float(DoubleVector low, DoubleVector high) {
#if defined(EIGENMEANS_AVX512)
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_maskz_cvtpd_ps(0xFF, low)),
                            _mm512_maskz_cvtpd_ps(0xFF, high), 1);
#elif defined(EIGENMEANS_AVX2)
  return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#else
  return generate_vector<FloatVector>(
      [&](Index i) { return i < kLanes<double> ? low[i] : high[i - kLanes<double>]; });
#endif
}

}  // namespace eigenmeans
