// The row source for dense matrices.

#include "kernels/dot_products.hpp"
#include "kmeans/filter/filter_factory.hpp"
#include "kmeans/filter/quantize.hpp"
#include "kmeans/rows/dense_exact.hpp"
#include "tuning/machine_model.hpp"

namespace eigenmeans {
namespace {

template <class T>
class DenseRows final : public RowSource, public PanelLoader {
 public:
  DenseRows(const DenseView& view, const double* weights)
      : RowSource(view, weights),
        view_(view),
        in_place_row_count_(RowPointers<T>::count_in_place_rows(view)) {}

  KernelCosts estimate_costs() const override {
    // Empirical instruction overheads, in cycles.
    constexpr double kPanelLoadCycles = 30;            // per vector of rows: pointers, norms and error bounds
    constexpr double kQuantizedLoadCycles = 40;        // the same from QuantizedRows
    constexpr double kQuantizationRowCycles = 10;      // per row: its step and its error
    constexpr double kQuantizationColumnCycles = 3.5;  // per column of a vector of rows
    constexpr double kFloat32ScoreCycles = 1.5;        // per score vector: the epilogue of the tile
    constexpr double kQuantizedScoreCycles = 2.5;      // the same, with the conversion to float32
    constexpr double kExactCallCycles = 25;        // per exact distance: the call and the sum across lanes
    constexpr double kExactVectorCycles = 1.5;     // per vector of a row that is in the CPU cache
    constexpr double kQuantizationInfoBytes = 12;  // per row, as far as it adds to the load time

    const MachineModel& machine = get_machine_model();
    const auto d = static_cast<double>(column_count());
    const double read_cycles = estimate_row_read_cycles(
        machine.last_level_cache_bytes, machine.cache_bytes_per_cycle, machine.memory_bytes_per_cycle);
    const double load_cycles = kPanelLoadCycles + kFloatLanes * read_cycles;
    const double product_cycles = d / machine.vector_multiply_adds_per_cycle;
    KernelCosts costs{{},
                      {},
                      kExactCallCycles + d / kLanes<T> + read_cycles,
                      kExactCallCycles + kExactVectorCycles * d / kLanes<T>};
    costs.uncached[Precision::kFloat32] = {load_cycles, product_cycles + kFloat32ScoreCycles};
    const auto set_quantized_costs = [&](Precision precision, double value_bytes, double speedup) {
      const double score_cycles = product_cycles / speedup + kQuantizedScoreCycles;
      costs.uncached[precision] = {
          load_cycles + kQuantizationRowCycles * kFloatLanes + kQuantizationColumnCycles * d, score_cycles};
      costs.cached[precision] = {kQuantizedLoadCycles + (value_bytes * d + kQuantizationInfoBytes) *
                                                            kFloatLanes / machine.quantized_bytes_per_cycle,
                                 score_cycles};
    };
    set_quantized_costs(Precision::kInt16, 2, machine.int16_speedup);
    set_quantized_costs(Precision::kInt8, 1, machine.int8_speedup);
    return costs;
  }

  // The formula of `exact_cycles` with fixed constants. Changing them changes the last bits of fitted
  // centers.
  double get_accumulation_work() const override {
    return 25 + static_cast<double>(column_count()) / kLanes<T> + estimate_row_read_cycles(16'000'000, 20, 9);
  }

  // About 2^15 values per task.
  Index get_min_chunk_rows() const override {
    return std::clamp<Index>((Index{1} << 15) / column_count(), 32, 256);
  }

  Index get_input_bytes() const override { return row_count() * column_count() * view_.element_bytes(); }
  bool has_contiguous_rows() const override { return view_.column_stride == 1; }

  std::unique_ptr<ExactKernels> make_exact_kernels(const Centers& centers) const override {
    return std::make_unique<DenseExactKernels<T>>(*this, view_, centers);
  }

  std::unique_ptr<DistanceFilter> make_filter(const FilterConfig& config,
                                              const Executor& executor) const override {
    if (config.precision == Precision::kFloat32) return make_float32_filter(*this, config, executor);
    return make_quantized_filter(*this, config, executor);
  }

  const PanelLoader* panel_loader() const override { return this; }
  bool supports_quantization() const override { return column_count() <= kMaxQuantizedColumns; }

  // Normalizing a row adds two unit roundoffs of error, or more if its inverse norm is subnormal.
  float get_rounding_error(const ShiftScale& shift_scale) const override {
    return is_spherical() ? static_cast<float>(256 * std::numeric_limits<T>::epsilon() * shift_scale.scale)
                          : 0;
  }

  void load_float32(const ShiftScale& shift_scale, const RowList& rows, DensePanel& panel) const override {
    float* values = panel.values.ensure_capacity((column_count() + 3) * kPanelRows);
    RowPointers<T> row_pointers(view_, in_place_row_count_);
    row_pointers.set_rows(rows);
    if (view_.has_contiguous_rows_of<T>())
      prefetch_next_panel(rows, view_.row<T>(0), view_.row_stride, column_count(), panel);
    if (!is_spherical())
      return transpose_transformed(shift_scale, values, panel,
                                   [&](Index i, Index j) { return load(row_pointers[i] + j); });
    T scales[kPanelRows];
    fill_row_scales(rows, scales);
    transpose_transformed(shift_scale, values, panel,
                          [&](Index i, Index j) { return load(row_pointers[i] + j) * scales[i]; });
  }

