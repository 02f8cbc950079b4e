// The element types that the core reads in place.
#pragma once

#include <cstdint>
#include <type_traits>

namespace eigenmeans {

// The types before kFloat64 are processed in float32, and the others in float64.
enum class ElementType : std::uint8_t {
  kFloat32,
  kFloat16,
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kFloat64,
  kInt32,
  kInt64
};

template <class T>
constexpr ElementType kElementTypeOf =
    std::is_same_v<T, float> ? ElementType::kFloat32 : ElementType::kFloat64;

}  // namespace eigenmeans
