// All panels of the rows in their loaded form. Loading a panel costs more than scoring a few centers.
#pragma once

#include "kmeans/rows/row_source.hpp"
#include "tuning/machine_model.hpp"

namespace eigenmeans {

class PanelCache {
 public:
  // Caches the panels of `quantized_rows`, or else float32 panels if they fit in the last-level CPU cache.
  // Caches nothing if that would take more than `available_bytes`.
  PanelCache(Precision precision, const QuantizedRows* quantized_rows, const RowSource& rows,
             Index available_bytes)
      : precision_(precision),
        // A float32 panel holds the values and the squared norm of each row.
        words_per_row_(quantized_rows != nullptr ? quantized_rows->words_per_row()
                                                 : rows.column_count() + 1) {
    const Index word_count = round_up(rows.row_count(), kPanelRows) * words_per_row_;
    const Index bytes = word_count * Index{sizeof(std::int32_t)};
    const bool caches_float32 = precision == Precision::kFloat32 && rows.panel_loader() != nullptr &&
                                bytes < get_machine_model().last_level_cache_bytes;
    if ((quantized_rows != nullptr || caches_float32) && bytes <= available_bytes)
      words_ = Buffer<std::int32_t>(word_count);
  }

  bool supports_precision(Precision precision) const { return words_.size() > 0 && precision == precision_; }

  // Replaces filter.load_panel(). `rows` are consecutive and start at a multiple of kPanelRows. The call with
  // `is_first_load` fills the cache for them.
  void load_panel(const DistanceFilter& filter, const RowList& rows, bool is_first_load, Panel& panel) {
    const Index first_row = rows.base_row + rows.offsets[0];
    EIGENMEANS_ASSERT(first_row % kPanelRows == 0 &&
                      rows.offsets[rows.row_count - 1] - rows.offsets[0] == rows.row_count - 1);
    std::int32_t* const words = &words_[first_row * words_per_row_];
    if (!is_first_load) return filter.load_stored_panel(rows, words, panel);
    filter.load_panel(rows, panel);
    filter.store_panel(panel, words);
  }

 private:
  Precision precision_;
  Index words_per_row_;
  Buffer<std::int32_t> words_;
};

}  // namespace eigenmeans
