// Local search for a better optimum than the one that Lloyd's algorithm converged to.
#pragma once

#include "base/random.hpp"
#include "kmeans/lloyd/in_memory_step.hpp"

namespace eigenmeans {

enum class RefinementMode : std::uint8_t { kNone, kBudgeted, kThorough };

// On return, `lloyd` holds the best clustering found, and `inertia_history` the run that produced it. The
// budget is counted in iterations, so the result does not depend on the machine. After each trial, `on_trial`
// receives the best centers and their inertia, and returns true to stop.
void refine_clustering(InMemoryLloyd& lloyd, std::vector<double>& inertia_history, RefinementMode mode,
                       Random& random, const std::function<bool(const Centers&, double)>& on_trial);

}  // namespace eigenmeans
