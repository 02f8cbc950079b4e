// The label changes of one assignment pass.
#pragma once

#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace eigenmeans {

struct LabelMove {
  std::int32_t offset;  // of the row in its chunk
  Label old_label;
};

// The rows whose label changed in the last pass, chunk by chunk.
struct LabelMoves {
  Index chunk_rows;  // a function of the shape only, because it fixes the order of additions
  std::vector<std::vector<LabelMove>> chunks;
};

}  // namespace eigenmeans
