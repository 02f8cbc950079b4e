// A pseudorandom generator whose output is the same with every compiler and standard library.
#pragma once

#include <algorithm>

#include "base/types.hpp"

namespace eigenmeans {

// SplitMix64 (Steele, Lea and Flood, 2014).
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next_uint64() {
    std::uint64_t z = state_ += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27U)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31U);
  }

  // Returns a uniform value in [0, 1).
  double uniform() { return static_cast<double>(next_uint64() >> 11U) * 0x1p-53; }

  // Returns a uniform index in [0, bound).
  Index uniform_index(Index bound) {
    return std::min(bound - 1, static_cast<Index>(uniform() * static_cast<double>(bound)));
  }

 private:
  std::uint64_t state_;
};

}  // namespace eigenmeans
