// Tests of multiply() against scalar loops, and of the independence of PCA results from the machine model.
#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "check.hpp"
#include "kernels/multiply.hpp"
#include "kernels/product_kernel.hpp"
#include "linalg/qr.hpp"
#include "linalg/symmetric_eigensolver.hpp"
#include "matrix/row_sample.hpp"
#include "pca/moments.hpp"
#include "pca/projection.hpp"
#include "tuning/machine_model.hpp"

namespace {

using namespace eigenmeans;

template <class T>
std::vector<T> make_uniform_values(Index count, Random& random) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(0.5 + random.uniform());
  return values;
}

template <class T>
DenseView make_dense_view(const std::vector<T>& values, Index row_count, Index column_count,
                          bool is_row_major) {
  return is_row_major ? DenseView::row_major(values.data(), row_count, column_count, column_count)
                      : DenseView::row_major(values.data(), column_count, row_count, row_count).transposed();
}

template <class T>
double get_entry(const DenseView& view, Index i, Index j) {
  return view.row<T>(0)[i * view.row_stride + j * view.column_stride];
}

enum class Layout : std::uint8_t { kRowMajor, kColumnMajor, kSparse };

struct ProductCase {
  Index row_count;
  Index depth;
  Index width;
  Layout a_layout;
  bool is_b_row_major;
};

double scale_reference(ColumnScaling scaling, double x, Index j) {
  if (scaling.values == nullptr) return x;
  if (!scaling.is_inverse) return x * scaling.values[j];
  return scaling.values[j] == 0 ? 0 : x / scaling.values[j];
}

// Checks every combination of the parts of a ProductTransform, and returns the selected kernel.
template <class T>
ProductKernel check_product(const ProductCase& shape) {
  const Index n = shape.row_count;
  const Index depth = shape.depth;
  const Index width = shape.width;
  Random random(n + depth + width);
  std::vector<T> a_values = make_uniform_values<T>(n * depth, random);
  std::vector<T> stored_values;
  std::vector<std::int32_t> indices;
  std::vector<std::int32_t> row_offsets{0};
  for (Index i = 0; i < n * depth && shape.a_layout == Layout::kSparse; ++i) {
    if (random.uniform() < 0.2) {
      stored_values.push_back(a_values[i]);
      indices.push_back(static_cast<std::int32_t>(i % depth));
    } else {
      a_values[i] = 0;
    }
    if ((i + 1) % depth == 0) row_offsets.push_back(static_cast<std::int32_t>(indices.size()));
  }
  const DenseView dense_a = make_dense_view(a_values, n, depth, shape.a_layout != Layout::kColumnMajor);
  MatrixView a = dense_a;
  if (shape.a_layout == Layout::kSparse)
    a = SparseView{
        stored_values.data(), indices.data(), row_offsets.data(), kElementTypeOf<T>, false, n, depth,
        row_offsets.back()};
  const std::vector<T> b_values = make_uniform_values<T>(depth * width, random);
  const DenseView b = make_dense_view(b_values, depth, width, shape.is_b_row_major);
  const std::vector<double> shift = make_uniform_values<double>(depth, random);
  const std::vector<double> input_scale = make_uniform_values<double>(depth, random);
  std::vector<double> output_scale = make_uniform_values<double>(width, random);
  const std::vector<double> bias = make_uniform_values<double>(width, random);
  if (width > 1) output_scale.back() = 0;

  for (unsigned flags = 0; flags < 32; ++flags) {
    const auto select = [&](unsigned bit, const std::vector<double>& values) {
      return (flags & bit) != 0 ? values.data() : nullptr;
    };
    const bool is_inverse = (flags & 16U) != 0;
    const ProductTransform transform{select(1, shift),
                                     {select(2, input_scale), is_inverse},
                                     {select(4, output_scale), is_inverse},
                                     select(8, bias)};
    std::vector<T> actual(n * width);
    multiply(a, b, transform, actual.data(), Executor(2));
    // Each term is at most 9 in magnitude.
    const double tolerance = 32 * static_cast<double>(depth) * std::numeric_limits<T>::epsilon();
    bool is_accurate = true;
    for (Index i = 0; i < n; ++i) {
      for (Index c = 0; c < width; ++c) {
        double expected = 0;
        for (Index j = 0; j < depth; ++j) {
          const double shifted = get_entry<T>(dense_a, i, j) - (transform.shift != nullptr ? shift[j] : 0);
          expected += scale_reference(transform.input_scaling, shifted, j) * get_entry<T>(b, j, c);
        }
        expected = scale_reference(transform.output_scaling, expected, c) +
                   (transform.bias != nullptr ? bias[c] : 0);
        is_accurate = is_accurate && std::abs(actual[i * width + c] - expected) <= tolerance;
      }
    }
    testing::require(is_accurate, "wrong product for shape " + std::to_string(n) + " x " +
                                      std::to_string(depth) + " x " + std::to_string(width) + ", flags " +
                                      std::to_string(flags));
  }
  return select_product_kernel<T>(a, b);
}

