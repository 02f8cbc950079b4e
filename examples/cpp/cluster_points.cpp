// Clusters points around three locations, with no Python involved.
#include <exception>
#include <iostream>
#include <vector>

#include "kmeans/fit.hpp"

int main() try {
  namespace em = eigenmeans;
  constexpr em::Index kRows = 3000;
  em::Random random(0);
  std::vector<float> points;
  for (em::Index i = 0; i < kRows; ++i) {
    points.push_back(static_cast<float>(static_cast<double>(10 * (i % 3)) + random.uniform()));
    points.push_back(static_cast<float>(random.uniform()));
  }

  const em::Executor executor;
  em::Dataset data(em::DenseView::row_major(points.data(), kRows, 2, 2), {}, executor);
  em::FitOptions options;
  options.cluster_count = 3;
  const em::FitResult result = em::fit(data, options, executor);
  for (em::Index c = 0; c < options.cluster_count; ++c) {
    std::cout << "center " << c << ": " << result.centers[c][0] << ", " << result.centers[c][1] << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
