// The ways to partition the centers into groups.
#pragma once

#include <cstdint>

namespace eigenmeans {

// How hyperplanes separate the groups, so that most groups can be pruned for any one row.
enum class PartitionKind : std::uint8_t {
  kNone,
  kBisection,      // recursive balanced splits, each normal to the direction of largest spread
  kAxisPartition,  // intervals of equal center count on the principal axis of the rows
};

}  // namespace eigenmeans
