// A copy of dense rows in int8 or int16, for filters that make many passes over them.
#pragma once

#include "kmeans/common/precision.hpp"
#include "kmeans/filter/panel_loader.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// One vector of rows x, quantized to x' = step * integers.
struct QuantizationInfo {
  FloatVector squared_norm;  // |x|^2
  FloatVector step;
  FloatVector quantized_squared_norm;  // |x'|^2
  FloatVector error;                   // at least |x - x'|
};

// A panel of quantized rows. The base holds the float32 rows if they were quantized on load.
struct QuantizedPanel : DensePanel {
  QuantizationInfo quantized[kPanelVectors] = {};
  const std::int32_t* words = nullptr;  // kPanelRows for each word index, in `word_buffer` or a PanelCache
  Buffer<std::int32_t> word_buffer;
};

// Each row is stored as 32-bit words: its quantized values, any padding, and the fields of QuantizationInfo.
class QuantizedRows {
 public:
  QuantizedRows(Precision precision, const PanelLoader& source, const ShiftScale& shift_scale,
                Index row_count, const Executor& executor);

  static Index words_per_row(Precision precision, Index column_count);
  Index words_per_row() const { return stride_; }
  Precision precision() const { return precision_; }

  // Both set `panel.words` and `panel.quantized`. `words` is a copy of the `panel.words` of an earlier load
  // of the same rows.
  void load_panel(const RowList& rows, QuantizedPanel& panel) const;
  void load_stored_panel(const RowList& rows, const std::int32_t* words, QuantizedPanel& panel) const;

 private:
  void set_panel_words(const std::int32_t* words, QuantizedPanel& panel) const;

  Precision precision_;
  Index stride_;
  Buffer<std::int32_t> words_;
};

}  // namespace eigenmeans
