// Rounding factors, and the ranges in which squared distances neither overflow nor underflow.
#pragma once

namespace eigenmeans {

constexpr float kUnitRoundoff = 0x1p-24F;  // of float32
constexpr float kRoundUpFactor = 1 + 4 * kUnitRoundoff;
constexpr float kRoundDownFactor = 1 - 4 * kUnitRoundoff;
// An absolute margin on a distance, which covers the error from float32 squares that underflow.
constexpr float kUnderflowMargin = 1e-15F;
// Above this squared norm, float32 dot products may overflow.
constexpr float kMaxSafeSquaredNorm = 1e30F;
// Below this float32 sum of squares, some terms may have underflowed.
constexpr float kMinSafeSquaredDistanceFloat32 = 1e-25F;

// Below this float64 squared distance, other distances of the same data may underflow.
constexpr double kMinSafeSquaredDistance = 1e-200;
// The largest squared distance whose square root is representable in float32, with a margin.
constexpr double kMaxSquaredDistance = 1e76;

}  // namespace eigenmeans
