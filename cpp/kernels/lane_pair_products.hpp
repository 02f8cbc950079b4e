// The products of all pairs of lanes of one vector. A tile needs one multiplication per lane and computes
// each product twice. Multiplying two shuffles of the vector needs slightly more than half as many.
#pragma once

#include "simd/vector.hpp"

namespace eigenmeans {

// The first factor is rotated within each 16-byte block of the vector, and the second by whole blocks. Both
// kinds of shuffle are cheap.
template <class T>
class LanePairProducts {
  static constexpr Index kBlockLanes = 16 / sizeof(T);
  static constexpr Index kBlockCount = kLanes<T> / kBlockLanes;
  // If a rotation by blocks is its own inverse, half of the rotations within the blocks are redundant.
  static constexpr Index kDistinctRotations = kBlockLanes / 2 + 1;

 public:
  static constexpr Index kProductCount =
      kBlockCount == 1 ? kDistinctRotations : 2 * kDistinctRotations + (kBlockCount / 2 - 1) * kBlockLanes;

  // The two input lanes that are multiplied in `lane` of product number `product`. A few pairs occur twice.
  static constexpr Index first_lane(Index product, Index lane) {
    const Index lane_rotation =
        product < kDistinctRotations ? product : (product - kDistinctRotations) % kBlockLanes;
    return lane / kBlockLanes * kBlockLanes + (lane + lane_rotation) % kBlockLanes;
  }
  static constexpr Index second_lane(Index product, Index lane) {
    const Index block_rotation =
        product < kDistinctRotations ? 0 : 1 + (product - kDistinctRotations) / kBlockLanes;
    return (lane + block_rotation * kBlockLanes) % kLanes<T>;
  }

  static EIGENMEANS_INLINE void accumulate(Vector<T> x, Vector<T> (&totals)[kProductCount]) {
    accumulate(x, totals, std::make_index_sequence<kProductCount>{});
  }

 private:
  template <std::size_t... P>
  static EIGENMEANS_INLINE void accumulate(Vector<T> x, Vector<T> (&totals)[kProductCount],
                                           std::index_sequence<P...> /*products*/) {
    constexpr auto kAllLanes = std::make_index_sequence<kLanes<T>>{};
    ((totals[P] += compute_product<P>(x, kAllLanes)), ...);
  }

  template <Index P, std::size_t... I>
  static EIGENMEANS_INLINE Vector<T> compute_product(Vector<T> x, std::index_sequence<I...> /*lanes*/) {
    return shuffle<first_lane(P, I)...>(x, x) * shuffle<second_lane(P, I)...>(x, x);
  }
};

}  // namespace eigenmeans