template <class T>
void check_product_kernels() {
  const auto get_kernel = [](ProductCase shape) { return check_product<T>(shape); };
  EIGENMEANS_CHECK(get_kernel({3, 37, 5, Layout::kRowMajor, false}) == ProductKernel::kGemv);
  EIGENMEANS_CHECK(get_kernel({41, 301, 1, Layout::kRowMajor, false}) == ProductKernel::kGemmUnpacked);
  EIGENMEANS_CHECK(get_kernel({7, 5, 71, Layout::kRowMajor, true}) == ProductKernel::kGemmInPlace);
  EIGENMEANS_CHECK(get_kernel({70, 5, 71, Layout::kRowMajor, true}) == ProductKernel::kGemm);
  EIGENMEANS_CHECK(get_kernel({9, 60, 7, Layout::kSparse, false}) == ProductKernel::kSpmmUnpacked);
  EIGENMEANS_CHECK(get_kernel({90, 20, 19, Layout::kSparse, false}) == ProductKernel::kSpmm);
  // The variants of gemm(): reshaped rows, an interleaved b, dot product columns, and a column-major a.
  for (const ProductCase& shape : {ProductCase{1030, 3, 2, Layout::kRowMajor, false},
                                   {50, 9, 4, Layout::kRowMajor, false},
                                   {30, 290, 33, Layout::kRowMajor, false},
                                   {50, 70, 2, Layout::kColumnMajor, false},
                                   {50, 70, 19, Layout::kColumnMajor, true}})
    check_product<T>(shape);
}

EIGENMEANS_TEST(test_every_product_kernel_matches_scalar_loops) {
  check_product_kernels<float>();
  check_product_kernels<double>();
}

// Returns the concatenated results of the PCA kernels on one random matrix.
std::vector<double> compute_pca_results(Index n, Index d, bool is_row_major, const Executor& executor) {
  const Index k = std::min<Index>(d, 9);
  Random random(d);
  const std::vector<float> values = make_uniform_values<float>(n * d, random);
  const DenseView view = make_dense_view(values, n, d, is_row_major);
  const Moments moments = compute_full_moments(view, nullptr, true, executor);
  const Matrix<double> axes =
      SymmetricEigensolver(make_view(moments.scatter), executor).compute_eigenvectors(k, executor);
  const Matrix<double> r_factor = compute_r_factor(view, {}, false, {}, executor);
  std::vector<double> results = compute_column_moments(view, nullptr, executor).squared_deviations;
  results.insert(results.end(), axes[0], axes[k]);
  results.insert(results.end(), r_factor[0], r_factor[d]);
  // The subnormal scale selects the float64 fallback of multiply().
  std::vector<double> subnormal_scale(d, 1e-39);
  const std::vector<double> score_stddev(k, 1e30);
  for (const double* scale : {static_cast<double*>(nullptr), subnormal_scale.data()}) {
    const PcaModel model{make_view(axes), moments.shift.data(), scale, score_stddev.data()};
    std::vector<float> scores(n * k);
    std::vector<double> residuals(2 * n);
    project_rows(view, model, scores.data(), executor);
    compute_residuals(view, model, residuals.data(), executor);
    results.insert(results.end(), scores.begin(), scores.end());
    results.insert(results.end(), residuals.begin(), residuals.end());
  }
  return results;
}

EIGENMEANS_TEST(test_pca_results_do_not_depend_on_machine_model_or_thread_count) {
  MachineModel perturbed;
  perturbed.l1_cache_bytes /= 5;
  perturbed.l2_cache_bytes /= 7;
  perturbed.vector_multiply_adds_per_cycle /= 3;
  perturbed.min_parallel_cycles /= 20;
  perturbed.min_work_stealing_cycles /= 20;
  for (const Index d : {3, 21, 70}) {
    for (const bool is_row_major : {true, false}) {
      const std::vector<double> expected = compute_pca_results(2500, d, is_row_major, Executor(1));
      const ScopedMachineModel scoped_model(perturbed);
      EIGENMEANS_CHECK(compute_pca_results(2500, d, is_row_major, Executor(3)) == expected);
    }
  }
}

EIGENMEANS_TEST(test_stratified_sample_has_one_row_per_interval) {
  const std::vector<Index> rows = sample_stratified_rows(1000, 10);
  EIGENMEANS_CHECK(rows.size() == 10);
  for (Index i = 0; i < 10; ++i) EIGENMEANS_CHECK(rows[i] / 100 == i);
  EIGENMEANS_CHECK(sample_stratified_rows(3, 3) == std::vector<Index>{0, 1, 2});
}

}  // namespace
