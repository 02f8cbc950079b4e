// The interface through which K-means reads its input. The virtual functions work on batches of rows, so
// their call overhead is negligible.
#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <variant>

#include "kernels/vector_ops.hpp"
#include "kmeans/filter/filter_config.hpp"
#include "kmeans/rows/exact_kernels.hpp"
#include "kmeans/rows/kernel_costs.hpp"
#include "matrix/matrix_view.hpp"

namespace eigenmeans {

// Thrown for a zero row under the cosine metric.
struct ZeroRowError : std::invalid_argument {
  static constexpr const char* kPrefix = "Row ";
  static constexpr const char* kSuffix =
      " of X is zero, so it has no direction for metric='cosine'. Remove such rows.";

  explicit ZeroRowError(Index row)
      : std::invalid_argument(kPrefix + std::to_string(row) + kSuffix), row(row) {}

  Index row;
};

class RowSource {
 public:
  virtual ~RowSource() = default;

  Index row_count() const { return row_count_; }
  Index column_count() const { return column_count_; }
  bool is_float32() const { return is_float32_; }
  bool is_sparse() const { return std::holds_alternative<SparseView>(view_); }
  bool is_spherical() const { return inverse_norms_.size() > 0; }
  FeatureSpace feature_space() const { return {column_count_, is_float32_, is_spherical()}; }
  const double* weights() const { return weights_; }
  double weight(Index row) const { return get_weight(weights_, row); }

  const DenseView& dense_view() const { return std::get<DenseView>(view_); }
  const SparseView& sparse_view() const { return std::get<SparseView>(view_); }

  // Writes the `count` listed rows, normalized if spherical, to the first rows of `out`.
  void read(const Index* rows, Index count, Matrix<double>& out) const;
  // The same for `count` dense rows from `first` on. Rows are normalized only if T is double.
  template <class T>
  void read_range(Index first, Index count, Matrix<T>& out) const {
    dense_view().read({first, first + count}, {0, column_count_}, out[0], out.stride());
    if constexpr (std::is_same_v<T, double>) {
      for (Index i = 0; i < count && is_spherical(); ++i)
        scale_in_place(out[i], row_scale(first + i), column_count_);
    }
  }
  // Reads a deterministic stratified sample of at most `max_row_count` rows. The sample is limited to 2^19
  // values, but not to fewer than 4 rows.
  Matrix<double> sample_rows(Index max_row_count) const;
  // Makes all later reads normalize each row to unit length. Throws ZeroRowError for a zero row.
  void make_spherical(const Executor& executor);

  // The estimated cycles of the filters and exact kernels on the current machine model. They must not
  // influence the order of additions.
  virtual KernelCosts estimate_costs() const = 0;
  // The nominal cycles to add one row to the sums of a cluster. A function of the shape only, so it may set
  // the number of partial sums.
  virtual double get_accumulation_work() const = 0;
  // The smallest row count that amortizes the overhead of a task. A function of the shape only.
  virtual Index get_min_chunk_rows() const = 0;
  // The size of the values and indices of the input.
  virtual Index get_input_bytes() const = 0;
  // Sets to zero the entries of `origin` that the filters cannot subtract cheaply. `sample` holds rows of
  // this source.
  virtual void restrict_origin(const Matrix<double>& /*sample*/, double* /*origin*/) const {}

  // The returned objects refer to the centers and the ShiftScale, which must outlive them and stay unchanged.
  virtual std::unique_ptr<ExactKernels> make_exact_kernels(const Centers& centers) const = 0;
  virtual std::unique_ptr<DistanceFilter> make_filter(const FilterConfig& config,
                                                      const Executor& executor) const = 0;

  // Null if the rows cannot be loaded into dense panels, which hyperplane bounds and the panel cache need.
  virtual const PanelLoader* panel_loader() const { return nullptr; }
  // Whether the values of a row are adjacent in memory, so that reading rows out of order is cheap.
  virtual bool has_contiguous_rows() const { return true; }
  // Whether make_filter() supports int16 and int8.
  virtual bool supports_quantization() const { return false; }

  // The factor that is applied to a stored row: its inverse norm if spherical, and 1 otherwise.
  double row_scale(Index row) const { return is_spherical() ? inverse_norms_[row] : 1; }
  // `row_scale` of every row. Null unless the rows are spherical.
  const double* row_scales() const { return inverse_norms_.data(); }

 protected:
  template <class V>
  RowSource(const V& view, const double* weights)
      : view_(view),
        row_count_(view.row_count),
        column_count_(view.column_count),
        is_float32_(view.is_float32()),
        weights_(weights) {}

  virtual void read_unscaled(const Index* rows, Index count, Matrix<double>& out) const = 0;
  virtual double compute_unscaled_norm(Index row, Matrix<double>& scratch) const = 0;

 private:
  MatrixView view_;
  Index row_count_;
  Index column_count_;
  bool is_float32_;
  const double* weights_;
  Buffer<double> inverse_norms_;
};

// `weights` may be null. It and the memory of `view` must outlive the result.
std::unique_ptr<RowSource> make_row_source(const DenseView& view, const double* weights);
std::unique_ptr<RowSource> make_row_source(const SparseView& view, const double* weights);

// Returns the Euclidean norm of `values`, even if its square overflows or underflows. `values` is zero-padded
// to a multiple of kLanes<double>.
double compute_safe_norm(const double* values, Index length);

// Divides a zero-padded center by its norm. Throws std::invalid_argument if it is zero.
void normalize_center(double* center, Index column_count);

}  // namespace eigenmeans
