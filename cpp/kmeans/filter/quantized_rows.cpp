#include "kmeans/filter/quantized_rows.hpp"

#include "kmeans/filter/quantize.hpp"

namespace eigenmeans {
namespace {

constexpr FloatVector QuantizationInfo::* kFields[] = {
    &QuantizationInfo::squared_norm, &QuantizationInfo::step, &QuantizationInfo::quantized_squared_norm,
    &QuantizationInfo::error};
constexpr Index kFieldCount = std::size(kFields);

}  // namespace

Index QuantizedRows::words_per_row(Precision precision, Index column_count) {
  if (precision == Precision::kInt16) return count_words<Int16Dot>(column_count) + kFieldCount;
  // Rows that start on a cache line (16 words) load faster, which justifies up to 25% of padding.
  const Index words = count_words<Int8Dot>(column_count) + kFieldCount;
  return 4 * round_up(words, 16) <= 5 * words ? round_up(words, 16) : words;
}

QuantizedRows::QuantizedRows(Precision precision, const PanelLoader& source, const ShiftScale& shift_scale,
                             Index row_count, const Executor& executor)
    : precision_(precision),
      stride_(words_per_row(precision, shift_scale.origin.column_count())),
      words_(round_up(row_count, kPanelRows) * stride_) {
  const auto quantize_rows =
      precision == Precision::kInt8 ? quantize_panel<Int8Dot> : quantize_panel<Int16Dot>;
  PerThread<QuantizedPanel> panels(executor);
  // Empirical: half a cycle per value, and 8 cycles for the QuantizationInfo.
  const double cycles_per_row = static_cast<double>(shift_scale.origin.column_count()) / 2 + 8;
  executor.parallel_for_blocks(row_count, kPanelRows, cycles_per_row, [&](Range range, int thread) {
    QuantizedPanel& panel = panels.get(thread);
    const Index base = range.first;
    const Index count = range.size();
    Buffer<std::int32_t> offsets(get_row_list_capacity(count));
    const RowList all_rows = select_all_rows(base, count, offsets.data());
    for (Index first = 0; first < count; first += kPanelRows) {
      source.load_float32(shift_scale, all_rows.get_panel(first), panel);
      quantize_rows(shift_scale.origin.column_count(), stride_, panel);
      std::int32_t* field_pointer = &panel.word_buffer[(stride_ - kFieldCount) * kPanelRows];
      for (const auto field : kFields) {
        for (const QuantizationInfo& quantized : panel.quantized)
          store(std::exchange(field_pointer, field_pointer + kFloatLanes),
                bit_cast<IntVector>(quantized.*field));
      }
      transpose_words_to_rows(panel.words, stride_, kPanelRows, &words_[(base + first) * stride_]);
    }
  });
}

void QuantizedRows::load_panel(const RowList& rows, QuantizedPanel& panel) const {
  const Index stride = stride_;
  const std::int32_t* base = &words_[rows.base_row * stride];
  prefetch_next_panel(rows, words_.data(), stride, stride, panel);
  std::int32_t* out = panel.word_buffer.ensure_capacity(stride * kPanelRows);
  for (Index first = 0; first < kPanelRows; first += kFloatLanes) {
    const std::int32_t* row_pointers[kFloatLanes];
    for (Index lane = 0; lane < kFloatLanes; ++lane)
      row_pointers[lane] = base + rows.offsets[first + lane] * stride;
    transpose_rows(
        {0, stride}, [&](Index lane, Index j, auto /*used_lanes*/) { return load(row_pointers[lane] + j); },
        [&](Index j, IntVector column) { store(out + j * kPanelRows + first, column); });
  }
  set_panel_words(out, panel);
}

void QuantizedRows::load_stored_panel(const RowList& rows, const std::int32_t* words,
                                      QuantizedPanel& panel) const {
  constexpr Index kMaxPrefetchedWords = 64;  // per row; the hardware prefetcher follows longer panels
  panel.prefetch_cursor = {};
  for (Index i = 0; i < rows.prefetch_count && stride_ <= kMaxPrefetchedWords; ++i)
    prefetch(words + (kPanelRows + i) * stride_, stride_);
  set_panel_words(words, panel);
}

void QuantizedRows::set_panel_words(const std::int32_t* words, QuantizedPanel& panel) const {
  panel.words = words;
  words += (stride_ - kFieldCount) * kPanelRows;
  for (const auto field : kFields) {
    for (QuantizationInfo& quantized : panel.quantized)
      quantized.*field = bit_cast<FloatVector>(load(std::exchange(words, words + kFloatLanes)));
  }
}

}  // namespace eigenmeans
