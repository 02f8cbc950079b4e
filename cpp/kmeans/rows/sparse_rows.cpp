// The row source for CSR matrices.

#include <algorithm>
#include <memory>

#include "kmeans/filter/sparse_filter.hpp"
#include "kmeans/rows/sparse_exact.hpp"

namespace eigenmeans {
namespace {

class SparseRows final : public RowSource {
 public:
  SparseRows(const SparseView& view, const double* weights) : RowSource(view, weights), view_(view) {}

  // Sparse kernels are bound by the latency of indexed loads, which the machine model does not describe, so
  // these are empirical cycle counts. A vector of centers costs about as much as one center, so most of the
  // time counts as loading.
  KernelCosts estimate_costs() const override {
    constexpr double kRowLoadCycles = 40;
    constexpr double kEntryLoadCycles = 4;
    constexpr double kScoreEpilogueCycles =
        2;  // per score vector, which also takes one cycle per entry of a row
    const double entries_per_row = get_mean_entry_count();
    KernelCosts costs{{}, {}, get_accumulation_work(), get_accumulation_work()};
    costs.uncached[Precision::kFloat32] = {
        kFloatLanes * (kRowLoadCycles + kEntryLoadCycles * entries_per_row),
        kScoreEpilogueCycles + entries_per_row};
    return costs;
  }

  // 30 cycles per row and 8 per entry. Changing them changes the last bits of fitted centers.
  double get_accumulation_work() const override { return 30 + 8 * get_mean_entry_count(); }
  Index get_min_chunk_rows() const override { return 256; }
  // A value and a 32-bit column index per entry.
  Index get_input_bytes() const override { return view_.entry_count * (is_float32() ? 8 : 12); }

  // Subtracting a nonzero origin makes a column dense, so only columns that are more than 3/4 nonzero are
  // shifted.
  void restrict_origin(const Matrix<double>& sample, double* origin) const override {
    for (Index j = 0; j < column_count(); ++j) {
      if (origin[j] == 0) continue;
      Index nonzero_count = 0;
      for (Index i = 0; i < sample.row_count(); ++i) nonzero_count += Index{sample[i][j] != 0};
      if (4 * nonzero_count <= 3 * sample.row_count()) origin[j] = 0;
    }
  }

  std::unique_ptr<ExactKernels> make_exact_kernels(const Centers& centers) const override {
    return std::make_unique<SparseExactKernels>(*this, view_, centers);
  }

  std::unique_ptr<DistanceFilter> make_filter(const FilterConfig& config,
                                              const Executor& executor) const override {
    return std::make_unique<SparseFilter>(row_scales(), view_, config.shift_scale, config.centers,
                                          config.center_order, executor);
  }

 private:
  double get_mean_entry_count() const {
    return static_cast<double>(view_.entry_count) / static_cast<double>(view_.row_count);
  }

  void read_unscaled(const Index* rows, Index count, Matrix<double>& out) const override {
    for (Index i = 0; i < count; ++i)
      view_.read({rows[i], rows[i] + 1}, {0, column_count()}, out[i], out.stride());
  }

  double compute_unscaled_norm(Index row, Matrix<double>& scratch) const override {
    Index length = 0;
    view_.for_each_entry(row, [&](Index /*column*/, double x) { scratch[0][length++] = x; });
    std::fill(scratch[0] + length, scratch[0] + round_up(length, kLanes<double>), 0.0);
    return compute_safe_norm(scratch[0], length);
  }

  SparseView view_;
};

}  // namespace

std::unique_ptr<RowSource> make_row_source(const SparseView& view, const double* weights) {
  return std::make_unique<SparseRows>(view, weights);
}

}  // namespace eigenmeans
