// Times the core without Python, and prints the minimum time in seconds:
//   eigenmeans_bench lloyd|predict|pca FILE float32|float64 ROWS COLUMNS K [CENTERS_FILE]
// The files are raw row-major arrays, and the centers are float64.
#include <chrono>
#include <fstream>
#include <iostream>
#include <string>

#include "kmeans/assignment/assigner.hpp"
#include "kmeans/fit.hpp"
#include "linalg/symmetric_eigensolver.hpp"
#include "pca/moments.hpp"

namespace {

using namespace eigenmeans;

Buffer<char> read_file(const std::string& path, Index bytes) {
  Buffer<char> contents(bytes);
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), bytes))
    throw std::runtime_error("Cannot read " + path);
  return contents;
}

Centers read_centers(const std::string& path, Index k, Index column_count) {
  const Buffer<char> values = read_file(path, k * column_count * 8);
  Centers centers(k, column_count);
  DenseView{values.data(), ElementType::kFloat64, k, column_count, column_count, 1}.read(
      {0, k}, {0, column_count}, centers[0], centers.stride());
  return centers;
}

double measure_min_seconds(const std::function<void()>& job) {
  double min_seconds = kInfinity<double>;
  double total_seconds = 0;
  for (int run_count = 0; run_count < 3 || total_seconds < 0.5; ++run_count) {
    const auto start = std::chrono::steady_clock::now();
    job();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    min_seconds = std::min(min_seconds, seconds);
    total_seconds += seconds;
  }
  return min_seconds;
}

double time_job(const std::vector<std::string>& arguments) {
  const std::string& job = arguments.at(1);
  const Index row_count = std::stol(arguments.at(4));
  const Index column_count = std::stol(arguments.at(5));
  const Index k = std::stol(arguments.at(6));
  DenseView view{nullptr,      arguments.at(3) == "float32" ? ElementType::kFloat32 : ElementType::kFloat64,
                 row_count,    column_count,
                 column_count, 1};
  const Buffer<char> values = read_file(arguments.at(2), row_count * column_count * view.element_bytes());
  view.data = values.data();
  const Executor executor;

  if (job == "pca") {
    return measure_min_seconds([&] {
      const Matrix<double> scatter = compute_full_moments(view, nullptr, true, executor).scatter;
      SymmetricEigensolver(DenseView::row_major(scatter[0], column_count, column_count, scatter.stride()),
                           executor)
          .compute_eigenvectors(k, executor);
    });
  }
  FitOptions options;
  options.cluster_count = k;
  options.initial_centers.push_back(read_centers(arguments.at(7), k, column_count));
  options.lloyd = {20, 0};
  options.refinement = RefinementMode::kNone;
  return measure_min_seconds([&] {
    Dataset data(view, {}, executor);
    if (job == "lloyd") fit(data, options, executor);
    if (job == "predict")
      find_nearest_centers(data, options.initial_centers[0], Buffer<Label>(row_count).data(), executor);
  });
}

}  // namespace

int main(int argument_count, char** arguments) {
  try {
    std::cout << time_job({arguments, arguments + argument_count}) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr
        << "usage: eigenmeans_bench lloyd|predict|pca FILE float32|float64 ROWS COLUMNS K [CENTERS_FILE]\n"
        << error.what() << '\n';
    return 1;
  }
}
