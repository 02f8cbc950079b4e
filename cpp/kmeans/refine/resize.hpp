// Changes the cluster count of a clustering.
#pragma once

#include "base/random.hpp"
#include "kmeans/lloyd/in_memory_step.hpp"

namespace eigenmeans {

// Greedily splits the clusters of largest gain, or merges those of smallest loss, until there are k.
void resize_clustering(InMemoryLloyd& lloyd, Index k, Random& random);

}  // namespace eigenmeans
