// The precisions of the distance filters.
#pragma once

#include <array>
#include <cstdint>

namespace eigenmeans {

// The element type of a filter's dot products, from the highest precision to the lowest.
enum class Precision : std::uint8_t { kFloat32, kInt16, kInt8 };

template <class T>
struct PerPrecision : std::array<T, 3> {
  T& operator[](Precision precision) { return this->at(static_cast<std::size_t>(precision)); }
  const T& operator[](Precision precision) const { return this->at(static_cast<std::size_t>(precision)); }
};

}  // namespace eigenmeans