  void load_dot_products(const ShiftScale& shift_scale, const RowList& rows, const float* centers,
                         Index stride, Index count, DensePanel& panel) const override {
    float* products = panel.values.ensure_capacity(count * kPanelRows);
    RowPointers<T> row_pointers(view_, in_place_row_count_);
    row_pointers.set_rows(rows);
    const T* origin = shift_scale.origin_as<T>();
    const auto scale = static_cast<T>(shift_scale.scale);
    T scales[kPanelRows];
    fill_row_scales(rows, scales);
    const Index prefetch_count = view_.has_contiguous_rows_of<T>() ? rows.prefetch_count : 0;
    const T* next_rows[kPanelRows];
    for (Index i = 0; i < kPanelRows; ++i)
      next_rows[i] =
          i < prefetch_count ? view_.row<T>(rows.base_row + rows.offsets[kPanelRows + i]) : row_pointers[i];
    for (Index v = 0; v < kPanelVectors; ++v) {
      const auto load_row_vector = [&, origin, scale, first = v * kFloatLanes](
                                       Index lane, Index j) __attribute__((always_inline)) {
        for (Index offset = 0; offset < kFloatLanes; offset += 64 / sizeof(T))
          __builtin_prefetch(next_rows[first + lane] + j + offset, 0, 2);
        return transform_vector(row_pointers[first + lane] + j, scales[first + lane], origin + j, scale);
      };
      compute_dot_products<DotTerm::kProductsAndSquares>(
          load_row_vector, kFloatLanes, centers, stride, count, column_count(),
          [&](Index c, FloatVector total) {
            if (c == count) panel.squared_norm[v] = total;
            if (c < count) store(products + c * kPanelRows + v * kFloatLanes, total);
          });
    }
  }

 private:
  double estimate_row_read_cycles(Index cache_bytes, double cache_bytes_per_cycle,
                                  double memory_bytes_per_cycle) const {
    const Index row_bytes = column_count() * Index{sizeof(T)};
    return static_cast<double>(row_bytes) /
           (row_count() * row_bytes < cache_bytes ? cache_bytes_per_cycle : memory_bytes_per_cycle);
  }

  EIGENMEANS_INLINE void fill_row_scales(const RowList& rows, T (&scales)[kPanelRows]) const {
    std::fill_n(scales, kPanelRows, T{1});
    for (Index i = 0; i < kPanelRows && is_spherical(); ++i)
      scales[i] = static_cast<T>(row_scale(rows.base_row + rows.offsets[i]));
  }

  // Returns one vector of (x * row_scale - origin) * scale. Float64 input is rounded to float32 last.
  static EIGENMEANS_INLINE FloatVector transform_vector(const T* x, T row_scale, const T* origin, T scale) {
    const auto transform_from = [&](Index j) __attribute__((always_inline)) {
      return (load(x + j) * row_scale - load(origin + j)) * scale;
    };
    if constexpr (std::is_same_v<T, float>) {
      return transform_from(0);
    } else {
      return narrow_to_float(transform_from(0), transform_from(kLanes<double>));
    }
  }

  // Writes the transformed, transposed rows to `values` and sets `panel.squared_norm`. Float64 rows are
  // transformed before they are rounded to float32, and float32 rows after the transposition.
  template <class F>
  EIGENMEANS_INLINE void transpose_transformed(const ShiftScale& shift_scale, float* values,
                                               DensePanel& panel, F load_row_vector) const {
    const T* origin = shift_scale.origin_as<T>();
    const auto scale = static_cast<T>(shift_scale.scale);
    const Index d = column_count();
    for (Index v = 0; v < kPanelVectors; ++v) {
      const auto load_as_float32 = [&](Index lane, Index j,
                                       auto used_lanes [[maybe_unused]]) __attribute__((always_inline)) {
        const Index i = v * kFloatLanes + lane;
        if constexpr (std::is_same_v<T, float>) {
          return load_row_vector(i, j);
        } else {
          const auto transform = [&](Index offset) {
            return (load_row_vector(i, offset) - load(origin + offset)) * scale;
          };
          return narrow_to_float(
              transform(j), used_lanes > kLanes<double> ? transform(j + kLanes<double>) : DoubleVector{});
        }
      };
      FloatVector norm{};
      for (Index block = 0; block < d; block += kNormBlockSize) {
        FloatVector block_norm{};
        transpose_rows({block, std::min(d, block + kNormBlockSize)}, load_as_float32,
                       [&](Index j, FloatVector x) __attribute__((always_inline)) {
                         if constexpr (std::is_same_v<T, float>) x = (x - origin[j]) * scale;
                         store(values + j * kPanelRows + v * kFloatLanes, x);
                         block_norm += x * x;
                       });
        norm += block_norm;
      }
      panel.squared_norm[v] = norm;
    }
  }

  void read_unscaled(const Index* rows, Index count, Matrix<double>& out) const override {
    view_.gather(rows, count, out[0], out.stride());
  }

  double compute_unscaled_norm(Index row, Matrix<double>& scratch) const override {
    read_unscaled(&row, 1, scratch);
    return compute_safe_norm(scratch[0], column_count());
  }

  DenseView view_;
  Index in_place_row_count_;
};

}  // namespace

std::unique_ptr<RowSource> make_row_source(const DenseView& view, const double* weights) {
  if (view.is_float32()) return std::make_unique<DenseRows<float>>(view, weights);
  return std::make_unique<DenseRows<double>>(view, weights);
}

}  // namespace eigenmeans
