#include "kmeans/dataset/dataset.hpp"

namespace eigenmeans {
namespace {

// Labels are correct for any ShiftScale, but an origin near the rows keeps the error bounds tight. A small
// sample is therefore enough. The origin is the mean of the half of the sample that is nearest to the sample
// mean, which makes it robust against outliers.
ShiftScale choose_shift_scale(const RowSource& rows) {
  constexpr Index kSampleRowCount = 24;
  const Index d = rows.column_count();
  const Matrix<double> sample = rows.sample_rows(kSampleRowCount);
  const Index count = sample.row_count();

  ShiftScale shift_scale{Matrix<double>(1, d), Matrix<float>(1, d)};
  double* origin = shift_scale.origin[0];
  std::pair<double, Index> by_distance[kSampleRowCount];
  const auto set_origin_to_mean = [&](Index nearest_count) {
    std::fill_n(origin, d, 0.0);
    for (Index i = 0; i < nearest_count; ++i)
      add_scaled(origin, 1 / static_cast<double>(nearest_count), sample[by_distance[i].second], d);
    for (Index i = 0; i < count; ++i) {
      by_distance[i] = {compute_squared_distance(sample[i], origin, d), i};
      if (!std::isfinite(by_distance[i].first)) throw NonFiniteError();
    }
    std::sort(by_distance, by_distance + count);
  };
  for (Index i = 0; i < count; ++i) by_distance[i].second = i;
  set_origin_to_mean(count);
  set_origin_to_mean((count + 1) / 2);

  rows.restrict_origin(sample, origin);
  for (Index j = 0; j < d && rows.is_float32(); ++j)
    origin[j] = shift_scale.origin_float32[0][j] = static_cast<float>(origin[j]);

  // `max_exponent` keeps the scale representable, and the scaled float64 underflow error below
  // kUnderflowMargin.
  const double typical_squared_norm =
      std::max(by_distance[count * 3 / 4].first, 0x1p-100 * dot(origin, origin, d));
  const int max_exponent = rows.is_float32() ? 120 : 400;
  if (typical_squared_norm > 0)
    shift_scale.scale =
        std::ldexp(1.0, std::clamp(-std::ilogb(typical_squared_norm) / 2, -max_exponent, max_exponent));
  shift_scale.typical_radius = std::sqrt(by_distance[count / 2].first) * shift_scale.scale;
  shift_scale.may_underflow = typical_squared_norm < kMinSafeSquaredDistance;
  return shift_scale;
}

// The limit on the memory for bounds and quantized rows. 9/16 of the input holds the int16 copy of float32
// rows, and 8 bytes per row hold the bounds of one group. The constant leaves small inputs unconstrained.
Index get_default_memory_budget(const RowSource& rows) {
  return rows.get_input_bytes() / 16 * 9 + 8 * rows.row_count() + (Index{36} << 20);
}

}  // namespace

Dataset::Dataset(const MatrixView& view, const DatasetOptions& options, const Executor& executor)
    : options_(options),
      rows_(std::visit([&](const auto& data) { return make_row_source(data, options.weights); }, view)),
      memory_budget_bytes_(std::min(options.memory_limit_bytes, get_default_memory_budget(*rows_))) {
  if (options.is_spherical) rows_->make_spherical(executor);
  shift_scale_ = choose_shift_scale(*rows_);
}

const PrincipalAxisEstimate& Dataset::principal_axis() const {
  std::call_once(principal_axis_once_,
                 [&] { principal_axis_ = std::make_unique<PrincipalAxisEstimate>(*rows_, shift_scale_); });
  return *principal_axis_;
}

std::shared_ptr<const QuantizedRows> Dataset::quantized_rows() const {
  const std::scoped_lock lock(quantized_rows_mutex_);
  return quantized_rows_;
}

std::shared_ptr<const QuantizedRows> Dataset::ensure_quantized(Precision precision,
                                                               const Executor& executor) {
  const std::scoped_lock lock(quantized_rows_mutex_);
  if (quantized_rows_ && (quantized_rows_->precision() == precision || concurrent_fit_count_ > 1))
    return quantized_rows_;
  quantized_rows_.reset();  // so that the int8 and int16 copies are never in memory together
  quantized_rows_ = std::make_shared<QuantizedRows>(precision, *rows_->panel_loader(), shift_scale_,
                                                    rows_->row_count(), executor);
  return quantized_rows_;
}

bool Dataset::can_quantize(Precision precision, Index reserved_bytes) const {
  return (concurrent_fit_count_ == 1 || !quantized_rows()) &&
         get_quantized_bytes(precision) + concurrent_fit_count_ * reserved_bytes <= memory_budget_bytes_;
}

Index Dataset::get_available_bytes() const {
  const auto quantized = quantized_rows();
  return (memory_budget_bytes_ - (quantized ? get_quantized_bytes(quantized->precision()) : 0)) /
         concurrent_fit_count_;
}

Index Dataset::get_quantized_bytes(Precision precision) const {
  return 4 * rows_->row_count() * QuantizedRows::words_per_row(precision, rows_->column_count());
}

}  // namespace eigenmeans
