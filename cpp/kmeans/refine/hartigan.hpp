// Hartigan's method, which can reduce the inertia at a fixed point of Lloyd's algorithm.
#pragma once

#include "kmeans/lloyd/in_memory_step.hpp"

namespace eigenmeans {

// A row biases the mean of its own cluster toward itself, so moving it to a slightly farther center can
// reduce the inertia. Applies such moves sequentially, and returns the resulting means. For Euclidean rows
// only.
Centers compute_hartigan_centers(const InMemoryLloyd& lloyd);

}  // namespace eigenmeans
