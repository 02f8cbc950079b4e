// The assignment step of standard K-means: each row gets its nearest center.
#pragma once

#include <algorithm>
#include <memory>

#include "kmeans/assignment/assigner.hpp"
#include "kmeans/lloyd/in_memory_step.hpp"

namespace eigenmeans {

class NearestAssignmentStep final : public InMemoryAssignmentStep {
 public:
  // The pass count that the assignment plan assumes, since most runs converge long before `max_iterations`.
  static constexpr Index kTypicalIterationCount = 20;

  // `options` only informs the plan: bounds and quantized rows save time only over several passes.
  NearestAssignmentStep(Dataset& data, const LloydOptions& options)
      : InMemoryAssignmentStep(data),
        pass_count_(std::min(options.max_iterations, kTypicalIterationCount) + 1),
        may_end_early_(options.tolerance > 0) {}

 private:
  void initialize_labels(const Centers& centers, Label* labels, const Executor& executor) override {
    assigner_.reset();  // Freeing the old bounds first lowers the peak memory.
    assigner_ = std::make_unique<Assigner>(data(), centers, pass_count_, may_end_early_, labels, executor);
    assigner_->assign(centers, {}, executor);
  }

  const LabelMoves& update_labels(const Centers& centers, const std::vector<double>& squared_shifts,
                                  const Executor& executor) override {
    assigner_->assign(centers, squared_shifts, executor);
    return assigner_->moves();
  }

  Index pass_count_;
  bool may_end_early_;
  std::unique_ptr<Assigner> assigner_;
};

}  // namespace eigenmeans
